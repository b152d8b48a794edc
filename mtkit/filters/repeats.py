"""Which of more keys than memory holds are repeats. Equal keys share a bucket on disk, and one bucket fits."""

from collections.abc import Iterator

import numpy as np

from mtkit.filters.key_set import KeySet
from mtkit.streams.spill import BUCKETS, Spill

_ENTRY = np.dtype([("high", "<u8"), ("low", "<u4"), ("line", "<i8")])
_BATCH = 1 << 16  # entries looked up at a time


class Repeats:
    """Give all keys to `add` in the order of their lines; then `decide`; then ask `among`."""

    def __init__(self, spill: Spill, room: float) -> None:
        self._spill = spill
        self._most = min(max(room / (4 * _ENTRY.itemsize), _BATCH), 64 * _BATCH)  # entries that wait for the disk
        self._waiting: list[np.ndarray] = []
        self._count = self._last_line = 0
        self._bits = np.zeros(0, np.uint8)  # one for each line

    def inherit(self, seen: KeySet) -> None:
        """Begin with these keys, which leaves the set empty."""
        for high, low in seen.drain():
            for start in range(0, len(high), _BATCH):
                self.add(high[start : start + _BATCH], low[start : start + _BATCH], 0)

    def add(self, high: np.ndarray, low: np.ndarray, lines: np.ndarray | int) -> None:
        entries = np.empty(len(high), _ENTRY)
        entries["high"], entries["low"], entries["line"] = high, low, lines
        self._waiting.append(entries)
        self._count += len(entries)
        self._last_line = int(entries["line"].max(initial=self._last_line))
        if self._count >= self._most:
            self._deal()

    def decide(self) -> None:
        self._deal()
        self._bits = np.zeros(self._last_line // 8 + 1, np.uint8)
        for bucket in range(BUCKETS):
            seen = KeySet()
            for entries in self._batches(bucket):
                lines = entries["line"][seen.add(entries)]
                np.bitwise_or.at(self._bits, lines >> 3, (1 << (lines & 7)).astype(np.uint8))

    def among(self, lines: np.ndarray) -> np.ndarray:
        """A mask of the lines whose key had come before."""
        return (self._bits[lines >> 3] >> (lines & 7)) & 1 == 1

    def _deal(self) -> None:
        entries = np.concatenate([np.empty(0, _ENTRY), *self._waiting])
        self._waiting, self._count = [], 0
        buckets = entries["high"].astype(np.uint8)
        order = np.argsort(buckets, kind="stable")
        for bucket, places in enumerate(np.split(order, np.cumsum(np.bincount(buckets)))):
            if len(places):
                self._spill.write(bucket, entries.take(places).tobytes())

    def _batches(self, bucket: int) -> Iterator[np.ndarray]:
        joined = bytearray()
        for piece in self._spill.read(bucket):
            joined += piece
            if len(joined) >= _BATCH * _ENTRY.itemsize:
                yield np.frombuffer(joined, _ENTRY)
                joined = bytearray()
        yield np.frombuffer(joined, _ENTRY)
