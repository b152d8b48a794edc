"""Find the clitics that a text writes with an apostrophe, and join them again where a tokeniser has split them off."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

MIN_COUNT, MAX_LETTERS = 3, 2
MAX_SPLIT_SHARE = 0.1  # a text with more is tokenised itself
SPLIT_APOSTROPHES = (" ' ", " ’ ")

_JOINED = re.compile(r"\b([^\W\d_]+)['’]([^\W\d_]+)")
# The look-arounds leave a quoted letter alone.
_SPLIT = re.compile(r"(?<!['‘] )\b(\w+) (['’]) (?=(\w+)\b(?! ['’]))")


class Clitics(NamedTuple):
    """In lower case, and without the apostrophe."""

    initial: frozenset[str]  # as in French l'eau
    final: frozenset[str]  # as in English it's

    def join(self, text: str) -> str:
        return _SPLIT.sub(self._joined, text)

    def _joined(self, match: re.Match[str]) -> str:
        is_clitic = match[1].lower() in self.initial or match[3].lower() in self.final
        return match[1] + match[2] if is_clitic else match[0]


def find_clitics(texts: Iterable[str]) -> Clitics | None:
    text = "\n".join(texts).lower()
    words = _JOINED.findall(text)
    if sum(map(text.count, SPLIT_APOSTROPHES)) > MAX_SPLIT_SHARE * len(words):
        return None
    initial = _frequent(first for first, second in words if len(first) < len(second))
    final = _frequent(second for first, second in words if len(second) < len(first))
    return Clitics(initial, final) if initial or final else None


def _frequent(parts: Iterable[str]) -> frozenset[str]:
    return frozenset(part for part, count in Counter(parts).items() if count >= MIN_COUNT and len(part) <= MAX_LETTERS)
