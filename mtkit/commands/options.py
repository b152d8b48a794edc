"""The arguments and options that mean the same in every command."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from mtkit.display.progress import Bar, print_message
from mtkit.errors import UsageError
from mtkit.streams import Block, Report, Source, Step, Workers, run
from mtkit.streams.chunks import stdin_has_data
from mtkit.streams.columns import parse_columns
from mtkit.streams.files import FilePath, check_outputs
from mtkit.streams.parallel import Pool
from mtkit.text.languages import known_code, language_code

Input = Annotated[
    list[str] | None,
    Argument(metavar="[INPUT]", help="Nothing or - for standard input, one file, or two line-aligned files."),
]
Output = Annotated[
    list[str] | None,
    Option("--output", "-o", metavar="FILE", help="Output file; repeat it to write source and target to two files."),
]
ModelFile = Annotated[str, Option("--output", "-o", metavar="MODEL", help="The model file to write.")]
ReportFile = Annotated[Path | None, Option("--report", metavar="FILE", help="Write counts and settings as JSON.")]
Rejects = Annotated[
    Path | None, Option("--rejects", metavar="FILE", help="Write each dropped record, with line and reason.")
]
Encoding = Annotated[
    str | None, Option("--encoding", metavar="NAME", help="The input's encoding, if it has no BOM and is not UTF-8.")
]
Columns = Annotated[
    Any,  # a count, two columns or None; Typer takes no unions
    Option(
        "--columns",
        metavar="S,T|N",
        parser=parse_columns,
        help="The source and target columns, as in 3,4; or the number of columns, to read every line as it is.",
    ),
]
Jobs = Annotated[
    int | None, Option("--jobs", "-j", metavar="N", min=1, max=1024, help="Number of workers. By default, all cores.")
]
IgnoredJobs = Annotated[int | None, Option("--jobs", "-j", min=1, hidden=True)]  # so one set of flags fits all commands
Cluster = Annotated[
    str | None,
    Option("--cluster", metavar="ADDRESS", help="Run on the Dask cluster at this address; local:N starts N workers."),
]
Shard = Annotated[
    str | None,
    Option("--shard", metavar="I/N", help="Process part I of N, from 1. Joined, the outputs equal that of one run."),
]
TempDir = Annotated[
    Path | None,
    Option(
        "--temp-dir",
        metavar="DIR",
        exists=True,
        file_okay=False,
        help="Folder for temporary files. By default, $TMPDIR.",
    ),
]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Show no summary and no progress.")]
Seed = Annotated[
    int, Option("--seed", metavar="N", min=0, max=2**31 - 1, help="Random seed. The same seed gives the same result.")
]
BaseUrl = Annotated[
    str | None,
    Option("--base-url", metavar="URL", help="openai:NAME: the server's address. Its key is in $OPENAI_API_KEY."),
]
PromptFile = Annotated[str | None, Option("--prompt", metavar="FILE", help="openai:NAME: your own prompt template.")]
Concurrency = Annotated[
    int | None, Option("--concurrency", metavar="N", help="openai:NAME: requests at a time. [default: 8]")
]
Timeout = Annotated[
    float | None, Option("--timeout", metavar="S", help="openai:NAME: seconds to wait for an answer. [default: 120]")
]


def open_source(
    files: Sequence[str] | None,
    encoding: str | None = None,
    columns: int | tuple[int, int] | None = None,
    shard: str | None = None,
    unit: int = 1,
    source_only: bool = False,
) -> Source:
    """The input, or the part that `--shard` names, which begins after a multiple of `unit` lines."""
    source = Source(*(files or ()), encoding=encoding, columns=columns, source_only=source_only)
    if shard is None:
        return source
    from mtkit.streams import shard as shards

    return shards.Shard.parse(source, shard, unit)


def no_shard(why: str) -> Any:
    """A hidden `--shard` for a command that needs the whole input, to say why."""

    def refuse(shard: str | None) -> None:
        if shard is not None:
            raise UsageError(f"--shard cannot work here, as {why}; run it once, on the whole input")

    return Option("--shard", hidden=True, callback=refuse)


@contextmanager
def workers(jobs: Workers, cluster: str | None) -> Iterator[Workers]:
    """What `-j` and `--cluster` ask for, as `ordered_map` takes it."""
    with connected(cluster) as pool:
        yield pool or jobs


@contextmanager
def connected(cluster: str | None) -> Iterator[Pool | None]:
    if cluster is None:
        yield None
        return
    import logging
    import warnings

    from mtkit.streams import cluster as clusters

    # Dask logs every fault that it recovers from. Any other becomes our one-line error.
    logging.disable()
    warnings.filterwarnings("ignore", module="dask|distributed|tornado")
    with clusters.Cluster(cluster) as pool:
        yield pool


def check_one_stdin(files: Sequence[FilePath]) -> None:
    if list(files).count("-") > 1:
        raise UsageError("standard input can be read only once; give the other input as a file")


def languages_and_files(words: Sequence[str] | None, minimum: int, maximum: int) -> tuple[list[str], list[str]]:
    """Split `LANG [LANG] [INPUT]`: the first `minimum` words are languages, and up to `maximum` may be."""
    remaining = list(words or ())
    if len(remaining) < minimum:
        raise UsageError(f"name {'a language' if minimum == 1 else 'two languages'} first, such as fr; see --help")
    languages = [language_code(remaining.pop(0)) for _ in range(minimum)]
    while remaining and len(languages) < maximum:
        word = remaining[0]
        code, exists = known_code(word), word == "-" or Path(word).is_file() or Path(word).is_fifo()
        # With data on standard input and no other file named, there is no need for this one.
        if code and exists and not (stdin_has_data() and all(other == "-" or known_code(other) for other in remaining)):
            raise UsageError(
                f"{word} is a language code and a file; write ./{word} for the file, {word.upper()} for the code"
            )
        if not code:
            if not exists and word.replace("-", "").isalpha():
                raise UsageError(f"{word!r} is neither a language code, such as fr, nor a file; check the spelling")
            break
        languages.append(code)
        remaining.pop(0)
    return languages, remaining


def stream(
    command: str,
    step: Step,
    source: Source,
    output: Sequence[str] | None,
    *,
    report: Path | None,
    jobs: Workers,
    quiet: bool,
    cluster: str | None = None,
    rejects: Path | None = None,
    also_read: Sequence[FilePath] = (),
) -> None:
    """Run a filter or a transform, with progress, a summary and a report."""
    check_outputs([*(output or ["-"]), rejects, report], [*source.files, *also_read])
    data_on_screen = not output and sys.stdout.isatty()
    with workers(jobs, cluster) as pool, Bar(command, source.size, enabled=not quiet and not data_on_screen) as bar:
        result = run(
            step,
            source,
            list(output or ()),
            rejects=rejects,
            workers=pool,
            progress=lambda so_far: bar.update(source.position, f"{so_far.read:,} read"),
        )
    conclude(command, result, report, quiet)


def conclude(command: str, result: Report, report: Path | None, quiet: bool) -> None:
    if report:
        result.save(report)
    if not quiet:
        print_message(command, result.summary())
    print_message(command, [f"warning: {warning}" for warning in result.warnings])


def blocks_with_progress(command: str, source: Source, quiet: bool) -> Iterator[Block]:
    """The source's blocks, with a progress bar."""
    with Bar(command, source.size, enabled=not quiet) as bar:
        for block in source.blocks():
            bar.update(source.position, f"{block.first_line - 1:,} read")
            yield block


@contextmanager
def two_passes(command: str, source: Source, enabled: bool) -> Iterator[Callable[[Report], None]]:
    """A bar whose first half is the reading and whose second is the writing."""
    size = source.size
    with Bar(command, 2 if size else None, enabled=enabled) as bar:
        yield lambda so_far: bar.update(
            source.position / (size or 1) + so_far.written / (so_far.read or 1),
            f"{so_far.read:,} read, {so_far.written:,} written",
        )
