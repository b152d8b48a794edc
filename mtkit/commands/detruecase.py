from typing import Annotated

from typer import Option

from mtkit.commands import options as o


def detruecase(
    files: o.Input = None,
    moses: Annotated[bool, Option("--moses", help="Write exactly what sacremoses writes.")] = False,
    langs: Annotated[
        str, Option("--langs", metavar="fr,en", help="The language of each side; tr and az capitalise i as İ.")
    ] = "",
    output: o.Output = None,
    report: o.ReportFile = None,
    encoding: o.Encoding = None,
    columns: o.Columns = None,
    jobs: o.Jobs = None,
    cluster: o.Cluster = None,
    shard: o.Shard = None,
    quiet: o.Quiet = False,
) -> None:
    """Give each sentence a capital letter again, in raw or tokenised text, on both sides of pairs.

    \b
    Example:
      mtkit detruecase output.en | mtkit detokenize en
    """
    from mtkit.text.casing import Detruecaser
    from mtkit.text.languages import language_code
    from mtkit.text.tokens import EachSide

    if langs:
        step = EachSide([Detruecaser(moses, language_code(name.strip())) for name in langs.split(",")])
    else:
        step = EachSide([Detruecaser(moses)], noun=None)
    source = o.open_source(files, encoding, columns, shard)
    o.stream("detruecase", step, source, output, report=report, jobs=jobs, cluster=cluster, quiet=quiet)
