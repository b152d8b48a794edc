"""What both kinds of subword model do."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from operator import countOf
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from mtkit.errors import DataError, UsageError
from mtkit.streams import Block, Sink
from mtkit.streams.chunks import COMPRESSED
from mtkit.streams.files import FilePath
from mtkit.text.subwords.loops import line_states

if TYPE_CHECKING:
    from mtkit.text.subwords.word_cache import WordCache

_BATCH = 8192  # lines


class Subwords(ABC):
    """Turns lines of text into lines of pieces with spaces between them, and back."""

    cache_after: ClassVar[int]  # bytes of text; on less, loading the word table costs more than it saves
    _new_share = 1.0  # the cache is slower than the model itself while over this share of the words is new
    _seen = _next_look = 0
    _caching = False

    def encode(self, lines: Sequence[str], dropout: float = 0.0, seed: int = 1) -> list[str]:
        encoded: list[str] = []
        for first in range(0, len(lines), _BATCH):
            batch = lines[first : first + _BATCH]
            block = Block("\n".join([*batch, ""]).encode(), first_line=first + 1)
            if len(block) != len(batch):
                index = next(index for index, line in enumerate(batch) if "\n" in line)
                raise DataError(f"{block.place(index)}: an LF within a line; split the text there")
            encoded += map(bytes.decode, self.encode_side(block, 0, dropout, seed))
        return encoded

    def encode_side(self, block: Block, side: int, dropout: float = 0.0, seed: int = 1) -> list[bytes]:
        if not 0 <= dropout <= 1:
            raise UsageError(f"a dropout of {dropout} is no probability; give one from 0 to 1, such as 0.1")
        if dropout:
            states = line_states(2 * seed + side, block.first_line, len(block))
            return list(map(str.encode, self.sample(block.texts(side), dropout, states)))
        if self._cache_pays(block, side) and self._cache:
            return self._cache.encode(block, side)
        return list(map(str.encode, self.encode_lines(block.texts(side))))

    def _cache_pays(self, block: Block, side: int) -> bool:
        """New words grow rarer as about the cube root of the text, so text with many of them must be far longer."""
        self._seen += len(block.data) // block.sides
        if not self._caching and self._seen > max(self.cache_after, self._next_look):
            counts = Counter(b" ".join(block.cells(side)).split())
            share = countOf(counts.values(), 1) / (1 + counts.total())
            self._caching = self._seen > self.cache_after * (share / self._new_share) ** 3
            self._next_look = 2 * self._seen
        return self._caching

    @cached_property
    def _cache(self) -> "WordCache | None":
        if not self.goes_by_words():
            return None
        from mtkit.text.subwords.word_cache import WordCache

        return WordCache(self)

    def save(self, path: FilePath) -> None:
        check_model_path(path)
        with Sink(path) as sink:
            sink.write(self.as_bytes())

    @abstractmethod
    def as_bytes(self) -> bytes:
        """The model in its library's file format."""

    @abstractmethod
    def decode(self, lines: Sequence[str]) -> list[str]: ...

    @abstractmethod
    def encode_lines(self, lines: list[str]) -> list[str]:
        """The definition of the model's output."""

    @abstractmethod
    def sample(self, lines: list[str], dropout: float, states: np.ndarray) -> list[str]:
        """Lines encoded with dropout, each from its own generator state."""

    @abstractmethod
    def goes_by_words(self) -> bool:
        """Is a line's output, as a rule, the outputs of its words with a space between them?"""

    @abstractmethod
    def encode_words(self, words: list[str]) -> list[str]:
        """Each word's output, or "" for a word that is an exception to that rule."""

    @abstractmethod
    def exceptions(self, block: Block, side: int) -> np.ndarray:
        """A mask of the lines that are exceptions to that rule, whatever their words."""


def check_model_path(path: FilePath) -> None:
    if str(path).endswith(COMPRESSED):
        raise UsageError(f"{path}: SentencePiece and subword-nmt read no compressed models; leave the suffix off")


def has_outer_space(block: Block, side: int) -> np.ndarray:
    starts, ends = block.spans(side)
    return (block.array[starts] == ord(" ")) | (block.array[ends - 1] == ord(" "))
