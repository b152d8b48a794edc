"""Text as the ids of its lower-case words."""

import unicodedata

import numpy as np
import regex

from mtkit.lexicon.alignment import RaggedIds
from mtkit.streams import Block
from mtkit.text.scripts import UNSPACED_SCRIPTS
from mtkit.text.word_table import WordTable, grown

UNKNOWN = 0
_SEPARATORS = bytes(byte for byte in range(128) if not chr(byte).isalnum())
# In a script without spaces, each character is a word.
_WORD = regex.compile(rf"[{UNSPACED_SCRIPTS}]|[[\p{{L}}\p{{M}}\p{{N}}]--[{UNSPACED_SCRIPTS}]]+", regex.VERSION1)


class Vocabulary:
    """Adds every word that it reads until it is closed. After that, a new word is UNKNOWN."""

    def __init__(self) -> None:
        self.closed = False
        self._word_ids = {"": UNKNOWN}
        self._table = WordTable(_SEPARATORS)
        # A type of the table can hold several words. These are their ids, as a ragged array.
        self._ids, self._bounds = np.zeros(0, np.int32), np.zeros(1, np.int64)

    def __len__(self) -> int:
        return len(self._word_ids)

    def read(self, block: Block, side: int) -> RaggedIds:
        types = self._table.look_up(block.array, *block.spans(side), self._add_types)
        words = RaggedIds(self._ids, self._bounds, len(self)).take(types.ids)
        return RaggedIds(words.ids, words.bounds[types.bounds], len(self))

    def _add_types(self, first: int, types: list[bytes]) -> None:
        word_ids = self._word_ids
        ids, sizes = [], []
        for text in unicodedata.normalize("NFC", b"\n".join(types).decode().lower()).split("\n"):
            words = [text] if text.isascii() else _WORD.findall(text)
            ids += [word_ids.get(w, UNKNOWN) if self.closed else word_ids.setdefault(w, len(word_ids)) for w in words]
            sizes.append(len(words))
        start = self._bounds[first]
        self._ids, self._bounds = grown(self._ids, start + len(ids)), grown(self._bounds, first + len(types) + 1)
        self._ids[start : start + len(ids)] = ids
        self._bounds[first + 1 : first + 1 + len(types)] = start + np.cumsum(sizes)
