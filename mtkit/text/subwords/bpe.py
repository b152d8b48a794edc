"""Byte-pair encoding with subword-nmt's output."""

import re
from collections.abc import Collection, Iterable, Sequence
from itertools import pairwise

import numpy as np

from mtkit.errors import UsageError
from mtkit.streams import Block
from mtkit.text.points import code_points
from mtkit.text.subwords import loops
from mtkit.text.subwords.model import Subwords, has_outer_space
from mtkit.text.subwords.symbols import (
    END,
    FIRST,
    GAP,
    HELD,
    OTHER,
    Pairs,
    alphabet,
    line_ends,
    restore_held,
    with_marks,
)

MARK = "@@"
_BOUNDARY = "\ud801"  # between the parts into which glossaries cut a word
_WORD = re.compile("[^ \n]+")
_SPACES = re.compile("  +")


class BytePairs(Subwords):
    """`vocabulary` holds the pieces that may be written; `glossaries` are patterns that stay in one piece.

    `end_apart` is for codes of version 0.1, in which the end of a word is a symbol of its own.
    """

    cache_after = 30_000

    def __init__(
        self,
        merges: Sequence[tuple[str, str]],
        *,
        vocabulary: Collection[str] = (),
        glossaries: Iterable[str] = (),
        end_apart: bool = False,
    ) -> None:
        if vocabulary and end_apart:
            raise UsageError("a vocabulary needs codes of version 0.2; learn them again with bpe-train")
        self.merges = merges
        self.end_apart = end_apart
        self._glossaries = list(map(_glossary, glossaries))
        self._numbers: dict[str, int] = {}
        numbers = self._numbers
        names = (name for left, right in merges for name in (left, right, left + right))
        rows = np.array([numbers.setdefault(name, FIRST + len(numbers)) for name in names], np.int64)
        rows = rows.reshape(-1, 3)
        self._pairs = Pairs.of(np.column_stack([rows[:, :2], np.arange(len(rows))]), FIRST + len(numbers))
        self._results = rows[:, 2].copy()
        self._inner = alphabet(numbers, " \n" + _BOUNDARY)
        self._final = alphabet(numbers, "", END)
        self._halves = self._halves_of_forbidden(vocabulary) if vocabulary else None

    def _halves_of_forbidden(self, vocabulary: Collection[str]) -> np.ndarray:
        """For each symbol outside the vocabulary: its left half, its right half, and where that starts."""
        halves = np.zeros((FIRST + len(self._numbers) + 1, 3), np.int32)  # the last row is for MERGED
        for left, right in reversed(self.merges):
            if piece_name(left + right) not in vocabulary and right.removesuffix(END):
                halves[self._numbers[left + right]] = self._numbers[left], self._numbers[right], len(left)
        return halves

    def as_bytes(self) -> bytes:
        header = f"#version: {0.1 if self.end_apart else 0.2}"
        return "\n".join([header, *map(" ".join, self.merges), ""]).encode()

    def decode(self, lines: Sequence[str]) -> list[str]:
        return [line.removesuffix(MARK).replace(MARK + " ", "") for line in lines]

    def encode_lines(self, lines: list[str]) -> list[str]:
        return self.sample(lines, 0.0, np.ones(len(lines), np.int64))

    def sample(self, lines: list[str], dropout: float, states: np.ndarray) -> list[str]:
        """As in subword-nmt, space around a line stays and runs of spaces within it become one."""
        stripped = [line.strip("\r ") for line in lines]
        encoded = self._split(_SPACES.sub(" ", "\n".join([*stripped, ""])), dropout, states)
        return [line.replace(text, new, 1) for line, text, new in zip(lines, stripped, encoded, strict=True)]

    def encodes_word_by_word(self) -> bool:
        return True

    def encode_words(self, words: list[str]) -> list[str]:
        encoded = self._split("\n".join([*words, ""]), 0.0, np.ones(len(words), np.int64))
        return ["" if "\r" in pieces else pieces for pieces in encoded]

    def exceptions(self, block: Block, side: int) -> np.ndarray:
        return has_outer_space(block, side)

    def _split(self, text: str, dropout: float, states: np.ndarray) -> list[str]:
        held: list[str] = []
        if self._glossaries:
            text = _WORD.sub(lambda word: self._isolate(word[0], held), text)
        points = code_points(text)
        symbols = self._merged(points, dropout, states)
        if MARK in text:
            _escape(points, symbols)
        text = with_marks(points, symbols, MARK + " ")
        if self._glossaries:
            text = restore_held(text, held).replace(_BOUNDARY, MARK + " ")
        return text.split("\n")[:-1]

    def _merged(self, points: np.ndarray, dropout: float, states: np.ndarray) -> np.ndarray:
        symbols, ends = self._inner[points], line_ends(points)
        last = np.flatnonzero((symbols[:-1] != GAP) & (symbols[1:] == GAP))
        if self.end_apart:
            symbols = np.insert(symbols, last + 1, self._numbers.get(END, OTHER))
            ends += np.searchsorted(last, ends)
        else:
            symbols[last] = self._final[points[last]]
        loops.merge(symbols, ends, *self._pairs, self._results, float(dropout), states, True)
        if self.end_apart:
            return np.delete(symbols, last + 1 + np.arange(len(last)))
        while self._halves is not None and len(positions := np.flatnonzero(self._halves[symbols, 2])):
            left, right, offset = self._halves[symbols[positions]].T
            symbols[positions], symbols[positions + offset] = left, right
        return symbols

    def _isolate(self, word: str, held: list[str]) -> str:
        """The word cut around each glossary in turn, with HELD for each part that matches one."""
        parts = [word]
        for glossary in self._glossaries:
            parts = [piece for part in parts for piece in _cut_around(glossary, part)]
        for index, part in enumerate(parts):
            if any(glossary.fullmatch(part) for glossary in self._glossaries):
                held.append(part)
                parts[index] = HELD
        if parts[-1] == HELD and held[-1].endswith(MARK):  # see _escape
            held[-1] = held[-1][:-1]
            parts.append("@")
        return _BOUNDARY.join(parts)


def piece_name(symbol: str) -> str:
    """A symbol of the codes as it is written in encoded text."""
    return symbol.removesuffix(END) if symbol.endswith(END) else symbol + MARK


def _escape(points: np.ndarray, symbols: np.ndarray) -> None:
    """Make the last @ of a word that ends in the marker a piece of its own: `a@@` becomes `a@@@ @`.

    That is the only text which the usual `sed 's/@@ //g'` would not restore.
    """
    at = points == ord("@")
    after_word = (points == ord(" ")) | (points == ord("\n"))
    symbols[1:-1][at[:-2] & at[1:-1] & after_word[2:]] = OTHER


def _glossary(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise UsageError(
            f"the glossary {pattern!r} is not a regular expression ({error}); escape special characters with \\"
        ) from None


def _cut_around(glossary: re.Pattern[str], word: str) -> list[str]:
    if glossary.fullmatch(word):
        return [word]
    edges = [0, *(edge for match in glossary.finditer(word) for edge in match.span()), len(word)]
    return [word[start:end] for start, end in pairwise(edges) if start < end]
