"""Excel workbooks: one sheet, with the values that its cells showed when it was saved."""

import datetime
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import Any

import openpyxl
from openpyxl.utils.escape import unescape

from mtkit.errors import MtkitError
from mtkit.formats import tables
from mtkit.formats.document import Document, Unit, name_list

MAX_UNPACKED_BYTES = 2 << 30  # bytes, unpacked
MAX_ROWS = 1 << 20
_DIGITS = re.compile(r"(#,##)?(0+)(?:\.(0+))?( ?%)?")


class _FormattedValue(str):
    """The text of a cell that held a number or a date."""


def read(document: Document) -> Iterator[Unit]:
    try:
        with zipfile.ZipFile(document.path) as archive:
            if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise document.error("unpacks to over 2 GB; save the sheet as CSV")
        with document.path.open("rb") as stream, warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles and such, which are not read
            with closing(openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)) as book:
                for unit in tables.read_rows(document, _rows(_sheet(document, book))):
                    if any(isinstance(cell, _FormattedValue) for cell in unit):
                        document.repaired["number or date written as text"] += 1
                    yield unit
    except (MtkitError, MemoryError, PermissionError):
        raise
    except Exception:  # openpyxl does not validate the file, so damage can raise any exception
        raise document.error("is damaged, locked or not XLSX; open it and save it as .xlsx or CSV") from None


def _sheet(document: Document, book: openpyxl.Workbook) -> Any:
    requested = document.choices.sheet
    sheets = book.worksheets
    if requested:
        candidates = [sheet for sheet in sheets if sheet.title.casefold() == requested.casefold()]
    else:
        tops = {sheet: list(islice(_rows(sheet), 100)) for sheet in sheets if sheet.sheet_state == "visible"}
        used = [sheet for sheet, rows in tops.items() if any(map(any, rows))] or sheets[:1]
        candidates = [sheet for sheet in used if tables.has_header(document, tops.get(sheet, []))] or used
        if len(candidates) == 1 and len(used) > 1:
            document.notes.append(f"read the sheet {candidates[0].title!r} only; --sheet names another")
    if len(candidates) != 1:
        raise document.error(f"its sheets are {name_list(book.sheetnames)}; choose one with --sheet")
    return candidates[0]


def _rows(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # some programs state too small a range, which would cut the table short
    for number, row in enumerate(sheet.iter_rows(), 1):
        if number > MAX_ROWS:  # openpyxl generates an empty row for each skipped row number
            raise ValueError("more rows than a sheet can have")
        yield [_text(cell) for cell in row]


def _text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if cell.data_type == "e":
        return tables.ERROR_CELL
    if isinstance(value, str):
        return unescape(value).strip(" ")
    return _FormattedValue(_format_value(value, cell.number_format))


def _format_value(value: Any, pattern: str) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return _format_number(value, pattern) if isinstance(value, int | float) else str(value)


def _format_number(value: float, pattern: str) -> str:
    """The number as displayed, for formats that are the same in every locale: 007, 2.50, 15%. It is never rounded."""
    found = _DIGITS.fullmatch(pattern)
    percent = (found[4] or "") if found else ""
    plain = f"{value * (100 if percent else 1):.15g}"
    if not found or "e" in plain:
        return plain + percent
    whole, _, fraction = plain.partition(".")
    fraction = fraction.ljust(len(found[3] or ""), "0")
    return whole.zfill(len(found[2])) + ("." + fraction if fraction else "") + percent
