"""The input and output types of every format's reader."""

import io
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import IO

from mtkit.errors import DataError, UsageError
from mtkit.streams import sniff
from mtkit.streams.chunks import decompressed
from mtkit.streams.decoding import decode_head


class Skip(StrEnum):
    """Why a unit gives no record."""

    EMPTY = "empty"
    NO_SOURCE = "no-source"
    NO_TARGET = "no-target"
    OTHER_LANGUAGES = "other-languages"
    UNTRANSLATED = "untranslated"
    FUZZY = "fuzzy"
    OBSOLETE = "obsolete"
    NOT_FOR_TRANSLATION = "not-for-translation"
    TEST_SUITE = "test-suite"
    ABOVE_HEADER = "above-the-header"
    REPEATED_HEADER = "repeated-header"
    EXTRA_COLUMN = "extra-column"
    CELL_ERROR = "spreadsheet-error"
    INVALID_UNICODE = "invalid-unicode"
    RUNNING_HEAD = "running-head"
    PAGE_WITHOUT_TEXT = "page-without-text"


# A record's columns, which may still hold tabs and line breaks, or the reason why there is none.
Unit = list[str] | Skip


@dataclass(frozen=True)
class Choices:
    """Options for reading a file. Each field is the `mtkit convert` option of the same name."""

    langs: tuple[str, ...] = ()
    encoding: str | None = None
    fields: tuple[str, ...] = ()
    header: bool | None = None
    delimiter: str | None = None
    sheet: str | None = None
    translation: str | None = None


@dataclass
class Document:
    """A file being read. Its reader sets the sides and languages before it yields the first record."""

    name: str  # as the user typed it, for messages
    path: Path  # a regular file, which can be read more than once
    choices: Choices
    sides: int = 2  # 1 for monolingual text
    langs: tuple[str, ...] = ()  # those of the sides, where known
    repaired: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    _raw: IO[bytes] | None = None

    @contextmanager
    def binary(self) -> Iterator[IO[bytes]]:
        with self.path.open("rb") as self._raw, decompressed(self._raw, str(self.path)) as stream:
            yield stream

    @property
    def position(self) -> int:
        """Bytes read so far, as stored."""
        return 0 if self._raw is None or self._raw.closed else self._raw.tell()

    @contextmanager
    def text(self, encoding: str | None = None, newline: str | None = None) -> Iterator[Iterator[str]]:
        """The lines, in the encoding of the BOM, or else the one that the user or the format names, or UTF-8."""
        encoding = self.codec(self.choices.encoding or encoding or "utf-8")
        sniff.check_zero_bytes(self.name, self.head().decode(encoding, "replace"))
        with self.binary() as data, io.TextIOWrapper(data, encoding, "surrogateescape", newline) as stream:
            yield self._checked(stream, encoding)

    def head(self) -> bytes:
        with self.binary() as stream:
            return stream.read(sniff.HEAD_BYTES)

    def codec(self, encoding: str) -> str:
        """The codec that the BOM names, or else the one for this encoding."""
        try:
            return decode_head(self.name, self.head(), encoding).codec
        except UsageError:
            raise self.error(f"its encoding, {encoding}, is unknown; name one with --encoding") from None

    def error(self, cause: str, line: int | None = None) -> DataError:
        return DataError(f"{self.name}, line {line}: {cause}" if line else f"{self.name}: {cause}")

    def _checked(self, lines: Iterator[str], encoding: str) -> Iterator[str]:
        number = 1
        try:
            for line in lines:
                line.encode()  # fails on bytes that could not be decoded, which gives their line number
                yield line.removeprefix("\ufeff")
                number += 1
        except UnicodeError:
            raise self.error(f"not {encoding.upper()}; name the encoding, as in --encoding cp1252", number) from None


def cells_or_skip(cells: list[str], sides: int) -> Unit:
    """The cells, unless a side is blank."""
    source, target = cells[0].strip(), cells[sides - 1].strip()
    if source and target:
        return cells
    if source:
        return Skip.NO_TARGET
    return Skip.NO_SOURCE if target else Skip.EMPTY


def name_list(names: Iterable[str], max_names: int = 20) -> str:
    """A short list of names from a file, for a one-line message."""
    shown = [" ".join(name.split())[:40] for name in names]
    if len(shown) > max_names:
        shown = [*shown[:max_names], "..."]
    return ", ".join(shown) or "none"
