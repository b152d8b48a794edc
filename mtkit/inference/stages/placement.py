"""Decide where in a translation each removed span goes. Tags are well nested by construction."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from rapidfuzz import fuzz

from mtkit.inference.stages.alignment import Alignment
from mtkit.inference.stages.masking import Masked

_MAX_DEPTH = 20  # deeper tags only keep their order
_MAX_PHRASE_WORDS = 10  # the content of a longer element is not translated on its own
_MAX_ARTICLE_LETTERS = 3
_CANDIDATES = 60  # ranges that are compared with that translation
# The weights of a range's score, besides the share of the element's words that it covers.
_INSIDE_WEIGHT = 0.3
_LENGTH_COST = 0.05
_TRANSLATION_WEIGHT = 1.5


class Placed(NamedTuple):
    span: int  # its index in the sentence's spans
    gap: int  # it goes before the target token of this index
    role: Literal["start", "end", "single"]


@dataclass
class _Node:
    """An element, or a single span if it has no `end_tag`."""

    span: int
    words: range  # of source tokens; empty for a single span
    end_tag: int | None = None
    text: str = ""
    children: list["_Node"] = field(default_factory=list)


def element_texts(masked: Masked) -> list[str]:
    """The contents of the short elements, whose own translations help to place them."""
    offsets = dict(masked.removed)
    pairs = masked.sentence.marked.tag_pairs()
    texts = [masked.text[offsets[start] : offsets[end]].strip() for start, end in pairs.items()]
    return [text for text in texts if text and text.count(" ") < _MAX_PHRASE_WORDS]


def place(masked: Masked, alignment: Alignment, translations: Mapping[str, str]) -> list[Placed]:
    """The removed spans, in the order in which they are to be written."""
    placer = _Placer(alignment, translations)
    return list(placer.place(_tree(masked, alignment), range(len(alignment.source)), range(len(alignment.target))))


def _tree(masked: Masked, alignment: Alignment) -> list[_Node]:
    starts, ends = [token.start() for token in alignment.source], [token.end() for token in alignment.source]
    offsets, pairs = dict(masked.removed), masked.sentence.marked.tag_pairs()
    stack = [_Node(-1, range(0))]
    for span, offset in masked.removed:
        if span == stack[-1].end_tag:
            stack.pop()
            continue
        first = bisect_right(ends, offset)
        node = _Node(span, range(first, first))
        stack[-1].children.append(node)
        if span in pairs and len(stack) <= _MAX_DEPTH and (text := masked.text[offset : offsets[pairs[span]]].strip()):
            node.words = range(first, bisect_left(starts, offsets[pairs[span]]))
            node.end_tag, node.text = pairs[span], text
            stack.append(node)
    return stack[0].children


class _Placer:
    def __init__(self, alignment: Alignment, translations: Mapping[str, str]) -> None:
        self._target, self._translations, self._weights = alignment.target, translations, alignment.weights
        self._shares = self._weights / self._weights.sum(1, keepdims=True)  # of each target token, by source token
        self._coverage = self._weights / self._weights.max(0, keepdims=True, initial=1e-9)

    def place(self, nodes: list[_Node], source: range, target: range) -> Iterator[Placed]:
        """Single spans keep their order and divide the target. Elements may change places between them."""
        start, first_word = target.start, source.start
        elements: list[_Node] = []
        for node in nodes:
            if node.end_tag is not None:
                elements.append(node)
                continue
            word = node.words.start
            gap = self._best_gap(word, source, range(start, target.stop))
            yield from self._place_elements(elements, range(first_word, word), range(start, gap))
            yield Placed(node.span, gap, "single")
            start, first_word, elements = gap, word, []
        yield from self._place_elements(elements, range(first_word, source.stop), range(start, target.stop))

    def _place_elements(self, elements: list[_Node], source: range, target: range) -> Iterator[Placed]:
        free, chosen = [target], []
        for element in sorted(elements, key=lambda element: -len(element.words)):
            is_whole = element.words == source and len(elements) == 1
            words = target if is_whole else self._best_range(element, free) or range(target.stop, target.stop)
            chosen.append((words, element))
            if words:
                around = next(run for run in free if words.start in run)
                free.remove(around)
                free += [range(around.start, words.start), range(words.stop, around.stop)]
        for words, element in sorted(chosen, key=lambda pair: pair[0].start):
            assert element.end_tag is not None
            yield Placed(element.span, words.start, "start")
            yield from self.place(element.children, element.words, words)
            yield Placed(element.end_tag, words.stop, "end")

    def _best_gap(self, word: int, source: range, target: range) -> int:
        """The gap that best separates the translations of what precedes this source token and of what follows."""
        if word <= source.start:
            return target.start
        if word >= source.stop:
            return target.stop
        weights = self._weights[target.start : target.stop]
        scores = np.append(0, np.cumsum(weights[:, :word].sum(1) - weights[:, word:].sum(1)))
        gaps = range(target.start, target.stop + 1)
        return max(gaps, key=lambda gap: (not self._is_within_word(gap), scores[gap - target.start]))

    def _is_within_word(self, gap: int) -> bool:
        """As in l'homme and au-dessus."""
        if not 0 < gap < len(self._target):
            return False
        before, after = self._target[gap - 1], self._target[gap]
        return before.end() == after.start() and (before[0] in "'’-" or after[0] in "'’-")

    def _best_range(self, element: _Node, free: list[range]) -> range | None:
        """The target tokens that cover the element's words, and little else."""
        words = slice(element.words.start, element.words.stop)
        inside = self._shares[:, words].sum(1) - 0.5
        gain = _INSIDE_WEIGHT if len(element.words) > 1 else 0
        token_scores = np.where(inside < 0, inside, gain * inside) - _LENGTH_COST
        candidates: list[tuple[float, int, int]] = []
        for run in free:
            for start in run:
                tokens = slice(start, min(run.stop, start + 3 * len(element.words) + 3))
                covered = np.maximum.accumulate(self._coverage[tokens, words]).sum(1)
                scores = (covered + np.cumsum(token_scores[tokens])).tolist()
                candidates += [(score, start, stop) for stop, score in enumerate(scores, start + 1)]
        if not candidates:
            return None
        best = sorted(candidates, reverse=True)[:_CANDIDATES]
        _, start, stop = max(best, key=lambda found: found[0] + self._likeness(element, found[1], found[2]))
        return range(start, stop)

    def _likeness(self, element: _Node, start: int, stop: int) -> float:
        """How like these target tokens are to the element's own translation, or to its text if that was copied."""
        first, last = self._target[start], self._target[stop - 1]
        text, original = first.string[first.start() : last.end()].lower(), element.text.lower()
        own = self._translations.get(element.text, "")
        article, _, rest = own.partition(" ")
        if rest and len(article) <= _MAX_ARTICLE_LETTERS and len(element.words) == 1:
            own = rest  # a noun that is translated alone tends to gain an article
        similarity = 1.0 if text == original else fuzz.ratio(own, text) / 100
        return _TRANSLATION_WEIGHT * len(element.words) ** 0.5 * similarity**2
