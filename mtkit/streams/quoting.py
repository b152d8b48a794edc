"""Detect TSV with spreadsheet quoting. Records have no quoting, so it would damage or misalign them."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from mtkit.errors import DataError
from mtkit.streams.block import LF, TAB, count_lines
from mtkit.streams.chunks import Chunk

MAX_ROW_BYTES = 1 << 16  # how far to look for the end of a quoted cell
_QUOTE = ord('"')
_QUOTED = r'"(?:[^"\t]++|"")*+"'
_QUOTED_CELL = re.compile(_QUOTED)
_CELL = rf'(?:{_QUOTED}|(?!")[^\t\n]*+)'
_ROW = re.compile(rf"{_CELL}(?:\t{_CELL})++\n".encode())
_UNFINISHED_ROW = re.compile(rf'(?:{_CELL}\t)*+"(?:[^"\t]++|"")*+\Z'.encode())
_OPEN_AT_LINE_END = re.compile(rb'"(?:[^"\t\n]++|"")*+\n')


class QuotingError(DataError):
    def __init__(self, name: str, line: int, finding: str, columns: int) -> None:
        super().__init__(
            f"{name}, line {line}: {finding}, which is a spreadsheet's quoting; remove the quoting with "
            f"`mtkit convert --input-format csv --delimiter tab`, or add --columns {columns} if the quotes are text"
        )


def check_quoted_cells(name: str, lines: Sequence[str], columns: int) -> None:
    """Raise if the quotation marks follow a spreadsheet's rules, too consistently to be an accident."""
    quoted: list[tuple[int, str]] = []
    for number, line in enumerate(lines, 1):
        for cell in line.split("\t") if '"' in line else ():
            if _QUOTED_CELL.fullmatch(cell):
                quoted.append((number, cell[1:-1]))
            elif '"' in cell:
                return  # a spreadsheet would have quoted this cell
    if not quoted:
        return
    for number, text in quoted:
        if '""' in text:
            raise QuotingError(name, number, "a quoted cell has doubled quotes", columns)
    plain = [cell for line in lines for cell in line.split("\t") if '"' not in cell and any(map(str.isalpha, cell))]
    if not plain and len(quoted) >= 5:
        raise QuotingError(name, quoted[0][0], "every cell is in quotes", columns)
    only_for_commas = all("," in text for _, text in quoted) and not any("," in cell for cell in plain)
    if plain and len(quoted) >= 3 and only_for_commas:
        raise QuotingError(name, quoted[0][0], "only the cells that hold a comma are in quotes", columns)


def refuse_multiline_cells(name: str, chunks: Iterator[Chunk], columns: int) -> Iterator[Chunk]:
    """Yield the chunks, and raise at the first row that has a line break within a quoted cell."""
    unfinished = b""
    lines_done = 0
    for chunk in chunks:
        data = unfinished + chunk.data
        unfinished = b""
        lines_done += chunk.lines
        for start in _lines_with_open_quote(data):
            if row := _ROW.match(data, start, start + MAX_ROW_BYTES):
                # Two full records in which a quotation begins and ends can look like one wider row.
                has_short_line = any(line and b"\t" not in line for line in row[0].split(b"\n"))
                if has_short_line or row[0].count(b"\t") + 1 == columns:
                    line = lines_done - count_lines(data[start:]) + 1
                    raise QuotingError(name, line, "a quoted cell spans several lines", columns)
            elif len(data) - start < MAX_ROW_BYTES and _UNFINISHED_ROW.match(data, start):
                unfinished = data[start:]
                break
        yield chunk


def _lines_with_open_quote(data: bytes) -> list[int]:
    """The offsets of the lines whose last cell begins with a quote that it does not close."""
    if b'"' not in data:
        return []
    array = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(array == _QUOTE)
    before = array[quotes - 1]  # for offset 0 this is the last byte, which is an LF
    openings = quotes[(before == TAB) | (before == LF)].tolist()
    return [data.rfind(b"\n", 0, at) + 1 for at in openings if _OPEN_AT_LINE_END.match(data, at)]
