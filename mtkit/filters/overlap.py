"""The one definition of "the same sentence", for every command that keeps test sentences out of training.

Spacing and the repairs of `clean` make no difference, and neither does the side on which a sentence stands. A
held-out line of several sentences also stands for each of them.
"""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import pairwise

import numpy as np

from mtkit.filters.clean import Clean
from mtkit.filters.key_set import KeySet
from mtkit.filters.keys import keys_of, letters_only, plain_spaces
from mtkit.streams import Block

MAX_RUN = 8  # consecutive sentences of a held-out line that are looked for together

# The language is not known here, so every possible end counts. The runs of sentences undo a cut after "Dr.".
_SENTENCE_END = r"""
    [。！？｡]++ [\p{Pe}\p{Pf}]*+
    | [!?] (?=[\p{Han}\p{Hiragana}\p{Katakana}])
    | (?:[\p{Sentence_Terminal}…] | ;(?<=\p{Greek};)) (?:["'\p{Pe}\p{Pf}\p{Pi}] | \s[»”›](?!\S)){0,4}+ \s
"""

_cleaner = cache(Clean)


class HeldOut:
    """The sentences of dev or test sets."""

    def __init__(self, blocks: Iterable[Block], near: bool = False) -> None:
        self._keys = KeySet()
        for block in blocks:
            self._keys.add(held_out_keys(block, near)[0])

    def overlaps(self, block: Block, keys: np.ndarray) -> np.ndarray:
        """Mark the records that have a side among these sentences. `keys` are the block's `cell_keys`."""
        return self._keys.holds(keys).reshape(-1, block.sides).max(axis=1)


def comparable(block: Block, near: bool = False) -> Block:
    """The block repaired and without spaces, so that a raw text and its cleaned copy are the same."""
    return _unspaced(_cleaner().repaired(block), near)


def cell_keys(block: Block, near: bool = False) -> np.ndarray:
    """A key for each source and target."""
    return _keys(comparable(block, near))


def held_out_keys(block: Block, near: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """The keys of all that training must not hold if these records are held out, and the cell that each comes from."""
    import regex

    block = _cleaner().repaired(block)
    texts = block.slices(*block.cell_spans)
    cells = list(range(len(texts)))
    sentence_end = regex.compile(_SENTENCE_END, regex.VERBOSE)
    for cell in range(len(cells)):
        text = texts[cell].decode()
        for run in _sentence_runs(text, [end.end() for end in sentence_end.finditer(text) if end.end() < len(text)]):
            texts.append(run.encode())
            cells.append(cell)
    lines = _unspaced(Block(b"\n".join([*texts, b""])), near)
    has_text = np.diff(lines.bounds) > 1
    return _keys(lines)[has_text], np.array(cells, int)[has_text]


def _sentence_runs(text: str, ends: list[int]) -> Iterator[str]:
    """Each sentence of a text that has several, and each run of consecutive ones."""
    sentences = [text[start:end] for start, end in pairwise([0, *ends, len(text)])] if ends else []
    for first in range(len(sentences)):
        for last in range(first, min(first + MAX_RUN, len(sentences))):
            run = "".join(sentences[first : last + 1])
            if any(map(str.isalpha, run)):  # the number of a list item is no sentence
                yield run


def _unspaced(block: Block, near: bool) -> Block:
    block = plain_spaces(block)
    return letters_only(block) if near else Block(block.data.translate(None, b" "), block.columns)


def _keys(block: Block) -> np.ndarray:
    return keys_of(block.slices(*block.cell_spans))
