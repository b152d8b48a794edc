"""One space for two small texts, from counts: too little text for word2vec still shows which words keep company.

A word is described by how much more often than chance it stands near each word of a dictionary. That description
means the same in both languages, so it yields a better dictionary, and so on.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from mtkit.errors import DataError, require
from mtkit.lexicon.mapping import Mapping
from mtkit.lexicon.matching import Match, Matcher, Pairs, Verdict, identical
from mtkit.lexicon.neighbours import centred, unit
from mtkit.lexicon.vectors import Vectors

ANCHORS = 1500  # the commonest words, which alone serve as company
# Offsets and their weight. Order counts for less, because languages disagree on it.
_VIEWS = ((range(1, 5), 0.6), (range(-4, 0), 0.6), (range(-3, 4), 1.0), (range(-15, 16), 1.0))
# Words, rounds, and the share of pairs seen.
_STAGES = ((200, 10, 0.3), (400, 10, 0.5), (400, 3, 1.0), (800, 4, 1.0), (ANCHORS, 2, 1.0))
_PRIOR = 0.5  # added to every count, seen or expected
_PULL = 0.6  # of a word towards its translation


class Company:
    """One language's counts."""

    def __init__(self, sentences: Sequence[Sequence[str]], min_count: int) -> None:
        sparse = require("scipy.sparse", "vectors")
        counts = Counter(chain.from_iterable(sentences))
        self.words = sorted((word for word in counts if counts[word] >= min_count), key=lambda w: (-counts[w], w))
        if len(self.words) < 2:
            raise DataError(f"too little text: {len(self.words)} words occur {min_count} times or more; give more")
        rows = {word: row for row, word in enumerate(self.words)}
        tokens = np.fromiter((rows.get(word, -1) for word in chain.from_iterable(sentences)), np.int32)
        lines = np.repeat(np.arange(len(sentences)), [len(sentence) for sentence in sentences])[tokens >= 0]
        places, tokens = np.flatnonzero(tokens >= 0), tokens[tokens >= 0]
        size = len(self.words)
        at = {}
        for offset in range(1, 16):
            later = np.searchsorted(places, places + offset).clip(max=len(places) - 1)
            near = (places[later] == places + offset) & (lines[later] == lines)
            cells = np.ones(near.sum(), np.float32), (tokens[near], tokens[later[near]])
            at[offset] = sparse.csr_array(cells, (size, size))
            at[-offset] = at[offset].T.tocsr()
        self._views = []
        for offsets, weight in _VIEWS:
            seen: Any = sum(at[offset] for offset in offsets if offset)
            shares = seen.sum(0) / max(seen.sum(), 1)
            self._views.append((seen[:, :ANCHORS], seen.sum(1), shares[:ANCHORS].astype(np.float32), weight))

    def describe(self, rows: slice, anchors: np.ndarray, weights: np.ndarray) -> np.ndarray:
        parts = []
        for seen, totals, shares, weight in self._views:
            surprise = np.log((seen[rows].toarray() + _PRIOR) / (np.outer(totals[rows], shares) + _PRIOR))
            parts.append(weight * unit(surprise.take(anchors, axis=1) * weights))
        return unit(np.hstack(parts))


def shared_space(a: Company, b: Company, dimensions: int, seed: int) -> Mapping:
    matcher = Matcher(a.words, b.words, seed)
    pairs = identical(a.words[:ANCHORS], b.words[:ANCHORS]) | matcher.lookalikes(ANCHORS)
    if len(pairs.source) < 20:
        common = np.arange(min(20, len(a.words), len(b.words)))
        pairs |= Pairs(common, common)
    for size, rounds, keep in _STAGES:
        for _ in range(rounds):
            match = matcher.match(*_described(a, b, pairs, size), keep=keep)
            pairs = match.pairs

    # The axes along which translations vary together keep what the languages share, and drop much of the noise.
    x, z = _described(a, b, pairs, ANCHORS)
    anchors, weights = _distinct(pairs)
    joint = x[match.mutual] + z[match.forward[match.mutual]]
    values, basis = np.linalg.eigh(joint @ joint.T)
    axes = np.zeros((joint.shape[1], dimensions), np.float32)
    kept = np.flatnonzero(values > 1e-6)[::-1][:dimensions]
    axes[:, : len(kept)] = joint.T @ (basis[:, kept] / np.sqrt(values[kept]))
    x, z = (_projected(side, at, weights, axes) for side, at in zip((a, b), anchors, strict=True))

    # Each word moves towards its translation, so that nearness carries what spelling and frequency have told.
    whole = matcher.match(x, z)
    whole.forward[: len(match.forward)], whole.backward[: len(match.backward)] = match.forward, match.backward
    source, target = unit(x + _PULL * z[whole.forward]), unit(z + _PULL * x[whole.backward])
    return Mapping(Vectors(a.words, source), Vectors(b.words, target), "counts", _judge(a, b, pairs, matcher))


def _described(a: Company, b: Company, pairs: Pairs, size: int) -> tuple[np.ndarray, np.ndarray]:
    (left, right), weights = _distinct(pairs)
    return centred(a.describe(slice(size), left, weights)), centred(b.describe(slice(size), right, weights))


def _judge(a: Company, b: Company, pairs: Pairs, matcher: Matcher) -> Verdict:
    def settle(start: Pairs, keep: float) -> Match:
        return matcher.match(*_described(a, b, start, 400), 0, keep)

    return matcher.judge(settle, pairs, [0.3] * 15 + [0.5] * 5 + [1] * 5)


def _distinct(pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
    """Each pair once, with a weight that stands for its repeats."""
    anchors, repeats = np.unique(np.stack(pairs), axis=1, return_counts=True)
    return anchors, np.sqrt(repeats, dtype=np.float32)


def _projected(side: Company, anchors: np.ndarray, weights: np.ndarray, axes: np.ndarray) -> np.ndarray:
    starts = range(0, len(side.words), ANCHORS)
    matrix = np.vstack([side.describe(slice(start, start + ANCHORS), anchors, weights) @ axes for start in starts])
    return unit(matrix - matrix[:ANCHORS].mean(0))
