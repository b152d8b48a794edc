"""A block of records, with array views of its lines and cells."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from io import BytesIO
from typing import Any, NamedTuple

import numpy as np

from mtkit.properties import cached_property

TAB, LF = 9, 10
Spans = tuple[np.ndarray, np.ndarray]  # byte offsets: starts, ends


class Range(NamedTuple):
    """Whole lines of a file that is stored as plain UTF-8."""

    path: str
    offset: int
    size: int
    skip: int = 0  # lines to skip at the start

    def after(self, lines: int) -> "Range":
        return self._replace(skip=self.skip + lines)


@dataclass
class Block:
    """Whole records, each ending in LF. A cell is a record's source or its target; extras are not cells."""

    data: bytes
    columns: int = 1
    first_line: int = 1
    names: tuple[str, ...] = ("input",)  # one file, or the file of each side
    paused: bool = False  # the input paused here: no more data was ready
    inner_tabs: int = 0  # records in which a tab became a space when two files were joined
    header_lines: int = field(default=0, kw_only=True)  # lines at the top of the input that are a header or a title
    header_rows: tuple[bytes, ...] = field(default=(), kw_only=True)  # the header as later lines may repeat it
    omitted_lines: int = field(default=0, kw_only=True)  # lines of the input that `first_line` does not count
    # The byte range of each side, if it can be read again. A modified copy of the block has none.
    ranges: tuple[Range, ...] = field(default=(), init=False, compare=False)

    def __len__(self) -> int:
        return self.line_count

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the fields. The cached arrays are faster to rebuild than to send."""
        return type(self), (b"",), {field.name: getattr(self, field.name) for field in fields(self) if field.init}

    @property
    def sides(self) -> int:
        return min(self.columns, 2)

    @cached_property
    def header(self) -> list[int]:
        """The records that belong to the header, or that repeat it, as in files that were joined with `cat`."""
        if not self.header_lines:
            return []
        top = max(0, min(len(self), self.header_lines - self.first_line + 1))
        if not any(row in self.data for row in self.header_rows):
            return list(range(top))
        return [index for index, line in enumerate(self.lines()) if index < top or line in self.header_rows]

    def without_header(self, omitted: int) -> list["Block"]:
        """The runs of records between header lines, of which `omitted` came before this block.

        Messages still show the line numbers of the file.
        """
        if not self.header_lines:
            return [self]
        runs: list[Block] = []
        start = 0
        for stop in [*self.header, len(self)]:
            if start < stop:
                run = replace(
                    self,
                    data=self.data[self.bounds[start] : self.bounds[stop]],
                    first_line=self.first_line + start - omitted,
                    inner_tabs=0 if runs else self.inner_tabs,
                    header_lines=0,
                    omitted_lines=omitted,
                )
                runs.append(run)
            omitted += 1
            start = stop + 1
        return runs

    @cached_property
    def array(self) -> np.ndarray:
        return np.frombuffer(self.data, np.uint8)

    @cached_property
    def line_count(self) -> int:
        return count_lines(self.data)

    @cached_property
    def control_offsets(self) -> np.ndarray:
        """The offsets of the bytes below a space. Most are tabs and LFs."""
        return np.flatnonzero(self.array < ord(" "))

    @cached_property
    def _separators(self) -> tuple[np.ndarray, np.ndarray]:
        """The offsets of all tabs and LFs, and which of those offsets are LFs."""
        controls = self.array[self.control_offsets]
        is_separator = (controls == TAB) | (controls == LF)
        return self.control_offsets[is_separator], np.flatnonzero(controls[is_separator] == LF)

    @cached_property
    def bounds(self) -> np.ndarray:
        """Record i, with its LF, is data[bounds[i]:bounds[i + 1]]."""
        offsets, line_ends = self._separators
        return np.concatenate(([0], offsets[line_ends] + 1))

    @cached_property
    def widths(self) -> np.ndarray:
        """Each record's number of columns. In one-column text a tab is white space."""
        if self.columns == 1:
            return np.ones(len(self), np.int64)
        return np.diff(self._separators[1], prepend=-1)

    @cached_property
    def cell_spans(self) -> Spans:
        """All cells in order, `sides` to a record. A missing target is an empty span."""
        if self.columns == 1:
            return self.bounds[:-1], self.bounds[1:] - 1
        offsets, line_ends = self._separators
        first = line_ends - self.widths + 1
        has_target = self.widths > 1
        starts = np.stack((self.bounds[:-1], offsets[first] + has_target), axis=1)
        ends = np.stack((offsets[first], offsets[first + has_target]), axis=1)
        return starts.ravel(), ends.ravel()

    def spans(self, side: int) -> Spans:
        """The cells of the source (0) or the target (1)."""
        starts, ends = self.cell_spans
        return starts[side :: self.sides].copy(), ends[side :: self.sides].copy()

    def lines(self) -> list[bytes]:
        """The records, each with its LF."""
        return BytesIO(self.data).readlines()

    def cells(self, side: int) -> list[bytes]:
        return self.slices(*self.spans(side))

    def texts(self, side: int) -> list[str]:
        return [cell.decode() for cell in self.cells(side)]

    def slices(self, starts: np.ndarray, ends: np.ndarray) -> list[bytes]:
        data = self.data
        return [data[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]

    def cell_text(self, cell: int) -> str:
        starts, ends = self.cell_spans
        return self.data[starts[cell] : ends[cell]].decode()

    def find(self, character: bytes) -> np.ndarray:
        """The byte offsets of one UTF-8 character, in a valid block."""
        starts = np.flatnonzero(self.array == character[0])
        for index in range(1, len(character)):
            starts = starts[self.array[starts + index] == character[index]]
        return starts

    def cells_at(self, offsets: np.ndarray) -> np.ndarray:
        """The indices of the cells that contain these byte offsets. Extra columns are ignored."""
        starts, ends = self.cell_spans
        cells = np.searchsorted(starts, offsets, side="right") - 1
        return np.flatnonzero(np.bincount(cells[offsets < ends[cells]]))

    def records(self) -> list[tuple[str, ...]]:
        lines = self.data.decode().split("\n")[:-1]
        return [(line,) if self.columns == 1 else tuple(line.split("\t")) for line in lines]

    def select(self, keep: np.ndarray) -> bytes:
        """The records marked in a boolean mask."""
        edges = self.bounds[np.flatnonzero(np.diff(keep, prepend=False, append=False))].tolist()
        view = memoryview(self.data)
        return b"".join([view[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)])

    def with_sides(self, sides: Sequence[Sequence[bytes]]) -> bytes:
        """The records with every cell replaced and extras untouched."""
        step = 2 * self.sides
        template = [b"", b"\n"] if self.sides == 1 else [b"", b"\t", b"", b"\n"]
        parts = template * len(self)
        for side, cells in enumerate(sides):
            parts[2 * side :: step] = cells
        last_ends = self.spans(self.sides - 1)[1]
        irregular = np.flatnonzero(self.widths != self.sides)
        tails = self.slices(last_ends[irregular], self.bounds[irregular + 1])
        for index, tail in zip(irregular.tolist(), tails, strict=True):
            parts[index * step + 3] = tail
        for index in np.flatnonzero(self.widths < self.sides).tolist():
            parts[index * step + 1] = b""
        return b"".join(parts)

    def with_cells(self, cells: Mapping[int, bytes]) -> "Block":
        """A block with a few cells replaced."""
        return self._spliced(self.cell_spans, cells)

    def with_blanks(self, records: Sequence[int]) -> "Block":
        """A block in which these records are empty lines."""
        return self._spliced((self.bounds[:-1], self.bounds[1:] - 1), dict.fromkeys(records, b""))

    def _spliced(self, spans: Spans, new: Mapping[int, bytes]) -> "Block":
        if not new:
            return self
        order = sorted(new)
        parts = [b""] * (2 * len(order) + 1)
        parts[::2] = self.slices(np.append(0, spans[1][order]), np.append(spans[0][order], len(self.data)))
        parts[1::2] = [new[index] for index in order]
        return replace(self, data=b"".join(parts))

    @cached_property
    def non_ascii_text(self) -> str:
        """Only the non-ASCII characters, and the character after each run of them. This is fast to decode."""
        high = self.array > 127
        high[1:] |= high[:-1].copy()
        return self.array[high].tobytes().decode()

    @cached_property
    def invalid(self) -> list[int]:
        """The records that are not UTF-8."""
        try:
            self.non_ascii_text  # noqa: B018
        except UnicodeDecodeError:
            return [index for index, line in enumerate(self.lines()) if not is_utf8(line)]
        return []

    def location(self, record: int, side: int = 0) -> str:
        """Where a record came from, for messages."""
        return f"{self.names[min(side, len(self.names) - 1)]}, line {self.omitted_lines + self.first_line + record}"


def count_lines(data: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == LF))  # several times quicker than bytes.count


def cut_lines(data: bytes, start: int, stop: int) -> bytes:
    """The lines[start:stop] of the data, counted from 0."""
    bounds = np.append(0, np.flatnonzero(np.frombuffer(data, np.uint8) == LF) + 1)
    first, last = bounds.take([start, stop], mode="clip").tolist()
    return data[first:last]


def is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def raise_mmap_threshold() -> None:
    """Free one large buffer. This raises glibc's mmap threshold, so that it reuses the memory of blocks."""
    np.empty(30 << 20, np.uint8)
