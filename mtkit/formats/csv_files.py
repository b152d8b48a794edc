"""CSV files. The delimiter is detected, because it depends on the spreadsheet's locale."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice

from mtkit.formats import tables
from mtkit.formats.document import Document, Unit

MAX_CELL_LENGTH = 1 << 24
_DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_SEP_LINE = re.compile(r'"?sep=(.)"?\s*', re.I)  # a first line that Excel understands
_ALL_QUOTED = re.compile(r'(?:"[\w-]+",)*"[\w-]+"\s*')
# A spreadsheet evaluates such a cell as a formula, unless an apostrophe comes first. Text that already has
# apostrophes there gets one more, so that the reader can always remove one.
_FORMULA = re.compile(r"'*(?:\s*[=+\-@＝＋－＠]|[\t\r])")


def read(document: Document) -> Iterator[Unit]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_LENGTH))
    with document.text(newline="") as lines:
        top = list(islice(lines, tables.SAMPLE_ROWS))
        sep_line = _SEP_LINE.fullmatch(top[0]) if top else None
        if sep_line:
            del top[0]
        delimiter = document.choices.delimiter or (sep_line[1] if sep_line else _detect_delimiter(document, top))
        rows = _rows(document, chain(top, lines), delimiter, bool(sep_line))
        # Spaces around a cell are padding, except in a file that quotes even its plain headings, as ours do.
        if not _ALL_QUOTED.fullmatch(top[0] if top else ""):
            rows = ([cell.strip(" ") for cell in row] for row in rows)
        for unit in tables.read_rows(document, rows, delimited=True):
            if isinstance(unit, list) and "'" in [cell[:1] for cell in unit]:
                cells = [cell.removeprefix("'") if _FORMULA.match(cell) else cell for cell in unit]
                document.repaired["apostrophe before a formula sign"] += cells != unit
                unit = cells
            yield unit


def _rows(document: Document, lines: Iterable[str], delimiter: str, skipped: int) -> Iterator[list[str]]:
    row_lines: list[str] = []  # the lines of the row being read

    def recorded_lines() -> Iterator[str]:
        for line in lines:
            row_lines.append(line)
            yield line

    reader = csv.reader(recorded_lines(), delimiter=delimiter, skipinitialspace=True, strict=True)
    lines_read = width = 0
    padded = False
    try:
        for row in reader:
            if len(row_lines) == 1:
                width = len(row) or width
                padded = f"{delimiter} " in row_lines[0] and '"' not in row_lines[0]
            elif _are_whole_rows(row_lines, delimiter, max(width, len(row)), padded):
                cause = (
                    f"a quote opens here and closes only {len(row_lines) - 1} line(s) below, which would join rows; "
                    "remove the stray quote, or if this is one cell, put it on one line"
                )
                raise document.error(cause, skipped + lines_read + 1)
            lines_read = reader.line_num
            row_lines.clear()
            yield row
    except csv.Error:
        cause = "a quoted cell does not end where a cell ends; double the quotes within it, or name the --delimiter"
        raise document.error(cause, skipped + lines_read + 1) from None


def _are_whole_rows(lines: list[str], delimiter: str, width: int, padded: bool) -> bool:
    """Does each line have the delimiters of a whole row? Punctuation has a space after it, except in a number."""
    separator = re.escape(delimiter)
    between_cells = re.compile(separator if padded or delimiter == "\t" else rf"{separator}(?!\s|\"\s*$|(?<=\d.)\d)")
    return width > 1 and all(len(between_cells.findall(line)) >= width - 1 for line in lines if line.strip())


def _detect_delimiter(document: Document, lines: list[str]) -> str:
    """The delimiter that reveals a header, or else the one that gives nearly all rows the same width."""
    parsed = {separator: _sample(lines, separator) for separator in _DELIMITERS}
    consistency = {separator: _consistency(rows) for separator, rows in parsed.items()}
    candidates = [
        separator for separator, rows in parsed.items() if consistency[separator] and tables.has_header(document, rows)
    ]
    candidates = candidates or [
        separator for separator in parsed if consistency[separator] == max(consistency.values()) >= 0.7
    ]
    if len(candidates) == 1:
        return candidates[0]
    candidates = candidates or [separator for separator in parsed if consistency[separator]]
    if candidates:
        names = " or ".join(_DELIMITERS[separator] for separator in candidates)
        raise document.error(f"it is not clear whether {names} separate its columns; name the --delimiter")
    return ","


def _sample(lines: list[str], delimiter: str) -> list[list[str]]:
    rows = []
    with suppress(csv.Error):  # the sample may end inside a cell; real errors are reported when the file is read
        for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True):
            if any(map(str.strip, row)):
                rows.append(row)
    return rows


def _consistency(rows: list[list[str]]) -> float:
    """The fraction of rows that have the most common width above one. A few narrow rows at the top count as titles."""
    widths = [len(row) for row in rows]
    wide = Counter(width for width in widths if width > 1).most_common(1)
    if not wide:
        return 0.0
    width, count = wide[0]
    return count / (len(widths) - min(widths.index(width), 3, count - 1))


def write(batches: Iterable[Sequence[Sequence[str]]], headings: Sequence[str]) -> Iterator[str]:
    """Every cell is quoted, so that its spaces are kept and no other delimiter can split it."""
    for batch in chain([[headings]], batches):
        text = io.StringIO()
        rows = (["'" + cell if _FORMULA.match(cell) else cell for cell in record] for record in batch)
        csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="\n").writerows(rows)
        yield text.getvalue()
