"""What both kinds of subword model do."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from operator import countOf
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from mtkit.errors import DataError, UsageError
from mtkit.properties import cached_property
from mtkit.streams import Block, Sink
from mtkit.streams.chunks import COMPRESSED
from mtkit.streams.files import FilePath
from mtkit.text.cache_lock import CACHE_LOCK
from mtkit.text.subwords.loops import line_states

if TYPE_CHECKING:
    from mtkit.text.subwords.word_cache import WordCache

_BATCH_LINES = 8192
_MAX_BLOCKS = 256  # to reach `cache_after`; smaller blocks, such as a server's requests, do not count


class Subwords(ABC):
    """Turns lines of text into lines of pieces with spaces between them, and back."""

    cache_after: ClassVar[int]  # bytes of text; on less, loading the word table costs more than it saves
    _max_new_word_share = 1.0  # the cache is slower than the model while more than this share of the words is new
    _bytes_seen = 0
    _next_check = 0
    _caching = False

    def encode(self, lines: Sequence[str], dropout: float = 0.0, seed: int = 1) -> list[str]:
        encoded: list[str] = []
        for first in range(0, len(lines), _BATCH_LINES):
            batch = lines[first : first + _BATCH_LINES]
            block = Block("\n".join([*batch, ""]).encode(), first_line=first + 1)
            if len(block) != len(batch):
                index = next(index for index, line in enumerate(batch) if "\n" in line)
                raise DataError(f"{block.location(index)}: a line feed within a line; split the text there")
            encoded += map(bytes.decode, self.encode_side(block, 0, dropout, seed))
        return encoded

    def encode_side(self, block: Block, side: int, dropout: float = 0.0, seed: int = 1) -> list[bytes]:
        if not 0 <= dropout <= 1:
            raise UsageError(f"a dropout of {dropout} is not a probability; use a value from 0 to 1, such as 0.1")
        if dropout:
            states = line_states(2 * seed + side, block.first_line, len(block))
            return list(map(str.encode, self.sample(block.texts(side), dropout, states)))
        if self._should_cache(block, side) and self._cache:
            with CACHE_LOCK:
                return self._cache.encode(block, side)
        return list(map(str.encode, self.encode_lines(block.texts(side))))

    def _should_cache(self, block: Block, side: int) -> bool:
        """The share of new words falls as about the cube root of the text size, which sets the size worth caching."""
        if len(block.data) >= self.cache_after // _MAX_BLOCKS:
            self._bytes_seen += len(block.data) // block.sides
        if not self._caching and self._bytes_seen > max(self.cache_after, self._next_check):
            counts = Counter(b" ".join(block.cells(side)).split())
            share = countOf(counts.values(), 1) / (1 + counts.total())
            self._caching = self._bytes_seen > self.cache_after * (share / self._max_new_word_share) ** 3
            self._next_check = 2 * self._bytes_seen
        return self._caching

    @cached_property
    def _cache(self) -> "WordCache | None":
        if not self.encodes_word_by_word():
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
        """Encode without the word cache. This defines the model's output."""

    @abstractmethod
    def sample(self, lines: list[str], dropout: float, states: np.ndarray) -> list[str]:
        """Lines encoded with dropout, each with its own random state."""

    @abstractmethod
    def encodes_word_by_word(self) -> bool:
        """Can a line be encoded word by word, apart from the exceptions below?"""

    @abstractmethod
    def encode_words(self, words: list[str]) -> list[str]:
        """Each word's output, or "" for a word whose line must be encoded as a whole."""

    @abstractmethod
    def exceptions(self, block: Block, side: int) -> np.ndarray:
        """A mask of the lines that must be encoded as a whole, whatever their words."""


def check_model_path(path: FilePath) -> None:
    if str(path).endswith(COMPRESSED):
        raise UsageError(f"{path}: SentencePiece and subword-nmt read no compressed models; leave the suffix off")


def has_outer_space(block: Block, side: int) -> np.ndarray:
    starts, ends = block.spans(side)
    return (block.array[starts] == ord(" ")) | (block.array[ends - 1] == ord(" "))
