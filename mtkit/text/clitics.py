"""Find the clitics that a text writes with an apostrophe, and join them again where a tokeniser has split them off."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

MIN_COUNT, MAX_LETTERS = 3, 2
MAX_SPLIT_SHARE = 0.1  # a text with more is tokenised itself
SPLIT_APOSTROPHES = (" '", "' ", " ’", "’ ")

_JOINED = re.compile(r"\b([^\W\d_]+)['’]([^\W\d_]+)")
# The look-arounds leave a quoted letter alone.
_SPLIT = re.compile(r"(?<!['‘] )(?<!['‘])\b(\w+)( ['’] ?|['’] )(?=(\w+)\b(?! ?['’]))")
_OUTSIDE_WORDS = re.compile(r"['‘’](?:(?!\w)|(?<!\w.))")


class Clitics(NamedTuple):
    """In lower case, and without the apostrophe."""

    initial: frozenset[str]  # as in French l'eau
    final: frozenset[str]  # as in English it's
    words: frozenset[tuple[str, str]]  # the two parts of each word, for longer ones such as aujourd'hui

    def join(self, text: str) -> str:
        joined = _SPLIT.sub(self._joined, text)
        # A quotation mark that has lost its partner shows that the partner was taken for an apostrophe.
        return text if joined == text or len(_OUTSIDE_WORDS.findall(joined)) % 2 else joined

    def _joined(self, match: re.Match[str]) -> str:
        return match[1] + match[2].strip() if self.is_split_word(match) else match[0]

    def is_split_word(self, match: re.Match[str]) -> bool:
        first, second = match[1].lower(), match[3].lower()
        # With one space, the apostrophe stays on the clitic: l' eau, it 's.
        is_initial = match[2].endswith(" ") and first in self.initial
        is_final = match[2].startswith(" ") and second in self.final
        return is_initial or is_final or (first, second) in self.words


def find_clitics(texts: Iterable[str]) -> Clitics | None:
    text = "\n".join(texts).lower()
    words = _JOINED.findall(text)
    initial = _frequent(first for first, second in words if len(first) < len(second))
    final = _frequent(second for first, second in words if len(second) < len(first))
    clitics = Clitics(initial, final, frozenset(words))
    split_count = sum(map(clitics.is_split_word, _SPLIT.finditer(text)))
    return clitics if (initial or final) and split_count <= MAX_SPLIT_SHARE * len(words) else None


def _frequent(parts: Iterable[str]) -> frozenset[str]:
    return frozenset(part for part, count in Counter(parts).items() if count >= MIN_COUNT and len(part) <= MAX_LETTERS)
