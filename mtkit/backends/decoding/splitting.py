"""Cut a line that is too long for a model, and join the translations of its parts."""

from collections.abc import Iterable
from itertools import pairwise

import regex

# A stop, unless a small letter follows it or it ends an initial or a short title ("J.", "Mrs.").
_SENTENCE_END = regex.compile(
    r"""\p{Sentence_Terminal}(?<!\b\p{Lu}\p{Ll}{0,2}\.)["'\p{Pe}\p{Pf}]{0,3}\s++(?!\p{Ll})"""
    r"|[。！？][。！？\p{Pe}\p{Pf}]*+"
)
# Where to cut a sentence, best first: after a clause, between words, between whole characters.
_CUTS = [regex.compile(cut) for cut in (r"\p{Terminal_Punctuation}\s|[。！？，、；：]", r"[\s\u200b་]", r"\X")]
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\u3000-\u303f\uff01-\uff65ー]")


def split(text: str) -> list[str]:
    """The sentences of a text or, if it is only one, its halves. A lone character stays whole."""
    sentences = _cut(text, [end.end() for end in _SENTENCE_END.finditer(text)])
    if len(sentences) > 1 or len(text) < 2:
        return sentences
    middle, reach = len(text) // 2, len(text) // 4
    for pattern in _CUTS:
        ends = (cut.end() for cut in pattern.finditer(text, 0, middle + reach + 1))
        if near := [end for end in ends if abs(end - middle) <= reach]:
            return _cut(text, [min(near, key=lambda end: abs(end - middle))])
    return _cut(text, [middle])


def join(parts: Iterable[str]) -> str:
    """Join with spaces, except after Chinese or Japanese text."""
    return "".join(part if _UNSPACED.match(part[-1]) else part + " " for part in parts if part).rstrip(" ")


def _cut(text: str, places: list[int]) -> list[str]:
    parts = (text[start:end].strip() for start, end in pairwise([0, *places, len(text)]))
    return [part for part in parts if part]
