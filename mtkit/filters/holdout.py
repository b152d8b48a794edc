"""Choose the records of the dev and test sets from their hashes.

Records are held out in units. A unit is a group that the user names, a line at the end of the input, or a
cluster of records that are connected by a shared source or target.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from mtkit.filters.overlap import held_out_keys
from mtkit.streams import Block
from mtkit.streams.scramble import scramble

SOURCE, TARGET, UNIT = range(3)  # the columns of a table of hashes, which has a row for each record
Tables = Callable[[], Iterator[np.ndarray]]  # each call starts a new pass over the input
HeldOutUnits = tuple[np.ndarray, np.ndarray]  # the units of dev and of test

_EXTRA_SAMPLE = 20_000  # records sampled in addition to those needed
_EXACT_RECORDS = 20_000  # this many records of a part are chosen by exact subset sum, the others greedily


class HashSet:
    """A set of hashes with a fast membership test for large arrays. A bitmap rejects most non-members."""

    def __init__(self, hashes: np.ndarray) -> None:
        self._sorted = np.sort(hashes)
        self._mask = np.uint64((1 << 20) - 1)
        self._maybe = np.zeros(1 << 20, bool)
        self._maybe[hashes & self._mask] = True

    def __call__(self, hashes: np.ndarray) -> np.ndarray:
        found = self._maybe[hashes & self._mask]
        maybe = hashes[found]
        found[found] = self._sorted.take(np.searchsorted(self._sorted, maybe), mode="clip") == maybe
        return found


class SentenceSet:
    """The sentences of some held-out records."""

    def __init__(self, blocks: Iterable[Block]) -> None:
        hashes = (held_out_keys(block)[0]["high"] for block in blocks)
        self._has = HashSet(np.concatenate([np.empty(0, np.uint64), *hashes]))

    def overlaps(self, table: np.ndarray) -> np.ndarray:
        return self._has(table[:, SOURCE]) | self._has(table[:, TARGET])


SentencesOf = Callable[[np.ndarray], SentenceSet]  # the sentences of these test units and of any existing parts


class Units(NamedTuple):
    ids: np.ndarray
    sizes: np.ndarray
    last: np.ndarray  # the index of each unit's last record


def rows_where(tables: Tables, test: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    return np.concatenate([np.empty((0, 3), np.uint64), *(table[test(table)] for table in tables())])


def pick_lines(tables: Tables, sentences_of: SentencesOf, dev: int, test: int) -> HeldOutUnits:
    """The last lines become test. The last lines that share no sentence with them become dev."""
    test_lines = _last_lines(tables, test, sentences_of(np.empty(0, np.uint64)))
    return _last_lines(tables, dev, sentences_of(test_lines)), test_lines


def _last_lines(tables: Tables, count: int, held_out: SentenceSet) -> np.ndarray:
    lines = np.empty(0, np.uint64)
    for table in tables() if count else ():
        lines = np.concatenate((lines, table[~held_out.overlaps(table), UNIT]))[-count:]
    return lines


def pick_groups(tables: Tables, sentences_of: SentencesOf, dev: int, test: int, seed: int, last: bool) -> HeldOutUnits:
    """Choose whole groups for test, then for dev. A dev group's size excludes its overlap with test."""

    def pick(size: int, test_groups: np.ndarray, reserved: int) -> np.ndarray:
        """`reserved` groups are left for the parts that are still to be filled."""
        ids, sizes, last_indices = _groups(tables, sentences_of(test_groups))
        order = np.argsort(-last_indices if last else scramble(ids, seed))
        chosen = _shortest_prefix(sizes[order], size) if last else _nearest(sizes[order], size)
        return ids[order][chosen[: max(0, len(ids) - reserved)]]

    test_groups = pick(test, np.empty(0, np.uint64), reserved=2 if dev else 1)
    return pick(dev, test_groups, reserved=1), test_groups


def _groups(tables: Tables, held_out: SentenceSet) -> Units:
    parts = [Units(np.empty(0, np.uint64), np.empty(0, int), np.empty(0, int))]
    offset = 0
    for table in tables():
        free = np.flatnonzero(~held_out.overlaps(table))
        parts.append(_merged([Units(table[free, UNIT], np.ones(len(free), int), free + offset)]))
        offset += len(table)
        if sum(len(part.ids) for part in parts) > 2 * len(parts[0].ids):
            parts = [_merged(parts)]
    return _merged(parts)


def _merged(parts: list[Units]) -> Units:
    ids, sizes, indices = map(np.concatenate, zip(*parts, strict=True))
    distinct, inverse = np.unique(ids, return_inverse=True)
    last = np.zeros(len(distinct), int)
    np.maximum.at(last, inverse, indices)
    return Units(distinct, np.bincount(inverse, sizes, len(distinct)).astype(int), last)


def pick_clusters(tables: Tables, taken: SentenceSet, total: int, dev: int, test: int, seed: int) -> HeldOutUnits:
    """Choose whole clusters that share no sentence with `taken`, and return their source hashes.

    The clusters come from a sample, which is enlarged if it has too few.
    """
    fraction = (4 * (dev + test) + _EXTRA_SAMPLE) / total
    while True:
        sources, clusters, sizes = _sampled_clusters(tables, taken, fraction, seed)
        dev_clusters, test_clusters = _fill_dev_and_test(sizes, dev, test)
        if fraction >= 1 or sizes[dev_clusters].sum() + sizes[test_clusters].sum() >= 0.99 * (dev + test):
            return sources[np.isin(clusters, dev_clusters)], sources[np.isin(clusters, test_clusters)]
        fraction *= 8


def _sampled_clusters(
    tables: Tables, taken: SentenceSet, fraction: float, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The sources and clusters of the sampled records, and each cluster's size (0 if it extends beyond the sample)."""
    limit = np.uint64(min(int(fraction * 2**64), 2**64 - 1))

    def sampled(table: np.ndarray) -> np.ndarray:
        return scramble(table[:, SOURCE], seed) <= limit

    rows = rows_where(tables, sampled)
    _, sources = np.unique(scramble(rows[:, SOURCE], seed), return_inverse=True)  # numbered in random order
    targets, inverse = np.unique(rows[:, TARGET], return_inverse=True)
    clusters = _connected_components(sources, inverse)
    in_sample = HashSet(targets)
    outside = np.zeros(len(targets), bool)
    for table in tables():
        matching = table[in_sample(table[:, TARGET])]
        outside[np.searchsorted(targets, matching[~sampled(matching), TARGET])] = True
    sizes = np.bincount(clusters)
    sizes[clusters[outside[inverse] | taken.overlaps(rows)]] = 0
    return rows[:, SOURCE], clusters, sizes


def _connected_components(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Union-find over shared sources and targets. Each record gets the lowest source id of its component."""
    parents = np.arange(len(sources))
    one_source = np.empty(len(sources), int)
    one_source[targets] = sources
    while True:
        ends = parents[sources], parents[one_source[targets]]
        if (ends[0] == ends[1]).all():
            return ends[0]
        np.minimum.at(parents, np.maximum(*ends), np.minimum(*ends))
        while ((grandparents := parents[parents]) != parents).any():
            parents = grandparents


def _fill_dev_and_test(sizes: np.ndarray, dev: int, test: int) -> HeldOutUnits:
    """Fill test first, unless filling dev first comes closer to the requested sizes."""

    def fill_in_order(first: int, second: int) -> HeldOutUnits:
        remaining = sizes.copy()
        picks = []
        for size in (first, second):
            order = np.argsort(remaining > max(2, size // 100), kind="stable")  # large clusters come last
            picks.append(order[_subset_sum(remaining[order], size)])
            remaining[picks[-1]] = 0
        return picks[0], picks[1]

    return max(
        fill_in_order(test, dev)[::-1], fill_in_order(dev, test), key=lambda picks: sizes[np.concatenate(picks)].sum()
    )


def _subset_sum(sizes: np.ndarray, wanted: int) -> np.ndarray:
    """Indices of sizes that add up to `wanted`, or to the largest possible sum below it. Early sizes are preferred."""
    indices = np.flatnonzero((sizes > 0) & (sizes <= wanted))
    greedy_count = int(np.searchsorted(np.cumsum(sizes[indices]), wanted - _EXACT_RECORDS, side="right"))
    left = wanted - int(sizes[indices[:greedy_count]].sum())
    # Bit n of `reached` is set when some sizes add up to n, and steps[n] is the index of the last of them.
    reached = 1
    steps = {}
    useless_sizes = set()
    for index, size in zip(indices[greedy_count:].tolist(), sizes[indices[greedy_count:]].tolist(), strict=True):
        if reached >> left:
            break
        if size not in useless_sizes:
            new = (reached << size) & ~reached & ((2 << left) - 1)
            reached |= new
            if not new:
                useless_sizes.add(size)  # a size that reaches no new sum now cannot reach one later
            while new:
                steps[new.bit_length() - 1] = index
                new ^= 1 << new.bit_length() - 1
    chosen = indices[:greedy_count].tolist()
    total = reached.bit_length() - 1
    while total:
        chosen.append(steps[total])
        total -= int(sizes[chosen[-1]])
    return np.array(chosen, int)


def _nearest(sizes: np.ndarray, wanted: int) -> np.ndarray:
    """Like `_subset_sum`, but takes the smallest size above `wanted` if that is nearer, or if nothing fits."""
    chosen = _subset_sum(sizes, wanted)
    above = np.flatnonzero(sizes > wanted)
    if wanted and len(above):
        best = above[np.argmin(sizes[above])]
        if not len(chosen) or sizes[best] - wanted < wanted - sizes[chosen].sum():
            return np.array([best])
    return chosen


def _shortest_prefix(sizes: np.ndarray, wanted: int) -> np.ndarray:
    """Indices of the shortest prefix of `sizes` whose sum reaches `wanted`."""
    return np.flatnonzero(np.cumsum(sizes) - sizes < wanted)
