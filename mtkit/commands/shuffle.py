import sys
from typing import Annotated

from typer import Option

from mtkit.commands import options as o
from mtkit.streams import shuffle as library
from mtkit.streams.files import check_outputs


def shuffle(
    files: o.Input = None,
    seed: o.Seed = 1,
    memory: Annotated[
        int, Option(metavar="MB", min=1, help="Memory limit; more data goes to disk. The order is the same.")
    ] = library.MEMORY,
    temp_dir: o.TempDir = None,
    output: o.Output = None,
    report: o.ReportFile = None,
    encoding: o.Encoding = None,
    columns: o.Columns = None,
    jobs: o.IgnoredJobs = None,
    cluster: o.Cluster = None,
    shard: Annotated[str | None, o.no_shard("any record may end up anywhere")] = None,
    quiet: o.Quiet = False,
) -> None:
    """Put records in random order. The corpus may be larger than memory, and its sides stay together.

    \b
    Example:
      mtkit shuffle corpus.fr corpus.en --seed 7 -o mixed.fr -o mixed.en
    """
    source = o.open_source(files, encoding, columns)
    check_outputs([*(output or ()), report], source.files)
    address = None
    if cluster is not None:
        from mtkit.streams.shared.job import can_share

        address = cluster if can_share(source, output or ()) else None
    show_progress = not quiet and bool(output or not sys.stdout.isatty())
    with o.connected(address) as pool, o.two_passes("shuffle", source, show_progress) as progress:
        result = library.shuffle(
            source, output or (), seed=seed, memory=memory, temp_dir=temp_dir, cluster=pool, progress=progress
        )
    if cluster is not None and address is None:
        result.notes.append(library.CLUSTER_NOT_USED)
    o.conclude("shuffle", result, report, quiet)
