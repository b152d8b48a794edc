from pathlib import Path
from typing import Annotated

from typer import Option

from mtkit.commands import options as o
from mtkit.filters import split as library
from mtkit.streams.files import check_outputs


def split(
    folder: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder for train, dev and test.")],
    files: o.Input = None,
    dev_size: Annotated[int, Option(metavar="N", min=0, help="Size of the dev set, in records.")] = 0,
    test_size: Annotated[int, Option(metavar="N", min=0, help="Size of the test set, in records.")] = 0,
    group: Annotated[
        int | None,
        Option(
            metavar="COLUMN",
            min=1,
            help="Keep records with the same value in this column together; columns count from 1.",
        ),
    ] = None,
    last: Annotated[bool, Option("--last", help="Hold out the end of the input: dev, then test.")] = False,
    seed: o.Seed = 1,
    suffix: Annotated[
        list[str] | None,
        Option(metavar="END", help="File suffix instead of tsv; repeat it to write two sides."),
    ] = None,
    report: o.ReportFile = None,
    rejects: o.Rejects = None,
    encoding: o.Encoding = None,
    columns: o.Columns = None,
    jobs: o.Jobs = None,
    shard: Annotated[str | None, o.no_shard("dev and test are drawn from, and removed from, all records")] = None,
    quiet: o.Quiet = False,
) -> None:
    """Write train.tsv, dev.tsv and test.tsv, with no sentence in two of them.

    \b
    Example:
      mtkit split corpus.tsv --dev-size 2000 --test-size 2000 -o data
      mtkit split talks.tsv --group 3 --last --dev-size 2000 --test-size 2000 -o data
    """
    source = o.open_source(files, encoding, columns)
    suffixes = suffix or ["tsv"]
    plan = library.Plan(dev_size, test_size, seed, group, last)
    parts = [file for part in plan.parts for file in library.part_files(folder, suffixes)[part]]
    # The report is written last, so it may go into a folder that is yet to be made.
    check_outputs(
        [file for file in (*parts, report) if file and (folder.is_dir() or file.parent != folder)] + [rejects],
        source.files,
    )
    with o.two_passes("split", source, not quiet) as progress:
        result = library.split(
            source, folder, plan, suffixes=suffixes, rejects=rejects, workers=jobs, progress=progress
        )
    o.conclude("split", result, report, quiet)
