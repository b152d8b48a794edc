"""Shuffle shared files. Workers partition their parts by key, and then each sorts a range of the buckets."""

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import accumulate
from pathlib import Path

from mtkit.streams.files import FilePath
from mtkit.streams.parallel import Pool
from mtkit.streams.random_order import Keyed, partition, sorted_buckets, with_keys
from mtkit.streams.report import Report
from mtkit.streams.shared.exchange import SavedSpills, SharedSpill, bucket_groups
from mtkit.streams.shared.job import shared_job
from mtkit.streams.shared.outputs import PartFile, PartWriter
from mtkit.streams.shared.parts import Part
from mtkit.streams.sink import Sink, lines_counted_from
from mtkit.streams.source import Source, require_utf8


def shuffle_shared(
    source: Source,
    sink: Sink,
    pool: Pool,
    report: Report,
    *,
    seed: int,
    max_bytes: float,
    temp_dir: FilePath | None,
    progress: Callable[[Report], None],
) -> bool:
    """Fill the open sink and the report. If these files do not allow it, do nothing and return False."""
    with shared_job(source, [sink], pool, temp_dir) as job:
        if job is None:
            return False
        job.on_part = partial(progress, report)
        sink.check(job.columns)
        # A record's key depends on its position among the records, in which header lines do not count.
        headers_before = [0] * (len(job.parts) + 1)
        if source.header:
            headers_before = [0, *accumulate(job.map(_count_header_lines, job.parts))]
        spills = []
        for path, counts in job.map(partial(_partition_part, job.folder, seed, max_bytes, headers_before), job.parts):
            spills.append(path)
            report.add(counts)
        source.skipped_header_lines = headers_before[-1]
        written = []
        sort = partial(_sort_buckets, job.folder, len(sink.files), max_bytes, spills)
        with lines_counted_from(lambda: report.written):
            for files, lines in job.map(sort, bucket_groups(len(job.parts))):
                written.append(files)
                report.written += lines
                progress(report)
        job.join_outputs(written)
    if report.written:
        sink.write(b"")  # so that the sink knows that there were records
    return True


def _count_header_lines(part: Part) -> int:
    return sum(len(block.header) for block in part.unchecked_blocks())


def _partition_part(
    folder: Path, seed: int, max_bytes: float, headers_before: list[int], part: Part
) -> tuple[str, Report]:
    counts = Report()

    def keyed() -> Iterator[Keyed]:
        skipped = headers_before[part.number]
        for block in part.unchecked_blocks():
            for run in block.without_header(skipped):
                require_utf8(run)
                counts.read += len(run)
                counts.repaired["tab"] += run.inner_tabs
                yield with_keys(run, run.first_line - 1, seed)
            skipped += len(block.header)

    with closing(SharedSpill(folder)) as spill:
        partition(keyed(), max_bytes, spill)
        return spill.save(), counts


def _sort_buckets(
    folder: Path, output_files: int, max_bytes: float, spills: list[str], buckets: range
) -> tuple[list[PartFile], int]:
    count = 0
    with PartWriter(folder, output_files) as output:
        for lines, data in sorted_buckets(map(SavedSpills(spills).read, buckets), max_bytes, folder):
            output.write(data)
            count += len(lines)
    return output.files, count
