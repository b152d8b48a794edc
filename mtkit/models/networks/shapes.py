"""The lengths to which batches are padded."""

import numpy as np


def padded(lengths: np.ndarray) -> np.ndarray:
    """Round long lengths up, because the CPU's matrix library compiles and caches kernels for each shape."""
    step = np.where(lengths > 64, 16, np.where(lengths > 32, 8, 1))
    return -(-lengths // step) * step
