"""Word alignment on integer ids, as in fast_align (Dyer et al. 2013): EM for IBM model 1, then a diagonal model 2.

source, target = RaggedIds(ids, bounds, size), RaggedIds(ids, bounds, size)
table = learn(source, target)               # p(target word | source word)
links = best_links(table, source, target)   # for each of target.ids, a position in source.ids, or -1

The E step processes one target word type at a time. That word's column of the table is then a dense array that fits
in the CPU cache, so no hash table is needed. Each column is pruned before the next one is computed. Columns are
independent, so threads can share them.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
from numba import njit

MAX_SENTENCE_LENGTH = 400  # the cost is quadratic in the length, so longer pairs are left unaligned
DIAGONAL_TENSION = 4.0  # fast_align's diagonal tension
NULL_PROB = 0.08  # the prior probability of alignment to NULL

# Entries below this fraction of both their words' counts are pruned, so table size depends only on the vocabularies.
_PRUNE_THRESHOLD = 5e-4
_UNSEEN_PROB = 1e-8
_DISTANCE_STEPS = 1024  # quantisation levels of the distance from the diagonal
_TASKS = 32  # groups of target words in an E step; fixed, so that its sums do not depend on the number of threads


class RaggedIds(NamedTuple):
    """Row i is ids[bounds[i]:bounds[i + 1]]."""

    ids: np.ndarray  # int32, from 0 to size - 1
    bounds: np.ndarray  # int64, from 0 to len(ids)
    size: int  # of the vocabulary

    @classmethod
    def of(cls, rows: Sequence[Sequence[int]], size: int) -> "RaggedIds":
        return cls(np.fromiter(chain.from_iterable(rows), np.int32), np.cumsum([0, *map(len, rows)]), size)

    @classmethod
    def joined(cls, parts: Sequence["RaggedIds"]) -> "RaggedIds":
        bounds = np.concatenate([[0], *(part.lengths for part in parts)]).cumsum()
        return cls(np.concatenate([part.ids for part in parts]), bounds, max(part.size for part in parts))

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.bounds)

    def rows(self) -> list[list[int]]:
        ids = self.ids.tolist()
        return [ids[start:end] for start, end in pairwise(self.bounds.tolist())]

    def take(self, rows: np.ndarray) -> "RaggedIds":
        """Some rows, by index."""
        return self.spans(self.bounds[rows], self.bounds[rows + 1] - self.bounds[rows])

    def spans(self, starts: np.ndarray, lengths: np.ndarray) -> "RaggedIds":
        """Some spans of `ids`, each as a row."""
        bounds = np.concatenate(([0], np.cumsum(lengths, dtype=np.int64)))
        return RaggedIds(self.ids[np.arange(bounds[-1]) + np.repeat(starts - bounds[:-1], lengths)], bounds, self.size)

    def check(self) -> None:
        """Validate the arrays, since the compiled loops do no bounds checking."""
        if self.bounds[0] or self.bounds[-1] != len(self.ids) or (self.lengths < 0).any():
            raise ValueError("the bounds do not cover the ids in order")
        if len(self.ids) and not 0 <= self.ids.min() <= self.ids.max() < self.size:
            raise ValueError("an id is outside its vocabulary")


class TranslationTable(NamedTuple):
    """p(target | source) in CSR form: source word w has entries starts[w] to starts[w + 1], most probable first."""

    starts: np.ndarray  # int64
    targets: np.ndarray  # int32
    probs: np.ndarray  # float32
    counts: np.ndarray  # for each source word, the expected number of target words aligned to it
    null_probs: np.ndarray  # for each target word, p(target | NULL)

    @property
    def sources(self) -> np.ndarray:
        """Each entry's source word."""
        return np.repeat(np.arange(len(self.counts), dtype=np.int32), np.diff(self.starts))


class _Columns(NamedTuple):
    """A sparse table by target word. The source word numbered `size` is NULL."""

    starts: np.ndarray
    sources: np.ndarray
    values: np.ndarray


def learn(
    source: RaggedIds, target: RaggedIds, *, model1: int = 2, model2: int = 3, min_prob: float = 1e-3, threads: int = 1
) -> TranslationTable:
    """The translation table after this many EM iterations of each model. Entries below `min_prob` are pruned."""
    if model1 + model2 < 1:
        raise ValueError("word alignment needs at least one iteration")
    corpus = _IndexedCorpus(source, target, threads)
    columns = _Columns(np.zeros(target.size + 1, np.int64), np.empty(0, np.int32), np.empty(0, np.float32))
    totals = np.append(np.bincount(source.ids, minlength=source.size), NULL_PROB * len(target.ids))
    for iteration in range(model1 + model2):
        counts, totals, _ = corpus.e_step(columns, totals, DIAGONAL_TENSION if iteration >= model1 else 0.0)
        # Discount small counts, as a sparse prior does. Otherwise a rare word attracts all its neighbours.
        discount = counts.values / (counts.values + np.float32(0.5)) if iteration >= model1 else np.float32(1)
        columns = counts._replace(values=counts.values * discount / totals.astype(np.float32)[counts.sources])
    return _by_source(counts, totals, min_prob)


def best_links(table: TranslationTable, source: RaggedIds, target: RaggedIds) -> np.ndarray:
    """The Viterbi alignment: for each of `target.ids`, a position in `source.ids`, or -1 for NULL."""
    if (len(table.counts), len(table.null_probs)) != (source.size, target.size):
        raise ValueError("the table was trained with other vocabularies")
    targets = np.append(table.targets, np.arange(target.size, dtype=np.int32))
    order = np.argsort(targets, kind="stable")
    columns = _Columns(
        _starts(targets, target.size),
        np.append(table.sources, np.full(target.size, source.size, np.int32))[order],
        np.append(table.probs, np.maximum(table.null_probs, np.float32(100 * _UNSEEN_PROB)))[order],
    )
    return _IndexedCorpus(source, target).e_step(columns, np.zeros(source.size + 1), DIAGONAL_TENSION, links=True)[2]


def intersected_links(
    source: RaggedIds, target: RaggedIds, *, model1: int = 1, model2: int = 2
) -> tuple[np.ndarray, np.ndarray]:
    """Align in both directions, and return the intersection, as positions in `source.ids` and in `target.ids`."""
    forward = best_links(learn(source, target, model1=model1, model2=model2), source, target)
    backward = best_links(learn(target, source, model1=model1, model2=model2), target, source)
    linked = np.flatnonzero(forward >= 0)
    linked = linked[backward[forward[linked]] == linked]
    return forward[linked], linked


def _starts(words: np.ndarray, size: int) -> np.ndarray:
    return np.concatenate(([0], np.cumsum(np.bincount(words, minlength=size))))


def _by_source(counts: _Columns, totals: np.ndarray, min_prob: float) -> TranslationTable:
    size = len(totals) - 1
    words = len(counts.starts) - 1
    targets = np.repeat(np.arange(words, dtype=np.int32), np.diff(counts.starts))
    probs = (counts.values / totals[counts.sources]).astype(np.float32)
    is_null = counts.sources == size
    null_probs = np.zeros(words, np.float32)
    null_probs[targets[is_null]] = probs[is_null]
    kept = np.flatnonzero(~is_null & (probs >= min_prob))
    # Positive floats sort like their bit patterns, so one key orders both the rows and their entries.
    keys = (counts.sources[kept].astype(np.int64) << 32) - probs[kept].view(np.int32)
    kept = kept[np.argsort(keys, kind="stable")]
    return TranslationTable(_starts(counts.sources[kept], size), targets[kept], probs[kept], totals[:size], null_probs)


class _IndexedCorpus:
    """A corpus, with an index of the occurrences of each target word type."""

    def __init__(self, source: RaggedIds, target: RaggedIds, threads: int = 1) -> None:
        if len(source.bounds) != len(target.bounds):
            raise ValueError("the two sides have different numbers of rows")
        source.check()
        target.check()
        self._ids = np.ascontiguousarray(source.ids, np.int32).view(np.uint32)
        self._bounds = np.stack((source.bounds, target.bounds), axis=1).astype(np.int64)
        self._index = _occurrences(np.ascontiguousarray(target.ids, np.int32), self._bounds, target.size)
        self._threads = threads

    def e_step(
        self, columns: _Columns, totals: np.ndarray, tension: float, links: bool = False
    ) -> tuple[_Columns, np.ndarray, np.ndarray]:
        """One E step. Returns the expected counts, each source word's total, and, with `links`, the best links."""
        diagonal_prior = np.exp(-tension * np.arange(_DISTANCE_STEPS + 1) / _DISTANCE_STEPS).astype(np.float32)
        best = np.full(self._bounds[-1, 1] if links else 0, -1, np.int64)
        starts, rows, positions = self._index
        min_counts = totals * _PRUNE_THRESHOLD

        def count(words: slice) -> tuple[np.ndarray, ...]:
            own = columns._replace(starts=columns.starts[words])
            return _e_step(
                self._ids, self._bounds, starts[words], rows, positions, *own, min_counts, diagonal_prior, best
            )

        cuts = np.searchsorted(starts, np.arange(_TASKS) * starts[-1] // _TASKS).tolist()  # equal numbers of tokens
        tasks = [slice(first, last + 1) for first, last in pairwise([*dict.fromkeys(cuts), len(starts) - 1])]
        with ThreadPoolExecutor(self._threads) as pool:
            task_starts, sources, values, task_totals = zip(*pool.map(count, tasks), strict=True)
        new_starts = np.concatenate([[0], *map(np.diff, task_starts)]).cumsum()
        return _Columns(new_starts, np.concatenate(sources), np.concatenate(values)), np.sum(task_totals, axis=0), best


@njit(cache=True)
def _occurrences(ids: np.ndarray, bounds: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A counting sort of the target words: where each type's entries start, and their rows and positions."""
    usable = np.zeros(len(bounds) - 1, np.bool_)
    starts = np.zeros(size + 1, np.int64)
    for row in range(len(usable)):
        source_length = bounds[row + 1, 0] - bounds[row, 0]
        target_length = bounds[row + 1, 1] - bounds[row, 1]
        usable[row] = 0 < source_length <= MAX_SENTENCE_LENGTH and target_length <= MAX_SENTENCE_LENGTH
        for i in range(bounds[row, 1], bounds[row + 1, 1]):
            starts[ids[i] + 1] += usable[row]
    for word in range(size):
        starts[word + 1] += starts[word]
    rows = np.empty(starts[-1], np.int32)
    positions = np.empty(starts[-1], np.int16)
    free = starts.copy()
    for row in range(len(usable)):
        for i in range(bounds[row, 1], bounds[row + 1, 1] if usable[row] else 0):
            rows[free[ids[i]]] = row
            positions[free[ids[i]]] = i - bounds[row, 1]
            free[ids[i]] += 1
    return starts, rows, positions


@njit(cache=True, error_model="numpy", nogil=True)
def _e_step(
    ids: np.ndarray,
    bounds: np.ndarray,
    occurrence_starts: np.ndarray,
    rows: np.ndarray,
    positions: np.ndarray,
    starts: np.ndarray,
    sources: np.ndarray,
    values: np.ndarray,
    min_counts: np.ndarray,
    diagonal_prior: np.ndarray,
    best: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    null = len(min_counts) - 1
    prob = np.full(null + 1, _UNSEEN_PROB, np.float32)
    count = np.zeros(null + 1)
    totals = np.zeros(null + 1)
    touched = np.empty(null + 2, np.uint32)  # the source words that have a count for the current target word
    weights = np.empty(MAX_SENTENCE_LENGTH, np.float32)
    new_starts = np.zeros(len(occurrence_starts), np.int64)
    filled = 0
    new_sources, new_values = np.empty(null + 1, np.int32), np.empty(null + 1, np.float32)
    for word in range(len(occurrence_starts) - 1):
        for entry in range(starts[word], starts[word + 1]):
            prob[sources[entry]] = values[entry]
        touched[0] = null
        touched_count = np.uint64(1)
        for entry in range(occurrence_starts[word], occurrence_starts[word + 1]):
            row = rows[entry]
            first, length = np.uint64(bounds[row, 0]), np.uint64(bounds[row + 1, 0] - bounds[row, 0])
            # The distance from the diagonal is in fixed point, with 16 fractional bits.
            step = (_DISTANCE_STEPS << 16) // np.int64(length)
            distance = step // 2 - (2 * positions[entry] + 1) * (_DISTANCE_STEPS << 15) // (
                bounds[row + 1, 1] - bounds[row, 1]
            )
            total = prior = np.float32(0)
            for i in range(length):
                weight = diagonal_prior[np.uint64(abs(distance) >> 16)]
                weights[i] = weight * prob[ids[first + i]]
                total += weights[i]
                prior += weight
                distance += step
            null_weight = prior * prob[null] * (NULL_PROB / (1 - NULL_PROB))
            if len(best):
                best_weight = null_weight
                for i in range(length):
                    if weights[i] > best_weight:
                        best[bounds[row, 1] + positions[entry]] = first + i
                        best_weight = weights[i]
                continue
            scale = 1 / (total + null_weight)
            count[null] += null_weight * scale
            for i in range(length):
                touched[touched_count] = source = ids[first + i]
                touched_count += np.uint64(count[source] == 0)  # no branch, as it would be unpredictable
                count[source] += weights[i] * scale
        for entry in range(starts[word], starts[word + 1]):
            prob[sources[entry]] = _UNSEEN_PROB
        if filled + np.int64(touched_count) > len(new_sources):
            new_sources = np.concatenate((new_sources, new_sources))
            new_values = np.concatenate((new_values, new_values))
        for i in range(touched_count):
            source = touched[i]
            if count[source] > max(
                1e-6,
                min(min_counts[source], _PRUNE_THRESHOLD * (occurrence_starts[word + 1] - occurrence_starts[word])),
            ):
                new_sources[filled], new_values[filled] = source, count[source]
                filled += 1
            totals[source] += count[source]
            count[source] = 0
        new_starts[word + 1] = filled
    return new_starts, new_sources[:filled], new_values[:filled], totals
