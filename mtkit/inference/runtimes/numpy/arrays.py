"""The array operations of the search, in NumPy."""

from collections.abc import Sequence

import numpy as np

from mtkit.inference.options import SearchOptions


class NumpyArrays:
    check_interval = 1

    def __init__(self, seed: Sequence[int] = (0,)) -> None:
        self._random = np.random.default_rng(seed)

    def to_device(self, values: np.ndarray) -> np.ndarray:
        return values

    def to_host(self, values: np.ndarray) -> np.ndarray:
        return values

    def arange(self, stop: int) -> np.ndarray:
        return np.arange(stop)

    def where(self, condition: np.ndarray, values: np.ndarray, other: float) -> np.ndarray:
        return np.where(condition, values, other)

    def append(self, matrix: np.ndarray, column: np.ndarray) -> np.ndarray:
        return np.concatenate([matrix, column[..., None]], axis=-1)

    def gather(self, matrix: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return matrix[np.arange(len(matrix))[:, None], columns]

    def forbid(self, logits: np.ndarray, columns: np.ndarray) -> None:
        np.put_along_axis(logits, columns, -np.inf, axis=1)

    def log_softmax(self, logits: np.ndarray) -> np.ndarray:
        logits -= logits.max(1, keepdims=True)
        logits -= np.log(np.exp(logits).sum(1, keepdims=True))
        return logits

    def top_k(self, scores: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """For usual beams, taking the maximum again and again is faster than partitioning."""
        rows = np.arange(len(scores))
        values, columns = np.empty((len(rows), count), np.float32), np.empty((len(rows), count), np.int64)
        for rank in range(count):
            columns[:, rank] = best = scores.argmax(1)
            values[:, rank] = scores[rows, best]
            scores[rows, best] = -np.inf
        return values, columns

    def draw(self, log_probabilities: np.ndarray, options: SearchOptions) -> np.ndarray:
        shifted = log_probabilities - log_probabilities.max(1, keepdims=True)
        weights = np.exp(shifted.astype(np.float64) / options.temperature)
        if 0 < options.top_k < weights.shape[1]:
            np.put_along_axis(weights, np.argpartition(-shifted, options.top_k)[:, options.top_k :], 0, axis=1)
        sums = weights.cumsum(1)
        return (sums > self._random.random((len(sums), 1)) * sums[:, -1:]).argmax(1)
