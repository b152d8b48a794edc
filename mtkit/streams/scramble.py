"""Counter-based random numbers: each depends only on a seed and an index, such as a line number."""

import numpy as np


def scramble(numbers: np.ndarray, seed: int) -> np.ndarray:
    """A distinct random key for each number. Unlike NumPy's generators, it is stable across versions."""
    return split_mix(numbers, _mix(np.array([seed], np.uint64) + np.uint64(1)))


def split_mix(numbers: np.ndarray, state: np.ndarray) -> np.ndarray:
    """The output of SplitMix64 after `numbers` steps from this state."""
    return _mix(numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + state)


def _mix(bits: np.ndarray) -> np.ndarray:
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
