"""A cache of encoded words, so that the model encodes each word type once."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from mtkit.streams import Block
from mtkit.text.word_table import Spellings, WordTable


class Encoder(Protocol):
    """What the cache needs of a subword model."""

    def exceptions(self, block: Block, side: int) -> np.ndarray: ...

    def encode_lines(self, lines: list[str], /) -> Sequence[str]: ...

    def encode_words(self, words: list[str], /) -> Sequence[str]: ...


class WordCache:
    def __init__(self, model: Encoder) -> None:
        self.model = model
        self.table = WordTable(separators=b" ")
        self.spellings = Spellings()
        self.has_blanks = False

    def encode(self, block: Block, side: int) -> list[bytes]:
        starts, ends = block.spans(side)
        whole = self.model.exceptions(block, side)
        words = self.table.look_up(block.array, starts, np.where(whole, starts, ends), self._fill)
        lines = self.spellings.join(words.ids, words.bounds)
        if self.has_blanks:
            blank = np.diff(self.spellings.bounds[: self.table.size + 1]) == 0
            whole[np.searchsorted(words.bounds, np.flatnonzero(blank[words.ids]), side="right") - 1] = True
        if whole.any():
            texts = [cell.decode() for cell in block.slices(starts[whole], ends[whole])]
            for index, line in zip(np.flatnonzero(whole).tolist(), self.model.encode_lines(texts), strict=True):
                lines[index] = line.encode()
        return lines

    def _fill(self, first: int, words: list[bytes]) -> None:
        encoded = self.model.encode_words(list(map(bytes.decode, words)))
        self.has_blanks |= not all(encoded)
        self.spellings.store(first, list(map(str.encode, encoded)))
