"""A hash table from words to ids, so that per-word work is done only once for each word type.

table, spellings = WordTable(), Spellings()
words = table.look_up(block.array, *block.spans(0), fill)   # fill(first, new_words) calls spellings.store
lines = spellings.join(words.ids, words.bounds)
"""

from collections.abc import Callable, Sequence
from io import BytesIO
from typing import NamedTuple

import numpy as np
from numba import njit

_PAD = 8  # words are read eight bytes at a time


class Words(NamedTuple):
    """The words of many cells: cell i has ids[bounds[i]:bounds[i + 1]]."""

    ids: np.ndarray
    bounds: np.ndarray
    starts: np.ndarray  # each word's byte offset


class WordTable:
    """Assigns ids to word types, from 0, in order of first occurrence.

    A word is a run of bytes other than `separators`. When the table exceeds `capacity` types or `max_bytes` of text, it
    is cleared before the next call. With a capacity of None it is never cleared.
    """

    def __init__(
        self, separators: bytes = b" \t\n\v\f\r", capacity: int | None = 500_000, max_bytes: int = 16 << 20
    ) -> None:
        self.capacity = capacity
        self.max_bytes = max_bytes
        self._is_separator = np.zeros(256, np.uint8)
        self._is_separator[list(separators)] = 1
        self._clear()

    def _clear(self) -> None:
        self.size = 0
        self._slots = np.zeros((1 << 16, 2), np.uint64)  # first eight bytes; hash and id + 1
        self._text = np.zeros(1 << 16, np.uint8)
        self._bounds = np.zeros(1 << 16, np.int64)

    def look_up(
        self,
        data: np.ndarray,
        starts: np.ndarray,
        ends: np.ndarray,
        fill: Callable[[int, list[bytes]], None] | None = None,
    ) -> Words:
        """The words of data[starts[i]:ends[i]] for each i.

        `fill(first, words)` is called with the new types, whose ids start at `first`.
        Anything that it stored earlier for those ids is no longer valid.
        """
        if self.capacity is not None and (self.size > self.capacity or self._bounds[self.size] > self.max_bytes):
            self._clear()
        data = np.concatenate((data, np.zeros(_PAD, np.uint8)))
        word_starts, word_ends, bounds = _split(
            data, np.ascontiguousarray(starts), np.ascontiguousarray(ends), self._is_separator
        )
        ids = np.empty(len(word_starts), np.int32)
        first = self.size
        done = 0
        while done < len(ids):
            self._text = grown(self._text, self._bounds[self.size] + len(data))
            self._bounds = grown(self._bounds, len(self._slots))
            done, self.size = _assign_ids(
                data,
                _uint64_view(data),
                word_starts,
                word_ends,
                ids,
                done,
                self._slots,
                self._text,
                self._bounds,
                self.size,
            )
            if done < len(ids):
                self._slots = _rehash(self._slots)
        if fill and self.size > first:
            fill(first, self.types(first))
        return Words(ids, bounds, word_starts)

    def types(self, first: int = 0) -> list[bytes]:
        """The words numbered from `first` on."""
        bounds = self._bounds[first : self.size + 1]
        text = self._text[bounds[0] : bounds[-1]].tobytes()
        edges = (bounds - bounds[0]).tolist()
        return [text[start:end] for start, end in zip(edges, edges[1:], strict=False)]  # noqa: RUF007


class Spellings:
    """A byte string for each id. Joins rows of ids into lines."""

    def __init__(self) -> None:
        self.text = np.zeros(1 << 16, np.uint8)
        self.bounds = np.zeros(1 << 16, np.int64)

    def store(self, first: int, spellings: Sequence[bytes]) -> None:
        """Set the strings of the ids from `first` on."""
        start = self.bounds[first]
        text = np.frombuffer(b"".join(spellings), np.uint8)
        self.text = grown(self.text, start + len(text) + _PAD)
        self.text[start : start + len(text)] = text
        self.bounds = grown(self.bounds, first + len(spellings) + 1)
        lengths = np.fromiter(map(len, spellings), np.int64, len(spellings))
        self.bounds[first + 1 : first + 1 + len(spellings)] = start + np.cumsum(lengths)

    def join(self, ids: np.ndarray, bounds: np.ndarray, spaced: np.ndarray | None = None) -> list[bytes]:
        """Each row's strings, with a space between those that are not empty.

        Where `spaced` is given, it says for each position whether a space goes before it.
        """
        if spaced is None:
            spaced = np.ones(len(ids), np.bool_)
        size = _joined_size(ids, self.bounds) + _PAD
        text = np.empty(size, np.uint8)
        ends = _join_rows(ids, bounds, spaced, _uint64_view(self.text), self.bounds, text, _uint64_view(text))
        lines = BytesIO(text.data)
        return list(map(lines.read, np.diff(ends, prepend=0).tolist()))


def grown(array: np.ndarray, size: int) -> np.ndarray:
    """`array`, or a larger copy with at least `size` rows."""
    if len(array) >= size:
        return array
    larger = np.zeros((size + size // 2, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


def _uint64_view(data: np.ndarray) -> np.ndarray:
    """A view whose item i is the eight bytes from offset i."""
    return np.ndarray(len(data) - 7, "<u8", data.data, strides=(1,))


@njit(cache=True)
def _split(
    data: np.ndarray, starts: np.ndarray, ends: np.ndarray, is_separator: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    edges = np.empty((ends - starts).sum() + 2 * len(starts) + 1, np.int32)
    bounds = np.zeros(len(starts) + 1, np.int64)
    count = np.uint64(0)
    for cell in range(len(starts)):
        before = np.uint8(1)
        for offset in range(np.uint64(starts[cell]), np.uint64(ends[cell])):
            # No branch here: word ends are unpredictable.
            now = is_separator[data[offset]]
            edges[count] = offset
            count += np.uint64(now ^ before)
            before = now
        edges[count] = ends[cell]
        count += np.uint64(before ^ 1)
        bounds[cell + 1] = count >> np.uint64(1)
    return edges[0:count:2].copy(), edges[1:count:2].copy(), bounds


@njit(cache=True)
def _assign_ids(
    data: np.ndarray,
    data64: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    ids: np.ndarray,
    done: int,
    slots: np.ndarray,
    text: np.ndarray,
    bounds: np.ndarray,
    size: int,
) -> tuple[int, int]:
    """Fill `ids` from `done` on, until the slots are half full."""
    mask = np.uint64(len(slots) - 1)
    half = np.uint64(32)  # bits
    one = np.uint64(1)
    multiplier = np.uint64(0x9E3779B97F4A7C15)
    for word in range(done, len(ids)):
        start, length = starts[word], ends[word] - starts[word]
        head = data64[start] & (~np.uint64(0) >> np.uint64(64 - 8 * min(length, 8)))
        hashed = head * multiplier
        for offset in range(8, length, 8):
            hashed = ((hashed >> half) ^ hashed ^ data64[start + min(offset, length - 8)]) * multiplier
        # Four bits of the tag hold a short word's length, so its head alone identifies it.
        tag = (((hashed >> half) ^ hashed) * multiplier) >> np.uint64(36) | np.uint64(min(length, 9)) << np.uint64(28)
        slot = tag & mask
        while True:
            entry = slots[slot, 1]
            if entry == 0:
                if 2 * size >= len(slots):
                    return word, size
                for offset in range(length):
                    text[bounds[size] + offset] = data[start + offset]
                bounds[size + 1] = bounds[size] + length
                slots[slot, 0], slots[slot, 1] = head, tag << half | np.uint64(size + 1)
                ids[word] = size
                size += 1
                break
            if entry >> half == tag and slots[slot, 0] == head:
                found = np.int64(entry & np.uint64(0xFFFFFFFF)) - 1
                same = length <= 8 or bounds[found + 1] - bounds[found] == length
                for offset in range(8, length if same else 0):
                    same &= text[bounds[found] + offset] == data[start + offset]
                if same:
                    ids[word] = found
                    break
            slot = (slot + one) & mask
    return len(ids), size


@njit(cache=True)
def _rehash(slots: np.ndarray) -> np.ndarray:
    larger = np.zeros((2 * len(slots), 2), np.uint64)
    for old in range(len(slots)):
        if slots[old, 1]:
            slot = np.int64(slots[old, 1] >> np.uint64(32)) & (len(larger) - 1)
            while larger[slot, 1]:
                slot = (slot + 1) & (len(larger) - 1)
            larger[slot, 0], larger[slot, 1] = slots[old, 0], slots[old, 1]
    return larger


@njit(cache=True)
def _joined_size(ids: np.ndarray, bounds: np.ndarray) -> int:
    size = 0
    for word in ids:
        size += bounds[word + 1] - bounds[word] + 1
    return size


@njit(cache=True)
def _join_rows(
    ids: np.ndarray,
    rows: np.ndarray,
    spaced: np.ndarray,
    source: np.ndarray,
    bounds: np.ndarray,
    text: np.ndarray,
    target: np.ndarray,
) -> np.ndarray:
    """Write the rows into `text`, whose 8-byte view is `target`. Returns the end offset of each row."""
    ends = np.empty(len(rows) - 1, np.int64)
    end = 0
    for row in range(len(ends)):
        row_start = end
        for position in range(rows[row], rows[row + 1]):
            start = bounds[ids[position]]
            length = bounds[ids[position] + 1] - start
            text[end] = 32  # a space, which is overwritten unless `end` moves past it
            end += spaced[position] & (end > row_start) & (length > 0)
            for offset in range(0, length, 8):
                target[end + offset] = source[start + offset]
            end += length
        ends[row] = end
    return ends
