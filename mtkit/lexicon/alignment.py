"""Word alignment on integer ids: EM of IBM model 1, then of a model 2 that favours the diagonal (Dyer et al. 2013).

source, target = Side(ids, bounds, size), Side(ids, bounds, size)
table = learn(source, target)               # p(target word | source word)
links = best_links(table, source, target)   # for each of target.ids, a position in source.ids, or -1

The corpus is walked one target word type at a time. That word's column of the table then fits a dense
array in the cache, so no hash table is needed, and it is pruned before the next one is made.
"""

from collections.abc import Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
from numba import njit

LONGEST = 400  # ids in a row; a pair with a longer side would cost its square, so it is left unaligned
TENSION = 4.0  # how strongly model 2 favours the diagonal
UNLINKED = 0.08  # the prior that a word translates nothing

# An entry lasts while it holds this share of either of its words, so the table grows with the vocabularies alone.
_SHARE = 5e-4
_UNSEEN = 1e-8
_STEPS = 1024  # of the distance from the diagonal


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
        """Some stretches of `ids`, each as a row."""
        bounds = np.concatenate(([0], np.cumsum(lengths, dtype=np.int64)))
        return RaggedIds(self.ids[np.arange(bounds[-1]) + np.repeat(starts - bounds[:-1], lengths)], bounds, self.size)

    def check(self) -> None:
        """The compiled loops check nothing."""
        if self.bounds[0] or self.bounds[-1] != len(self.ids) or (self.lengths < 0).any():
            raise ValueError("the bounds do not cover the ids in order")
        if len(self.ids) and not 0 <= self.ids.min() <= self.ids.max() < self.size:
            raise ValueError("an id is outside its vocabulary")


class Table(NamedTuple):
    """p(target | source) in CSR form: source word w has entries starts[w] to starts[w + 1], likeliest first."""

    starts: np.ndarray  # int64
    targets: np.ndarray  # int32
    chances: np.ndarray  # float32
    counts: np.ndarray  # for each source word, the number of target words that it is expected to have made
    unlinked: np.ndarray  # for each target word, p(target | no source word)

    @property
    def sources(self) -> np.ndarray:
        """Each entry's source word."""
        return np.repeat(np.arange(len(self.counts), dtype=np.int32), np.diff(self.starts))


class _Columns(NamedTuple):
    """A sparse table by target word. The source word numbered `size` is "no word"."""

    starts: np.ndarray
    sources: np.ndarray
    values: np.ndarray


def learn(source: RaggedIds, target: RaggedIds, *, model1: int = 2, model2: int = 3, least: float = 1e-3) -> Table:
    """The table after so many rounds of each model, without entries under `least`."""
    if model1 + model2 < 1:
        raise ValueError("word alignment needs at least one round")
    walk = _Walk(source, target)
    columns = _Columns(np.zeros(target.size + 1, np.int64), np.empty(0, np.int32), np.empty(0, np.float32))
    totals = np.append(np.bincount(source.ids, minlength=source.size), UNLINKED * len(target.ids))
    for number in range(model1 + model2):
        counts, totals, _ = walk.sweep(columns, totals, TENSION if number >= model1 else 0.0)
        # Fractional counts are discounted, as by a sparse prior, or a rare word would collect all those around it.
        kept = counts.values / (counts.values + np.float32(0.5)) if number >= model1 else np.float32(1)
        columns = counts._replace(values=counts.values * kept / totals.astype(np.float32)[counts.sources])
    return _by_source(counts, totals, least)


def best_links(table: Table, source: RaggedIds, target: RaggedIds) -> np.ndarray:
    """For each of `target.ids`, the position in `source.ids` of the word that it translates, or -1."""
    if (len(table.counts), len(table.unlinked)) != (source.size, target.size):
        raise ValueError("the table was learnt with other vocabularies")
    targets = np.append(table.targets, np.arange(target.size, dtype=np.int32))
    order = np.argsort(targets, kind="stable")
    columns = _Columns(
        _starts(targets, target.size),
        np.append(table.sources, np.full(target.size, source.size, np.int32))[order],
        np.append(table.chances, np.maximum(table.unlinked, np.float32(100 * _UNSEEN)))[order],
    )
    return _Walk(source, target).sweep(columns, np.zeros(source.size + 1), TENSION, links=True)[2]


def agreed_links(
    source: RaggedIds, target: RaggedIds, *, model1: int = 1, model2: int = 2
) -> tuple[np.ndarray, np.ndarray]:
    """Learn both directions, and give the links that both choose: positions in `source.ids` and in `target.ids`."""
    forward = best_links(learn(source, target, model1=model1, model2=model2), source, target)
    backward = best_links(learn(target, source, model1=model1, model2=model2), target, source)
    linked = np.flatnonzero(forward >= 0)
    linked = linked[backward[forward[linked]] == linked]
    return forward[linked], linked


def _starts(words: np.ndarray, size: int) -> np.ndarray:
    return np.concatenate(([0], np.cumsum(np.bincount(words, minlength=size))))


def _by_source(counts: _Columns, totals: np.ndarray, least: float) -> Table:
    size, words = len(totals) - 1, len(counts.starts) - 1
    targets = np.repeat(np.arange(words, dtype=np.int32), np.diff(counts.starts))
    chances = (counts.values / totals[counts.sources]).astype(np.float32)
    none = counts.sources == size
    unlinked = np.zeros(words, np.float32)
    unlinked[targets[none]] = chances[none]
    kept = np.flatnonzero(~none & (chances >= least))
    # The bits of a positive float sort as it does, so one key orders both the rows and their entries.
    keys = (counts.sources[kept].astype(np.int64) << 32) - chances[kept].view(np.int32)
    kept = kept[np.argsort(keys, kind="stable")]
    return Table(_starts(counts.sources[kept], size), targets[kept], chances[kept], totals[:size], unlinked)


class _Walk:
    """A corpus, with each target word type's occurrences."""

    def __init__(self, source: RaggedIds, target: RaggedIds) -> None:
        if len(source.bounds) != len(target.bounds):
            raise ValueError("the two sides have different numbers of rows")
        source.check()
        target.check()
        self._ids = np.ascontiguousarray(source.ids, np.int32).view(np.uint32)
        self._bounds = np.stack((source.bounds, target.bounds), axis=1).astype(np.int64)
        self._index = _occurrences(np.ascontiguousarray(target.ids, np.int32), self._bounds, target.size)

    def sweep(
        self, columns: _Columns, totals: np.ndarray, tension: float, links: bool = False
    ) -> tuple[_Columns, np.ndarray, np.ndarray]:
        """One E step: the expected counts and each source word's total, or else the best links."""
        nearness = np.exp(-tension * np.arange(_STEPS + 1) / _STEPS).astype(np.float32)
        best = np.full(self._bounds[-1, 1] if links else 0, -1, np.int64)
        *counts, totals = _sweep(self._ids, self._bounds, *self._index, *columns, totals * _SHARE, nearness, best)
        return _Columns(*counts), totals, best


@njit(cache=True)
def _occurrences(ids: np.ndarray, bounds: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A counting sort of the target words: where each type's entries start, and their rows and places."""
    usable = np.zeros(len(bounds) - 1, np.bool_)
    starts = np.zeros(size + 1, np.int64)
    for row in range(len(usable)):
        usable[row] = 0 < bounds[row + 1, 0] - bounds[row, 0] <= LONGEST >= bounds[row + 1, 1] - bounds[row, 1]
        for at in range(bounds[row, 1], bounds[row + 1, 1]):
            starts[ids[at] + 1] += usable[row]
    for word in range(size):
        starts[word + 1] += starts[word]
    rows, places, free = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.int16), starts.copy()
    for row in range(len(usable)):
        for at in range(bounds[row, 1], bounds[row + 1, 1] if usable[row] else 0):
            rows[free[ids[at]]], places[free[ids[at]]] = row, at - bounds[row, 1]
            free[ids[at]] += 1
    return starts, rows, places


@njit(cache=True, error_model="numpy")
def _sweep(
    ids: np.ndarray,
    bounds: np.ndarray,
    firsts: np.ndarray,
    rows: np.ndarray,
    places: np.ndarray,
    starts: np.ndarray,
    sources: np.ndarray,
    values: np.ndarray,
    enough: np.ndarray,
    nearness: np.ndarray,
    best: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    none = len(enough) - 1
    chance, count, totals = np.full(none + 1, _UNSEEN, np.float32), np.zeros(none + 1), np.zeros(none + 1)
    touched, weights = np.empty(none + 2, np.uint32), np.empty(LONGEST, np.float32)
    new_starts, filled = np.zeros(len(firsts), np.int64), 0
    new_sources, new_values = np.empty(none + 1, np.int32), np.empty(none + 1, np.float32)
    for word in range(len(firsts) - 1):
        for entry in range(starts[word], starts[word + 1]):
            chance[sources[entry]] = values[entry]
        touched[0], seen = none, np.uint64(1)
        for entry in range(firsts[word], firsts[word + 1]):
            row = rows[entry]
            first, length = np.uint64(bounds[row, 0]), np.uint64(bounds[row + 1, 0] - bounds[row, 0])
            step = (_STEPS << 16) // np.int64(length)
            away = step // 2 - (2 * places[entry] + 1) * (_STEPS << 15) // (bounds[row + 1, 1] - bounds[row, 1])
            total = prior = np.float32(0)
            for at in range(length):
                near = nearness[np.uint64(abs(away) >> 16)]
                weights[at] = near * chance[ids[first + at]]
                total, prior, away = total + weights[at], prior + near, away + step
            unlinked = prior * chance[none] * (UNLINKED / (1 - UNLINKED))
            if len(best):
                for at in range(length):
                    if weights[at] > unlinked:
                        best[bounds[row, 1] + places[entry]], unlinked = first + at, weights[at]
                continue
            scale = 1 / (total + unlinked)
            count[none] += unlinked * scale
            for at in range(length):
                touched[seen] = source = ids[first + at]
                seen += np.uint64(count[source] == 0)
                count[source] += weights[at] * scale
        for entry in range(starts[word], starts[word + 1]):
            chance[sources[entry]] = _UNSEEN
        if filled + np.int64(seen) > len(new_sources):
            new_sources, new_values = (
                np.concatenate((new_sources, new_sources)),
                np.concatenate((new_values, new_values)),
            )
        for at in range(seen):
            source = touched[at]
            if count[source] > max(1e-6, min(enough[source], _SHARE * (firsts[word + 1] - firsts[word]))):
                new_sources[filled], new_values[filled] = source, count[source]
                filled += 1
            totals[source] += count[source]
            count[source] = 0
        new_starts[word + 1] = filled
    return new_starts, new_sources[:filled], new_values[:filled], totals
