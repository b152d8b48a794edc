"""A small classifier: a linear model plus one hidden ReLU layer, trained with Adam on the logistic loss."""

from typing import NamedTuple

import numpy as np
from numba import njit

_BATCH_SIZE = 256


class Classifier(NamedTuple):
    weights: np.ndarray  # (features + 1, units): the last row is the bias, and unit 0 is not rectified
    outputs: np.ndarray  # (units,)

    def log_odds(self, rows: np.ndarray) -> np.ndarray:
        return _forward(rows, self.weights, self.outputs)


def fit(
    rows: np.ndarray,
    labels: np.ndarray,
    rng: np.random.Generator,
    *,
    units: int,
    steps: int,
    weight_decay: float,
    monotonic: bool = False,
) -> Classifier:
    """Train on batches in which both labels are equally frequent.

    With `monotonic`, the log odds never fall when a feature rises. That keeps them reasonable on other domains.
    """
    mean, std = rows.mean(0, np.float64), rows.std(0, np.float64)
    scale = np.where(std > 1e-6, 1 / np.maximum(std, 0.1), 0)  # a constant feature gets no weight
    inputs = np.ones((len(rows), len(mean) + 1), np.float32)
    inputs[:, :-1] = (rows - mean.astype(np.float32)) * scale.astype(np.float32)
    # The last row holds the output weights, so that one array holds all parameters.
    parameters = (rng.normal(size=(len(mean) + 2, units)) / np.sqrt(len(mean))).astype(np.float32)
    parameters[-1] = -abs(parameters[-1])
    parameters[:-1, 0], parameters[-1, 0] = 0, 1
    gradient, first_moment, second_moment = np.zeros((3, *parameters.shape), np.float32)
    floor = np.array([-np.inf] + [0] * (units - 1), np.float32)
    classes = (np.flatnonzero(~labels), np.flatnonzero(labels))
    targets = np.arange(2, dtype=np.float32).repeat(_BATCH_SIZE // 2)
    for step in range(1, steps + 1):
        batch = inputs[
            np.concatenate([indices[rng.integers(len(indices), size=_BATCH_SIZE // 2)] for indices in classes])
        ]
        hidden = np.maximum(batch @ parameters[:-1], floor)
        errors = (sigmoid(hidden @ parameters[-1]) - targets) / _BATCH_SIZE
        gradient[-1] = errors @ hidden
        gradient[:-1] = batch.T @ (np.outer(errors, parameters[-1]) * (hidden > floor))
        gradient += weight_decay * parameters + 1e-12  # the constant avoids slow subnormal numbers in dead units
        gradient[-1, 0] = 0
        first_moment += 0.1 * (gradient - first_moment)
        second_moment += 0.01 * (gradient**2 + 1e-12 - second_moment)
        parameters -= 0.02 * (1 - step / steps) * first_moment / np.sqrt(second_moment / (1 - 0.99**step))
        if monotonic:  # hidden units can only lower the score, and a higher feature can only deactivate them
            parameters[:-2, 0] = np.maximum(parameters[:-2, 0], 0)
            parameters[:-2, 1:] = np.minimum(parameters[:-2, 1:], 0)
            parameters[-1, 1:] = np.minimum(parameters[-1, 1:], 0)
    weights = parameters[:-2] * scale[:, None]
    return Classifier(np.vstack((weights, parameters[-2] - mean @ weights)).astype(np.float32), parameters[-1].copy())


def sigmoid(log_odds: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-np.clip(log_odds, -30, 30)))


@njit(cache=True)
def _forward(rows: np.ndarray, weights: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """The forward pass, vectorised over 64 rows. A matrix product would round differently for each block size."""
    result = np.zeros(len(rows), np.float32)
    tile, hidden = np.zeros((rows.shape[1], 64), np.float32), np.empty(64, np.float32)
    for first in range(0, len(rows), 64):
        part, out = rows[first : first + 64], result[first : first + 64]
        for row in range(len(part)):
            for feature in range(len(tile)):
                tile[feature, row] = part[row, feature]
        for unit, output in enumerate(outputs):
            hidden[:] = weights[-1, unit]
            for feature in range(len(tile)):
                weight = weights[feature, unit]
                for row in range(hidden.size):
                    hidden[row] += weight * tile[feature, row]
            floor = np.float32(0 if unit else -np.inf)
            for row in range(len(out)):
                out[row] += output * max(hidden[row], floor)
    return result
