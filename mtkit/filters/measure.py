"""Lengths and counts for every cell of a block, computed with vectorised operations."""

import unicodedata
from collections.abc import Callable
from functools import reduce

import numpy as np

from mtkit.properties import cached_property
from mtkit.streams import Block
from mtkit.text.points import code_points
from mtkit.text.scripts import script_of

LETTERS_PER_WORD = 6  # including the space; converts the length of text without spaces into words


class CharacterTable:
    """A cached function of one character, applied to arrays of code points."""

    def __init__(self, function: Callable[[str], int], dtype: type = np.uint8) -> None:
        self._function = function
        self._values: np.ndarray = np.zeros(0x110000, dtype)  # the value plus one; 0 means not computed yet

    def __call__(self, points: np.ndarray) -> np.ndarray:
        values = self._values.take(points)
        if not values.all():
            new = list(set(points[values == 0].tolist()))
            self._values[new] = [self._function(chr(point)) + 1 for point in new]
            values = self._values.take(points)
        return values - 1


_LETTER = CharacterTable(str.isalpha)
_SPACE = CharacterTable(str.isspace)
_WEIGHT = CharacterTable(lambda c: 0 if unicodedata.category(c) == "Cf" else round(20 * script_of(c).weight))
_UNSPACED = CharacterTable(lambda c: 0 if script_of(c).spaced else round(20 * script_of(c).weight))


def _packed(mask: np.ndarray) -> np.ndarray:
    """A mask as 64-bit words, lowest bit first, with at least one bit of padding."""
    packed = np.packbits(mask, bitorder="little")
    return np.concatenate((packed, np.zeros(8 - len(packed) % 8, np.uint8))).view("<u8")


class Measures:
    """Each measure is an array with one value for each cell, computed on first use."""

    def __init__(self, block: Block) -> None:
        self.block = block
        self.array = block.array
        self.starts, self.ends = block.cell_spans

    def by_record(self, values: np.ndarray) -> np.ndarray:
        """One row for each record, one column for each side."""
        return values.reshape(-1, self.block.sides)

    def count(self, mask: np.ndarray) -> np.ndarray:
        """The number of marked bytes in each cell. Counting packed bits is many times faster than summing bytes."""
        return self._count_bits(_packed(mask))

    def _count_bits(self, bits: np.ndarray) -> np.ndarray:
        totals = np.cumsum(np.bitwise_count(bits), dtype=np.int64)

        def before(offsets: np.ndarray) -> np.ndarray:
            index = offsets >> 6
            return totals[index] - np.bitwise_count(bits[index] >> (offsets & 63).astype(np.uint64))

        return before(self.ends) - before(self.starts)

    @cached_property
    def offsets(self) -> np.ndarray:
        """The byte offset of each non-ASCII character."""
        return np.flatnonzero(self.array >= 0xC0)

    @cached_property
    def points(self) -> np.ndarray:
        """The code point at each of `offsets`."""
        points = code_points(self.block.non_ascii_text)
        return points.compress(points > 127)

    @cached_property
    def _point_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return np.searchsorted(self.offsets, self.starts), np.searchsorted(self.offsets, self.ends)

    def total(self, values: np.ndarray) -> np.ndarray:
        """Sum `values`, which has one value for each of `points`, within each cell."""
        totals = np.zeros(len(values) + 1, np.int64)
        np.cumsum(values, out=totals[1:])
        return totals[self._point_bounds[1]] - totals[self._point_bounds[0]]

    @cached_property
    def _ascii(self) -> np.ndarray:
        return self.count(self.array < 128)

    @cached_property
    def characters(self) -> np.ndarray:
        return self._ascii + self._point_bounds[1] - self._point_bounds[0]

    @cached_property
    def letters(self) -> np.ndarray:
        return self.count((self.array | 32) - np.uint8(97) < 26) + self.total(_LETTER(self.points))

    @cached_property
    def length(self) -> np.ndarray:
        """The length in characters, each weighted by the information density of its script."""
        return self._ascii + self.total(_WEIGHT(self.points)) / 20

    @cached_property
    def wide_spaces(self) -> np.ndarray:
        """The offsets of non-ASCII white space. It starts with one of a few bytes, so `points` is not needed."""
        first_bytes = [byte for byte in (0xC2, 0xE1, 0xE2, 0xE3) if byte in self.block.data]
        if not first_bytes:
            return np.empty(0, np.int64)
        leads = np.flatnonzero(reduce(np.logical_or, [self.array == byte for byte in first_bytes]))
        first, second, third = (self.array[leads + step].astype(np.uint32) for step in range(3))
        points = np.where(first == 0xC2, second, (first & 15) << 12 | (second & 63) << 6 | third & 63)
        return leads[_SPACE(points) > 0]

    @cached_property
    def tokens(self) -> np.ndarray:
        """The number of tokens separated by Unicode white space."""
        space = self.array <= ord(" ")
        controls = self.block.control_offsets
        space[controls] = self.array[controls] - np.uint8(9) < 5  # from tab to CR
        space[self.wide_spaces] = space[self.wide_spaces + 1] = True
        space[self.wide_spaces[self.array[self.wide_spaces] >= 0xE0] + 2] = True
        bits = _packed(space)
        after_space = bits << 1 | np.append(np.uint64(1), bits[:-1] >> 63)
        return self._count_bits(after_space & ~bits)

    @cached_property
    def words(self) -> np.ndarray:
        """The number of tokens. For scripts without spaces, an estimate from the weighted length."""
        unspaced = self.total(_UNSPACED(self.points)) // (20 * LETTERS_PER_WORD)
        return np.maximum(self.tokens, unspaced)
