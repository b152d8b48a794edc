"""Shuffle any number of records in bounded memory.

A record's key is a scramble of the seed and its line number, and the output is in key order. So the
result is the same however much of it had to pass through the disk.
"""

import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing

import numpy as np

from mtkit.streams.block import LF, Block, keep_heap
from mtkit.streams.files import FilePath, check_outputs
from mtkit.streams.report import Report
from mtkit.streams.scramble import scramble
from mtkit.streams.sink import Sink
from mtkit.streams.source import Source
from mtkit.streams.spill import BUCKETS, Spill

MEMORY = 300  # MB
_LINE = np.dtype([("key", np.uint64), ("size", np.uint32)])
_PER_LINE = 48  # bytes that a held line costs beyond its text, while it is being sorted
_PIECE = 1 << 20  # bytes joined at a time, few enough to stay in the cache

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
    keep_heap()
    with sink, closing(_in_key_order(keyed(source.blocks()), memory * 2**20, temp_dir, shift=56)) as pieces:
        for lines, data in pieces:
            sink.write(data)
            report.written += len(lines)
            progress(report)
    source.count_header(report)
    return report


def _in_key_order(
    pieces: Iterable[Keyed], room: float, folder: FilePath | None, shift: int
) -> Generator[Keyed, None, None]:
    """Sort in memory if all fits. If not, deal into buckets by one byte of the key, and sort each in turn."""
    pile = _Pile()
    with closing(Spill(folder)) as spill:
        for lines, data in pieces:
            if pile.cost > room and shift >= 0:
                _deal(pile, spill, shift)
                pile = _Pile()
            pile.add(lines, data)
        if not spill.used:
            yield from pile.drain()
            return
        _deal(pile, spill, shift)
        for bucket in range(BUCKETS):
            stored = spill.read(bucket)
            dealt = ((np.frombuffer(lines, _LINE), data) for lines, data in zip(stored, stored, strict=True))
            yield from _in_key_order(dealt, room, folder, shift - 8)


def _deal(pile: "_Pile", spill: Spill, shift: int) -> None:
    for lines, data in pile.drain(shift):
        spill.write((int(lines["key"][0]) >> shift) % BUCKETS, lines.tobytes(), data)


class _Pile:
    """Lines in memory, as one text."""

    def __init__(self) -> None:
        self.cost = 0
        self._text = bytearray()
        self._lines = [np.empty(0, _LINE)]

    def add(self, lines: np.ndarray, data: bytes) -> None:
        self._lines.append(lines)
        self._text += data
        self.cost += len(data) + _PER_LINE * len(lines)

    def drain(self, shift: int | None = None) -> Iterator[Keyed]:
        """Give up the lines in key order; or only in the order of one byte, with no piece across two values."""
        lines, text = np.concatenate(self._lines), self._text
        self._lines, self._text = [], bytearray()
        rank = lines["key"] if shift is None else (lines["key"] >> np.uint64(shift)).astype(np.uint8)
        order = np.argsort(rank, kind="quicksort" if shift is None else "stable")
        ends = np.cumsum(lines["size"], dtype=np.int64)
        cuts = np.arange(0, len(lines), max(1, _PIECE * len(lines) // max(1, self.cost)))
        if shift is not None:
            cuts = np.union1d(cuts, np.cumsum(np.bincount(rank)))
        for places in np.split(order, cuts):
            if len(places):
                piece = lines.take(places)
                yield piece, _gather(text, ends[places] - piece["size"], piece["size"].astype(np.int64))


def _gather(text: bytearray, starts: np.ndarray, sizes: np.ndarray) -> bytes:
    """Join these spans, with no Python step for each.

    A span is covered by its first and its last 2^n bytes. Seen as overlapping items of that width, one at
    every offset, the text gives up all such pieces to one NumPy indexing.
    """
    places = np.cumsum(sizes) - sizes
    joined = np.empty(places[-1] + sizes[-1], np.uint8)
    powers = np.frexp(sizes)[1] - 1
    for power in np.flatnonzero(np.bincount(powers)).tolist():
        width, which = 1 << power, np.flatnonzero(powers == power)
        old, new = (np.ndarray(len(data) - width + 1, f"V{width}", data, strides=1) for data in (text, joined.data))
        start, place, rest = starts[which], places[which], sizes[which] - width
        new[place] = old[start]
        new[place + rest] = old[start + rest]
    return joined.tobytes()
