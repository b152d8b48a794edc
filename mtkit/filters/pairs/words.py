"""Sentences as arrays of hashed words, in any script and with no knowledge of the language.

A word is known by its first seven letters and by its first four, which stand in for a stemmer. Letters count by
their script's weight, and where there are no spaces each starts a word: so Chinese gives its pairs of characters
and its single ones. Stored models hold these keys; a change here needs a new model format.
"""

import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit

from mtkit.filters.measure import CharacterTable
from mtkit.lexicon.alignment import RaggedIds
from mtkit.streams import Block
from mtkit.text.points import code_points
from mtkit.text.scripts import script_of
from mtkit.text.tokens.rewriting import as_text

SMALL, CAPITAL, UNSPACED, NUMBER, SIGN = range(5)  # kinds of word, and of its first character
_MARK, _BLANK, _INVISIBLE = range(5, 8)  # further kinds of character
_UNIT = 20  # the weight of a Latin letter
_PREFIXES = (7 * _UNIT, 7 * _UNIT // 2)
_PRIME = np.uint64(0x100000001B3)
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Words(NamedTuple):
    """Sentence i has the words from bounds[i] to bounds[i + 1]."""

    bounds: np.ndarray
    keys: np.ndarray  # (words, 2): hashes of the long and the short prefix
    whole: np.ndarray  # a hash of the word without case or accents
    pairs: np.ndarray  # 64 bits, one set for each pair of neighbouring letters
    kinds: np.ndarray
    sizes: np.ndarray  # in Latin letters

    def take(self, sentences: np.ndarray) -> "Words":
        places, bounds, _ = RaggedIds(np.arange(self.bounds[-1]), self.bounds, 0).take(sentences)
        return Words(bounds, *(values[places] for values in self[1:]))


def read_words(block: Block) -> Words:
    """The words of a block's cells, in order."""
    lines = block.data if (block.widths == block.sides).all() else None
    text = (lines or b"\n".join([*block.slices(*block.cell_spans), b""])).decode()
    if block.columns > 1:
        text = text.replace("\t", "\n")
    points = code_points(unicodedata.normalize("NFC", text))
    return Words(*_read(_TRAITS(points), np.flatnonzero(points == ord("\n"))))


def words_of(sentences: Sequence[str]) -> Words:
    """Read a part at a time, since each character takes many bytes on the way."""
    parts = [
        read_words(Block(as_text(sentences[first : first + 10_000]).encode()))
        for first in range(0, max(len(sentences), 1), 10_000)
    ]
    bounds = np.cumsum(np.concatenate([[0], *(np.diff(part.bounds) for part in parts)]))
    return Words(bounds, *map(np.concatenate, zip(*(part[1:] for part in parts), strict=True)))


def totals(words: Words, values: np.ndarray) -> np.ndarray:
    """Each sentence's sum of a value for each word."""
    sentences = len(words.bounds) - 1
    return np.bincount(np.repeat(np.arange(sentences), np.diff(words.bounds)), values, sentences)


def _kind(character: str) -> int:
    category = unicodedata.category(character)
    if category[0] == "L":
        return UNSPACED if not script_of(character).spaced else CAPITAL if category in ("Lu", "Lt") else SMALL
    if category == "Cf" and character != "\u200b":
        return _INVISIBLE
    if category[0] in "ZC" or category == "Pd" or character in "'’‘`´":
        return _BLANK  # languages use hyphens and apostrophes too differently
    return _MARK if category[0] == "M" else NUMBER if character.isdigit() else SIGN


def _traits(character: str) -> int:
    """Packed: kind (3 bits), weight (8), the small letter (21), and that without its accents (21)."""
    kind, small = _kind(character), character.lower()[0]
    if kind == NUMBER:
        small = str(unicodedata.digit(character))
    elif unicodedata.category(character) in ("Pi", "Pf") or character in "„「」『』":
        small = '"' if kind == SIGN else small
    parts = unicodedata.normalize("NFKD", small)
    bare = parts[0] if all("\u0300" <= part <= "\u036f" for part in parts[1:]) else small
    return kind | round(_UNIT * script_of(character).weight) << 3 | ord(small) << 11 | ord(bare) << 32


_TRAITS = CharacterTable(_traits, np.int64)


@njit(cache=True)
def _is_group(traits: np.ndarray, at: int, end: int) -> bool:
    """Is this the separator of thousands in 1,000 or 1.000 or 1 000?"""
    if at + 3 >= end or traits[at] >> 32 not in (32, 44, 46) or traits[at + 4] & 7 == NUMBER:
        return False
    return traits[at + 1] & 7 == NUMBER and traits[at + 2] & 7 == NUMBER and traits[at + 3] & 7 == NUMBER


@njit(cache=True)
def _read(traits: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, ...]:
    room = len(traits)  # pages that are never touched cost nothing
    bounds, keys = np.zeros(len(ends) + 1, np.int64), np.empty((room, 2), np.uint64)
    wholes, pairs = np.empty(room, np.uint64), np.empty(room, np.uint64)
    kinds, sizes = np.empty(room, np.uint8), np.empty(room, np.float32)
    start = count = 0
    for sentence, end in enumerate(ends):
        while start < end:
            kind = traits[start] & 7
            if kind > SIGN:
                start += 1
                continue
            long, short, whole, bits = np.uint64(1), np.uint64(2), np.uint64(2), np.uint64(0)
            at, weight, before = start, 0, 0
            while at < end:
                now, small, bare = traits[at] & 7, traits[at] >> 11 & 0x1FFFFF, traits[at] >> 32
                if kind == NUMBER and now != NUMBER and not _is_group(traits, at, end):
                    break
                if kind <= CAPITAL and UNSPACED <= now <= _BLANK and now != _MARK:
                    break
                if kind == UNSPACED and (weight >= _PREFIXES[0] or now not in (UNSPACED, _MARK, _INVISIBLE)):
                    break
                at += 1
                if now == _INVISIBLE or (kind == NUMBER and (now != NUMBER or (bare == 48 and not weight))):
                    continue
                whole = (whole ^ np.uint64(bare)) * _PRIME
                if weight < _PREFIXES[0] or kind == NUMBER:
                    long = (long ^ np.uint64(small)) * _PRIME
                if weight < _PREFIXES[1] or kind == NUMBER:
                    short = whole
                bits |= np.uint64(1) << (np.uint64(before << 21 | bare) * _MIXER >> np.uint64(58))
                weight, before = weight + (traits[at - 1] >> 3 & 255), bare
                if kind == SIGN:
                    break
            if kind == UNSPACED:
                at = start + 1
                while traits[at] & 7 == _MARK:
                    at += 1
                weight = (at - start) * (traits[start] >> 3 & 255)
            keys[count, 0], keys[count, 1], wholes[count], pairs[count] = long, short, whole, bits
            kinds[count], sizes[count] = kind, max(weight / _UNIT, 1)
            start, count = at, count + 1
        bounds[sentence + 1], start = count, end + 1
    return (
        bounds,
        keys[:count].copy(),
        wholes[:count].copy(),
        pairs[:count].copy(),
        kinds[:count].copy(),
        sizes[:count].copy(),
    )
