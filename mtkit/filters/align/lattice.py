"""The best path of sentence groups through a band, and the chance of each of its steps."""

from typing import NamedTuple

import numpy as np
from numba import njit

from mtkit.filters.align.band import Band

# Source and target sentences in a step.
MOVES = np.array([(1, 1), (1, 0), (0, 1), (2, 1), (1, 2), (2, 2), (3, 1), (1, 3)])
_WORDS = 0.25  # each word is counted twice, by two prefixes, and each link from both its ends
_NEVER = np.float32(-1e30)


class Half(NamedTuple):
    """One side's view of the lattice."""

    band: Band
    words: np.ndarray  # from `explain`
    roots: np.ndarray  # (sentences + 1, group + 1): the root of the length of the group that ends here
    usual: np.ndarray  # likewise: the log density of that root among groups of its size
    documents: np.ndarray  # of each sentence


def best_path(source: Half, target: Half, priors: np.ndarray, spread: float) -> tuple[np.ndarray, ...]:
    """For each step: its move, the node at which it ends, its chance among all paths, and its own log odds."""
    gains = _gains(source, target, np.log(priors), spread)
    moves, ends, chances = _search(source.band, gains)
    return moves, ends, chances, gains[source.band.offsets[ends[:, 0]] + ends[:, 1], moves] - np.log(priors)[moves]


@njit(cache=True, error_model="numpy")
def _gains(source: Half, target: Half, priors: np.ndarray, spread: float) -> np.ndarray:
    """For each node and move that ends there: the log odds against leaving its sentences alone, and its prior."""
    band, across = source.band, target.band
    gains = np.full((band.size, len(MOVES)), _NEVER, np.float32)
    peak = np.log(0.375 / spread)  # of Student's t with four degrees of freedom: some translations are loose
    for i in range(len(band.low)):
        for j in range(band.low[i], band.high[i] + 1):
            for move in range(len(MOVES)):
                a, b = MOVES[move, 0], MOVES[move, 1]
                if a > i or not band.low[i - a] <= j - b <= band.high[i - a]:
                    continue
                gain = priors[move]
                if a and b:
                    own = source.documents[i - 1]
                    inside = source.documents[i - a] == own == target.documents[j - 1] == target.documents[j - b]
                    if not inside or j - b + 1 < band.low[i] or j > band.high[i - a + 1]:
                        continue
                    for row in range(i - a + 1, i + 1):
                        gain += _WORDS * source.words[band.offsets[row] + j, b - 1]
                    for column in range(j - b + 1, j + 1):
                        gain += _WORDS * target.words[across.offsets[column] + i, a - 1]
                    gap = (source.roots[i, a] - target.roots[j, b]) / spread
                    usual = (source.usual[i, a] + target.usual[j, b]) / 2
                    if a != b:  # the single sentence's length is what the group predicts
                        usual = source.usual[i, a] if a < b else target.usual[j, b]
                    gain += peak - 2.5 * np.log(np.float32(1 + gap * gap / 4)) - usual
                gains[band.offsets[i] + j, move] = gain
    return gains


@njit(cache=True)
def _add(one: float, other: float) -> float:
    """Of logarithms."""
    return max(one, other) + (np.log1p(np.exp(-abs(one - other))) if abs(one - other) < 10 else 0.0)


@njit(cache=True)
def _search(band: Band, gains: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    best, before, after = np.full(band.size, -1e30), np.full(band.size, -1e30), np.full(band.size, -1e30)
    chosen = np.zeros(band.size, np.int8)
    best[0] = before[0] = after[-1] = 0
    for i in range(len(band.low)):
        for j in range(band.low[i], band.high[i] + 1):
            node = band.offsets[i] + j
            for move in range(len(MOVES)):
                if gains[node, move] > _NEVER:
                    origin = band.offsets[i - MOVES[move, 0]] + j - MOVES[move, 1]
                    before[node] = _add(before[node], before[origin] + gains[node, move])
                    if best[origin] + gains[node, move] > best[node]:
                        best[node], chosen[node] = best[origin] + gains[node, move], move
    for i in range(len(band.low) - 1, -1, -1):
        for j in range(band.high[i], band.low[i] - 1, -1):
            node = band.offsets[i] + j
            for move in range(len(MOVES)):
                if gains[node, move] > _NEVER:
                    origin = band.offsets[i - MOVES[move, 0]] + j - MOVES[move, 1]
                    after[origin] = _add(after[origin], after[node] + gains[node, move])
    row, column = len(band.low) - 1, band.high[-1]
    step = row + column
    moves, ends, chances = np.empty(step, np.int64), np.empty((step, 2), np.int64), np.empty(step)
    while row or column:
        step, node = step - 1, band.offsets[row] + column
        if best[node] < -1e29:
            raise AssertionError("the band has no path")
        moves[step], ends[step, 0], ends[step, 1] = chosen[node], row, column
        row, column = row - MOVES[chosen[node], 0], column - MOVES[chosen[node], 1]
        through = before[band.offsets[row] + column] + gains[node, chosen[node]] + after[node]
        chances[step] = np.exp(min(through - before[-1], 0))
    return moves[step:], ends[step:], chances[step:]
