"""Minimum error rate training (Och 2003): the weights under which lists of translations score best."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import njit

from mtkit.evaluation import ngrams
from mtkit.lexicon.alignment import RaggedIds

RESTARTS = 4
ORDERS = 4
_GAIN = 0.002  # BLEU; a smaller one is not worth a move
Objective = Callable[[np.ndarray], np.ndarray]  # scores each row of summed counts


class Pool(NamedTuple):
    """Every distinct translation seen so far, in order of their sentences."""

    sentences: np.ndarray
    features: np.ndarray
    counts: np.ndarray

    def merged(self, other: "Pool") -> "Pool":
        pool = Pool(*map(np.concatenate, zip(self, other, strict=True)))
        marks = (pool.features * np.sqrt(np.arange(2, pool.features.shape[1] + 2))).sum(axis=1).round(3)
        order = np.lexsort((marks, pool.sentences))
        kept = order[np.append(True, (np.diff(marks[order]) != 0) | (np.diff(pool.sentences[order]) != 0))]
        return Pool(*(column[kept] for column in pool))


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


def optimize(pool: Pool, start: np.ndarray, random: np.random.Generator, objective: Objective = bleu) -> np.ndarray:
    """The mean of several climbs from around `start`, which holds better on new text than the highest of them."""
    bounds = np.flatnonzero(np.diff(pool.sentences, prepend=-1, append=-1))
    columns = np.ascontiguousarray(pool.features.T, np.float64)
    climbs = [
        _climb(
            columns, bounds, pool.counts, start * random.normal(1, 0.3 * bool(number), len(start)), random, objective
        )
        for number in range(RESTARTS)
    ]
    return np.mean([weights / abs(weights).sum() for weights in climbs], axis=0)


def _climb(
    columns: np.ndarray,
    bounds: np.ndarray,
    counts: np.ndarray,
    weights: np.ndarray,
    random: np.random.Generator,
    objective: Objective,
) -> np.ndarray:
    """Move along one feature at a time, each time to the middle of the best interval, until none gains."""
    scores, reach = (weights[:, None] * columns).sum(axis=0), abs(weights).mean()
    for _ in range(5):
        moved = False
        for feature in random.permutation(len(weights)):
            # The lists hold only what some weights so far have favoured, so they tell little of distant ones.
            first, places, old, new = _envelopes(scores, columns[feature], bounds, reach)
            order = places.argsort(kind="stable")
            changes = np.vstack([counts[first].sum(axis=0, dtype=float), counts[new[order]] - counts[old[order]]])
            edges = np.concatenate(([-reach], places[order], [reach]))
            values = np.where(np.diff(edges) > 1e-6 * reach, objective(changes.cumsum(axis=0)), -np.inf)
            best, present = values.argmax(), edges.searchsorted(0, "right") - 1
            if values[best] > values[present] + _GAIN:
                weights[feature] += (step := (edges[best] + edges[best + 1]) / 2)
                scores, moved = scores + step * columns[feature], True
        if not moved:
            break
    return weights


@njit(cache=True, error_model="numpy")
def _envelopes(
    scores: np.ndarray, slopes: np.ndarray, bounds: np.ndarray, reach: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each sentence's best translation at a step of -reach; then each step up to +reach at which one gives way."""
    first, places = np.empty(len(bounds) - 1, np.int64), np.empty(len(scores))
    old, new, count = np.empty(len(scores), np.int64), np.empty(len(scores), np.int64), 0
    for sentence in range(len(first)):
        best = bounds[sentence]
        for line in range(bounds[sentence], bounds[sentence + 1]):
            if scores[line] - reach * slopes[line] > scores[best] - reach * slopes[best]:
                best = line
        first[sentence], place = best, -reach
        while True:
            nearest, winner = reach, -1
            for line in range(bounds[sentence], bounds[sentence + 1]):
                steeper = slopes[line] - slopes[best]
                if scores[best] - scores[line] < nearest * steeper and steeper > 0:
                    nearest, winner = (scores[best] - scores[line]) / steeper, line
            if winner < 0:
                break
            place = max(place, nearest)
            places[count], old[count], new[count] = place, best, winner
            best, count = winner, count + 1
    return first, places[:count], old[:count], new[:count]
