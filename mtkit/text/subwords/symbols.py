"""Text as arrays of symbol numbers, and back."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from mtkit.text.points import code_points

SPECIALS = ("<unk>", "<s>", "</s>", "<pad>")  # ids 0 to 3 of every vocabulary learnt here
END = "</w>"  # subword-nmt's name for the end of a word
HELD = "\ud800"  # replaces text that must stay in one piece; valid text has no lone surrogate

MERGED, GAP, OTHER = -1, 0, 1  # within a longer piece; between words; a character that joins nothing
FIRST = 2  # a model's own symbols are numbered from here


class Pairs(NamedTuple):
    """Symbol s pairs with each of rights[offsets[s]:offsets[s + 1]], which are sorted. `values` is parallel."""

    offsets: np.ndarray
    rights: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, symbols: int) -> "Pairs":
        """From rows of left, right, value. Repeated pairs keep their order."""
        left, right, value = rows.reshape(-1, 3).astype(np.int64).T
        order = np.argsort(left << 32 | right, kind="stable")
        return cls(np.searchsorted(left[order], np.arange(symbols + 1)), right[order], value[order])


def is_forbidden(character: str) -> bool:
    """Would this character in a piece break a file that lists pieces?"""
    return character.isspace() or unicodedata.category(character) == "Cc" or character == "\ufeff"


def alphabet(numbers: Mapping[str, int], gaps: str, suffix: str = "") -> np.ndarray:
    """For each code point, the number of the symbol that is this character and `suffix`."""
    table = np.full(0x110000, OTHER, np.int32)
    for name, number in numbers.items():
        if len(name) == 1 + len(suffix) and name.endswith(suffix):
            table[ord(name[0])] = number
    table[code_points(gaps)] = GAP
    return table


def line_ends(points: np.ndarray) -> np.ndarray:
    return np.flatnonzero(points == ord("\n"))


def with_marks(points: np.ndarray, symbols: np.ndarray, mark: str) -> str:
    """The text with `mark` between the pieces of each word."""
    cuts = np.flatnonzero((symbols[1:] > GAP) & (symbols[:-1] != GAP)) + 1
    starts = cuts + len(mark) * np.arange(len(cuts))
    text = np.empty(len(points) + len(mark) * len(cuts), np.uint32)
    is_text = np.ones(len(text), np.bool_)
    for offset, character in enumerate(mark):
        text[starts + offset] = ord(character)
        is_text[starts + offset] = False
    text[is_text] = points
    return text.tobytes().decode("utf-32-le", "surrogatepass")


def restore_held(text: str, held: Iterable[str]) -> str:
    """The text with each HELD replaced by its original text."""
    originals = iter(held)
    return re.sub(HELD, lambda _: next(originals), text)
