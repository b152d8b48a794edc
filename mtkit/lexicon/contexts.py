"""Cross-lingual word vectors from co-occurrence counts, for texts that are too small for word2vec.

A word's features are its PMI with each word of a seed dictionary. These features are comparable between the two
languages, so they yield a better dictionary, and the process is repeated (self-learning).
"""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from mtkit.errors import DataError, require
from mtkit.lexicon.mapping import Mapping
from mtkit.lexicon.matching import MappingQuality, Match, Matcher, WordPairs, identical
from mtkit.lexicon.neighbours import centred, unit_length
from mtkit.lexicon.vectors import Vectors

ANCHORS = 1500  # only this many of the most frequent words are used as contexts
# Context windows and their weights. One-sided windows weigh less, because word order differs between languages.
_WINDOWS = ((range(1, 5), 0.6), (range(-4, 0), 0.6), (range(-3, 4), 1.0), (range(-15, 16), 1.0))
# The vocabulary size, the number of iterations, and the keep probability of each stage.
_STAGES = ((200, 10, 0.3), (400, 10, 0.5), (400, 3, 1.0), (800, 4, 1.0), (ANCHORS, 2, 1.0))
_SMOOTHING = 0.5  # added to every count, observed or expected
_TRANSLATION_WEIGHT = 0.6  # how far a word's vector is moved towards its translation


class Cooccurrences:
    """The co-occurrence counts of one language."""

    def __init__(self, sentences: Sequence[Sequence[str]], min_count: int) -> None:
        sparse = require("scipy.sparse", "vectors")
        counts = Counter(chain.from_iterable(sentences))
        self.words = sorted((word for word in counts if counts[word] >= min_count), key=lambda w: (-counts[w], w))
        if len(self.words) < 2:
            raise DataError(f"too little text: {len(self.words)} words occur {min_count} times or more; add more text")
        rows = {word: row for row, word in enumerate(self.words)}
        tokens = np.fromiter((rows.get(word, -1) for word in chain.from_iterable(sentences)), np.int32)
        lines = np.repeat(np.arange(len(sentences)), [len(sentence) for sentence in sentences])[tokens >= 0]
        positions, tokens = np.flatnonzero(tokens >= 0), tokens[tokens >= 0]
        size = len(self.words)
        by_offset = {}
        for offset in range(1, 16):
            later = np.searchsorted(positions, positions + offset).clip(max=len(positions) - 1)
            near = (positions[later] == positions + offset) & (lines[later] == lines)
            cells = np.ones(near.sum(), np.float32), (tokens[near], tokens[later[near]])
            by_offset[offset] = sparse.csr_array(cells, (size, size))
            by_offset[-offset] = by_offset[offset].T.tocsr()
        self._windows = []
        for offsets, weight in _WINDOWS:
            observed: Any = sum(by_offset[offset] for offset in offsets if offset)
            context_probs = observed.sum(0) / max(observed.sum(), 1)
            self._windows.append(
                (observed[:, :ANCHORS], observed.sum(1), context_probs[:ANCHORS].astype(np.float32), weight)
            )

    def features(self, rows: slice, anchors: np.ndarray, weights: np.ndarray) -> np.ndarray:
        parts = []
        for observed, totals, context_probs, weight in self._windows:
            pmi = np.log((observed[rows].toarray() + _SMOOTHING) / (np.outer(totals[rows], context_probs) + _SMOOTHING))
            parts.append(weight * unit_length(pmi.take(anchors, axis=1) * weights))
        return unit_length(np.hstack(parts))


def shared_space(a: Cooccurrences, b: Cooccurrences, dimensions: int, seed: int) -> Mapping:
    matcher = Matcher(a.words, b.words, seed)
    pairs = identical(a.words[:ANCHORS], b.words[:ANCHORS]) | matcher.similar_spellings(ANCHORS)
    if len(pairs.source) < 20:
        common = np.arange(min(20, len(a.words), len(b.words)))
        pairs |= WordPairs(common, common)
    for size, iterations, keep_prob in _STAGES:
        for _ in range(iterations):
            match = matcher.match(*_features(a, b, pairs, size), keep_prob=keep_prob)
            pairs = match.pairs

    # Project onto the principal axes of the translation pairs. This keeps what the languages share, and removes noise.
    x, z = _features(a, b, pairs, ANCHORS)
    anchors, weights = _distinct(pairs)
    joint = x[match.mutual] + z[match.forward[match.mutual]]
    values, basis = np.linalg.eigh(joint @ joint.T)
    axes = np.zeros((joint.shape[1], dimensions), np.float32)
    kept = np.flatnonzero(values > 1e-6)[::-1][:dimensions]
    axes[:, : len(kept)] = joint.T @ (basis[:, kept] / np.sqrt(values[kept]))
    x, z = (_projected(side, ids, weights, axes) for side, ids in zip((a, b), anchors, strict=True))

    # Move each word towards its translation, so that the vectors also reflect the spelling and frequency priors.
    whole = matcher.match(x, z)
    whole.forward[: len(match.forward)], whole.backward[: len(match.backward)] = match.forward, match.backward
    source, target = (
        unit_length(x + _TRANSLATION_WEIGHT * z[whole.forward]),
        unit_length(z + _TRANSLATION_WEIGHT * x[whole.backward]),
    )
    return Mapping(Vectors(a.words, source), Vectors(b.words, target), "counts", _evaluate(a, b, pairs, matcher))


def _features(a: Cooccurrences, b: Cooccurrences, pairs: WordPairs, size: int) -> tuple[np.ndarray, np.ndarray]:
    (left, right), weights = _distinct(pairs)
    return centred(a.features(slice(size), left, weights)), centred(b.features(slice(size), right, weights))


def _evaluate(a: Cooccurrences, b: Cooccurrences, pairs: WordPairs, matcher: Matcher) -> MappingQuality:
    def iterate(start: WordPairs, keep_prob: float) -> Match:
        return matcher.match(*_features(a, b, start, 400), 0, keep_prob)

    return matcher.evaluate(iterate, pairs, [0.3] * 15 + [0.5] * 5 + [1] * 5)


def _distinct(pairs: WordPairs) -> tuple[np.ndarray, np.ndarray]:
    """The distinct pairs, each weighted by the square root of its count."""
    anchors, repeats = np.unique(np.stack(pairs), axis=1, return_counts=True)
    return anchors, np.sqrt(repeats, dtype=np.float32)


def _projected(side: Cooccurrences, anchors: np.ndarray, weights: np.ndarray, axes: np.ndarray) -> np.ndarray:
    starts = range(0, len(side.words), ANCHORS)
    matrix = np.vstack([side.features(slice(start, start + ANCHORS), anchors, weights) @ axes for start in starts])
    return unit_length(matrix - matrix[:ANCHORS].mean(0))
