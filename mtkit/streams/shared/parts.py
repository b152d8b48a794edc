"""Divide input files into parts that workers read by themselves."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, pairwise
from pathlib import Path
from typing import NamedTuple

from mtkit.errors import DataError
from mtkit.streams.block import Block, Range
from mtkit.streams.chunks import MAX_LINE_BYTES, LineReader
from mtkit.streams.columns import HEAD_LINES
from mtkit.streams.files import errors_named
from mtkit.streams.quoting import MAX_ROW_BYTES, refuse_multiline_cells
from mtkit.streams.shard import ChunkIndex, read_lines
from mtkit.streams.source import Source, make_blocks
from mtkit.streams.validity import EncodingCheck

ChunkSizes = tuple[list[int], list[int]]  # the bytes and the lines of each chunk


class FileIndex(NamedTuple):
    """Where some consecutive chunks of a file begin. Both lists also have the end of the last chunk."""

    path: str
    offsets: list[int]
    lines_before: list[int]

    @staticmethod
    def of(path: str, scanned: Sequence[ChunkSizes]) -> "FileIndex":
        sizes, lines = (chain.from_iterable(lists) for lists in zip(*scanned, strict=True))
        return FileIndex(path, [0, *accumulate(sizes)], [0, *accumulate(lines)])

    def covering(self, start: int, stop: int) -> "FileIndex":
        """The chunks that hold lines[start:stop]."""
        chunks = slice(bisect_right(self.lines_before, start) - 1, bisect_left(self.lines_before, stop) + 1)
        return FileIndex(self.path, self.offsets[chunks], self.lines_before[chunks])


@dataclass
class Part:
    """The lines[start:stop] of a source, read exactly as they would be within the whole."""

    number: int
    source: Source
    columns: int
    start: int
    stop: int
    indexes: list[FileIndex]  # one for each file

    def unchecked_blocks(self) -> Iterator[Block]:
        streams = []
        for file, (path, offsets, lines_before) in zip(self.source.files, self.indexes, strict=True):
            ranges: list[Range | None] = [Range(path, offset, end - offset) for offset, end in pairwise(offsets)]
            reader = LineReader(file, None, self.source.block_bytes)
            streams.append(read_lines(reader, ChunkIndex(ranges, lines_before), self.start, self.stop))
        return map(self.source.arrange, make_blocks(streams, self.source.files, self.columns, self.start))


def divide(source: Source, columns: int, indexes: list[FileIndex], count: int) -> list[Part]:
    """At most `count` parts of similar size. They begin where chunks of the first file begin."""
    lines_before = indexes[0].lines_before
    bounds = sorted({lines_before[(len(lines_before) - 1) * number // count] for number in range(count + 1)})
    return [
        Part(number, source, columns, start, stop, [index.covering(start, stop) for index in indexes])
        for number, (start, stop) in enumerate(pairwise(bounds))
    ]


def check_head(source: Source) -> int | None:
    """Check the first lines, and return the number of columns.

    The result is None if the input is empty or bad, or if its bytes are not the text itself.
    """
    encoding_check = EncodingCheck()
    columns = None
    try:
        for file in source.files:
            chunk = next(iter(LineReader(file, source.encoding, source.block_bytes)), None)
            if chunk is None or chunk.range is None:
                return None
        for block in source.unchecked_blocks():
            columns = block.columns
            if not source.encoding:
                encoding_check.update(block, block.invalid)
            if source.lines_read >= HEAD_LINES:
                break
    except DataError:
        return None
    return columns


def scan(span: Range, block_bytes: int, table_columns: int | None) -> ChunkSizes | None:
    """Measure the lines that begin within `span`, or return None if they are bad.

    With `table_columns`, cells that span several lines are bad.
    """
    start, stop = (_next_line_start(span.path, offset) for offset in (span.offset, span.offset + span.size))
    reader = LineReader(span.path, None, block_bytes)
    chunks = reader.between(start, stop)
    if table_columns:  # a row that begins here may end in the next span
        following = reader.between(stop, _next_line_start(span.path, stop + 2 * MAX_ROW_BYTES))
        chunks = refuse_multiline_cells(span.path, chain(chunks, following), table_columns)
    try:
        found = [(chunk.range.size, chunk.lines) for chunk in chunks if chunk.range and chunk.range.offset < stop]
    except DataError:
        return None
    return [size for size, _ in found], [lines for _, lines in found]


def _next_line_start(path: str, offset: int) -> int:
    """The first offset from this one at which a line begins. A line that is too long is cut; the reader refuses it."""
    if not offset:
        return 0
    with errors_named(path), Path(path).open("rb") as file:
        file.seek(offset - 1)
        file.readline(2 * MAX_LINE_BYTES)
        return min(file.tell(), Path(path).stat().st_size)
