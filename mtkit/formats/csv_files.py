"""CSV, with whichever delimiter the spreadsheet's country uses."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice

from mtkit.formats import tables
from mtkit.formats.document import Document, Unit

LONGEST_CELL = 1 << 24
_DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_STATED = re.compile(r'"?sep=(.)"?\s*', re.I)  # a first line that Excel understands
_ALL_QUOTED = re.compile(r'(?:"[\w-]+",)*"[\w-]+"\s*')
# A spreadsheet runs a cell that starts so, unless an apostrophe comes first. Text that already has
# apostrophes there gets one more, so that reading can always take one away.
_FORMULA = re.compile(r"'*(?:\s*[=+\-@＝＋－＠]|[\t\r])")


def read(document: Document) -> Iterator[Unit]:
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_CELL))
    with document.text(newline="") as lines:
        top = list(islice(lines, tables.SURVEY))
        if stated := _STATED.fullmatch(top[0]) if top else None:
            del top[0]
        delimiter = document.choices.delimiter or (stated[1] if stated else _delimiter(document, top))
        rows = _rows(document, chain(top, lines), delimiter, bool(stated))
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
    written: list[str] = []  # the lines of the row being read

    def remembered() -> Iterator[str]:
        for line in lines:
            written.append(line)
            yield line

    reader = csv.reader(remembered(), delimiter=delimiter, skipinitialspace=True, strict=True)
    done, width, padded = 0, 0, False
    try:
        for row in reader:
            if len(written) == 1:
                width, padded = len(row) or width, f"{delimiter} " in written[0] and '"' not in written[0]
            elif _are_whole_rows(written, delimiter, max(width, len(row)), padded):
                cause = (
                    f"a quote opens here and closes only {len(written) - 1} line(s) below, which would join rows; "
                    "remove the stray quote, or if this is one cell, put it on one line"
                )
                raise document.error(cause, skipped + done + 1)
            done = reader.line_num
            written.clear()
            yield row
    except csv.Error:
        cause = "a quoted cell does not end where a cell ends; double the quotes within it, or name the --delimiter"
        raise document.error(cause, skipped + done + 1) from None


def _are_whole_rows(lines: list[str], delimiter: str, width: int, padded: bool) -> bool:
    """Has each line the delimiters of a whole row? Punctuation has a space after it, unless it is in a number."""
    mark = re.escape(delimiter)
    between_cells = re.compile(mark if padded or delimiter == "\t" else rf"{mark}(?!\s|\"\s*$|(?<=\d.)\d)")
    return width > 1 and all(len(between_cells.findall(line)) >= width - 1 for line in lines if line.strip())


def _delimiter(document: Document, lines: list[str]) -> str:
    """The one that shows a header, or else the one that gives nearly all rows the same width."""
    parsed = {mark: _sample(lines, mark) for mark in _DELIMITERS}
    evenness = {mark: _evenness(rows) for mark, rows in parsed.items()}
    fits = [mark for mark, rows in parsed.items() if evenness[mark] and tables.has_header(document, rows)]
    fits = fits or [mark for mark in parsed if evenness[mark] == max(evenness.values()) >= 0.7]
    if len(fits) == 1:
        return fits[0]
    if fits := fits or [mark for mark in parsed if evenness[mark]]:
        marks = " or ".join(_DELIMITERS[mark] for mark in fits)
        raise document.error(f"it is not clear whether {marks} part its columns; name the --delimiter")
    return ","


def _sample(lines: list[str], delimiter: str) -> list[list[str]]:
    rows = []
    with suppress(csv.Error):  # the sample may end within a cell; true faults are reported on reading
        for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True):
            if any(map(str.strip, row)):
                rows.append(row)
    return rows


def _evenness(rows: list[list[str]]) -> float:
    """The share of rows with the commonest width above one. A few narrow rows at the top are titles."""
    widths = [len(row) for row in rows]
    wide = Counter(width for width in widths if width > 1).most_common(1)
    if not wide:
        return 0.0
    width, count = wide[0]
    return count / (len(widths) - min(widths.index(width), 3, count - 1))


def write(batches: Iterable[Sequence[Sequence[str]]], headings: Sequence[str]) -> Iterator[str]:
    """Every cell is quoted, so that its spaces and any other country's delimiter stay within it."""
    for batch in chain([[headings]], batches):
        text = io.StringIO()
        rows = (["'" + cell if _FORMULA.match(cell) else cell for cell in record] for record in batch)
        csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="\n").writerows(rows)
        yield text.getvalue()
