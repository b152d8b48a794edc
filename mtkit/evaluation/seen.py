"""Which lines of a test set are also in the training data."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from mtkit.filters.key_set import KeySet
from mtkit.filters.overlap import cell_keys, held_out_keys
from mtkit.streams import Block, Source


def find_seen(
    texts: Sequence[Sequence[str]],
    corpora: Iterable[Source],
    progress: Callable[[int], None] = lambda records: None,
) -> np.ndarray:
    """A mask of the lines at which any of the texts (references, the source) is in any corpus, on either side.

    One sentence of a line is enough. Only the test set is held in memory.
    """
    lines = [line.replace("\n", " ") + "\n" for text in texts for line in text]
    keys, line_of_key = held_out_keys(Block("".join(lines).encode()))
    wanted, in_corpus = KeySet(), KeySet()
    wanted.add(keys)
    records = 0
    for corpus in corpora:
        for block in corpus.blocks():
            found = cell_keys(block)
            in_corpus.add(found[wanted.contains(found)])
            records += len(block)
            progress(records)
    seen = np.zeros(len(lines), bool)
    seen[line_of_key[in_corpus.contains(keys)]] = True
    return seen.reshape(len(texts), -1).max(axis=0)
