"""The band of the alignment lattice that is searched. Node (i, j) follows i source and j target sentences."""

from typing import NamedTuple

import numpy as np
from numba import njit

from mtkit.lexicon.alignment import RaggedIds

_MAX_VOTES = 20  # for each sentence


class Band(NamedTuple):
    """Row i has the nodes from low[i] to high[i]; node (i, j) is number offsets[i] + j."""

    low: np.ndarray
    high: np.ndarray
    offsets: np.ndarray
    size: int

    @staticmethod
    def of(low: np.ndarray, high: np.ndarray) -> "Band":
        ends = np.cumsum(high - low + 1)
        return Band(low, high, ends - 1 - high, int(ends[-1]))

    def transposed(self) -> "Band":
        columns = np.arange(self.high[-1] + 1)
        return Band.of(np.searchsorted(self.high, columns), np.searchsorted(self.low, columns, "right") - 1)


def band_around(points: np.ndarray, corners: np.ndarray, margin: int, reach: int) -> Band:
    """A band around the line through (i, j) points: `margin` wide at a point, and up to `reach` wider between two.

    `corners` are the nodes between documents, from (0, 0) to the last. The band stays within each pair of documents.
    """
    points = np.unique(np.concatenate((points, corners)), axis=0)
    steps = points.sum(1)
    step = np.arange(steps[-1] + 1)
    i = np.interp(step, steps, points[:, 0]).round().astype(np.int64)
    # A path between two points stays within their rectangle.
    after = np.searchsorted(steps, step)
    before = np.searchsorted(steps, step, "right") - 1
    min_i = np.maximum(np.maximum(points[before, 0], step - points[after, 1]), i - reach) - margin
    max_i = np.minimum(np.minimum(points[after, 0], step - points[before, 1]), i + reach) + margin
    rows = np.arange(corners[-1, 0] + 1)
    low = np.searchsorted(np.maximum.accumulate(max_i), rows) - rows
    high = np.searchsorted(np.minimum.accumulate(min_i[::-1])[::-1], rows, "right") - 1 - rows
    first = corners[np.maximum(np.searchsorted(corners[:, 0], rows) - 1, 0), 1]
    last = corners[np.minimum(np.searchsorted(corners[:, 0], rows, "right"), len(corners) - 1), 1]
    low, high = np.clip(low, first, last), np.clip(high, first, last)
    return Band.of(np.minimum.accumulate(low[::-1])[::-1].copy(), np.maximum.accumulate(high))


def anchors(source: RaggedIds, target: RaggedIds, documents: tuple[np.ndarray, ...]) -> np.ndarray:
    """Anchor nodes: a monotonic chain of sentences that share rare words. Both sides use the same word ids."""
    (keys, rows), (other_keys, other_rows) = map(_postings, (source, target), documents)
    words, first, count = np.unique(keys, return_index=True, return_counts=True)
    other_first = np.searchsorted(other_keys, words)
    other_count = np.searchsorted(other_keys, words, "right") - other_first
    max_count = np.maximum(count, other_count)
    usable = np.flatnonzero(2 * np.minimum(count, other_count) >= max_count)
    usable = usable[np.argsort(max_count[usable], kind="stable")]
    usable = usable[np.cumsum(count[usable] * np.minimum(other_count[usable], 5)) <= _MAX_VOTES * len(source.bounds)]
    # A word's nth sentence votes for the five nearest to its nth on the other side.
    word = np.repeat(usable, count[usable])
    rank = np.arange(len(word)) - np.repeat(np.cumsum(count[usable]) - count[usable], count[usable])
    other_rank = (rank * other_count[word] // count[word])[:, None] + np.arange(-2, 3)
    vote, near = np.nonzero((other_rank >= 0) & (other_rank < other_count[word, None]))
    word = word[vote]
    width = len(target.bounds)
    cells = rows[first[word] + rank[vote]] * width - other_rows[other_first[word] + other_rank[vote, near]]
    cells, inverse = np.unique(cells, return_inverse=True)  # sorted by i, then by descending j
    votes = np.bincount(inverse, minlength=len(cells))
    weights = np.bincount(inverse, 1 / np.log2(1 + max_count[word]), len(cells)) * np.minimum(votes, 3)
    points = np.stack((-(-cells // width), -cells % width), axis=1)
    points = points[_heaviest_chain(points[:, 1].copy(), weights, width)]
    # Accidental matches form a chain too, but its steps are long and far from the diagonal.
    di, dj = np.diff(points, axis=0).T
    straight = (np.abs(di - dj) <= 1 + np.sqrt(di + dj) / 2) & (di + dj < 100)
    if len(points) <= 4:
        return points[:0]
    return points[2:-2][straight[:-3] & straight[1:-2] & straight[2:-1] & straight[3:]]


def _postings(side: RaggedIds, documents: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An inverted index: sorted (word, document) keys, and the sentence of each occurrence."""
    rows = np.repeat(np.arange(len(documents)), np.diff(side.bounds))
    found = np.sort((side.ids.astype(np.int64) * len(side.bounds) + rows)[side.ids >= 0])
    words, rows = np.divmod(found[np.diff(found, prepend=-1) > 0], len(side.bounds))
    return words << 32 | documents[rows], rows


@njit(cache=True)
def _heaviest_chain(columns: np.ndarray, weights: np.ndarray, width: int) -> np.ndarray:
    """A mask of the heaviest increasing subsequence. A Fenwick tree holds the best chain below each column."""
    none = len(columns)
    tree = np.full(width + 1, none)
    totals = np.zeros(none + 1)
    previous = np.full(none + 1, none)
    last = none
    for item, column in enumerate(columns):
        node = column
        while node:
            if totals[tree[node]] > totals[previous[item]]:
                previous[item] = tree[node]
            node &= node - 1
        totals[item] = totals[previous[item]] + weights[item]
        node = column + 1
        last = item if totals[item] > totals[last] else last
        while node <= width:
            if totals[item] > totals[tree[node]]:
                tree[node] = item
            node += node & -node
    chosen = np.zeros(none, np.bool_)
    while last != none:
        chosen[last] = True
        last = previous[last]
    return chosen
