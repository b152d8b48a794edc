from typing import Annotated

from typer import Option

from mtkit.commands import options as o
from mtkit.filters.ratio import RatioFilter


def ratio_filter(
    files: o.Input = None,
    max_ratio: Annotated[
        float | None,
        Option(metavar="R", min=1, help="Use Moses's rule instead: at most R times as many words on one side."),
    ] = None,
    tolerance: Annotated[
        float, Option(metavar="R", min=1, help="Maximum length ratio of a long pair.")
    ] = RatioFilter.tolerance,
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
    """Drop pairs with an unlikely length ratio. Length is weighted by script, and short pairs get more tolerance.

    \b
    Example:
      mtkit ratio-filter corpus.fr corpus.en -o kept.tsv
    """
    step = RatioFilter(tolerance, max_ratio)
    source = o.open_source(files, encoding, columns, shard)
    o.stream(
        "ratio-filter", step, source, output, report=report, rejects=rejects, jobs=jobs, cluster=cluster, quiet=quiet
    )
