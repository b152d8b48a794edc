"""Which records to hold out, decided from their hashes.

Records are held out in units: a group that the user names, a line at the end of the input, or a cluster of
records linked by a shared source or target.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from mtkit.filters.overlap import held_out_keys
from mtkit.streams import Block
from mtkit.streams.scramble import scramble

SOURCE, TARGET, UNIT = range(3)  # the columns of a table of hashes, which has a row for each record
Tables = Callable[[], Iterator[np.ndarray]]  # each call goes through the whole input again
Picks = tuple[np.ndarray, np.ndarray]  # the units of dev and of test

_SPARE = 20_000  # records sampled beyond those needed
_EXACT = 20_000  # the last so many records of a part are fitted exactly


class Members:
    """A set of hashes, quick to test a large array against."""

    def __init__(self, hashes: np.ndarray) -> None:
        self._sorted = np.unique(hashes)
        self._mask = np.uint64((1 << 20) - 1)
        self._maybe = np.zeros(1 << 20, bool)
        self._maybe[hashes & self._mask] = True

    def __call__(self, hashes: np.ndarray) -> np.ndarray:
        found = self._maybe[hashes & self._mask]
        maybe = hashes[found]
        found[found] = self._sorted.take(np.searchsorted(self._sorted, maybe), mode="clip") == maybe
        return found


class Texts:
    """The sentences of some held-out records."""

    def __init__(self, blocks: Iterable[Block]) -> None:
        hashes = (held_out_keys(block)[0]["high"] for block in blocks)
        self._has = Members(np.concatenate([np.empty(0, np.uint64), *hashes]))

    def met_in(self, table: np.ndarray) -> np.ndarray:
        return self._has(table[:, SOURCE]) | self._has(table[:, TARGET])


TextsOf = Callable[[np.ndarray], Texts]  # the sentences of these test units, and of parts that exist already


class Units(NamedTuple):
    ids: np.ndarray
    sizes: np.ndarray
    last: np.ndarray  # the place of each one's last record


def rows_where(tables: Tables, test: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    return np.concatenate([np.empty((0, 3), np.uint64), *(table[test(table)] for table in tables())])


def pick_lines(tables: Tables, texts_of: TextsOf, dev: int, test: int) -> Picks:
    """The last lines for test, and for dev the last before them that share nothing with them."""
    test_lines = _last_lines(tables, test, texts_of(np.empty(0, np.uint64)))
    return _last_lines(tables, dev, texts_of(test_lines)), test_lines


def _last_lines(tables: Tables, count: int, held: Texts) -> np.ndarray:
    lines = np.empty(0, np.uint64)
    for table in tables() if count else ():
        lines = np.concatenate((lines, table[~held.met_in(table), UNIT]))[-count:]
    return lines


def pick_groups(tables: Tables, texts_of: TextsOf, dev: int, test: int, seed: int, last: bool) -> Picks:
    """Whole groups for test, and then for dev, whose groups count without what they share with test."""
    picks = [np.empty(0, np.uint64)]
    for size, later in ((test, 1 + bool(dev)), (dev, 1)):
        ids, sizes, places = _groups(tables, texts_of(picks[-1]))
        order = np.argsort(-places if last else scramble(ids, seed))
        chosen = _from_start(sizes[order], size) if last else _nearest(sizes[order], size)
        picks.append(ids[order][chosen[: max(0, len(ids) - later)]])
    return picks[2], picks[1]


def _groups(tables: Tables, held: Texts) -> Units:
    parts, done = [Units(np.empty(0, np.uint64), np.empty(0, int), np.empty(0, int))], 0
    for table in tables():
        free = np.flatnonzero(~held.met_in(table))
        parts.append(_merged([Units(table[free, UNIT], np.ones(len(free), int), free + done)]))
        done += len(table)
        if sum(len(part.ids) for part in parts) > 2 * len(parts[0].ids):
            parts = [_merged(parts)]
    return _merged(parts)


def _merged(parts: list[Units]) -> Units:
    ids, sizes, places = map(np.concatenate, zip(*parts, strict=True))
    distinct, which = np.unique(ids, return_inverse=True)
    last = np.zeros(len(distinct), int)
    np.maximum.at(last, which, places)
    return Units(distinct, np.bincount(which, sizes, len(distinct)).astype(int), last)


def pick_clusters(tables: Tables, taken: Texts, total: int, dev: int, test: int, seed: int) -> Picks:
    """Whole clusters, named by their sources, that share nothing with `taken`.

    They come from a sample, which grows if it has too few.
    """
    share = (4 * (dev + test) + _SPARE) / total
    while True:
        sources, clusters, sizes = _sampled_clusters(tables, taken, share, seed)
        dev_at, test_at = _two_fits(sizes, dev, test)
        if share >= 1 or sizes[dev_at].sum() + sizes[test_at].sum() >= 0.99 * (dev + test):
            return sources[np.isin(clusters, dev_at)], sources[np.isin(clusters, test_at)]
        share *= 8


def _sampled_clusters(
    tables: Tables, taken: Texts, share: float, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The sampled records' sources and clusters, and each cluster's size: 0 if it reaches outside the sample."""
    limit = np.uint64(min(int(share * 2**64), 2**64 - 1))

    def sampled(table: np.ndarray) -> np.ndarray:
        return scramble(table[:, SOURCE], seed) <= limit

    rows = rows_where(tables, sampled)
    _, sources = np.unique(scramble(rows[:, SOURCE], seed), return_inverse=True)  # numbered in random order
    targets, which = np.unique(rows[:, TARGET], return_inverse=True)
    clusters = _linked(sources, which)
    in_sample, outside = Members(targets), np.zeros(len(targets), bool)
    for table in tables():
        met = table[in_sample(table[:, TARGET])]
        outside[np.searchsorted(targets, met[~sampled(met), TARGET])] = True
    sizes = np.bincount(clusters)
    sizes[clusters[outside[which] | taken.met_in(rows)]] = 0
    return rows[:, SOURCE], clusters, sizes


def _linked(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """For each record, the lowest source that a chain of shared sources and targets leads to."""
    parents = np.arange(len(sources))
    one_source = np.empty(len(sources), int)
    one_source[targets] = sources
    while True:
        ends = parents[sources], parents[one_source[targets]]
        if (ends[0] == ends[1]).all():
            return ends[0]
        np.minimum.at(parents, np.maximum(*ends), np.minimum(*ends))
        while ((higher := parents[parents]) != parents).any():
            parents = higher


def _two_fits(sizes: np.ndarray, dev: int, test: int) -> Picks:
    """Test chooses first, unless that leaves dev short and the other way round does better."""

    def in_turn(first: int, second: int) -> Picks:
        rest = sizes.copy()
        picks = []
        for size in (first, second):
            order = np.argsort(rest > max(2, size // 100), kind="stable")  # much-repeated text comes last
            picks.append(order[_fit(rest[order], size)])
            rest[picks[-1]] = 0
        return picks[0], picks[1]

    return max(in_turn(test, dev)[::-1], in_turn(dev, test), key=lambda picks: sizes[np.concatenate(picks)].sum())


def _fit(sizes: np.ndarray, wanted: int) -> np.ndarray:
    """The places of early sizes that add up to `wanted`, or else to as little less as can be."""
    places = np.flatnonzero((sizes > 0) & (sizes <= wanted))
    sure = int(np.searchsorted(np.cumsum(sizes[places]), wanted - _EXACT, side="right"))
    left = wanted - int(sizes[places[:sure]].sum())
    # Subset sums: bit n of `reached` is set once some sizes add up to n, and steps[n] is the last of those.
    reached, steps, spent = 1, {}, set()
    for place, size in zip(places[sure:].tolist(), sizes[places[sure:]].tolist(), strict=True):
        if reached >> left:
            break
        if size not in spent:
            new = (reached << size) & ~reached & ((2 << left) - 1)
            reached |= new
            if not new:
                spent.add(size)  # a size that adds nothing now never will
            while new:
                steps[new.bit_length() - 1] = place
                new ^= 1 << new.bit_length() - 1
    chosen, total = places[:sure].tolist(), reached.bit_length() - 1
    while total:
        chosen.append(steps[total])
        total -= int(sizes[chosen[-1]])
    return np.array(chosen, int)


def _nearest(sizes: np.ndarray, wanted: int) -> np.ndarray:
    """As `_fit`, or the smallest size above `wanted` if that is nearer or nothing fits."""
    chosen, above = _fit(sizes, wanted), np.flatnonzero(sizes > wanted)
    if wanted and len(above):
        best = above[np.argmin(sizes[above])]
        if not len(chosen) or sizes[best] - wanted < wanted - sizes[chosen].sum():
            return np.array([best])
    return chosen


def _from_start(sizes: np.ndarray, wanted: int) -> np.ndarray:
    """The places of as many of the first sizes as it takes to reach `wanted`."""
    return np.flatnonzero(np.cumsum(sizes) - sizes < wanted)
