"""Sort lines by random keys, in bounded memory."""

import os
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing

import numpy as np

from mtkit.streams.block import LF, Block
from mtkit.streams.files import FilePath
from mtkit.streams.scramble import scramble
from mtkit.streams.spill import BUCKETS, Spill

_TOP_BYTE = 56  # the shift that leaves the first byte of a key
_LINE = np.dtype([("key", np.uint64), ("size", np.uint32)])
_LINE_OVERHEAD = 48  # memory for each line during sorting, in bytes, in addition to its text
_PIECE_BYTES = 1 << 20  # bytes joined at a time; small enough for the CPU cache
_SPARE_BYTES = 16 << 20  # room for the block that fills a buffer

Keyed = tuple[np.ndarray, bytes]  # the key and size of some lines, and their text


def with_keys(block: Block, lines_before: int, seed: int) -> Keyed:
    sizes = np.diff(np.flatnonzero(block.array == LF), prepend=-1)
    lines = np.empty(len(sizes), _LINE)
    lines["key"], lines["size"] = scramble(np.arange(len(sizes)) + lines_before, seed), sizes
    return lines, block.data


def in_key_order(
    pieces: Iterable[Keyed], max_bytes: float, folder: FilePath | None, shift: int = _TOP_BYTE
) -> Generator[Keyed, None, None]:
    """Sort in memory if everything fits. Otherwise partition by one byte of the key, and sort each bucket."""
    with closing(Spill(folder)) as spill:
        buffer = _fill(pieces, max_bytes, spill, shift)
        if spill.used:
            _empty_into(spill, buffer, shift)
            yield from sorted_buckets(map(spill.read, range(BUCKETS)), max_bytes, folder, shift)
        else:
            yield from buffer.drain()


def partition(pieces: Iterable[Keyed], max_bytes: float, spill: Spill) -> None:
    """Write every line to the bucket that the first byte of its key names."""
    _empty_into(spill, _fill(pieces, max_bytes, spill, _TOP_BYTE), _TOP_BYTE)


def sorted_buckets(
    buckets: Iterable[Iterator[bytes]], max_bytes: float, folder: FilePath | None, shift: int = _TOP_BYTE
) -> Iterator[Keyed]:
    """Sort each bucket. `shift` says by which byte of the key the lines were partitioned."""
    for stored in buckets:
        pieces = ((np.frombuffer(lines, _LINE), data) for lines, data in zip(stored, stored, strict=True))
        yield from in_key_order(pieces, max_bytes, folder, shift - 8)


def _fill(pieces: Iterable[Keyed], max_bytes: float, spill: Spill, shift: int) -> "_Buffer":
    """A buffer with the last lines. Whenever it was full, its lines went to `spill`."""
    buffer = _Buffer(max_bytes)
    for lines, data in pieces:
        if buffer.is_full and shift >= 0:
            _empty_into(spill, buffer, shift)
        buffer.add(lines, data)
    return buffer


def _empty_into(spill: Spill, buffer: "_Buffer", shift: int) -> None:
    for lines, data in buffer.drain(shift):
        spill.write((int(lines["key"][0]) >> shift) % BUCKETS, lines.tobytes(), data)


class _Buffer:
    """Lines in memory, in one byte buffer."""

    def __init__(self, max_bytes: float) -> None:
        self._max_bytes = min(max_bytes, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2)
        self._clear()

    def _clear(self) -> None:
        self._memory_bytes = self._text_bytes = 0
        self._text = np.empty(0, np.uint8)
        self._lines = [np.empty(0, _LINE)]

    @property
    def is_full(self) -> bool:
        return self._memory_bytes > self._max_bytes

    def add(self, lines: np.ndarray, data: bytes) -> None:
        start, end = self._text_bytes, self._text_bytes + len(data)
        if end > len(self._text):
            # Pages cost nothing until they are written. NumPy asks for huge pages, which are much faster to fill.
            spare = int(self._max_bytes) + _SPARE_BYTES if start else 0
            larger = np.empty(end + spare, np.uint8)
            larger[:start] = self._text[:start]
            self._text = larger
        self._text[start:end] = np.frombuffer(data, np.uint8)
        self._lines.append(lines)
        self._text_bytes = end
        self._memory_bytes += len(data) + _LINE_OVERHEAD * len(lines)

    def drain(self, shift: int | None = None) -> Iterator[Keyed]:
        """Empty the buffer and yield its lines in key order.

        With `shift`, sort by that byte of the key only. All the lines of a piece then belong to one bucket.
        """
        lines, text = np.concatenate(self._lines), self._text
        lines_per_piece = max(1, _PIECE_BYTES * len(lines) // max(1, self._memory_bytes))
        self._clear()
        rank = lines["key"] if shift is None else (lines["key"] >> np.uint64(shift)).astype(np.uint8)
        order = np.argsort(rank, kind="quicksort" if shift is None else "stable")
        ends = np.cumsum(lines["size"], dtype=np.int64)
        cuts = np.arange(0, len(lines), lines_per_piece)
        if shift is not None:
            cuts = np.union1d(cuts, np.cumsum(np.bincount(rank)))
        for indices in np.split(order, cuts):
            if len(indices):
                piece = lines.take(indices)
                yield piece, _gather(text, ends[indices] - piece["size"], piece["size"].astype(np.int64))


def _gather(text: np.ndarray, starts: np.ndarray, sizes: np.ndarray) -> bytes:
    """Concatenate these spans without a Python loop over them.

    A span is covered by its first and its last 2^n bytes. The text is viewed as overlapping items of that width, one at
    every offset, so one NumPy indexing operation copies all the spans with the same n.
    """
    offsets = np.cumsum(sizes) - sizes
    joined = np.empty(offsets[-1] + sizes[-1], np.uint8)
    powers = np.frexp(sizes)[1] - 1
    for power in np.flatnonzero(np.bincount(powers)).tolist():
        width = 1 << power
        which = np.flatnonzero(powers == power)
        old, new = (np.ndarray(len(data) - width + 1, f"V{width}", data, strides=1) for data in (text, joined))
        start, offset, tail = starts[which], offsets[which], sizes[which] - width
        new[offset] = old[start]
        new[offset + tail] = old[start + tail]
    return joined.tobytes()
