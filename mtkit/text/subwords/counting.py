"""Word counts of a corpus, or of a sample of it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from mtkit.streams import Block

if TYPE_CHECKING:
    from mtkit.text.word_table import WordTable

NO_TEXT = "the input has no text to learn subwords from; check the file"
_SEPARATORS = b" \t\r\n"
_TO_SPACES = bytes.maketrans(_SEPARATORS, b" " * len(_SEPARATORS))
_TABLE_AFTER = 20 << 20  # bytes; on fewer, loading the word table costs more than it saves


class WordCounter:
    def __init__(self, expected: int = 0) -> None:
        """`expected` is the total size in bytes, if that is known."""
        self._size, self._expected = 0, expected
        self._early_counts: Counter[bytes] = Counter()
        self._table: WordTable | None = None
        self._table_counts = np.zeros(0, np.int64)

    def add(self, text: bytes) -> None:
        self._size += len(text)
        if max(self._size, self._expected) <= _TABLE_AFTER:
            self._early_counts.update(text.translate(_TO_SPACES).split(b" "))
            del self._early_counts[b""]
            return
        from mtkit.text.word_table import WordTable, grown

        self._table = self._table or WordTable(_SEPARATORS, capacity=None)
        words = self._table.look_up(np.frombuffer(text, np.uint8), np.array([0]), np.array([len(text)]))
        self._table_counts = grown(self._table_counts, self._table.size)
        np.add.at(self._table_counts, words.ids, 1)

    def counts(self) -> dict[str, int]:
        """In order of first appearance."""
        return dict(zip(*self.words_and_counts(), strict=True))

    def words_and_counts(self) -> tuple[list[str], list[int]]:
        """The same as two lists, which are faster to make."""
        counts = self._early_counts
        if self._table:
            counts = counts.copy()
            counts.update(dict(zip(self._table.types(), self._table_counts.tolist(), strict=False)))
        return b"\n".join([*counts, b""]).decode().split("\n")[:-1], list(counts.values())


def sides_text(block: Block) -> bytes:
    """A line for each record, without the extra columns."""
    if block.widths.max() <= 2:
        return block.data
    return b"\n".join([*block.slices(block.spans(0)[0], block.spans(1)[1]), b""])


class Sample:
    """Random lines from all of a stream, about `limit` bytes of them. Blocks do not affect the choice."""

    def __init__(self, texts: Iterable[bytes], limit: int, seed: int) -> None:
        """Each line gets a random key, and those with the lowest keys are kept."""
        self.read = 0
        self._limit = limit
        self._cutoff = 1.0
        self._parts: list[tuple[bytes, np.ndarray, np.ndarray]] = []  # lines, their keys, their sizes
        random = np.random.default_rng(seed)
        size = 0
        for text in texts:
            sizes = np.diff(Block(text).bounds)
            self.read += len(sizes)
            self._parts.append(self._lowest(text, random.random(len(sizes)), sizes))
            size += len(self._parts[-1][0])
            if size > 1.25 * limit:
                size = self._shrink()
        if size > limit:
            self._shrink()

    def __len__(self) -> int:
        return sum(len(keys) for _, keys, _ in self._parts)

    def __iter__(self) -> Iterator[bytes]:
        return (text for text, _, _ in self._parts)

    def _lowest(self, text: bytes, keys: np.ndarray, sizes: np.ndarray) -> tuple[bytes, np.ndarray, np.ndarray]:
        keep = keys <= self._cutoff
        return text if keep.all() else Block(text).select(keep), keys[keep], sizes[keep]

    def _shrink(self) -> int:
        keys = np.concatenate([part[1] for part in self._parts])
        order = keys.argsort()
        totals = np.concatenate([part[2] for part in self._parts])[order].cumsum()
        last = np.searchsorted(totals, self._limit)
        self._cutoff = keys[order[last]]
        for index, part in enumerate(self._parts):
            self._parts[index] = self._lowest(*part)
        self._parts = [part for part in self._parts if part[0]]
        return int(totals[last])
