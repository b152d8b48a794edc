"""The lengths to which batches are padded."""

import numpy as np


def padded(lengths: np.ndarray) -> np.ndarray:
    """Long batches take few lengths, since the CPU's matrix library compiles and keeps kernels for each shape."""
    step = np.where(lengths > 64, 16, np.where(lengths > 32, 8, 1))
    return -(-lengths // step) * step
