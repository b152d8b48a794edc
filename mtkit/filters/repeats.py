"""Find duplicates among more keys than fit in memory. Keys are partitioned by hash into buckets on disk."""

from collections.abc import Iterable, Iterator

import numpy as np

from mtkit.filters.key_set import KeySet
from mtkit.streams.spill import BUCKETS, Spill

_ENTRY = np.dtype([("high", "<u8"), ("low", "<u4"), ("line", "<i8")])
_BATCH = 1 << 16  # entries looked up at a time


class DiskDuplicateFinder:
    """Pass all keys to `add` in line order, then call `find_duplicates`, then query `is_duplicate`."""

    def __init__(self, spill: Spill, memory_bytes: float) -> None:
        self._spill = spill
        self._max_buffered = min(max(memory_bytes / (4 * _ENTRY.itemsize), _BATCH), 64 * _BATCH)  # entries
        self._buffer: list[np.ndarray] = []
        self._count = 0
        self._last_line = 0
        self._bits = np.zeros(0, np.uint8)  # a bitmap of the duplicate lines

    def add_seen_keys(self, seen: KeySet) -> None:
        """Move the keys of `seen` here, as keys that came before any line."""
        for high, low in seen.drain():
            for start in range(0, len(high), _BATCH):
                self.add(high[start : start + _BATCH], low[start : start + _BATCH], 0)

    def add(self, high: np.ndarray, low: np.ndarray, lines: np.ndarray | int) -> None:
        entries = np.empty(len(high), _ENTRY)
        entries["high"], entries["low"], entries["line"] = high, low, lines
        self._buffer.append(entries)
        self._count += len(entries)
        self._last_line = int(entries["line"].max(initial=self._last_line))
        if self._count >= self._max_buffered:
            self.flush()

    def find_duplicates(self) -> None:
        self.flush()
        self._bits = np.zeros(self._last_line // 8 + 1, np.uint8)
        for bucket in range(BUCKETS):
            for lines in duplicate_lines(self._spill.read(bucket)):
                np.bitwise_or.at(self._bits, lines >> 3, (1 << (lines & 7)).astype(np.uint8))

    def is_duplicate(self, lines: np.ndarray) -> np.ndarray:
        """A mask of the lines whose key occurred on an earlier line."""
        return (self._bits[lines >> 3] >> (lines & 7)) & 1 == 1

    def flush(self) -> None:
        entries = np.concatenate([np.empty(0, _ENTRY), *self._buffer])
        self._buffer, self._count = [], 0
        buckets = entries["high"].astype(np.uint8)
        order = np.argsort(buckets, kind="stable")
        for bucket, indices in enumerate(np.split(order, np.cumsum(np.bincount(buckets)))):
            if len(indices):
                self._spill.write(bucket, entries.take(indices).tobytes())


def duplicate_lines(pieces: Iterable[bytes]) -> Iterator[np.ndarray]:
    """The lines of one bucket whose key occurred on an earlier line."""
    seen = KeySet()
    for entries in _batches(pieces):
        yield entries["line"][seen.add(entries)]


def _batches(pieces: Iterable[bytes]) -> Iterator[np.ndarray]:
    joined = bytearray()
    for piece in pieces:
        joined += piece
        if len(joined) >= _BATCH * _ENTRY.itemsize:
            yield np.frombuffer(joined, _ENTRY)
            joined = bytearray()
    yield np.frombuffer(joined, _ENTRY)
