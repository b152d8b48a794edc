from typing import Annotated

from typer import Option

from mtkit.commands import options as o
from mtkit.filters.check import RULES, Check
from mtkit.streams.files import check_outputs


def check(
    files: o.Input = None,
    pattern: Annotated[
        list[str] | None, Option(metavar="REGEX", help="Also treat matches as placeholders; repeatable.")
    ] = None,
    skip: Annotated[
        list[str] | None, Option(metavar="RULE", help=f"Switch rules off: {', '.join(RULES)}. Repeatable.")
    ] = None,
    glossary: Annotated[
        str | None, Option(metavar="FILE", help="Also drop pairs whose target lacks the translation of a term.")
    ] = None,
    langs: Annotated[
        str | None, Option(metavar="fr,en", help="The languages of the pairs. By default, the glossary's own.")
    ] = None,
    output: o.Output = None,
    report: o.ReportFile = None,
    rejects: o.Rejects = None,
    encoding: o.Encoding = None,
    columns: o.Columns = None,
    jobs: o.Jobs = None,
    cluster: o.Cluster = None,
    shard: o.Shard = None,
    quiet: o.Quiet = False,
) -> None:
    """Drop pairs whose placeholders, tags or numbers disagree, or that look cut short or looping.

    \b
    Examples:
      mtkit check corpus.tsv > kept.tsv
      mtkit check manual.en manual.fr --rejects to-review.tsv > /dev/null
    """
    check_outputs([*(output or ()), report, rejects], [glossary])
    rules = [name.strip() for names in skip or () for name in names.split(",")]
    step = Check(pattern or (), rules, glossary, [lang.strip() for lang in langs.split(",")] if langs else ())
    source = o.open_source(files, encoding, columns, shard)
    o.stream("check", step, source, output, report=report, rejects=rejects, jobs=jobs, cluster=cluster, quiet=quiet)
