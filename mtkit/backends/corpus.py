"""Training pairs as subword ids on disk, so that their number is not bounded by memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class Corpus:
    """`ids` holds each pair's source and then its target, without start or end tokens.

    Pair i has its source at bounds[2i]:bounds[2i+1] and its target at bounds[2i+1]:bounds[2i+2].
    """

    ids: np.ndarray
    bounds: np.ndarray
    text: "Corpus | None" = None  # the same pairs with UTF-8 bytes for ids, kept for subword dropout

    @classmethod
    def open(cls, folder: Path, kind: type = np.int32) -> "Corpus":
        text = cls.open(folder / "text", np.uint8) if (folder / "text").is_dir() else None
        return cls(np.memmap(folder / "ids.bin", kind, "r"), np.memmap(folder / "bounds.bin", np.int64, "r"), text)

    def __len__(self) -> int:
        return len(self.bounds) // 2

    def side(self, side: int) -> Iterator[np.ndarray]:
        """The ids of every source (0) or target (1), in order."""
        for index in range(side, 2 * len(self), 2):
            yield self.ids[self.bounds[index] : self.bounds[index + 1]]

    def lengths(self, pairs: np.ndarray) -> np.ndarray:
        """The source and target length of each of these pairs, as two columns."""
        return np.diff(self.bounds[2 * pairs[:, None] + np.arange(3)])

    def take(self, pairs: np.ndarray) -> np.ndarray:
        """The ids of these pairs, laid end to end."""
        starts = self.bounds[2 * pairs]
        sizes = self.bounds[2 * pairs + 2] - starts
        return self.ids[np.repeat(starts - sizes.cumsum() + sizes, sizes) + np.arange(sizes.sum())]

    def texts(self, pairs: np.ndarray, side: int) -> list[str]:
        assert self.text is not None
        data, bounds = self.text.ids, self.text.bounds
        return [data[bounds[cell] : bounds[cell + 1]].tobytes().decode() for cell in 2 * pairs + side]


def flatten(
    pairs: Sequence[tuple[Sequence[int], Sequence[int]]], kind: type = np.int32
) -> tuple[np.ndarray, np.ndarray]:
    """The ids of some pairs laid end to end, and their lengths as two columns."""
    sides = list(chain.from_iterable(pairs))
    lengths = np.fromiter(map(len, sides), np.int64, len(sides))
    return np.fromiter(chain.from_iterable(sides), kind, lengths.sum()), lengths.reshape(-1, 2)


def append(folder: Path, ids: np.ndarray, lengths: np.ndarray) -> None:
    """Add what `flatten` gave to the corpus in this folder, starting one if need be."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "ids.bin").open("ab") as data, (folder / "bounds.bin").open("ab") as bounds:
        if not bounds.tell():
            bounds.write(np.zeros(1, np.int64).tobytes())
        bounds.write((data.tell() // ids.itemsize + lengths.cumsum()).tobytes())
        data.write(ids.tobytes())
