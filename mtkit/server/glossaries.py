"""The glossaries that clients create, and the translators that use them."""

import csv
import io
import uuid
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path

import msgspec
from msgspec import Struct

from mtkit.errors import DataError
from mtkit.inference.translator import Translator
from mtkit.server.errors import HttpError
from mtkit.server.languages import base_language
from mtkit.server.limits import Limits
from mtkit.server.registry import Route
from mtkit.streams.files import atomic
from mtkit.terminology.glossary import Glossary

MAX_TERM_LENGTH = 1024  # characters; DeepL's own limit is 1,024 bytes

_SEPARATORS = {"csv": "comma", "tsv": "tab"}

Entries = Sequence[tuple[str, str]]


class Dictionary(Struct, frozen=True):
    """The terms for one pair of languages, which have no script or region."""

    source: str
    target: str
    entries: dict[str, str]

    @property
    def languages(self) -> tuple[str, str]:
        return self.source, self.target

    @property
    def characters(self) -> int:
        return sum(len(source) + len(target) for source, target in self.entries.items())


class StoredGlossary(Struct, frozen=True):
    """A change makes a new one, so a translation in progress keeps the terms that it began with."""

    id: str
    name: str
    created: str
    dictionaries: tuple[Dictionary, ...]

    @classmethod
    def new(cls, name: str, dictionaries: Iterable[Dictionary]) -> "StoredGlossary":
        created = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        return cls(str(uuid.uuid4()), name, created, tuple(dictionaries))

    def __hash__(self) -> int:
        return hash(self.id)

    def dictionary(self, source: str, target: str) -> Dictionary | None:
        return next((one for one in self.dictionaries if one.languages == (source, target)), None)


class GlossaryStore:
    """In memory, and also in `folder` if there is one, as a JSON file for each glossary."""

    def __init__(self, limits: Limits, folder: Path | None = None) -> None:
        self._limits, self._folder = limits, folder
        self._glossaries: dict[str, StoredGlossary] = {}
        self._sizes: dict[str, int] = {}
        if folder:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            for glossary in sorted(map(_read, folder.glob("[!.]*.glossary.json")), key=lambda one: one.created):
                self._glossaries[glossary.id], self._sizes[glossary.id] = glossary, _size(glossary)

    def all(self) -> list[StoredGlossary]:
        return list(self._glossaries.values())

    def get(self, identifier: str) -> StoredGlossary:
        if identifier not in self._glossaries:
            raise HttpError(404, "there is no glossary with this ID")
        return self._glossaries[identifier]

    def put(self, glossary: StoredGlossary) -> StoredGlossary:
        """Add a glossary, or replace the one with its ID."""
        sizes, limits = self._sizes | {glossary.id: _size(glossary)}, self._limits
        if sizes[glossary.id] > limits.glossary_characters:
            raise HttpError(413, f"the glossary has more than {limits.glossary_characters:,} characters; shorten it")
        if len(sizes) > limits.glossaries or sum(sizes.values()) > limits.glossary_characters:
            limit = f"{limits.glossaries:,} glossaries or {limits.glossary_characters:,} characters"
            raise HttpError(429, f"the limit of {limit} is reached; delete a glossary first")
        if self._folder:
            with atomic(self._folder / f"{glossary.id}.glossary.json") as draft:
                draft.write_bytes(msgspec.json.encode(glossary))
        self._glossaries[glossary.id], self._sizes = glossary, sizes
        return glossary

    def delete(self, identifier: str) -> None:
        self.get(identifier)
        if self._folder:
            (self._folder / f"{identifier}.glossary.json").unlink(missing_ok=True)
        del self._glossaries[identifier], self._sizes[identifier]
        with_glossaries.cache_clear()  # the terms must not stay in memory


def parse_entries(text: str, kind: str, languages: tuple[str, str]) -> dict[str, str]:
    """DeepL's TSV or CSV. A CSV row may name its languages in columns 3 and 4, and is left out if they are others."""
    stream = io.StringIO(text.removeprefix("\ufeff"), newline="")
    rows = csv.reader(stream, strict=True) if kind == "csv" else csv.reader(stream, "excel-tab", quoting=csv.QUOTE_NONE)
    entries: dict[str, str] = {}
    try:
        for row in rows:
            cells = [cell.strip() for cell in row]
            stated = tuple(cell.lower() for cell in cells[2:4] if cell)
            if not any(cells) or (kind == "csv" and len(stated) == 2 and stated != languages):
                continue
            if len(cells) < 2 or not all(cells[:2]) or (stated and stated != languages):
                raise ValueError(f"it needs one source and one target term, with a {_SEPARATORS[kind]} between them")
            if any(len(term) > MAX_TERM_LENGTH or not _is_one_line(term) for term in cells[:2]):
                raise ValueError(f"a term has a tab, a line break, or more than {MAX_TERM_LENGTH:,} characters")
            if entries.setdefault(cells[0], cells[1]) != cells[1]:
                raise ValueError("its source term already has another target term")
    except (csv.Error, ValueError) as error:
        raise HttpError(400, f"line {rows.line_num} of the entries: {error}") from None
    if not entries:
        raise HttpError(400, f"the glossary has no entries for {languages[0]} to {languages[1]}")
    return entries


@lru_cache(16)
def with_glossaries(route: Route, glossaries: tuple[StoredGlossary, ...]) -> tuple[Translator, ...]:
    """A translator for each step. An earlier glossary overrides a later one, and all override the server's own.

    On a route with a pivot, the first step writes the target term, and the second keeps it.
    """
    source, target = base_language(route.source), base_language(route.target)
    entries: dict[str, str] = {}
    for glossary in reversed(glossaries):
        dictionary = glossary.dictionary(source, target)
        if dictionary is None:
            raise HttpError(400, f"the glossary {glossary.id} has no entries for {source} to {target}")
        entries |= dictionary.entries
    kept = [(term, term) for term in entries.values()]
    return tuple(
        _with_entries(step.translator, kept if index else list(entries.items()))
        for index, step in enumerate(route.steps)
    )


def _with_entries(base: Translator, entries: Entries) -> Translator:
    overridden = {source.casefold() for source, _ in entries}
    inherited = [entry for entry in base.glossary or () if entry[0].casefold() not in overridden]
    translator = base.with_terminology()
    translator.glossary, translator.memory = Glossary([*entries, *inherited], base.languages), base.memory
    return translator


def _is_one_line(term: str) -> bool:
    return "\t" not in term and len(term.splitlines()) == 1


def _size(glossary: StoredGlossary) -> int:
    return sum(dictionary.characters for dictionary in glossary.dictionaries)


def _read(path: Path) -> StoredGlossary:
    try:
        return msgspec.json.decode(path.read_bytes(), type=StoredGlossary)
    except (msgspec.DecodeError, UnicodeError):
        raise DataError(f"{path} is not a stored glossary; move it out of the folder") from None
