"""Read one file, or two sides, as blocks of records."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from io import BytesIO
from itertools import islice
from pathlib import Path

from mtkit.errors import DataError, UsageError
from mtkit.streams.block import Block, Range, is_utf8
from mtkit.streams.chunks import BLOCK_BYTES, Chunk, LineReader
from mtkit.streams.columns import Columns, Head, check_columns, move_to_front, read_head
from mtkit.streams.content import check_content, check_headings, check_no_swapped_header, check_not_csv
from mtkit.streams.decoding import check_encoding
from mtkit.streams.files import FilePath
from mtkit.streams.header import HEADER, Header, find_header
from mtkit.streams.quoting import check_quoted_cells, refuse_multiline_cells
from mtkit.streams.report import Report

Record = str | Sequence[str]
_MIN_TSV_LINES = 5  # in a file with fewer lines, tabs are treated as stray characters


class Source:
    """Nothing or "-" (standard input), one file, or two line-aligned files. Files can be read many times.

    `columns=(3, 4)` chooses the source and the target, which then come first in each record. `columns=2` sets the
    number of columns, and turns off header detection and the checks of quoting and content.
    `source_only` is for commands that read the source column alone.
    """

    shard: str | None = None  # "I/N" for a shard, whose encoding is checked on the whole input

    def __init__(
        self,
        *files: FilePath,
        encoding: str | None = None,
        columns: Columns | None = None,
        source_only: bool = False,
        block_bytes: int = BLOCK_BYTES,
    ) -> None:
        self.files = tuple(os.fspath(file) for file in files) or ("-",)
        self.encoding = encoding
        self.columns = columns
        self.source_only = source_only
        self.block_bytes = block_bytes
        self.header: Header | None = None  # known once reading has begun
        self.skipped_header_lines = 0  # by the last pass of `blocks`
        self.lines_read = 0  # up to `position`
        self._readers: list[LineReader] = []
        if len(self.files) > 2:
            raise UsageError(f"got {len(self.files)} input files; give one, or two sides, and join more with cat")
        if self.files == ("-", "-"):
            raise UsageError("standard input can be only one of the two sides")
        if encoding:
            check_encoding(encoding)
        if columns is not None:
            check_columns(columns)
        if self.chosen and len(self.files) == 2:
            raise UsageError("--columns chooses among the columns of one file; give two sides in the order you want")
        for file in self.files:
            if file != "-" and (Path(file).is_dir() or not Path(file).exists()):
                problem = "is a folder, not a file" if Path(file).is_dir() else "does not exist"
                raise UsageError(f"{file} {problem}; check the name")

    @staticmethod
    def of(records: Iterable[Record]) -> "Source":
        """Records from Python: lines of text, or tuples of columns."""
        return _MemorySource(records)

    @property
    def name(self) -> str:
        return " and ".join("standard input" if file == "-" else file for file in self.files)

    @property
    def chosen(self) -> tuple[int, int] | None:
        """The columns of the source and the target, if they were chosen."""
        return None if self.columns is None or isinstance(self.columns, int) else self.columns

    def moved_column(self, number: int) -> int:
        """The position of a file's column after the chosen columns have moved to the front. Both count from 1."""
        chosen = self.chosen or ()
        return chosen.index(number) + 1 if number in chosen else number + sum(column > number for column in chosen)

    @property
    def size(self) -> int | None:
        """The size of the files in bytes, or None for a pipe."""
        paths = [Path("/dev/stdin" if file == "-" else file) for file in self.files]
        return sum(path.stat().st_size for path in paths) if paths and all(map(Path.is_file, paths)) else None

    @property
    def position(self) -> int:
        """How much of `size` has been read."""
        return sum(reader.position for reader in self._readers)

    def set_position(self, lines: int, offsets: Sequence[int]) -> None:
        """Record how far other processes have read in each file, for progress bars."""
        self.lines_read = lines
        for reader, offset in zip(self._readers, offsets, strict=True):
            reader.position = offset

    def blocks(self, with_header: bool = False) -> Iterator[Block]:
        """Blocks of valid UTF-8. An invalid line raises an error with its file and line number."""
        skipped = self.skipped_header_lines = 0
        for block in self.unchecked_blocks():
            runs = [block]
            if not with_header:
                runs = block.without_header(skipped)
                skipped += len(block.header)
                self.skipped_header_lines = skipped
            for run in runs:
                if run.data:
                    require_utf8(run)
                    yield run

    def count_header(self, report: Report) -> None:
        """Add the header lines, which `blocks` skips, to the report."""
        if self.skipped_header_lines:
            report.read += self.skipped_header_lines
            report.dropped[HEADER] += self.skipped_header_lines

    def records(self) -> Iterator[tuple[str, ...]]:
        for block in self.blocks():
            yield from block.records()

    def unchecked_blocks(self) -> Iterator[Block]:
        """Non-empty blocks that may contain invalid UTF-8. The caller must check `Block.invalid`."""
        self._readers = [LineReader(file, self.encoding, self.block_bytes) for file in self.files]
        return self._read_blocks(self._readers)

    def arrange(self, block: Block) -> Block:
        """Mark the header in a block that was just read, and move the chosen columns to the front."""
        if self.header:
            check_no_swapped_header(block, self.header, files=len(self.files))
            block.header_lines = self.header.lines
            block.header_rows = self.header.rows(files=len(self.files))
        if self.chosen and self.chosen != (1, 2):
            header_rows = tuple(move_to_front(row, self.chosen) for row in block.header_rows)
            return replace(block, data=move_to_front(block.data, self.chosen), header_rows=header_rows)
        return block

    def read_header(self, rows: Sequence[Sequence[str]], columns: int) -> Header | None:
        """The header among a single file's first rows. A subclass may choose the columns by it."""
        return find_header(rows)

    def _read_blocks(self, readers: list[LineReader]) -> Iterator[Block]:
        if isinstance(self.columns, int):
            streams = [iter(reader) for reader in readers]
            columns = 2 if len(readers) == 2 else self.columns
        elif len(readers) == 2:
            streams = self._open_sides(readers)
            columns = 2
        else:
            chunks, columns = self._open_table(readers[0])
            streams = [chunks]
        for block in make_blocks(streams, tuple(reader.name for reader in readers), columns):
            self.lines_read = block.first_line - 1 + len(block)
            yield self.arrange(block)

    def _open_table(self, reader: LineReader) -> tuple[Iterator[Chunk], int]:
        """The chunks of a single file, and its number of columns."""
        head = Head(indents=self.source_only and not self.chosen)
        chunks = read_head(reader.name, iter(reader), head, partial(self._check_table, reader.name, head))
        self.header = self.read_header(head.rows(), head.columns) if head.columns > 1 else None
        return refuse_multiline_cells(reader.name, chunks, head.columns), head.columns

    def _check_table(self, name: str, head: Head) -> None:
        columns = head.columns
        if columns == 1:
            check_not_csv(name, head.lines)
        check_quoted_cells(name, head.lines, columns)
        source, target = self.chosen or (1, 2)
        if self.chosen and head.column_counts and max(self.chosen) > columns:
            raise UsageError(f"--columns {source},{target}, but {name} has {columns} column(s)")
        if columns > 1 and self.chosen != (1, 2):
            sides = [source - 1] if self.source_only else [source - 1, target - 1]
            if self.header and not self.chosen:
                check_headings(name, self.header, sides)
            check_content(name, head.rows()[self.header.lines if self.header else 0 :], columns, sides)

    def _open_sides(self, readers: list[LineReader]) -> list[Iterator[Chunk]]:
        heads = [Head(), Head()]
        streams = [
            read_head(reader.name, iter(reader), head, partial(check_quoted_cells, reader.name, head.lines, 1))
            for reader, head in zip(readers, heads, strict=True)
        ]
        tables = {reader.name: head for reader, head in zip(readers, heads, strict=True) if head.columns > 1}
        if len(tables) == 2 or any(len(head.lines) >= _MIN_TSV_LINES for head in tables.values()):
            raise UsageError(
                f"two files are two sides of one column each, but there are tabs throughout {' and '.join(tables)}; "
                "join TSV files with cat, or add --columns 1 to read tabs as spaces"
            )
        self.header = find_header([heads[0].lines[:1] + heads[1].lines[:1]])
        return streams


def make_blocks(
    streams: list[Iterator[Chunk]], names: tuple[str, ...], columns: int, lines_before: int = 0
) -> Iterator[Block]:
    """Make blocks from the chunks of one file or of two sides. `lines_before` is the number of lines before them."""
    if len(streams) == 2:
        yield from _paste_blocks(streams, names, lines_before)
        return
    for data, paused, byte_range, lines in streams[0]:
        block = Block(data, columns, lines_before + 1, names, paused)
        if lines:  # the reader has counted them already
            block.line_count = lines
        block.ranges = (byte_range,) if byte_range else ()
        lines_before += len(block)
        yield block


def _paste_blocks(streams: list[Iterator[Chunk]], names: tuple[str, ...], lines_before: int) -> Iterator[Block]:
    pending: list[list[bytes]] = [[], []]
    ranges: list[Range | None] = [None, None]
    paused = False
    while True:
        for side in range(2):
            if not pending[side]:
                data, paused, ranges[side], _ = next(streams[side], Chunk(b""))
                pending[side] = BytesIO(data).readlines()
        count = min(map(len, pending))
        if not count:
            break
        data, inner_tabs = _paste(pending[0][:count], pending[1][:count])
        block = Block(data, 2, lines_before + 1, names, paused, inner_tabs)
        block.ranges = (ranges[0], ranges[1]) if ranges[0] and ranges[1] else ()
        yield block
        pending = [lines[count:] for lines in pending]
        ranges = [byte_range and byte_range.after(count) for byte_range in ranges]
        lines_before += count
    if any(pending):
        raise unequal_sides_error(names if pending[1] else names[::-1], lines_before)


def unequal_sides_error(short_and_long: Sequence[str], lines: int) -> DataError:
    short, long = short_and_long
    return DataError(
        f"{short} ends after {lines:,} lines but {long} has more, so pairs may be misaligned; "
        "compare them with `wc -l` and export both sides again"
    )


def _paste(sources: list[bytes], targets: list[bytes]) -> tuple[bytes, int]:
    """Lines side by side, and the number of records in which a tab had to become a space."""
    parts = [b""] * (2 * len(sources))
    parts[::2], parts[1::2] = sources, targets
    inner_tabs = 0
    if b"\t" in b"".join(parts):
        inner_tabs = len({index // 2 for index, line in enumerate(parts) if b"\t" in line})
        parts = [line.replace(b"\t", b" ") for line in parts]
    parts[::2] = [line.replace(b"\n", b"\t") for line in parts[::2]]
    return b"".join(parts), inner_tabs


class _MemorySource(Source):
    def __init__(self, records: Iterable[Record]) -> None:
        super().__init__()
        self.files = ()
        self._records = records

    @property
    def name(self) -> str:
        return "input"

    def unchecked_blocks(self) -> Iterator[Block]:
        records = iter(self._records)
        lines_before = columns = 0
        while batch := list(islice(records, 4096)):
            rows = [(record,) if isinstance(record, str) else record for record in batch]
            columns = columns or len(rows[0])
            text = "\n".join(map("\t".join, rows)) + "\n"
            block = Block(text.encode(errors="surrogatepass"), columns, lines_before + 1)
            if len(block) != len(rows) or block.widths.tolist() != list(map(len, rows)):
                index = next(i for i, row in enumerate(rows) if _is_malformed(row, columns))
                raise DataError(f"{block.location(index)}: a tab or LF within a column; replace it with a space")
            lines_before += len(rows)
            yield block


def _is_malformed(row: Sequence[str], columns: int) -> bool:
    """Would this row be read back with other lines or columns?"""
    if columns == 1:
        return len(row) != 1 or "\n" in row[0]
    return not row or any("\t" in text or "\n" in text for text in row)


def invalid_location(block: Block) -> str:
    """The file and line of a block's first record that is not UTF-8."""
    index = block.invalid[0]
    return block.location(index, side=int(is_utf8(block.cells(0)[index])))


def require_utf8(block: Block) -> None:
    if block.invalid:
        raise DataError(
            f"{invalid_location(block)}: not UTF-8; give the file's encoding with --encoding "
            "(such as windows-1252), or drop stray lines with `mtkit clean`"
        )
