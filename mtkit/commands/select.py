import sys
from typing import Annotated

from typer import Argument, Option

from mtkit.commands import options as o
from mtkit.display.progress import Bar
from mtkit.errors import UsageError
from mtkit.filters import domain
from mtkit.filters.domain.selection import Side
from mtkit.streams.files import check_outputs


def select(
    sample: Annotated[str, Argument(metavar="IN_DOMAIN", help="In-domain text or pairs.")],
    files: o.Input = None,
    top: Annotated[int | None, Option(metavar="N", min=1, help="Keep the N records closest to the domain.")] = None,
    scores: Annotated[bool, Option("--scores", help="Append each score (lower is closer), and drop nothing.")] = False,
    side: Annotated[Side | None, Option(help="Which side to compare. By default, all that both inputs have.")] = None,
    seed: o.Seed = 1,
    output: o.Output = None,
    report: o.ReportFile = None,
    rejects: o.Rejects = None,
    encoding: o.Encoding = None,
    columns: o.Columns = None,
    jobs: o.Jobs = None,
    cluster: o.Cluster = None,
    shard: Annotated[str | None, o.no_shard("every score depends on a sample of all records")] = None,
    quiet: o.Quiet = False,
) -> None:
    """Select the records closest to a domain, in input order.

    \b
    Example:
      mtkit select health.en crawl.tsv --top 100000 > like-health.tsv
    """
    if scores == (top is not None):
        raise UsageError("give either --top N or --scores")
    if scores and rejects:
        raise UsageError("--scores drops nothing; leave out --rejects")
    own, pool = o.open_source([sample], encoding), o.open_source(files, encoding, columns)
    o.check_one_stdin([sample, *pool.files])
    check_outputs([*(output or ["-"]), rejects, report], [sample, *pool.files])
    shown = not quiet and bool(output or not sys.stdout.isatty())
    with o.workers(jobs, cluster) as workers, Bar("select", 1, enabled=shown) as bar:
        result = domain.select(
            own,
            pool,
            output or (),
            top=top,
            side=side,
            seed=seed,
            rejects=rejects,
            workers=workers,
            progress=bar.update,
        )
    o.conclude("select", result, report, quiet)
