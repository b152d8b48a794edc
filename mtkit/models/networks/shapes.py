"""The shapes of batches. Batches are planned with these, so this module does not import torch."""

import math
from typing import NamedTuple

import numpy as np

MIN_ROW_LENGTH = 128  # shorter rows hold too few sentences to be filled well
FITTING_SHARE = 0.998  # of the pairs; each of the others makes its whole batch take longer rows


def padded(lengths: np.ndarray) -> np.ndarray:
    """Round long lengths up, because the CPU's matrix library compiles and caches kernels for each shape."""
    step = np.where(lengths > 64, 16, np.where(lengths > 32, 8, 1))
    return -(-lengths // step) * step


class RowShape(NamedTuple):
    """Of a batch whose sentences are packed into rows."""

    rows: int
    source_length: int
    target_length: int

    @classmethod
    def fitted(cls, lengths: np.ndarray, tokens: int) -> "RowShape":
        """For a corpus with these (B, 2) lengths: nearly every pair fits in a row, and both sides fill up together."""
        sizes = lengths + 1
        shares = sizes.mean(axis=0) / sizes.mean(axis=0).max()
        longest = _round_up(max(MIN_ROW_LENGTH, np.quantile((sizes / shares).max(axis=1), FITTING_SHARE)), 32)
        source_length, target_length = (max(8, 8 * round(longest * share / 8)) for share in shares)
        return cls(max(1, tokens // longest), source_length, target_length)

    def fits(self, lengths: np.ndarray) -> np.ndarray:
        """For each pair, whether it fits in a row, with its EOS tokens."""
        return (lengths[:, 0] < self.source_length) & (lengths[:, 1] < self.target_length)

    def widened(self, lengths: np.ndarray) -> "RowShape":
        """A shape of about as many cells, in which all these pairs fit."""
        if self.fits(lengths).all():
            return self
        longest = max(self.source_length, self.target_length)
        length = _round_up(max(longest, lengths.max() + 1), 128)
        return RowShape(max(1, self.rows * longest // length), length, length)


def _round_up(number: float, multiple: int) -> int:
    return math.ceil(number / multiple) * multiple
