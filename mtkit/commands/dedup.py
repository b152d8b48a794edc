from typing import Annotated, Literal

from typer import Option

from mtkit.commands import options as o
from mtkit.filters.dedup import DEFAULT_MEMORY_MB, Dedup


def dedup(
    files: o.Input = None,
    key: Annotated[
        Literal["pair", "src", "tgt"], Option(help="What must be equal. Extra columns are ignored.")
    ] = "pair",
    near: Annotated[bool, Option("--near", help="Ignore case, digits, punctuation and accents.")] = False,
    against: Annotated[
        list[str] | None,
        Option(metavar="FILE", help="Also drop records with a side that is in this file. Repeatable."),
    ] = None,
    memory: Annotated[
        int, Option(metavar="MB", min=1, help="Memory limit; more data goes to disk. The output is the same.")
    ] = DEFAULT_MEMORY_MB,
    temp_dir: o.TempDir = None,
    output: o.Output = None,
    report: o.ReportFile = None,
    rejects: o.Rejects = None,
    encoding: o.Encoding = None,
    columns: o.Columns = None,
    jobs: o.Jobs = None,
    cluster: o.Cluster = None,
    shard: Annotated[str | None, o.no_shard("duplicates may be in different shards")] = None,
    quiet: o.Quiet = False,
) -> None:
    """Keep the first copy of each record, and remove overlap with test sets.

    \b
    Example:
      mtkit dedup corpus.tsv --against dev.tsv --against test.fr > train.tsv
    """
    source = o.open_source(files, encoding, columns)
    against = against or []
    o.check_one_stdin([*source.files, *against])
    step = Dedup(key, near, [o.open_source([file], encoding) for file in against], memory, temp_dir)
    o.stream(
        "dedup",
        step,
        source,
        output,
        report=report,
        rejects=rejects,
        jobs=jobs,
        cluster=cluster,
        quiet=quiet,
        also_read=against,
    )
