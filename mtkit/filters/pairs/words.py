"""Sentences as arrays of hashed words, for any script and language.

A word is represented by its first seven letters and by its first four, as a simple form of stemming. Letters
are weighted by script. In a script without spaces each character starts a word, so Chinese gives character
bigrams and unigrams. Stored models hold these keys, so a change here needs a new model format.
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

LOWERCASE, CAPITAL, UNSPACED, NUMBER, SYMBOL = range(5)  # kinds of word, and of its first character
_MARK, _BLANK, _INVISIBLE = range(5, 8)  # further kinds of character
_LATIN_WEIGHT = 20  # the weight of a Latin letter
_PREFIXES = (7 * _LATIN_WEIGHT, 7 * _LATIN_WEIGHT // 2)
_FNV_PRIME = np.uint64(0x100000001B3)
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Words(NamedTuple):
    """Sentence i has the words from bounds[i] to bounds[i + 1]."""

    bounds: np.ndarray
    keys: np.ndarray  # (words, 2): hashes of the long and the short prefix
    whole: np.ndarray  # a hash of the word without case or accents
    bigrams: np.ndarray  # a 64-bit set of the word's hashed character bigrams
    kinds: np.ndarray
    sizes: np.ndarray  # in Latin letters

    def take(self, sentences: np.ndarray) -> "Words":
        indices, bounds, _ = RaggedIds(np.arange(self.bounds[-1]), self.bounds, 0).take(sentences)
        return Words(bounds, *(values[indices] for values in self[1:]))


def read_words(block: Block) -> Words:
    """The words of a block's cells, in order."""
    lines = block.data if (block.widths == block.sides).all() else None
    text = (lines or b"\n".join([*block.slices(*block.cell_spans), b""])).decode()
    if block.columns > 1:
        text = text.replace("\t", "\n")
    points = code_points(unicodedata.normalize("NFC", text))
    return Words(*_hash_words(_PROPERTIES(points), np.flatnonzero(points == ord("\n"))))


def words_of(sentences: Sequence[str]) -> Words:
    """Reads the sentences in batches, because each character needs many bytes of working memory."""
    parts = [
        read_words(Block(as_text(sentences[first : first + 10_000]).encode()))
        for first in range(0, max(len(sentences), 1), 10_000)
    ]
    bounds = np.cumsum(np.concatenate([[0], *(np.diff(part.bounds) for part in parts)]))
    return Words(bounds, *map(np.concatenate, zip(*(part[1:] for part in parts), strict=True)))


def totals(words: Words, values: np.ndarray) -> np.ndarray:
    """Sum `values`, which has one value for each word, within each sentence."""
    sentences = len(words.bounds) - 1
    return np.bincount(np.repeat(np.arange(sentences), np.diff(words.bounds)), values, sentences)


def _kind(character: str) -> int:
    category = unicodedata.category(character)
    if category[0] == "L":
        if not script_of(character).spaced:
            return UNSPACED
        return CAPITAL if category in ("Lu", "Lt") else LOWERCASE
    if category == "Cf" and character != "\u200b":
        return _INVISIBLE
    if category[0] in "ZC" or category == "Pd" or character in "'’‘`´":
        return _BLANK  # languages use hyphens and apostrophes too differently
    if category[0] == "M":
        return _MARK
    return NUMBER if character.isdigit() else SYMBOL


def _pack_properties(character: str) -> int:
    """Bit fields: kind (3 bits), weight (8), the lower-case letter (21), and that letter without accents (21)."""
    kind = _kind(character)
    lower = character.lower()[0]
    if kind == NUMBER:
        lower = str(unicodedata.digit(character))
    elif unicodedata.category(character) in ("Pi", "Pf") or character in "„「」『』":
        lower = '"' if kind == SYMBOL else lower
    parts = unicodedata.normalize("NFKD", lower)
    unaccented = parts[0] if all("\u0300" <= part <= "\u036f" for part in parts[1:]) else lower
    return kind | round(_LATIN_WEIGHT * script_of(character).weight) << 3 | ord(lower) << 11 | ord(unaccented) << 32


_PROPERTIES = CharacterTable(_pack_properties, np.int64)


@njit(cache=True)
def _is_thousands_separator(properties: np.ndarray, position: int, end: int) -> bool:
    """Is this the separator of thousands in 1,000 or 1.000 or 1 000?"""
    if position + 3 >= end or properties[position] >> 32 not in (32, 44, 46) or properties[position + 4] & 7 == NUMBER:
        return False
    return (
        properties[position + 1] & 7 == NUMBER
        and properties[position + 2] & 7 == NUMBER
        and properties[position + 3] & 7 == NUMBER
    )


@njit(cache=True)
def _hash_words(properties: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, ...]:
    capacity = len(properties)  # an upper bound; unused memory is never committed
    bounds, keys = np.zeros(len(ends) + 1, np.int64), np.empty((capacity, 2), np.uint64)
    wholes, bigrams = np.empty(capacity, np.uint64), np.empty(capacity, np.uint64)
    kinds, sizes = np.empty(capacity, np.uint8), np.empty(capacity, np.float32)
    start = count = 0
    for sentence, end in enumerate(ends):
        while start < end:
            kind = properties[start] & 7
            if kind > SYMBOL:
                start += 1
                continue
            long, short, whole, bits = np.uint64(1), np.uint64(2), np.uint64(2), np.uint64(0)
            position = start
            weight = previous = 0
            while position < end:
                character_kind, lower, unaccented = (
                    properties[position] & 7,
                    properties[position] >> 11 & 0x1FFFFF,
                    properties[position] >> 32,
                )
                if (
                    kind == NUMBER
                    and character_kind != NUMBER
                    and not _is_thousands_separator(properties, position, end)
                ):
                    break
                if kind <= CAPITAL and UNSPACED <= character_kind <= _BLANK and character_kind != _MARK:
                    break
                if kind == UNSPACED and (weight >= _PREFIXES[0] or character_kind not in (UNSPACED, _MARK, _INVISIBLE)):
                    break
                position += 1
                if character_kind == _INVISIBLE or (
                    kind == NUMBER and (character_kind != NUMBER or (unaccented == 48 and not weight))
                ):
                    continue
                whole = (whole ^ np.uint64(unaccented)) * _FNV_PRIME
                if weight < _PREFIXES[0] or kind == NUMBER:
                    long = (long ^ np.uint64(lower)) * _FNV_PRIME
                if weight < _PREFIXES[1] or kind == NUMBER:
                    short = whole
                bits |= np.uint64(1) << (np.uint64(previous << 21 | unaccented) * _HASH_MULTIPLIER >> np.uint64(58))
                weight += properties[position - 1] >> 3 & 255
                previous = unaccented
                if kind == SYMBOL:
                    break
            if kind == UNSPACED:
                position = start + 1
                while properties[position] & 7 == _MARK:
                    position += 1
                weight = (position - start) * (properties[start] >> 3 & 255)
            keys[count, 0], keys[count, 1] = long, short
            wholes[count] = whole
            bigrams[count] = bits
            kinds[count] = kind
            sizes[count] = max(weight / _LATIN_WEIGHT, 1)
            start = position
            count += 1
        bounds[sentence + 1] = count
        start = end + 1
    return (
        bounds,
        keys[:count].copy(),
        wholes[:count].copy(),
        bigrams[:count].copy(),
        kinds[:count].copy(),
        sizes[:count].copy(),
    )
