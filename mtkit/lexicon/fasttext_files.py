"""Read fastText's `.bin` models in one pass. The published ones take 7 GB, and we need few of their rows."""

import os
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import IO

import numpy as np

from mtkit.errors import DataError, require
from mtkit.streams.chunks import decompressed

_MAGIC = struct.pack("<i", 793712314)
_PART_BYTES = 8 << 20


def is_model(path: str | os.PathLike[str]) -> bool:
    if not Path(path).is_file():  # a pipe cannot be peeked at
        return False
    with _opened(path) as file:
        return file.read(4) == _MAGIC


def read(
    path: str | os.PathLike[str], words: Sequence[str] | None = None, limit: int | None = None
) -> tuple[list[str], np.ndarray]:
    """Vectors for these words, or for the first `limit` words. Each is the mean of its word row and n-gram rows."""
    hashes = require("gensim.models.fasttext", "vectors").ft_ngram_hashes
    with _opened(path) as file:
        reader = _Reader(file, os.fspath(path))
        _, _, dimensions, *_, buckets, min_n, max_n, _, _ = reader.unpack("<14id")
        entries, word_count, _, _, pruned = reader.unpack("<3i2q")
        vocabulary = [reader.entry() for _ in range(entries)][:word_count]  # a classifier's labels come last
        if pruned >= 0 or reader.unpack("<?")[0]:
            raise DataError(f"{path} is a quantised model; use the full .bin or the .vec file")
        height, width = reader.unpack("<2q")
        sizes_fit = min(word_count, buckets, min_n, max_n) >= 0 and max_n <= 1000
        if not sizes_fit or width != dimensions or not 0 < width <= 100_000 or height < word_count + buckets:
            raise DataError(f"{path} is a damaged fastText model; copy it again")

        words = list(vocabulary[:limit] if words is None else words)
        word_rows = {word: [row] for row, word in enumerate(vocabulary)}
        parts = []
        for word in words:
            ngrams = hashes(word, min_n, max_n, buckets) if buckets and word not in ("", "</s>") else []
            parts.append(word_rows.get(word, []) + [word_count + ngram for ngram in ngrams])
        sizes = np.array([len(rows) for rows in parts], np.int64)
        rows = np.fromiter(chain.from_iterable(parts), np.int64)
        order = np.argsort(rows, kind="stable")
        rows, owners = rows[order], np.repeat(np.arange(len(words)), sizes)[order]
        matrix = np.zeros((len(words), width), np.float32)
        step = _PART_BYTES // (4 * width)
        for start in range(0, rows.max(initial=-1) + 1, step):
            part = np.frombuffer(reader.take(4 * width * min(step, height - start)), "<f4").reshape(-1, width)
            here = slice(*np.searchsorted(rows, (start, start + step)))
            np.add.at(matrix, owners[here], part[rows[here] - start])
    matrix /= np.where(sizes, sizes, np.nan).astype(np.float32)[:, None]
    return words, matrix


@contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    with Path(path).open("rb") as raw, decompressed(raw, os.fspath(path)) as file:
        yield file


class _Reader:
    def __init__(self, file: IO[bytes], name: str) -> None:
        self._file = file
        self._name = name
        self._data = b""
        self._offset = 0

    def take(self, size: int) -> bytes:
        while len(self._data) - self._offset < size:
            self._fill()
        self._offset += size
        return self._data[self._offset - size : self._offset]

    def unpack(self, layout: str) -> tuple[int, ...]:
        return struct.unpack(layout, self.take(struct.calcsize(layout)))

    def entry(self) -> str:
        """Read one word. It is followed by a zero byte, an 8-byte count and a 1-byte type."""
        while (end := self._data.find(b"\0", self._offset)) < 0:
            self._fill()
        return self.take(end - self._offset + 10)[:-10].decode(errors="backslashreplace")

    def _fill(self) -> None:
        if not (more := self._file.read(_PART_BYTES)):
            raise DataError(f"{self._name} is cut off; copy it again")
        self._data = self._data[self._offset :] + more
        self._offset = 0
