"""Training pairs as subword ids on disk, so that their number is not bounded by memory."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from mtkit.errors import UsageError

MOST_PAIRS = 3 * 10**9  # in an epoch; the shuffle multiplies two such numbers


@dataclass(frozen=True)
class EncodedCorpus:
    """`ids` holds each pair's source and then its target, without start or end tokens.

    Pair i has its source at bounds[2i]:bounds[2i+1] and its target at bounds[2i+1]:bounds[2i+2].
    The methods number the pairs of an epoch instead, in which those of a weighted part come several times.
    """

    ids: np.ndarray
    bounds: np.ndarray
    text: "EncodedCorpus | None" = None  # the same pairs with UTF-8 bytes for ids, kept for subword dropout
    parts: np.ndarray | None = None  # where each starts, and the last ends: stored, and in an epoch

    @classmethod
    def open(cls, folder: Path, kind: type = np.int32) -> "EncodedCorpus":
        text = cls.open(folder / "text", np.uint8) if (folder / "text").is_dir() else None
        parts = np.array(json.loads((folder / "parts.json").read_bytes())) if (folder / "parts.json").exists() else None
        ids, bounds = np.memmap(folder / "ids.bin", kind, "r"), np.memmap(folder / "bounds.bin", np.int64, "r")
        return cls(ids, bounds, text, parts)

    @property
    def distinct(self) -> int:
        return len(self.bounds) // 2

    def __len__(self) -> int:
        return self.distinct if self.parts is None else int(self.parts[1, -1])

    def lengths(self, pairs: np.ndarray) -> np.ndarray:
        """The source and target length of each of these pairs, as two columns."""
        return np.diff(self.bounds[2 * self._stored(pairs)[:, None] + np.arange(3)])

    def take(self, pairs: np.ndarray) -> np.ndarray:
        """The ids of these pairs, laid end to end."""
        pairs = self._stored(pairs)
        starts = self.bounds[2 * pairs]
        sizes = self.bounds[2 * pairs + 2] - starts
        return self.ids[np.repeat(starts - sizes.cumsum() + sizes, sizes) + np.arange(sizes.sum())]

    def texts(self, pairs: np.ndarray, side: int) -> list[str]:
        assert self.text is not None
        data, bounds = self.text.ids, self.text.bounds
        return [data[bounds[cell] : bounds[cell + 1]].tobytes().decode() for cell in 2 * self._stored(pairs) + side]

    def part_of(self, pairs: np.ndarray) -> np.ndarray:
        return np.zeros_like(pairs) if self.parts is None else np.searchsorted(self.parts[1], pairs, "right") - 1

    def _stored(self, pairs: np.ndarray) -> np.ndarray:
        if self.parts is None:
            return pairs
        part = self.part_of(pairs)
        (stored, shown), (count, stretched) = self.parts[:, part], np.diff(self.parts)[:, part]
        return stored + (pairs - shown) * count // stretched


def weigh(folder: Path, counts: Sequence[int], weights: Sequence[float]) -> None:
    """Say how often the pairs of each part come. The lightest come once an epoch, so that none is left out."""
    least = min(weight for count, weight in zip(counts, weights, strict=True) if count)
    stretched = [round(count * weight / least) for count, weight in zip(counts, weights, strict=True)]
    if sum(stretched) > MOST_PAIRS:
        raise UsageError(f"these weights make an epoch of over {MOST_PAIRS:,} pairs; bring them closer together")
    (folder / "parts.json").write_text(json.dumps(np.cumsum([[0, *counts], [0, *stretched]], axis=1).tolist()))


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
