"""Which lines of a test set are also in the training data."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from mtkit.streams import Block, Source

_SPACES = [space.encode() for space in "\u00a0\u2009\u202f\u3000"]


def find_seen(
    texts: Sequence[Sequence[str]],
    corpora: Iterable[Source],
    progress: Callable[[int], None] = lambda records: None,
) -> np.ndarray:
    """A mask of the lines at which any of the texts (references, the source) is in any corpus, on either side.

    Only the test set is held in memory. White space and Unicode composition do not count, so a
    corpus that has been cleaned or tokenised still matches.
    """
    keys = [[_plain(line.replace("\t", "").replace("\n", "")) for line in text] for text in texts]
    missing = set().union(*keys)
    records = 0
    for corpus in corpora:
        for block in corpus.blocks():
            text = block.data.decode()
            plain = Block(_plain(text.replace("\t", "") if block.columns == 1 else text), block.columns)
            missing.difference_update(plain.slices(*plain.cell_spans))
            records += len(block)
            progress(records)
    return np.array([[bool(key) and key not in missing for key in text] for text in keys]).max(0)


def _plain(text: str) -> bytes:
    data = unicodedata.normalize("NFC", text).encode().translate(None, b" \r\f\v")
    for space in _SPACES:
        data = data.replace(space, b"")
    return data
