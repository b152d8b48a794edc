"""One of N contiguous parts of an input, read exactly as it would be within the whole input."""

import os
import re
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from mtkit.errors import DataError, UsageError
from mtkit.streams.block import Block, Range, count_lines, cut_lines
from mtkit.streams.chunks import Chunk, LineReader, read_range
from mtkit.streams.quoting import refuse_multiline_cells
from mtkit.streams.source import Source, make_blocks, unequal_sides_error
from mtkit.streams.validity import EncodingCheck


class ChunkIndex(NamedTuple):
    """The chunks of one file."""

    ranges: list[Range | None]
    bounds: list[int]  # the number of lines before each chunk, followed by the total


class Shard(Source):
    """Part `index` of `count`, from 1. Parts have similar numbers of lines, and start after a multiple of `unit`.

    Line numbers, the column count and the encoding check are those of the whole input.
    """

    def __init__(self, source: Source, index: int, count: int, unit: int = 1) -> None:
        super().__init__(*source.files, encoding=source.encoding, block_bytes=source.block_bytes)
        if not 1 <= index <= count:
            raise UsageError(f"--shard {index}/{count}: shards are numbered from 1 to N, as in 1/4 to 4/4")
        if source.size is None:
            raise UsageError(
                f"--shard must know the length of the input, and {source.name} is not a file; give a file, "
                "and in a pipeline give --shard to the first command only"
            )
        self.shard = f"{index}/{count}"
        self._source, self._index, self._count, self._unit = source, index, count, unit
        self._stdin = os.lseek(0, 0, os.SEEK_CUR) if "-" in self.files else None
        self._lines = 0

    @staticmethod
    def parse(source: Source, text: str, unit: int = 1) -> "Shard":
        if not (match := re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)):
            raise UsageError(f"--shard takes I/N, such as 3/8 for the third of eight parts, not {text!r}")
        return Shard(source, int(match[1]), int(match[2]), unit)

    @property
    def position(self) -> int:
        return (self.size or 0) * self.lines_read // max(1, self._lines)

    def unchecked_blocks(self) -> Iterator[Block]:
        columns = self._check_head()
        self._rewind()
        readers = [LineReader(file, self.encoding, self.block_bytes) for file in self.files]
        names = tuple(reader.name for reader in readers)
        whole = [iter(reader) for reader in readers]
        if len(readers) == 1 and not isinstance(self._source.columns, int):
            whole = [refuse_multiline_cells(names[0], whole[0], columns)]
        indexes = list(map(_build_index, whole))
        totals = [index.bounds[-1] for index in indexes]
        if totals[0] != totals[-1]:  # every shard reports this, since any of them may be misaligned
            raise unequal_sides_error(names if totals[0] < totals[1] else names[::-1], min(totals))
        start, stop = (self._boundary(part, totals[0]) for part in (self._index - 1, self._index))
        self._lines = stop - start
        self.lines_read = 0
        self._rewind()
        streams = [read_lines(*file, start, stop) for file in zip(readers, indexes, strict=True)]
        for block in make_blocks(streams, names, columns, start) if start < stop else ():
            self.lines_read += len(block)
            yield self._source.arrange(block)

    def _boundary(self, part: int, lines: int) -> int:
        """The number of lines in the first `part` shards."""
        units = _ceil_div(lines, self._unit)
        return min(lines, _ceil_div(units * part, self._count) * self._unit)

    def _check_head(self) -> int:
        """Read enough of the input to check its encoding, and return the number of columns."""
        self._rewind()
        encoding_check = EncodingCheck()
        columns = 1
        for block in self._source.unchecked_blocks():
            columns = block.columns
            if self.encoding or encoding_check.passed:
                break
            encoding_check.update(block, block.invalid)
        encoding_check.check()
        return columns

    def _rewind(self) -> None:
        if self._stdin is not None:
            os.lseek(0, self._stdin, os.SEEK_SET)


def _ceil_div(a: int, b: int) -> int:
    return (a + b - 1) // b


def _build_index(whole: Iterator[Chunk]) -> ChunkIndex:
    chunks = [(chunk.range, chunk.lines) for chunk in whole]
    return ChunkIndex([byte_range for byte_range, _ in chunks], [0, *accumulate(lines for _, lines in chunks)])


def read_lines(reader: LineReader, index: ChunkIndex, start: int, stop: int) -> Iterator[Chunk]:
    """The lines[start:stop] of a file. A file without byte ranges has to be read from its beginning again."""
    second_pass = iter(reader)
    for byte_range, before, after in zip(index.ranges, index.bounds, index.bounds[1:], strict=False):
        if before >= stop:
            return
        if byte_range and after <= start:
            continue
        data = read_range(byte_range) if byte_range else next(second_pass, Chunk(b"")).data
        if count_lines(data) != after - before:
            raise DataError(f"{reader.name} changed while it was being read; run again once it is complete")
        if after > start:
            skip, end = max(0, start - before), min(stop, after) - before
            if end - skip < after - before:
                data = cut_lines(data, skip, end)
            yield Chunk(data, False, byte_range and byte_range.after(skip), end - skip)
