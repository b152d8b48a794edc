"""Turn rows of cells into records: find the header row, and the source and target columns."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from mtkit.errors import DataError
from mtkit.formats.document import Document, Skip, Unit, cells_or_skip, name_list
from mtkit.formats.headings import TEXT, heading_meaning, is_code, is_usual_tag
from mtkit.formats.sides import base_language, closest_tag, standard_tag
from mtkit.streams.header import SOURCE, TARGET, TITLE_ROWS

Row = Sequence[str]
SAMPLE_ROWS = 1000  # rows that are read to find the header and the columns
ERROR_CELL = "\ud800"  # represents #N/A and other cell errors; valid text cannot contain it
_ROLES = (SOURCE, TARGET, TEXT)
_LABELS = {"id", "key", "index", "#", "no.", "n°", "row", "line", "url", "date"}
_EXTRA_HEADING = re.compile(r"column\d+")


class MissingLanguageError(DataError):
    """The header has no column for a language that was asked for."""


def headings_for(langs: Sequence[str], sides: int, width: int) -> list[str]:
    """The header that mtkit writes. Extra columns get names that the reader recognises and keeps."""
    named = [*map(standard_tag, langs)] or (("source", "target") if sides == 2 else ("text",))
    return [*named, *(f"column{number}" for number in range(sides + 1, width + 1))]


def read_rows(document: Document, rows: Iterator[Row], *, delimited: bool = False) -> Iterator[Unit]:
    """Read a table, which may have title rows, a header and empty rows.

    In `delimited` text, a row wider than the table has been shifted by a stray delimiter, and is dropped.
    """
    top = list(islice(rows, SAMPLE_ROWS))
    if not any(map(_nonempty_columns, top)):
        top += next(([row] for row in rows if _nonempty_columns(row)), [])
    row_index = _header_row(document, top)
    if row_index is None:
        used = sorted({column for row in top for column in _nonempty_columns(row)})
        columns = _unnamed_columns(document, used)
        yield from _records(document, chain(top, rows), columns, used[-1] + 1 if used and delimited else None)
        return
    header = top[row_index]
    columns = named_columns(document, header)
    yield from (Skip.ABOVE_HEADER if _nonempty_columns(row) else Skip.EMPTY for row in top[:row_index])
    yield from _records(
        document, chain(top[row_index + 1 :], rows), columns, len(header) if delimited else None, header
    )


def has_header(document: Document, rows: Iterable[Row]) -> bool:
    return any(_is_header(document, row) for row in islice(filter(_nonempty_columns, rows), TITLE_ROWS))


def named_columns(document: Document, header: Row) -> list[int]:
    """The columns to write, sides first. Records their languages, and the columns left out, in `document`."""
    choices = document.choices
    meanings = {column: heading_meaning(header[column], choices.langs) for column in _nonempty_columns(header)}
    if choices.fields:
        columns = [_field(document, header, name) for name in choices.fields]
        document.sides = len(choices.langs) or min(len(columns), 2)
    else:
        columns = side_columns(document, header, meanings)
        document.sides = len(columns)
        if len(columns) == 2:
            columns += [index for index in meanings if _EXTRA_HEADING.fullmatch(header[index]) and index not in columns]
        if left_out := [header[column] for column in meanings if column not in columns]:
            document.notes.append(f"columns left out: {name_list(left_out)}; --fields keeps them")
    document.langs = choices.langs or languages_of([meanings.get(column) for column in columns[: document.sides]])
    return columns


def languages_of(meanings: Sequence[str | None]) -> tuple[str, ...]:
    """The languages that these headings name, if all do."""
    found = tuple(name or TEXT for name in meanings)
    return () if set(found) & set(_ROLES) else found


def side_columns(document: Document, header: Row, meanings: dict[int, str | None]) -> list[int]:
    """The columns of the source and the target, or of the one language that was asked for."""
    requested = document.choices.langs
    tags = {column: tag for column, tag in meanings.items() if tag and tag not in _ROLES}
    roles = [[column for column, found in meanings.items() if found == role] for role in _ROLES]
    chosen = [_language_column(document, header, tags, lang) for lang in requested]
    if requested and None not in chosen and len(set(chosen)) == len(chosen):
        return [column for column in chosen if column is not None]
    if len(requested) == 2 and len(tags) == 1 and chosen.count(None) == 1:  # such as Source and French
        others = roles[0] + roles[1] or [column for column in meanings if column not in tags]
        if len(others) == 1:
            return [others[0] if column is None else column for column in chosen]
    plain = [column for column in meanings if not _is_metadata(header[column])]
    for columns in (list(tags), roles[0] + roles[1], roles[0] + list(tags), list(tags) + roles[1], plain):
        if len(columns) == (len(requested) or 2) and not (requested and tags.keys() & set(columns)):
            return columns
    maybe_indonesian = tags and "id" in map(_normalize, header)
    for columns in (plain, roles[2]):
        if (
            len(columns) == 1
            and len(requested) < 2
            and not (tags and (requested or columns != plain))
            and not maybe_indonesian
        ):
            return columns
    missing = [lang for lang, column in zip(requested, chosen, strict=True) if column is None]
    cause = (
        f"has no column for {missing[0]}" if missing else "it is not clear which columns are the source and the target"
    )
    error = document.error(f"{cause}; it has {_headings(header)}: choose with --langs or --fields")
    raise MissingLanguageError(str(error)) if missing else error


def _is_metadata(heading: str) -> bool:
    return _normalize(heading) in _LABELS or bool(_EXTRA_HEADING.fullmatch(heading))


def _language_column(document: Document, header: Row, tags: dict[int, str], lang: str) -> int | None:
    best = closest_tag(lang, tags.values())
    any_region = best is not None and standard_tag(best) != standard_tag(lang) == base_language(lang)
    candidates = [
        column
        for column, tag in tags.items()
        if tag == best or (any_region and base_language(tag) == base_language(lang))
    ]
    if len(candidates) > 1:
        names = name_list(header[column] for column in candidates)
        raise document.error(f"several columns are in {lang} ({names}); choose with --fields")
    return candidates[0] if candidates else None


def _field(document: Document, header: Row, name: str) -> int:
    candidates = [column for column, heading in enumerate(header) if _normalize(heading) == _normalize(name)]
    if len(candidates) == 1:
        return candidates[0]
    if not candidates and name.isdecimal() and 1 <= int(name) <= len(header):
        return int(name) - 1
    cause = f"has {'more than one' if candidates else 'no'} column {name!r}"
    raise document.error(f"{cause}; it has {_headings(header)}: name them, or number them from 1")


def _unnamed_columns(document: Document, used: list[int]) -> list[int]:
    choices = document.choices
    if choices.fields:
        numbers = [str(number) for number in range(1, used[-1] + 2)] if used else choices.fields
        columns = [_field(document, numbers, name) for name in choices.fields]
    elif len(used) > 2 or (used and choices.langs and len(used) != len(choices.langs)):
        cause = f"has {len(used)} {'columns' if len(used) > 1 else 'column'} and no header that names languages"
        raise document.error(f"{cause}; choose the sides, as in --fields 1,2, or name the --delimiter")
    else:
        columns = used or list(range(len(choices.langs) or 2))
    document.sides, document.langs = len(choices.langs) or min(len(columns), 2), choices.langs
    if choices.header is None and used:
        document.notes.append(
            "no header was found, so the first row is a record; if it is a header, use `convert --header`"
        )
    return columns


def _header_row(document: Document, top: list[Row]) -> int | None:
    choices = document.choices
    row_indices = [row_index for row_index, row in enumerate(top) if _nonempty_columns(row)][:TITLE_ROWS]
    if choices.header is False or not row_indices:
        return None
    several = [row_index for row_index in row_indices if len(_nonempty_columns(top[row_index])) > 1]
    first = (several or row_indices)[0]
    for row_index in row_indices:
        if _is_header(document, top[row_index]):
            if choices.header or choices.fields or _only_titles(top[:row_index], top[row_index]):
                return row_index
            raise _ambiguous_header(document, top, row_index)
    words = [cell for cell in top[first] if not is_code(cell) and heading_meaning(cell, choices.langs)]
    cells = [cell for cell in top[first] if cell.strip() and not _EXTRA_HEADING.fullmatch(cell)]
    codes = len(set(cells)) == len(cells) and all(map(is_usual_tag, cells))
    if (not several and words) or (
        codes and all(len(base_language(cell)) == 2 or cell in choices.langs for cell in cells)
    ):
        return first
    if choices.header or any(not name.isdecimal() for name in choices.fields):
        widest = max(len(_nonempty_columns(top[row_index])) for row_index in row_indices)
        return next(row_index for row_index in row_indices if len(_nonempty_columns(top[row_index])) > widest / 2)
    if words or codes:
        raise _ambiguous_header(document, top, first)
    return None


def _ambiguous_header(document: Document, top: list[Row], row_index: int) -> Exception:
    cause = f"row {row_index + 1} ({_headings(top[row_index])}) may be a header or a record"
    return document.error(f"{cause}; say which with --header or --no-header")


def _is_header(document: Document, row: Row) -> bool:
    choices = document.choices
    if names := {_normalize(name) for name in choices.fields if not name.isdecimal()}:
        return names <= set(map(_normalize, row))
    return len({heading_meaning(cell, choices.langs) for cell in row} - {None, TEXT}) > 1


def _only_titles(rows: list[Row], header: Row) -> bool:
    """Is each row narrower than the header, or a label with its value, such as "Date:"?"""
    full = [row for row in rows if len(_nonempty_columns(row)) >= len(_nonempty_columns(header))]
    return all(row[_nonempty_columns(row)[0]].strip().endswith(":") for row in full)


def _records(
    document: Document, rows: Iterable[Row], columns: list[int], width: int | None, header: Row | None = None
) -> Iterator[Unit]:
    needed, sides = max(columns) + 1, document.sides
    for row in rows:
        if width and len(row) > width and any(cell.strip() for cell in row[width:]):
            yield Skip.EXTRA_COLUMN
        elif row == header:
            yield Skip.REPEATED_HEADER
        else:
            padded = row if len(row) >= needed else [*row, *[""] * needed]
            cells = [padded[column] for column in columns]
            yield Skip.CELL_ERROR if ERROR_CELL in cells else cells_or_skip(cells, sides)


def _nonempty_columns(row: Row) -> list[int]:
    return [column for column, cell in enumerate(row) if cell.strip()]


def _normalize(heading: str) -> str:
    return " ".join(heading.casefold().split())


def _headings(row: Row) -> str:
    return name_list(row[column] for column in _nonempty_columns(row))
