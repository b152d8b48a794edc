"""Training pairs as subword ids on disk, so that their number is not bounded by memory."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from mtkit.errors import UsageError

MAX_PAIRS = 3 * 10**9  # in an epoch; the shuffle multiplies two such numbers


@dataclass(frozen=True)
class EncodedCorpus:
    """`ids` holds each pair's source and then its target, without BOS or EOS tokens.

    Pair i has its source at bounds[2i]:bounds[2i+1] and its target at bounds[2i+1]:bounds[2i+2].
    The methods take indices into an epoch instead, in which the pairs of an oversampled part are repeated.
    """

    ids: np.ndarray
    bounds: np.ndarray
    text: "EncodedCorpus | None" = None  # the same pairs with UTF-8 bytes for ids, for augmentation and BPE-dropout
    parts: np.ndarray | None = None  # the boundaries of the parts; row 0 as stored, and row 1 in an epoch

    @classmethod
    def open(cls, folder: Path, dtype: type = np.int32) -> "EncodedCorpus":
        text = cls.open(folder / "text", np.uint8) if (folder / "text").is_dir() else None
        parts = np.array(json.loads((folder / "parts.json").read_bytes())) if (folder / "parts.json").exists() else None
        ids, bounds = np.memmap(folder / "ids.bin", dtype, "r"), np.memmap(folder / "bounds.bin", np.int64, "r")
        return cls(ids, bounds, text, parts)

    @classmethod
    def of(
        cls,
        ids: np.ndarray,
        lengths: np.ndarray,
        text: "EncodedCorpus | None" = None,
        part_sizes: np.ndarray | None = None,
    ) -> "EncodedCorpus":
        """A corpus in memory, from the output of `flatten`."""
        parts = None if part_sizes is None else np.tile(np.append(0, part_sizes.cumsum()), (2, 1))
        return cls(ids, np.append(0, lengths.cumsum()), text, parts)

    @property
    def distinct(self) -> int:
        return len(self.bounds) // 2

    def __len__(self) -> int:
        return self.distinct if self.parts is None else int(self.parts[1, -1])

    def lengths(self, pairs: np.ndarray) -> np.ndarray:
        """The source and target length of each of these pairs, as two columns."""
        return np.diff(self.bounds[2 * self._stored(pairs)[:, None] + np.arange(3)])

    def take(self, pairs: np.ndarray) -> np.ndarray:
        """The ids of these pairs, concatenated."""
        pairs = self._stored(pairs)
        starts = self.bounds[2 * pairs]
        sizes = self.bounds[2 * pairs + 2] - starts
        return self.ids[np.repeat(starts - sizes.cumsum() + sizes, sizes) + np.arange(sizes.sum())]

    def texts(self, pairs: np.ndarray, side: int) -> list[str]:
        assert self.text is not None
        data, cells = self.text.ids.data, 2 * self._stored(pairs) + side
        starts, ends = self.text.bounds[cells].tolist(), self.text.bounds[cells + 1].tolist()
        return [str(data[start:end], "utf-8") for start, end in zip(starts, ends, strict=True)]

    def part_of(self, pairs: np.ndarray) -> np.ndarray:
        return np.zeros_like(pairs) if self.parts is None else np.searchsorted(self.parts[1], pairs, "right") - 1

    def _stored(self, pairs: np.ndarray) -> np.ndarray:
        if self.parts is None:
            return pairs
        part = self.part_of(pairs)
        stored_start, epoch_start = self.parts[:, part]
        stored_size, epoch_size = np.diff(self.parts)[:, part]
        return stored_start + (pairs - epoch_start) * stored_size // epoch_size


def save_part_weights(folder: Path, counts: Sequence[int], weights: Sequence[float]) -> None:
    """Store how much each part is oversampled. That of the lowest weight is seen once an epoch, so no pair is lost."""
    lowest = min(weight for count, weight in zip(counts, weights, strict=True) if count)
    epoch_sizes = [round(count * weight / lowest) for count, weight in zip(counts, weights, strict=True)]
    if sum(epoch_sizes) > MAX_PAIRS:
        raise UsageError(f"these weights make an epoch of over {MAX_PAIRS:,} pairs; bring them closer together")
    (folder / "parts.json").write_text(json.dumps(np.cumsum([[0, *counts], [0, *epoch_sizes]], axis=1).tolist()))


def flatten(pairs: Sequence[tuple[Sequence[int], Sequence[int]]]) -> tuple[np.ndarray, np.ndarray]:
    """The ids of some pairs, concatenated, and their lengths as two columns."""
    sides = list(chain.from_iterable(pairs))
    lengths = np.fromiter(map(len, sides), np.int64, len(sides))
    return np.fromiter(chain.from_iterable(sides), np.int32, lengths.sum()), lengths.reshape(-1, 2)


def flatten_texts(cells: Sequence[bytes]) -> tuple[np.ndarray, np.ndarray]:
    """The same for text. `cells` holds each pair's source and then its target."""
    return np.frombuffer(b"".join(cells), np.uint8), np.fromiter(map(len, cells), np.int64, len(cells)).reshape(-1, 2)


def append(folder: Path, ids: np.ndarray, lengths: np.ndarray) -> None:
    """Add the output of `flatten` to the corpus in this folder, which is created if necessary."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "ids.bin").open("ab") as data, (folder / "bounds.bin").open("ab") as bounds:
        if not bounds.tell():
            bounds.write(np.zeros(1, np.int64).tobytes())
        bounds.write((data.tell() // ids.itemsize + lengths.cumsum()).tobytes())
        data.write(np.ascontiguousarray(ids).data)
