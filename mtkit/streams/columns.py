"""Detect the number of columns from the first lines of an input, and apply `--columns`."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain

from mtkit.errors import DataError, UsageError
from mtkit.streams.chunks import Chunk

HEAD_LINES = 1000

# The number of columns, or the columns of the source and the target, counted from 1.
Columns = int | tuple[int, int]


def parse_columns(text: str) -> Columns:
    """The value of `--columns`."""
    parts = [part.strip() for part in text.split(",")]
    if len(parts) > 2 or not all(part.isdecimal() and len(part) < 7 for part in parts):
        raise UsageError(f"--columns takes a count, as in 2, or the source and the target, as in 3,4; not {text!r}")
    columns = int(parts[0]) if len(parts) == 1 else (int(parts[0]), int(parts[1]))
    check_columns(columns)
    return columns


def check_columns(columns: Columns) -> None:
    if isinstance(columns, int):
        if columns < 1:
            raise UsageError("--columns must be at least 1")
    elif len(columns) != 2 or min(columns) < 1 or columns[0] == columns[1]:
        raise UsageError("--columns chooses two different columns, counted from 1, as in --columns 3,4")


def move_to_front(data: bytes, chosen: tuple[int, int]) -> bytes:
    """The records with the chosen columns first, and then the others in their order."""
    source, target = chosen[0] - 1, chosen[1] - 1
    first, last = sorted((source, target))
    lines = data.split(b"\n")
    for index, line in enumerate(lines):
        if line:
            cells = line.split(b"\t", last + 1)
            cells += [b""] * (last + 1 - len(cells))  # pad, or an extra column would be read as a side
            sides = [cells[source], cells[target]]
            del cells[last], cells[first]
            lines[index] = b"\t".join(sides + cells)
    return b"\n".join(lines)


class Head:
    """The first lines of a file. The most frequent column count wins, and the higher one on a tie."""

    def __init__(self, indents: bool = False) -> None:
        self.lines: list[str] = []
        self.column_counts: Counter[int] = Counter()
        self._indents = indents  # if set, lines whose only tabs are indentation have one column

    def add(self, data: bytes) -> None:
        end = 0
        for _ in range(HEAD_LINES - len(self.lines)):
            end = data.find(b"\n", end) + 1 or end
        lines = data[:end].decode(errors="replace").split("\n")[:-1]
        self.lines += lines
        self.column_counts.update(line.count("\t") + 1 for line in lines if line.strip(" "))

    @property
    def full(self) -> bool:
        return len(self.lines) == HEAD_LINES

    @property
    def columns(self) -> int:
        if self._indents and not any("\t" in line.lstrip(" \t") for line in self.lines):
            return 1
        return max(self.column_counts, key=lambda count: (self.column_counts[count], count), default=1)

    def rows(self) -> list[list[str]]:
        return [line.split("\t") for line in self.lines]


def read_head(name: str, chunks: Iterator[Chunk], head: Head, check: Callable[[], None]) -> Iterator[Chunk]:
    """Read enough to count the columns, and return all the chunks. `check` is called once `head` is complete.

    If the input pauses and all lines so far agree, their count is used at once. If later lines change the majority,
    reading stops with an error, so the result never depends on timing.
    """
    buffered = []
    for chunk in chunks:
        buffered.append(chunk)
        head.add(chunk.data)
        if head.full:
            break
        if chunk.paused and len(head.column_counts) == 1:
            return chain(buffered, _verify_column_count(name, chunks, head, head.columns, check))
    return _check_then_yield(chain(buffered, chunks), check)


def _check_then_yield(chunks: Iterator[Chunk], check: Callable[[], None]) -> Iterator[Chunk]:
    check()
    yield from chunks


def _verify_column_count(
    name: str, chunks: Iterator[Chunk], head: Head, assumed: int, check: Callable[[], None]
) -> Iterator[Chunk]:
    last = []
    for chunk in chunks:
        head.add(chunk.data)
        if head.full:
            last.append(chunk)
            break
        yield chunk
    if head.columns != assumed:
        raise DataError(
            f"{name} began with lines of {assumed} column(s), but most have {head.columns}; "
            f"run again with --columns {head.columns}"
        )
    yield from _check_then_yield(chain(last, chunks), check)
