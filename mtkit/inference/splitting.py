"""Cut a line that is too long for a model."""

import regex

from mtkit.text.sentences import SentenceSplitter, cut

_SENTENCES = SentenceSplitter()
# Where to cut a sentence, best first: after a clause, between words, between whole characters.
_CUTS = [regex.compile(pattern) for pattern in (r"\p{Terminal_Punctuation}\s|[。！？，、；：]", r"[\s\u200b་]", r"\X")]


def split(text: str) -> list[str]:
    """The sentences of a text or, if it is only one, its halves. A lone character stays whole."""
    sentences = _SENTENCES(text)
    if len(sentences) > 1 or len(text) < 2:
        return sentences
    middle = len(text) // 2
    max_distance = len(text) // 4
    for pattern in _CUTS:
        ends = (found.end() for found in pattern.finditer(text, 0, middle + max_distance + 1))
        if near := [end for end in ends if abs(end - middle) <= max_distance]:
            return cut(text, [min(near, key=lambda end: abs(end - middle))])
    return cut(text, [middle])
