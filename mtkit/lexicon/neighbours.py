"""Nearest words across two languages by CSLS, a block of scores at a time.

CSLS(x, z) = 2 cos(x, z) - r(x) - r(z), r being the mean cosine to the ten nearest words of the other language.
It reduces hubness: words that are near to everything would otherwise be chosen as the translation of many words.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numba import njit

NEIGHBOURS = 10
_BLOCK_SIZE = 1 << 20  # scores in a block; small enough for the CPU cache

Adjust = Callable[[np.ndarray, int, int], None]  # changes a block of scores, given its first row and first column


class Nearest(NamedTuple):
    """For each word of one language, its nearest words of the other, best first."""

    rows: np.ndarray  # (words, k)
    scores: np.ndarray


def unit_length(matrix: np.ndarray) -> np.ndarray:
    return matrix / np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), 1e-12)


def centred(matrix: np.ndarray) -> np.ndarray:
    """Unit length, zero mean, and unit length again."""
    matrix = unit_length(matrix)
    return unit_length(matrix - matrix.mean(0))


def nearest(x: np.ndarray, z: np.ndarray, k: int, adjust: Adjust | None = None) -> list[Nearest]:
    """By dot product, the k best of z for each row of x, and of x for each row of z."""
    shapes = (len(x), min(k, len(z))), (len(z), min(k, len(x)))
    forward, backward = (Nearest(np.zeros(s, np.int64), np.full(s, -np.inf, np.float32)) for s in shapes)
    thresholds = np.full(len(z), -np.inf, np.float32)
    for top, left, block in _blocks(x.astype(np.float32, copy=False), z.astype(np.float32, copy=False)):
        if adjust:
            adjust(block, top, left)
        _update_top_k(block, top, left, *forward, *backward, thresholds)
    return [forward, backward]


def csls(x: np.ndarray, z: np.ndarray, k: int = 1, adjust: Adjust | None = None) -> list[Nearest]:
    """The k best translations of each word, from x to z and from z to x."""
    x, z = unit_length(x), unit_length(z)
    hub_x, hub_z = (found.scores.mean(1) for found in nearest(x, z, NEIGHBOURS))
    x = np.column_stack((2 * x, -hub_x, np.ones_like(hub_x)))  # with these columns, the dot product is CSLS
    z = np.column_stack((z, np.ones_like(hub_z), -hub_z))
    return nearest(x, z, k, adjust)


def _blocks(x: np.ndarray, z: np.ndarray) -> Iterator[tuple[int, int, np.ndarray]]:
    width = min(len(z), 2048)
    height = _BLOCK_SIZE // width
    buffer = np.empty(min(height, len(x)) * width, np.float32)
    for top in range(0, len(x), height):
        for left in range(0, len(z), width):
            rows, columns = x[top : top + height], z[left : left + width]
            yield top, left, np.matmul(rows, columns.T, out=buffer[: len(rows) * len(columns)].reshape(len(rows), -1))


@njit(cache=True, inline="always")
def _insert(rows: np.ndarray, scores: np.ndarray, word: int, row: int, score: float) -> None:
    rank = scores.shape[1] - 1
    while rank and scores[word, rank - 1] < score:
        scores[word, rank], rows[word, rank] = scores[word, rank - 1], rows[word, rank - 1]
        rank -= 1
    scores[word, rank], rows[word, rank] = score, row


@njit(cache=True)
def _update_top_k(
    block: np.ndarray,
    top: int,
    left: int,
    rows: np.ndarray,
    scores: np.ndarray,
    back_rows: np.ndarray,
    back_scores: np.ndarray,
    thresholds: np.ndarray,
) -> None:
    """Update the top k of each row and each column. `thresholds` is a contiguous copy of `back_scores[:, -1]`."""
    thresholds = thresholds[left : left + block.shape[1]]
    for i in range(len(block)):
        line = block[i]
        threshold = scores[top + i, -1]
        for j in range(len(line)):
            if line[j] > threshold:
                _insert(rows, scores, top + i, left + j, line[j])
                threshold = scores[top + i, -1]
            if line[j] > thresholds[j]:
                _insert(back_rows, back_scores, left + j, top + i, line[j])
                thresholds[j] = back_scores[left + j, -1]
