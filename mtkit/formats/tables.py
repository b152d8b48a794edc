"""From rows of cells to records: which row is the header, and which columns are the sides."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from mtkit.errors import DataError
from mtkit.formats.document import Document, Skip, Unit, complete, listing
from mtkit.formats.headings import TEXT, is_code, is_usual_tag, meaning
from mtkit.formats.sides import base, closest, standard
from mtkit.streams.header import SOURCE, TARGET, TITLE_ROWS

Row = Sequence[str]
SURVEY = 1000  # rows that show a table's shape
ERROR_CELL = "\ud800"  # stands for #N/A and the like; no text can hold it
_ROLES = (SOURCE, TARGET, TEXT)
_LABELS = {"id", "key", "index", "#", "no.", "n°", "row", "line", "url", "date"}
_FURTHER = re.compile(r"column\d+")


class MissingLanguageError(DataError):
    """The header has no column for a language that was asked for."""


def headings_for(langs: Sequence[str], sides: int, width: int) -> list[str]:
    """The header that mtkit writes. The columns after the sides are so named that they are read back."""
    named = [*map(standard, langs)] or (("source", "target") if sides == 2 else ("text",))
    return [*named, *(f"column{number}" for number in range(sides + 1, width + 1))]


def read_rows(document: Document, rows: Iterator[Row], *, delimited: bool = False) -> Iterator[Unit]:
    """A table as people make them: maybe a title, maybe a header, maybe gaps.

    In `delimited` text, a row wider than the table has been shifted by a stray delimiter, and is dropped.
    """
    top = list(islice(rows, SURVEY))
    if not any(map(_filled, top)):
        top += next(([row] for row in rows if _filled(row)), [])
    place = _header_row(document, top)
    if place is None:
        used = sorted({column for row in top for column in _filled(row)})
        columns = _unnamed_columns(document, used)
        yield from _records(document, chain(top, rows), columns, used[-1] + 1 if used and delimited else None)
        return
    header = top[place]
    columns = named_columns(document, header)
    yield from (Skip.ABOVE_HEADER if _filled(row) else Skip.EMPTY for row in top[:place])
    yield from _records(document, chain(top[place + 1 :], rows), columns, len(header) if delimited else None, header)


def has_header(document: Document, rows: Iterable[Row]) -> bool:
    return any(_is_header(document, row) for row in islice(filter(_filled, rows), TITLE_ROWS))


def named_columns(document: Document, header: Row) -> list[int]:
    """The columns to write, sides first. Notes their languages, and the columns left out."""
    choices = document.choices
    meanings = {column: meaning(header[column], choices.langs) for column in _filled(header)}
    if choices.fields:
        columns = [_field(document, header, name) for name in choices.fields]
        document.sides = len(choices.langs) or min(len(columns), 2)
    else:
        columns = side_columns(document, header, meanings)
        document.sides = len(columns)
        if len(columns) == 2:
            columns += [at for at in meanings if _FURTHER.fullmatch(header[at]) and at not in columns]
        if rest := [header[column] for column in meanings if column not in columns]:
            document.notes.append(f"columns left out: {listing(rest)}; --fields keeps them")
    document.langs = choices.langs or languages_of([meanings.get(column) for column in columns[: document.sides]])
    return columns


def languages_of(meanings: Sequence[str | None]) -> tuple[str, ...]:
    """The languages that these headings name, if all do."""
    found = tuple(name or TEXT for name in meanings)
    return () if set(found) & set(_ROLES) else found


def side_columns(document: Document, header: Row, meanings: dict[int, str | None]) -> list[int]:
    """The columns of the source and the target, or of the one language that was asked for."""
    asked = document.choices.langs
    tags = {column: tag for column, tag in meanings.items() if tag and tag not in _ROLES}
    roles = [[column for column, found in meanings.items() if found == role] for role in _ROLES]
    chosen = [_language_column(document, header, tags, lang) for lang in asked]
    if asked and None not in chosen and len(set(chosen)) == len(chosen):
        return [column for column in chosen if column is not None]
    if len(asked) == 2 and len(tags) == 1 and chosen.count(None) == 1:  # such as Source and French
        others = roles[0] + roles[1] or [column for column in meanings if column not in tags]
        if len(others) == 1:
            return [others[0] if column is None else column for column in chosen]
    plain = [column for column in meanings if not _is_aside(header[column])]
    for columns in (list(tags), roles[0] + roles[1], roles[0] + list(tags), list(tags) + roles[1], plain):
        if len(columns) == (len(asked) or 2) and not (asked and tags.keys() & set(columns)):
            return columns
    maybe_indonesian = tags and "id" in map(_plain, header)
    for columns in (plain, roles[2]):
        if len(columns) == 1 and len(asked) < 2 and not (tags and (asked or columns != plain)) and not maybe_indonesian:
            return columns
    missing = [lang for lang, column in zip(asked, chosen, strict=True) if column is None]
    cause = f"has no column for {missing[0]}" if missing else "which columns are the sides is not clear"
    error = document.error(f"{cause}; it has {_headings(header)}: choose with --langs or --fields")
    raise MissingLanguageError(str(error)) if missing else error


def _is_aside(heading: str) -> bool:
    return _plain(heading) in _LABELS or bool(_FURTHER.fullmatch(heading))


def _language_column(document: Document, header: Row, tags: dict[int, str], lang: str) -> int | None:
    best = closest(lang, tags.values())
    vague = best is not None and standard(best) != standard(lang) == base(lang)
    fits = [column for column, tag in tags.items() if tag == best or (vague and base(tag) == base(lang))]
    if len(fits) > 1:
        rivals = listing(header[column] for column in fits)
        raise document.error(f"several columns are in {lang} ({rivals}); choose with --fields")
    return fits[0] if fits else None


def _field(document: Document, header: Row, name: str) -> int:
    fits = [column for column, heading in enumerate(header) if _plain(heading) == _plain(name)]
    if len(fits) == 1:
        return fits[0]
    if not fits and name.isdecimal() and 1 <= int(name) <= len(header):
        return int(name) - 1
    cause = f"has {'more than one' if fits else 'no'} column {name!r}"
    raise document.error(f"{cause}; it has {_headings(header)}: name them, or number them from 1")


def _unnamed_columns(document: Document, used: list[int]) -> list[int]:
    choices = document.choices
    if choices.fields:
        numbers = [str(number) for number in range(1, used[-1] + 2)] if used else choices.fields
        columns = [_field(document, numbers, name) for name in choices.fields]
    elif len(used) > 2 or (used and choices.langs and len(used) != len(choices.langs)):
        cause = f"has {len(used)} column{'s' * (len(used) > 1)} and no header that names languages"
        raise document.error(f"{cause}; choose the sides, as in --fields 1,2, or name the --delimiter")
    else:
        columns = used or list(range(len(choices.langs) or 2))
    document.sides, document.langs = len(choices.langs) or min(len(columns), 2), choices.langs
    if choices.header is None and used:
        document.notes.append("no header was found, so the first row is a record; --header says otherwise")
    return columns


def _header_row(document: Document, top: list[Row]) -> int | None:
    choices = document.choices
    places = [place for place, row in enumerate(top) if _filled(row)][:TITLE_ROWS]
    if choices.header is False or not places:
        return None
    several = [place for place in places if len(_filled(top[place])) > 1]
    first = (several or places)[0]
    for place in places:
        if _is_header(document, top[place]):
            if choices.header or choices.fields or _only_titles(top[:place], top[place]):
                return place
            raise _doubt(document, top, place)
    words = [cell for cell in top[first] if not is_code(cell) and meaning(cell, choices.langs)]
    cells = [cell for cell in top[first] if cell.strip() and not _FURTHER.fullmatch(cell)]
    codes = len(set(cells)) == len(cells) and all(map(is_usual_tag, cells))
    if (not several and words) or (codes and all(len(base(cell)) == 2 or cell in choices.langs for cell in cells)):
        return first
    if choices.header or any(not name.isdecimal() for name in choices.fields):
        widest = max(len(_filled(top[place])) for place in places)
        return next(place for place in places if len(_filled(top[place])) > widest / 2)
    if words or codes:
        raise _doubt(document, top, first)
    return None


def _doubt(document: Document, top: list[Row], place: int) -> Exception:
    cause = f"row {place + 1} ({_headings(top[place])}) may be a header or a record"
    return document.error(f"{cause}; say which with --header or --no-header")


def _is_header(document: Document, row: Row) -> bool:
    choices = document.choices
    if names := {_plain(name) for name in choices.fields if not name.isdecimal()}:
        return names <= set(map(_plain, row))
    return len({meaning(cell, choices.langs) for cell in row} - {None, TEXT}) > 1


def _only_titles(rows: list[Row], header: Row) -> bool:
    """Is each row narrower than the header, or a label with its value, such as "Date:"?"""
    full = [row for row in rows if len(_filled(row)) >= len(_filled(header))]
    return all(row[_filled(row)[0]].strip().endswith(":") for row in full)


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
            yield Skip.CELL_ERROR if ERROR_CELL in cells else complete(cells, sides)


def _filled(row: Row) -> list[int]:
    return [column for column, cell in enumerate(row) if cell.strip()]


def _plain(heading: str) -> str:
    return " ".join(heading.casefold().split())


def _headings(row: Row) -> str:
    return listing(row[column] for column in _filled(row))
