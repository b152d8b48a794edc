"""Cut a line that is too long for a model."""

import regex

from mtkit.text.sentences import SentenceSplitter, cut

_SENTENCES = SentenceSplitter()
# Where to cut a sentence, best first: after a clause, between words, between whole characters.
_CUTS = [regex.compile(pattern) for pattern in (r"\p{Terminal_Punctuation}\s|[。！？，、；：]", r"[\s\u200b་]", r"\X")]


def split(text: str, parts: int = 2) -> list[str]:
    """The sentences of a text or, if it is only one, about equal parts of it. A lone character stays whole.

    A caller that expects to halve the halves asks for more `parts`, so that its time stays linear in the length.
    """
    sentences = _SENTENCES(text)
    if len(sentences) > 1 or len(text) < 2:
        return sentences
    parts = min(max(2, parts), len(text))
    offsets = [0]
    for number in range(1, parts):
        offsets.append(_best_cut(text, offsets[-1], number * len(text) // parts, len(text) // parts // 2))
    return cut(text, offsets[1:])


def _best_cut(text: str, start: int, ideal: int, max_distance: int) -> int:
    for pattern in _CUTS:
        ends = (found.end() for found in pattern.finditer(text, start, ideal + max_distance + 1))
        if near := [end for end in ends if abs(end - ideal) <= max_distance]:
            return min(near, key=lambda end: abs(end - ideal))
    return ideal
