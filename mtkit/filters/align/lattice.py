"""The Viterbi path of sentence groups through a band, and the posterior probability of each step."""

from typing import NamedTuple

import numpy as np
from numba import njit

from mtkit.filters.align.band import Band

# Source and target sentences in a step.
MOVES = np.array([(1, 1), (1, 0), (0, 1), (2, 1), (1, 2), (2, 2), (3, 1), (1, 3)])
_LEXICAL_WEIGHT = 0.25  # the weight of lexical evidence: each link is counted for two prefixes and from both sides
_IMPOSSIBLE = np.float32(-1e30)


class LatticeSide(NamedTuple):
    """One side's view of the lattice."""

    band: Band
    words: np.ndarray  # from `lexical_log_odds`
    roots: np.ndarray  # (sentences + 1, group size + 1): the square root of the length of the group that ends here
    root_log_density: np.ndarray  # the same shape: the log density of that root among groups of its size
    documents: np.ndarray  # of each sentence


def best_path(source: LatticeSide, target: LatticeSide, priors: np.ndarray, deviation: float) -> tuple[np.ndarray, ...]:
    """For each step: its move, its end node, its posterior probability, and its own log odds."""
    scores = _move_scores(source, target, np.log(priors), deviation)
    moves, ends, probs = _search(source.band, scores)
    return moves, ends, probs, scores[source.band.offsets[ends[:, 0]] + ends[:, 1], moves] - np.log(priors)[moves]


@njit(cache=True, error_model="numpy")
def _move_scores(source: LatticeSide, target: LatticeSide, priors: np.ndarray, deviation: float) -> np.ndarray:
    """For each node and move that ends there: the log prior plus the log odds against leaving it unaligned."""
    band, transposed = source.band, target.band
    scores = np.full((band.size, len(MOVES)), _IMPOSSIBLE, np.float32)
    peak = np.log(
        0.375 / deviation
    )  # the mode of Student's t with 4 degrees of freedom, which allows free translations
    for i in range(len(band.low)):
        for j in range(band.low[i], band.high[i] + 1):
            for move in range(len(MOVES)):
                a, b = MOVES[move, 0], MOVES[move, 1]
                if a > i or not band.low[i - a] <= j - b <= band.high[i - a]:
                    continue
                score = priors[move]
                if a and b:
                    own = source.documents[i - 1]
                    inside = source.documents[i - a] == own == target.documents[j - 1] == target.documents[j - b]
                    if not inside or j - b + 1 < band.low[i] or j > band.high[i - a + 1]:
                        continue
                    for row in range(i - a + 1, i + 1):
                        score += _LEXICAL_WEIGHT * source.words[band.offsets[row] + j, b - 1]
                    for column in range(j - b + 1, j + 1):
                        score += _LEXICAL_WEIGHT * target.words[transposed.offsets[column] + i, a - 1]
                    difference = (source.roots[i, a] - target.roots[j, b]) / deviation
                    root_log_density = (source.root_log_density[i, a] + target.root_log_density[j, b]) / 2
                    if a != b:  # the single sentence's length is what the group predicts
                        root_log_density = source.root_log_density[i, a] if a < b else target.root_log_density[j, b]
                    score += peak - 2.5 * np.log(np.float32(1 + difference * difference / 4)) - root_log_density
                scores[band.offsets[i] + j, move] = score
    return scores


@njit(cache=True)
def _log_add(one: float, other: float) -> float:
    """log(exp(one) + exp(other))."""
    return max(one, other) + (np.log1p(np.exp(-abs(one - other))) if abs(one - other) < 10 else 0.0)


@njit(cache=True)
def _search(band: Band, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The Viterbi and forward-backward algorithms."""
    best = np.full(band.size, -1e30)
    forward = np.full(band.size, -1e30)
    backward = np.full(band.size, -1e30)
    backpointers = np.zeros(band.size, np.int8)
    best[0] = forward[0] = backward[-1] = 0
    for i in range(len(band.low)):
        for j in range(band.low[i], band.high[i] + 1):
            node = band.offsets[i] + j
            for move in range(len(MOVES)):
                if scores[node, move] > _IMPOSSIBLE:
                    previous = band.offsets[i - MOVES[move, 0]] + j - MOVES[move, 1]
                    forward[node] = _log_add(forward[node], forward[previous] + scores[node, move])
                    if best[previous] + scores[node, move] > best[node]:
                        best[node], backpointers[node] = best[previous] + scores[node, move], move
    for i in range(len(band.low) - 1, -1, -1):
        for j in range(band.high[i], band.low[i] - 1, -1):
            node = band.offsets[i] + j
            for move in range(len(MOVES)):
                if scores[node, move] > _IMPOSSIBLE:
                    previous = band.offsets[i - MOVES[move, 0]] + j - MOVES[move, 1]
                    backward[previous] = _log_add(backward[previous], backward[node] + scores[node, move])
    row, column = len(band.low) - 1, band.high[-1]
    step = row + column
    moves, ends, probs = np.empty(step, np.int64), np.empty((step, 2), np.int64), np.empty(step)
    while row or column:
        step -= 1
        node = band.offsets[row] + column
        if best[node] < -1e29:
            raise AssertionError("the band has no path")
        moves[step], ends[step, 0], ends[step, 1] = backpointers[node], row, column
        row, column = row - MOVES[backpointers[node], 0], column - MOVES[backpointers[node], 1]
        through = forward[band.offsets[row] + column] + scores[node, backpointers[node]] + backward[node]
        probs[step] = np.exp(min(through - forward[-1], 0))
    return moves[step:], ends[step:], probs[step:]
