"""The words of a text, as glossaries and memories compare them."""

import unicodedata
from collections.abc import Hashable, Sequence

import regex
from rapidfuzz.distance import Levenshtein

from mtkit.text.scripts import UNSPACED_SCRIPTS

_UNSPACED = UNSPACED_SCRIPTS + "ー"
# In a script without spaces, each letter counts as a word.
WORD = regex.compile(rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]+|[[{_UNSPACED}]&&[\p{{L}}\p{{N}}]]\p{{M}}*", regex.V1)
_ASCII_SEPARATORS = str.maketrans({code: " " for code in range(128) if not chr(code).isalnum()})


def folded(text: str) -> str:
    """Without differences of case or of Unicode form. The dotted and the dotless i are one letter, for Turkish."""
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFKC", text).replace("İ", "i").replace("ı", "i").casefold()


def words(text: str) -> list[str]:
    text = folded(text)
    return text.translate(_ASCII_SEPARATORS).split() if text.isascii() else WORD.findall(text)


def similarity(first: Sequence[Hashable], second: Sequence[Hashable]) -> float:
    """One minus the word edit distance, as a share of the longer text."""
    return Levenshtein.normalized_similarity(first, second)
