"""When a training sentence counts as a test sentence: spacing and the repairs of `clean` make no difference."""

from functools import cache

import numpy as np

from mtkit.filters.clean import Clean
from mtkit.filters.keys import keys_of, letters_only
from mtkit.streams import Block

_cleaner = cache(Clean)


def comparable(block: Block, near: bool = False) -> Block:
    """The block repaired and without spaces, so that a raw text and its cleaned copy are the same."""
    block = _cleaner().repaired(block)
    return letters_only(block) if near else Block(block.data.translate(None, b" "), block.columns)


def cell_keys(block: Block, near: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """A key for each source and target, and which of them have any text."""
    block = comparable(block, near)
    starts, ends = block.cell_spans
    return keys_of(block.slices(starts, ends)), ends > starts
