from typing import Annotated

from typer import Argument, Option

from mtkit.commands import options as o
from mtkit.errors import UsageError
from mtkit.filters.langid import LanguageFilter, LanguageLabels


def langid(
    words: Annotated[
        list[str] | None,
        Argument(metavar="[LANG [LANG]] [INPUT]", help="The language of each column, then one file or two sides."),
    ] = None,
    strict: Annotated[bool, Option("--strict", help="Drop every line whose best label is another language.")] = False,
    model: Annotated[
        str | None, Option(metavar="FILE|ORG/NAME", help="A fastText model, instead of the built-in one.")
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
    """Keep records in the given languages, dropping only on evidence of another.

    With no language, prefix each line with its code and confidence.

    \b
    Example:
      mtkit langid fr en corpus.tsv > kept.tsv
    """
    languages, files = o.languages_and_files(words, 0, 2)
    source = o.open_source(files, encoding, columns, shard)
    if not languages and (strict or rejects or len(output or ()) > 1):
        raise UsageError("--strict, --rejects and a second -o need a language to keep: mtkit langid fr")
    tags = (words or [])[: len(languages)]  # as typed, with any script
    step = LanguageFilter(tags, strict, model) if languages else LanguageLabels(model)
    used = [model] if model else []
    o.stream(
        "langid",
        step,
        source,
        output,
        report=report,
        rejects=rejects,
        jobs=jobs,
        cluster=cluster,
        quiet=quiet,
        also_read=used,
    )
