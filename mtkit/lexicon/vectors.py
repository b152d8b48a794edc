"""Word vectors, and their files: `.vec` text (word2vec, fastText, GloVe) and fastText's `.bin`."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np

from mtkit.errors import DataError, UsageError
from mtkit.lexicon import fasttext_files
from mtkit.streams.chunks import BLOCK_BYTES, COMPRESSED, LineReader
from mtkit.streams.files import FilePath, atomic, errors_named

_BATCH_ROWS = 2048  # rows parsed or printed at once
_REMEDY = "each line must hold a word and then its numbers, as `mtkit embed-train` writes them"


@dataclass(eq=False)
class Vectors:
    words: list[str]  # most frequent first, each once
    matrix: np.ndarray  # (words, dimensions), float32

    def __post_init__(self) -> None:
        self.matrix = np.asarray(self.matrix, np.float32)
        if self.matrix.ndim != 2 or len(self.matrix) != len(self.words):
            raise UsageError(f"{len(self.words):,} words need as many rows, but the matrix is {self.matrix.shape}")

    def __len__(self) -> int:
        return len(self.words)

    @property
    def dimensions(self) -> int:
        return self.matrix.shape[1]

    def rows(self) -> dict[str, int]:
        return {word: row for row, word in enumerate(self.words)}

    def savable(self) -> "Vectors":
        """Without the words that hold a space, which `load` reads but `save` refuses."""
        rows = [row for row, word in enumerate(self.words) if _can_save(word)]
        return self if len(rows) == len(self) else Vectors([self.words[row] for row in rows], self.matrix[rows])

    @staticmethod
    def load(path: FilePath, limit: int | None = None) -> "Vectors":
        """The first `limit` words of a file. If a word has several rows, the first is used."""
        if fasttext_files.is_model(_existing(path)):
            return Vectors(*fasttext_files.read(path, limit=limit))
        reader = _VecReader(path)
        words: list[str] = []
        parts = [np.zeros((0, reader.dimensions), np.float32)]
        entries = islice(reader.entries(), limit)
        while batch := list(islice(entries, _BATCH_ROWS)):
            words += [word for _, word, _ in batch]
            parts.append(reader.numbers(batch))
        first = sorted({word: row for row, word in reversed(list(enumerate(words)))}.values())
        matrix = np.concatenate(parts)
        return Vectors([words[row] for row in first], matrix if len(first) == len(words) else matrix[first])

    def save(self, path: FilePath) -> None:
        """Write a `.vec` file, compressed if its suffix says so."""
        from xopen import xopen

        if unsavable := [word for word in self.words if not _can_save(word)]:
            raise DataError(
                f"a .vec file cannot hold the word {unsavable[0]!r}; replace its spaces, for example with _"
            )
        pattern = "%s" + " %.5g" * self.dimensions + "\n"
        suffix = Path(path).suffix
        with (
            atomic(path) as draft,
            errors_named(path),
            draft.open("wb") as raw,
            xopen(raw, "wb", threads=0, format=suffix[1:]) if suffix in COMPRESSED else raw as file,
        ):
            file.write(b"%d %d\n" % self.matrix.shape)
            for start in range(0, len(self), _BATCH_ROWS):
                rows = zip(
                    self.words[start : start + _BATCH_ROWS],
                    self.matrix[start : start + _BATCH_ROWS].tolist(),
                    strict=True,
                )
                file.write("".join([pattern % (word, *row) for word, row in rows]).encode())


def look_up(path: FilePath, words: Sequence[str]) -> np.ndarray:
    """A row for each word, NaN where the file has none. Only those rows are held in memory.

    A fastText `.bin` file builds a row for an unseen word from its character n-grams.
    """
    if fasttext_files.is_model(_existing(path)):
        return fasttext_files.read(path, words)[1]
    reader = _VecReader(path)
    matrix = np.full((len(words), reader.dimensions), np.nan, np.float32)
    wanted = defaultdict(list)
    for row, word in enumerate(words):
        wanted[word].append(row)
    for entry in reader.entries():
        if rows := wanted.pop(entry[1], None):
            matrix[rows] = reader.numbers([entry])
        if not wanted:
            break
    return matrix


def _can_save(word: str) -> bool:
    return word.encode().split() == [word.encode()]


def _existing(path: FilePath) -> FilePath:
    if path != "-" and (not Path(path).exists() or Path(path).is_dir()):
        raise UsageError(f"{path} is not a file of word vectors; check the name")
    return path


class _VecReader:
    """One pass over a `.vec` file. Only ASCII spaces separate fields, since published words contain other spaces."""

    def __init__(self, path: FilePath) -> None:
        self.path = os.fspath(path)
        lines = chain.from_iterable(chunk.data.split(b"\n")[:-1] for chunk in LineReader(self.path, None, BLOCK_BYTES))
        self._lines: Iterator[tuple[int, bytes]] = (item for item in enumerate(lines, 1) if item[1].strip())
        number, first = next(self._lines, (1, b""))
        fields = first.split()
        self._header_count = 0
        if len(fields) == 2 and all(field.isdigit() and len(field) < 12 for field in fields):
            self._header_count, self.dimensions = map(int, fields)
        else:
            self.dimensions = len(fields) - 1
            self._lines = chain([(number, first)], self._lines)
        if not 0 < self.dimensions <= 100_000:
            raise DataError(f"{self.path} holds no word vectors; {_REMEDY}")
        if not self._header_count and len(fields) > 2:
            self.numbers([(number, "", b" ".join(fields[1:]))])  # raises if the file is ordinary text

    def entries(self) -> Iterator[tuple[int, str, bytes]]:
        """Line number, word, and numbers as text."""
        count = 0
        for number, line in self._lines:
            word, _, rest = line.replace(b"\t", b" ").strip(b" ").partition(b" ")
            if rest.count(b" ") >= self.dimensions:  # GloVe has a few words with spaces, such as ". . ."
                *start, last = [word, *rest.split()][: -self.dimensions] or [b""]
                if start and not _is_number(last):
                    word, rest = b" ".join([*start, last]), b" ".join(rest.split()[-self.dimensions :])
            count += 1
            yield number, word.decode(errors="backslashreplace"), rest  # word2vec cuts long words within a character
        if count < self._header_count:
            raise DataError(f"{self.path} ends after {count:,} of its {self._header_count:,} words; copy it again")

    def numbers(self, entries: list[tuple[int, str, bytes]]) -> np.ndarray:
        try:
            matrix = np.loadtxt([rest or b"-" for _, _, rest in entries], np.float32, comments=None, ndmin=2)
            if matrix.shape == (len(entries), self.dimensions) and np.isfinite(matrix).all():
                return matrix
        except ValueError:
            pass
        if len(entries) == 1:
            raise DataError(f"{self.path}, line {entries[0][0]}: expected {self.dimensions} finite numbers; {_REMEDY}")
        return np.concatenate([self.numbers([entry]) for entry in entries])


def _is_number(field: bytes) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True
