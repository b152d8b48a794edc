"""Minimum error rate training (MERT; Och 2003): find the feature weights that maximise BLEU on n-best lists."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import njit

from mtkit.evaluation import ngrams
from mtkit.lexicon.alignment import RaggedIds

RESTARTS = 4
ORDERS = 4
_MIN_GAIN = 0.002  # in BLEU; the line search ignores smaller gains
Objective = Callable[[np.ndarray], np.ndarray]  # scores each row of summed counts


class NBestPool(NamedTuple):
    """The merged n-best lists of all rounds so far, in the order of their sentences."""

    sentences: np.ndarray
    features: np.ndarray
    counts: np.ndarray

    def merged(self, other: "NBestPool") -> "NBestPool":
        pool = NBestPool(*map(np.concatenate, zip(self, other, strict=True)))
        hashes = (pool.features * np.sqrt(np.arange(2, pool.features.shape[1] + 2))).sum(axis=1).round(3)
        order = np.lexsort((hashes, pool.sentences))
        kept = order[np.append(True, (np.diff(hashes[order]) != 0) | (np.diff(pool.sentences[order]) != 0))]
        return NBestPool(*(column[kept] for column in pool))


def bleu_counts(outputs: RaggedIds, references: RaggedIds) -> np.ndarray:
    """For each row: its length, its reference's, and the matches and the number of each order of n-grams."""
    lengths = np.stack([references.lengths, outputs.lengths])
    tokens = ngrams.Tokens(np.concatenate([references.ids, outputs.ids]).astype(np.int64), lengths)
    matches = ngrams.matches(tokens, 1, ORDERS, pooled=True)[0, 0]
    return np.column_stack([lengths[1], lengths[0], matches, ngrams.totals(lengths[1], ORDERS)]).astype(np.float32)


def bleu(sums: np.ndarray) -> np.ndarray:
    """The scores of very many rows at once, smoothed so that a search has a slope where nothing matches."""
    precisions = (sums[..., 2 : 2 + ORDERS] + 0.1) / (sums[..., 2 + ORDERS : 2 + 2 * ORDERS] + 0.1)
    return 100 * np.exp(np.log(precisions).mean(axis=-1) + np.minimum(0, 1 - sums[..., 1] / (sums[..., 0] + 1e-9)))


def optimize(
    pool: NBestPool, start: np.ndarray, random: np.random.Generator, objective: Objective = bleu
) -> np.ndarray:
    """The mean of several optimisations from random points near `start`, which generalises better than the best one."""
    bounds = np.flatnonzero(np.diff(pool.sentences, prepend=-1, append=-1))
    columns = np.ascontiguousarray(pool.features.T, np.float64)
    optima = []
    for restart in range(RESTARTS):
        noise = 0.3 if restart else 0.0
        initial = start * random.normal(1, noise, len(start))
        optima.append(_coordinate_ascent(columns, bounds, pool.counts, initial, random, objective))
    return np.mean([weights / abs(weights).sum() for weights in optima], axis=0)


def _coordinate_ascent(
    columns: np.ndarray,
    bounds: np.ndarray,
    counts: np.ndarray,
    weights: np.ndarray,
    random: np.random.Generator,
    objective: Objective,
) -> np.ndarray:
    """Line search along one feature at a time, to the middle of the best interval, until there is no gain."""
    scores, max_step = (weights[:, None] * columns).sum(axis=0), abs(weights).mean()
    for _ in range(5):
        moved = False
        for feature in random.permutation(len(weights)):
            # The n-best lists say little about weights far from those that produced them, so the step is limited.
            first, breakpoints, old, new = _envelopes(scores, columns[feature], bounds, max_step)
            order = breakpoints.argsort(kind="stable")
            changes = np.vstack([counts[first].sum(axis=0, dtype=float), counts[new[order]] - counts[old[order]]])
            edges = np.concatenate(([-max_step], breakpoints[order], [max_step]))
            values = np.where(np.diff(edges) > 1e-6 * max_step, objective(changes.cumsum(axis=0)), -np.inf)
            best, current = values.argmax(), edges.searchsorted(0, "right") - 1
            if values[best] > values[current] + _MIN_GAIN:
                step = (edges[best] + edges[best + 1]) / 2
                weights[feature] += step
                scores = scores + step * columns[feature]
                moved = True
        if not moved:
            break
    return weights


@njit(cache=True, error_model="numpy")
def _envelopes(
    scores: np.ndarray, slopes: np.ndarray, bounds: np.ndarray, max_step: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Upper envelopes: each sentence's best translation at -max_step, and each later step where it changes."""
    first, breakpoints = np.empty(len(bounds) - 1, np.int64), np.empty(len(scores))
    old, new, count = np.empty(len(scores), np.int64), np.empty(len(scores), np.int64), 0
    for sentence in range(len(first)):
        best = bounds[sentence]
        for line in range(bounds[sentence], bounds[sentence + 1]):
            if scores[line] - max_step * slopes[line] > scores[best] - max_step * slopes[best]:
                best = line
        first[sentence], position = best, -max_step
        while True:
            nearest, winner = max_step, -1
            for line in range(bounds[sentence], bounds[sentence + 1]):
                steeper = slopes[line] - slopes[best]
                if scores[best] - scores[line] < nearest * steeper and steeper > 0:
                    nearest, winner = (scores[best] - scores[line]) / steeper, line
            if winner < 0:
                break
            position = max(position, nearest)
            breakpoints[count], old[count], new[count] = position, best, winner
            best, count = winner, count + 1
    return first, breakpoints[:count], old[:count], new[:count]
