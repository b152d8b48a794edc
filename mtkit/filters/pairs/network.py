"""A small classifier: one hidden layer beside a linear model, fitted by Adam on the logistic loss."""

from typing import NamedTuple

import numpy as np
from numba import njit

_BATCH = 256


class Network(NamedTuple):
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
    decay: float,
    rising: bool = False,
) -> Network:
    """Its log odds are those of a world in which both labels are equally common.

    With `rising`, they never fall as a feature rises: that keeps them sane on text unlike the examples.
    """
    mean, spread = rows.mean(0, np.float64), rows.std(0, np.float64)
    scale = np.where(spread > 1e-6, 1 / np.maximum(spread, 0.1), 0)  # a feature that never varied must not count
    inputs = np.ones((len(rows), len(mean) + 1), np.float32)
    inputs[:, :-1] = (rows - mean.astype(np.float32)) * scale.astype(np.float32)
    # The last row holds the output weights, so that one array takes each step.
    values = (rng.normal(size=(len(mean) + 2, units)) / np.sqrt(len(mean))).astype(np.float32)
    values[-1] = -abs(values[-1])
    values[:-1, 0], values[-1, 0] = 0, 1
    gradient, drift, power = np.zeros((3, *values.shape), np.float32)
    floor = np.array([-np.inf] + [0] * (units - 1), np.float32)
    classes, wanted = (
        (np.flatnonzero(~labels), np.flatnonzero(labels)),
        np.arange(2, dtype=np.float32).repeat(_BATCH // 2),
    )
    for step in range(1, steps + 1):
        batch = inputs[np.concatenate([own[rng.integers(len(own), size=_BATCH // 2)] for own in classes])]
        hidden = np.maximum(batch @ values[:-1], floor)
        errors = (chance(hidden @ values[-1]) - wanted) / _BATCH
        gradient[-1], gradient[:-1] = errors @ hidden, batch.T @ (np.outer(errors, values[-1]) * (hidden > floor))
        gradient += decay * values + 1e-12  # the constant keeps dead units clear of slow subnormal numbers
        gradient[-1, 0] = 0
        drift += 0.1 * (gradient - drift)
        power += 0.01 * (gradient**2 + 1e-12 - power)
        values -= 0.02 * (1 - step / steps) * drift / np.sqrt(power / (1 - 0.99**step))
        if rising:  # each hidden unit is a way to be bad, which no feature can feed by rising
            values[:-2, 0], values[:-2, 1:] = np.maximum(values[:-2, 0], 0), np.minimum(values[:-2, 1:], 0)
            values[-1, 1:] = np.minimum(values[-1, 1:], 0)
    weights = values[:-2] * scale[:, None]
    return Network(np.vstack((weights, values[-2] - mean @ weights)).astype(np.float32), values[-1].copy())


def chance(log_odds: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-np.clip(log_odds, -30, 30)))


@njit(cache=True)
def _forward(rows: np.ndarray, weights: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """A matrix product would round differently for each size of block. Here 64 rows at a time fill the vectors."""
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
