"""Hints in the source that a model learns to follow: the target term of a glossary, and a memory's fuzzy match."""

from bisect import bisect_left
from collections.abc import Sequence
from random import Random

import numpy as np

from mtkit.terminology.hints import FUZZY_MATCHES, TERMS, match_hint, term_hint
from mtkit.terminology.words import similarity, words
from mtkit.training.augmentation.copying import find_spans
from mtkit.training.augmentation.lexicon import WORD, Lexicon, Link, Pair

# Each rate is for an `augmentation` setting of 1.
TERM_RATE = 0.04  # of all pairs
MATCH_RATE = 0.25  # of the pairs that have a fuzzy match
MIN_STEPS = 2500  # before a model can be trusted to follow a hint

TERM_COUNTS = (1, 1, 1, 2, 2, 3)  # the number of terms in a pair is drawn from these
PHRASE_RATE = 0.5  # of the terms that are next to another content word, and could take it in
BASE_FORM_RATE = 0.7  # of the terms that are given in a form that the model must inflect
# A term that the model would have written anyway teaches nothing, so some get an unrelated translation.
UNRELATED_RATE = 0.25
MAX_TERM_WORDS = 4

MIN_SIMILARITY = 0.6
NEIGHBOURS = 2  # on each side of a source, in each sort order
# Fuzzy matches are trained only if this share of the pairs has a close one. Manuals and software do; captions do not.
MIN_MATCHED_SHARE, CLOSE_SIMILARITY = 0.06, 0.75
PROBE_PAIRS = 2000


class Guide:
    """Adds the hints to the pairs of one direction. `scale` multiplies the rates, and each step counts as so many."""

    def __init__(self, lexicon: Lexicon, pairs: Sequence[Pair], scale: float) -> None:
        self.lexicon, self._scale = lexicon, scale
        similar = SimilarPairs(pairs)
        probe = pairs[:: max(1, len(pairs) // PROBE_PAIRS)]
        matched = sum(similar.find(pair.source)[0] >= CLOSE_SIMILARITY for pair in probe)
        self._similar = similar if matched > MIN_MATCHED_SHARE * len(probe) else None

    def learnt(self, steps: int, inherited: Sequence[str]) -> set[str]:
        """The hints that a model follows after this many steps, if its parent followed the `inherited` ones."""
        taught = {TERMS, FUZZY_MATCHES} if self._similar else {TERMS}
        return taught if steps * self._scale >= MIN_STEPS else taught.intersection(inherited)

    def draw(self, count: int, generator: np.random.Generator) -> list[tuple[int, bool, bool]]:
        """The pairs that get a hint: the index of each, whether it gets terms, and whether it gets a match."""
        if not self._scale:
            return []
        terms = generator.random(count) < min(0.5, TERM_RATE * self._scale)
        matches = generator.random(count) < (min(0.7, MATCH_RATE * self._scale) if self._similar else 0)
        return [(index, terms[index], matches[index]) for index in np.flatnonzero(terms | matches).tolist()]

    def add_hints(self, pair: Pair, original_source: str, random: Random, terms: bool, match: bool) -> Pair:
        similar = self._similar.find(original_source)[1] if match and self._similar else None
        if not (terms or similar) or find_spans(pair.source):  # with hints, a model sees mask tokens and never spans
            return pair
        if terms:
            pair = add_terms(pair, random, self.lexicon)
        return Pair(pair.source + match_hint(*similar), pair.target) if similar else pair


def add_terms(pair: Pair, random: Random, lexicon: Lexicon) -> Pair:
    """Some words or short phrases of the source get their translation as a hint."""
    links = [link for link in lexicon.links(pair) if _is_content_word(link, lexicon)]
    hints: dict[tuple[int, int], str] = {}
    changes: dict[tuple[int, int], str] = {}
    for index in random.sample(range(len(links)), min(len(links), random.choice(TERM_COUNTS))):
        term = links[index : index + 2]
        if random.random() > PHRASE_RATE or not _is_phrase(term, pair):
            term = term[:1]
        source = term[0].source.start(), term[-1].source.end()
        target = min(link.target.start() for link in term), max(link.target.end() for link in term)
        if _overlaps(source, list(hints)) or _overlaps(target, list(changes)):
            continue
        written = pair.target[slice(*target)]
        if len(term) == 1 and lexicon.name_parts and random.random() < UNRELATED_RATE:
            unrelated = random.choice(lexicon.name_parts)
            written = unrelated.capitalize() if written[0].isupper() else unrelated
        given = written[0].lower() + written[1:] if written[1:].islower() else written
        if random.random() < BASE_FORM_RATE:
            given = WORD.sub(lambda word: lexicon.base_forms.get(word[0], word[0]), given)
        hints[source] = term_hint(pair.source[slice(*source)], given)
        changes[target] = written
    return Pair(_replaced(pair.source, hints), _replaced(pair.target, changes))


def _is_content_word(link: Link, lexicon: Lexicon) -> bool:
    word = link.source[0]
    return len(word) > 2 and word.lower() not in lexicon.function_words and not word.isdigit()


def _is_phrase(links: Sequence[Link], pair: Pair) -> bool:
    if len(links) < 2 or pair.source[links[0].source.end() : links[1].source.start()] != " ":
        return False
    first, last = sorted(link.target.span() for link in links)
    between = WORD.findall(pair.target, first[1], last[0])
    return len(between) <= MAX_TERM_WORDS - 2 and all(len(word) <= 3 for word in between)


def _overlaps(span: tuple[int, int], others: Sequence[tuple[int, int]]) -> bool:
    return any(span[0] < end and start < span[1] for start, end in others)


def _replaced(text: str, changes: dict[tuple[int, int], str]) -> str:
    for (start, end), new in sorted(changes.items(), reverse=True):
        text = text[:start] + new + text[end:]
    return text


class SimilarPairs:
    """Finds a fuzzy match among the sources that start or end most like a given one.

    That misses some of the matches that a translation memory would find, in a small fraction of its time.
    """

    def __init__(self, pairs: Sequence[Pair]) -> None:
        self._pairs = {" ".join(words(pair.source)): pair for pair in pairs}
        self._forward = sorted(self._pairs)
        self._backward = sorted(key[::-1] for key in self._pairs)

    def find(self, source: str) -> tuple[float, Pair | None]:
        """The similarity and the pair of the best match with other words, or 0 and None."""
        own = words(source)
        key = " ".join(own)
        candidates = _around(self._forward, key) + [other[::-1] for other in _around(self._backward, key[::-1])]
        score, best = max(((similarity(own, other.split()), other) for other in candidates), default=(0.0, ""))
        return (score, self._pairs[best]) if score >= MIN_SIMILARITY else (0.0, None)


def _around(keys: list[str], key: str) -> list[str]:
    index = bisect_left(keys, key)
    return [other for other in keys[max(0, index - NEIGHBOURS) : index + NEIGHBOURS + 1] if other != key]
