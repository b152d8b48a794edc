"""An even sample of a stream of any size, which does not depend on its order or its blocks."""

from collections.abc import Iterable

import numpy as np

from mtkit.filters.keys import record_keys
from mtkit.streams import Block
from mtkit.streams.scramble import scramble


def ranks(block: Block, seed: int) -> np.ndarray:
    """A random number for each record; copies get the same."""
    return scramble(record_keys(block, 0, block.sides - 1)["high"], seed)


def sample(blocks: Iterable[Block], count: int, seed: int) -> list[bytes]:
    """The `count` distinct records of lowest rank, lowest first, each with its LF."""
    found, lines, limit = [np.empty(0, np.uint64)], list[bytes](), np.iinfo(np.uint64).max

    def pruned() -> tuple[np.ndarray, list[bytes]]:
        kept, places = np.unique(np.concatenate(found), return_index=True)
        return kept[:count], [lines[place] for place in places[:count].tolist()]

    for block in blocks:
        numbers = ranks(block, seed)
        low = np.flatnonzero(numbers < limit)
        found.append(numbers[low])
        lines += block.slices(block.bounds[low], block.bounds[low + 1])
        if len(lines) > 2 * count:
            kept, lines = pruned()
            found, limit = [kept], kept[-1] if len(kept) == count else limit
    return pruned()[1]
