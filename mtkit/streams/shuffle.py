"""Shuffle any number of records in bounded memory.

Each record gets a random key from the seed and its line number, and the output is sorted by key. So the result is the
same whether or not the sort spills to disk.
"""

import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing

import numpy as np

from mtkit.streams.block import LF, Block, raise_mmap_threshold
from mtkit.streams.files import FilePath, check_outputs
from mtkit.streams.report import Report
from mtkit.streams.scramble import scramble
from mtkit.streams.sink import Sink
from mtkit.streams.source import Source
from mtkit.streams.spill import BUCKETS, Spill

MEMORY = 300  # MB
_LINE = np.dtype([("key", np.uint64), ("size", np.uint32)])
_LINE_OVERHEAD = 48  # memory for each line during sorting, in bytes, in addition to its text
_PIECE_BYTES = 1 << 20  # bytes joined at a time; small enough for the CPU cache
_SPARE_BYTES = 16 << 20  # room for the block that fills a buffer

Keyed = tuple[np.ndarray, bytes]  # the key and size of some lines, and their text


def shuffle(
    source: Source,
    output: FilePath | Sequence[FilePath] = (),
    *,
    seed: int = 1,
    memory: float = MEMORY,
    temp_dir: FilePath | None = None,
    progress: Callable[[Report], None] = lambda report: None,
) -> Report:
    """Write `source` in random order, holding about `memory` MB of it at a time."""
    sink = Sink(output) if isinstance(output, str | os.PathLike) else Sink(*output)
    check_outputs(sink.files, source.files)
    report = Report(settings={"input": list(source.files), "seed": seed, "encoding": source.encoding or "utf-8"})

    def keyed(blocks: Iterable[Block]) -> Iterator[Keyed]:
        for block in blocks:
            sink.check(block.columns)
            sizes = np.diff(np.flatnonzero(block.array == LF), prepend=-1)
            lines = np.empty(len(sizes), _LINE)
            lines["key"], lines["size"] = scramble(np.arange(len(sizes)) + report.read, seed), sizes
            yield lines, block.data
            report.read += len(lines)
            report.repaired["tab"] += block.inner_tabs
            progress(report)

    sink.check()
    raise_mmap_threshold()
    with sink, closing(_in_key_order(keyed(source.blocks()), memory * 2**20, temp_dir, shift=56)) as pieces:
        for lines, data in pieces:
            sink.write(data)
            report.written += len(lines)
            progress(report)
    source.count_header(report)
    return report


def _in_key_order(
    pieces: Iterable[Keyed], max_bytes: float, folder: FilePath | None, shift: int
) -> Generator[Keyed, None, None]:
    """Sort in memory if everything fits. Otherwise partition by one byte of the key, and sort each bucket."""
    buffer = _Buffer(max_bytes)
    with closing(Spill(folder)) as spill:
        for lines, data in pieces:
            if buffer.is_full and shift >= 0:
                _partition(buffer, spill, shift)
            buffer.add(lines, data)
        if not spill.used:
            yield from buffer.drain()
            return
        _partition(buffer, spill, shift)
        del buffer
        for bucket in range(BUCKETS):
            stored = spill.read(bucket)
            bucket_pieces = ((np.frombuffer(lines, _LINE), data) for lines, data in zip(stored, stored, strict=True))
            yield from _in_key_order(bucket_pieces, max_bytes, folder, shift - 8)


def _partition(buffer: "_Buffer", spill: Spill, shift: int) -> None:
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
            larger = np.empty(end + int(self._max_bytes) + _SPARE_BYTES, np.uint8)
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
