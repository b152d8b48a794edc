"""Training pairs as subword ids on disk, so that their number is not bounded by memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class Corpus:
    """`ids` holds each pair's source and then its target, without start or end tokens.

    Pair i has its source at bounds[2i]:bounds[2i+1] and its target at bounds[2i+1]:bounds[2i+2].
    """

    ids: np.ndarray
    bounds: np.ndarray

    @classmethod
    def open(cls, folder: Path) -> "Corpus":
        return cls(np.memmap(folder / "ids.bin", np.int32, "r"), np.memmap(folder / "bounds.bin", np.int64, "r"))

    def __len__(self) -> int:
        return len(self.bounds) // 2

    def side(self, side: int) -> Iterator[np.ndarray]:
        """The ids of every source (0) or target (1), in order."""
        for index in range(side, 2 * len(self), 2):
            yield self.ids[self.bounds[index] : self.bounds[index + 1]]
