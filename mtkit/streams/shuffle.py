"""Shuffle any number of records in bounded memory.

Each record gets a random key from the seed and its line number, and the output is sorted by key. So the result is the
same whether or not the sort spills to disk.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing

from mtkit.streams.block import raise_mmap_threshold
from mtkit.streams.files import FilePath, check_outputs
from mtkit.streams.parallel import Pool
from mtkit.streams.random_order import Keyed, in_key_order, with_keys
from mtkit.streams.report import Report
from mtkit.streams.sink import Sink
from mtkit.streams.source import Source

MEMORY = 300  # MB
CLUSTER_NOT_USED = "the cluster was not used: its workers must read and write the same uncompressed UTF-8 files"


def shuffle(
    source: Source,
    output: FilePath | Sequence[FilePath] = (),
    *,
    seed: int = 1,
    memory: float = MEMORY,
    temp_dir: FilePath | None = None,
    cluster: Pool | None = None,
    progress: Callable[[Report], None] = lambda report: None,
) -> Report:
    """Write `source` in random order, holding about `memory` MB of it at a time in each process."""
    sink = Sink(output) if isinstance(output, str | os.PathLike) else Sink(*output)
    check_outputs(sink.files, source.files)
    report = Report(settings={"input": list(source.files), "seed": seed, "encoding": source.encoding or "utf-8"})
    max_bytes = memory * 2**20

    def keyed() -> Iterator[Keyed]:
        for block in source.blocks():
            sink.check(block.columns)
            yield with_keys(block, report.read, seed)
            report.read += len(block)
            report.repaired["tab"] += block.inner_tabs
            progress(report)

    def shuffle_here() -> None:
        raise_mmap_threshold()
        with closing(in_key_order(keyed(), max_bytes, temp_dir)) as pieces:
            for lines, data in pieces:
                sink.write(data)
                report.written += len(lines)
                progress(report)

    sink.check()
    with sink:
        if cluster is None:
            shuffle_here()
        else:
            from mtkit.streams.shared.shuffling import shuffle_shared

            if not shuffle_shared(
                source, sink, cluster, report, seed=seed, max_bytes=max_bytes, temp_dir=temp_dir, progress=progress
            ):
                report.notes.append(CLUSTER_NOT_USED)
                shuffle_here()
    source.count_header(report)
    return report
