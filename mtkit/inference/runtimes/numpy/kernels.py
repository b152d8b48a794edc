"""The network's inner loops. They go token by token, so nothing is padded and no cache is copied."""

import math

import numpy as np
from numba import njit

_REORDER = {"reassoc", "contract"}  # lets sums be vectorised


@njit(cache=True, nogil=True, fastmath=_REORDER)
def attend(
    queries: np.ndarray, pool: np.ndarray, slots: np.ndarray, rows: np.ndarray, lengths: np.ndarray
) -> np.ndarray:
    """Query n, of (tokens, heads, size), attends to the entries `slots[rows[n], : lengths[n]]` of the pool.

    The pool is (entries, key or value, heads, size).
    """
    tokens, heads, size = queries.shape
    mixed = np.zeros((tokens, heads, size), np.float32)
    scores = np.empty((heads, slots.shape[1]), np.float32)
    scale = np.float32(size**-0.5)
    for n in range(tokens):
        for position in range(lengths[n]):
            entry = slots[rows[n], position]
            for head in range(heads):
                score = np.float32(0)
                for e in range(size):
                    score += queries[n, head, e] * pool[entry, 0, head, e]
                scores[head, position] = score * scale
        for head in range(heads):
            best, total = scores[head, 0], np.float32(0)
            for position in range(lengths[n]):
                best = max(best, scores[head, position])
            for position in range(lengths[n]):
                scores[head, position] = math.exp(scores[head, position] - best)
                total += scores[head, position]
            for position in range(lengths[n]):
                scores[head, position] /= total
        for position in range(lengths[n]):
            entry = slots[rows[n], position]
            for head in range(heads):
                weight = scores[head, position]
                for e in range(size):
                    mixed[n, head, e] += weight * pool[entry, 1, head, e]
    return mixed


@njit(cache=True, nogil=True, fastmath=_REORDER)
def normalize(x: np.ndarray, weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
    tokens, width = x.shape
    normal = np.empty((tokens, width), np.float32)
    for n in range(tokens):
        mean = squares = np.float32(0)
        for d in range(width):
            mean += x[n, d]
        mean /= np.float32(width)
        for d in range(width):
            squares += (x[n, d] - mean) * (x[n, d] - mean)
        scale = np.float32(1 / math.sqrt(squares / width + 1e-5))
        for d in range(width):
            normal[n, d] = (x[n, d] - mean) * scale * weight[d] + bias[d]
    return normal


@njit(cache=True, nogil=True)
def gelu(x: np.ndarray) -> None:
    """In place."""
    for n in range(x.shape[0]):
        for d in range(x.shape[1]):
            x[n, d] *= 0.5 + 0.5 * math.erf(x[n, d] * np.float32(0.5**0.5))
