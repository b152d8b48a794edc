"""A word lexicon, learnt from a sample of the corpus, that finds the aligned words of a sentence pair."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import regex

WORD = regex.compile(r"[\p{L}\p{M}\p{N}]+")
MIN_LINKS = 2  # times that two words must be aligned in the sample
MIN_LINK_SHARE = 0.05  # of the source word's occurrences
FUNCTION_WORD_SHARE = 0.005  # of all source words; a more frequent word is taken for a function word
STEM_LETTERS = 4

Word: TypeAlias = regex.Match[str]


class Pair(NamedTuple):
    source: str
    target: str


class Link(NamedTuple):
    """A source word and its translation."""

    source: Word
    target: Word


class Lexicon:
    def __init__(self, pairs: Sequence[Pair]) -> None:
        from mtkit.lexicon.alignment import RaggedIds, intersected_links

        vocabularies, sides = [], []
        for texts in zip(*pairs, strict=True):
            ids: dict[str, int] = {}
            rows = [[ids.setdefault(word, len(ids)) for word in WORD.findall(text.lower())] for text in texts]
            vocabularies.append(list(ids))
            sides.append(RaggedIds.of(rows, max(1, len(ids))))
        source_words, target_words = vocabularies
        source, target = sides
        source_positions, target_positions = intersected_links(source, target)
        links = Counter(zip(source.ids[source_positions].tolist(), target.ids[target_positions].tolist(), strict=True))
        counts = np.bincount(source.ids, minlength=source.size).tolist()
        self._translations: dict[str, set[str]] = defaultdict(set)
        for (source_id, target_id), count in links.items():
            if count >= max(MIN_LINKS, MIN_LINK_SHARE * counts[source_id]):
                self._translations[source_words[source_id]].add(target_words[target_id])
        limit = FUNCTION_WORD_SHARE * len(source.ids)
        self.function_words = {word for word, count in zip(source_words, counts, strict=False) if count > limit}
        # Names are made from these, so that the model can write them.
        self.name_parts = [word for word in target_words if word.isalpha() and word.islower() and len(word) >= 4]
        self.base_forms = _base_forms(self._translations)

    def links(self, pair: Pair) -> list[Link]:
        """The one-to-one links between words that occur once on their side, in source order."""
        sources, targets = _unique_words(pair.source), _unique_words(pair.target)
        candidates: dict[str, list[str]] = defaultdict(list)
        for word in sources:
            found = targets.keys() & self._translations.get(word, (word,))
            if len(found) == 1:
                candidates[found.pop()].append(word)
        return [Link(sources[words[0]], targets[target]) for target, words in candidates.items() if len(words) == 1]


def _base_forms(translations: dict[str, set[str]]) -> dict[str, str]:
    """A guess, for any language: the shortest similar word that translates a similar source word."""
    families: dict[tuple[str, str], set[str]] = defaultdict(set)
    for source, targets in translations.items():
        for target in filter(str.isalpha, targets):
            families[source[:STEM_LETTERS], target[:STEM_LETTERS]].add(target)
    forms = {}
    for family in families.values():
        for word in family:
            stem = word[: max(STEM_LETTERS, len(word) - 2)]
            forms[word] = min((len(other), other) for other in family if other.startswith(stem))[1]
    return forms


def _unique_words(text: str) -> dict[str, Word]:
    words, repeated = {}, set()
    for match in WORD.finditer(text):
        word = match[0].lower()
        if word in words:
            repeated.add(word)
        words[word] = match
    return {word: match for word, match in words.items() if word not in repeated}
