"""Text as the ids of its lower-case words."""

import unicodedata

import numpy as np
import regex

from mtkit.lexicon.alignment import RaggedIds
from mtkit.streams import Block
from mtkit.text.word_table import WordTable, grown

UNKNOWN = 0
_SEPARATORS = bytes(byte for byte in range(128) if not chr(byte).isalnum())
# In a script without spaces, each character is a word.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_WORD = regex.compile(rf"[{_UNSPACED}]|[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]+", regex.VERSION1)


class Vocabulary:
    """Grows with all that it reads until it is closed; after that, a new word is UNKNOWN."""

    def __init__(self) -> None:
        self.closed = False
        self._numbers = {"": UNKNOWN}
        self._table = WordTable(_SEPARATORS)
        self._ids, self._bounds = np.zeros(0, np.int32), np.zeros(1, np.int64)  # the words within each type

    def __len__(self) -> int:
        return len(self._numbers)

    def read(self, block: Block, side: int) -> RaggedIds:
        types = self._table.look_up(block.array, *block.spans(side), self._fill)
        words = RaggedIds(self._ids, self._bounds, len(self)).take(types.ids)
        return RaggedIds(words.ids, words.bounds[types.bounds], len(self))

    def _fill(self, first: int, types: list[bytes]) -> None:
        numbers, ids, sizes = self._numbers, [], []
        for text in unicodedata.normalize("NFC", b"\n".join(types).decode().lower()).split("\n"):
            words = [text] if text.isascii() else _WORD.findall(text)
            ids += [numbers.get(w, UNKNOWN) if self.closed else numbers.setdefault(w, len(numbers)) for w in words]
            sizes.append(len(words))
        start = self._bounds[first]
        self._ids, self._bounds = grown(self._ids, start + len(ids)), grown(self._bounds, first + len(types) + 1)
        self._ids[start : start + len(ids)] = ids
        self._bounds[first + 1 : first + 1 + len(types)] = start + np.cumsum(sizes)
