"""A uniform sample of a stream of any size. It does not depend on record order or block size."""

from collections.abc import Iterable

import numpy as np

from mtkit.filters.keys import record_keys
from mtkit.streams import Block
from mtkit.streams.scramble import scramble


def ranks(block: Block, seed: int) -> np.ndarray:
    """A seeded hash for each record. Duplicates get the same one."""
    return scramble(record_keys(block, 0, block.sides - 1)["high"], seed)


def sample(blocks: Iterable[Block], count: int, seed: int) -> list[bytes]:
    """The `count` distinct records of lowest rank, lowest first, each with its LF."""
    return lowest_ranked(((block, ranks(block, seed)) for block in blocks), count)


def lowest_ranked(blocks: Iterable[tuple[Block, np.ndarray]], count: int) -> list[bytes]:
    """The same sample, from blocks that come with their ranks."""
    found = [np.empty(0, np.uint64)]
    lines: list[bytes] = []
    limit = np.iinfo(np.uint64).max

    def pruned() -> tuple[np.ndarray, list[bytes]]:
        kept, indices = np.unique(np.concatenate(found), return_index=True)
        return kept[:count], [lines[index] for index in indices[:count].tolist()]

    for block, block_ranks in blocks:
        low = np.flatnonzero(block_ranks < limit)
        if not len(low):
            continue
        found.append(block_ranks[low])
        lines += block.slices(block.bounds[low], block.bounds[low + 1])
        if len(lines) > 2 * count:
            kept, lines = pruned()
            found = [kept]
            if len(kept) == count:
                limit = kept[-1]
    return pruned()[1]
