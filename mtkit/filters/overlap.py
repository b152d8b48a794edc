"""The one definition of "the same sentence", for every command that keeps test sentences out of training.

Spacing and the repairs of `clean` make no difference, and neither does the side that a sentence is on. A
held-out line of several sentences also matches each of them.
"""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from mtkit.filters.clean import Clean
from mtkit.filters.key_set import KeySet
from mtkit.filters.keys import keys_of, letters_only, plain_spaces
from mtkit.streams import Block

MAX_RUN = 8  # consecutive sentences of a held-out line that are looked for together
MIN_INNER_BYTES = 20  # a shorter piece of a training line, such as "Mr." or "Thank you.", is not overlap

# The language is not known here, so every possible end counts. The runs of sentences undo a cut after "Dr.".
_SENTENCE_END = r"""
    [。！？｡]++ [\p{Pe}\p{Pf}]*+
    | [!?] (?=[\p{Han}\p{Hiragana}\p{Katakana}])
    | (?:[\p{Sentence_Terminal}…] | ;(?<=\p{Greek};)) (?:["'\p{Pe}\p{Pf}\p{Pi}] | \s[»”›](?!\S)){0,4}+ \s
"""
# In UTF-8, every mark that ends a sentence starts with one of these bytes.
_MAY_END_SENTENCE = bytes(byte in b".!?;" or byte >= 0xD6 for byte in range(256))

_cleaner = cache(Clean)


class HeldOut:
    """The sentences of dev or test sets."""

    def __init__(self, blocks: Iterable[Block], near: bool = False) -> None:
        self._keys = KeySet()
        for block in blocks:
            self._keys.add(held_out_keys(block, near)[0])

    def overlaps(self, block: Block, keys: np.ndarray) -> np.ndarray:
        """Mark the records that have a side among these sentences. `keys` are the block's `cell_keys`."""
        return self._keys.contains(keys).reshape(-1, block.sides).max(axis=1)


def comparable(block: Block, near: bool = False) -> Block:
    """The block repaired and without spaces, so that a raw text and its cleaned copy are the same."""
    return _unspaced(_cleaner().repaired(block), near)


def cell_keys(block: Block, near: bool = False) -> np.ndarray:
    """A key for each source and target."""
    return _keys(comparable(block, near))


def held_out_keys(block: Block, near: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """The keys that training data must not have if these records are held out, and the cell of each key."""
    block = _cleaner().repaired(block)
    texts = block.slices(*block.cell_spans)
    cells = list(range(len(texts)))
    for cell in range(len(cells)):
        for run in _sentence_runs(texts[cell].decode()):
            texts.append(run.encode())
            cells.append(cell)
    lines = _unspaced(Block(b"\n".join([*texts, b""])), near)
    has_text = np.diff(lines.bounds) > 1
    return _keys(lines)[has_text], np.array(cells, int)[has_text]


def inner_sentence_keys(block: Block) -> tuple[np.ndarray, np.ndarray]:
    """The keys of the sentences within sides that have several, and the record of each key."""
    _, cell_ends = block.cell_spans
    marks = np.flatnonzero(np.frombuffer(block.data.translate(_MAY_END_SENTENCE), bool))
    cells = cell_ends.searchsorted(marks).clip(max=len(cell_ends) - 1)
    runs, records = [], []
    for cell in np.unique(cells[marks + 2 < cell_ends[cells]]).tolist():  # those with more text after a mark
        long_runs = [
            run for run in map(str.encode, _sentence_runs(block.cell_text(cell))) if len(run) >= MIN_INNER_BYTES
        ]
        runs += long_runs
        records += [cell // block.sides] * len(long_runs)
    keys = cell_keys(Block(b"\n".join([*runs, b""]), 1)) if runs else keys_of([])
    return keys, np.array(records, int)


@cache
def _sentence_end() -> Any:
    import regex

    return regex.compile(_SENTENCE_END, regex.VERBOSE)


def _sentence_runs(text: str) -> Iterator[str]:
    """Each sentence of a text that has several, and each run of consecutive ones."""
    ends = [end.end() for end in _sentence_end().finditer(text) if end.end() < len(text)]
    sentences = [text[start:end] for start, end in pairwise([0, *ends, len(text)])] if ends else []
    for first in range(len(sentences)):
        for last in range(first, min(first + MAX_RUN, len(sentences))):
            run = "".join(sentences[first : last + 1])
            if any(map(str.isalpha, run)):  # the number of a list item is not a sentence
                yield run


def _unspaced(block: Block, near: bool) -> Block:
    block = plain_spaces(block)
    return letters_only(block) if near else Block(block.data.translate(None, b" "), block.columns)


def _keys(block: Block) -> np.ndarray:
    return keys_of(block.slices(*block.cell_spans))
