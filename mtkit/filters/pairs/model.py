"""The pair model and its file: a NumPy archive of plain arrays, with a JSON header."""

import json
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar
from zipfile import BadZipFile

import numpy as np

from mtkit import __version__
from mtkit.errors import DataError
from mtkit.filters.pairs.dictionary import FOLDS, Counts, Dictionary, folds_of
from mtkit.filters.pairs.features import FEATURES, summarise
from mtkit.filters.pairs.matching import COLUMNS, match
from mtkit.filters.pairs.network import Network, chance
from mtkit.filters.pairs.words import Words, read_words
from mtkit.streams import Block
from mtkit.streams.files import FilePath, atomic, blaming

FORMAT = 1


@dataclass
class PairModel:
    languages: list[str]
    dictionary: Dictionary
    ratio: float  # of target to source length
    word_judge: Network  # is this word translated?
    pair_judge: Network

    threshold: ClassVar[float] = 0.1  # a pair is dropped on evidence: a fault must be nine times likelier

    @property
    def name(self) -> str:
        return f"the {'-'.join(self.languages)} pair model"

    def score(self, block: Block) -> np.ndarray:
        """For each record, the chance that it is a translation, if half of all pairs are."""
        words = read_words(block)
        return chance(self.log_odds(words, folds_of(words)).astype(np.float64))

    def log_odds(self, words: Words, folds: np.ndarray) -> np.ndarray:
        known = self.dictionary
        rows = match(
            words, known.look_up(words.keys), np.zeros(len(words.kinds), bool), folds, known.held_out, known.sizes
        )
        odds = self.pair_judge.log_odds(summarise(words, rows, self.word_judge.log_odds(rows), self.ratio))
        return np.where(np.diff(words.bounds).reshape(-1, 2).all(1), odds, -np.inf)

    def save(self, path: FilePath) -> None:
        header = {"format": FORMAT, "version": __version__, "languages": self.languages, "ratio": self.ratio}
        arrays = (self.dictionary.keys, *self.dictionary.counts, *self.word_judge, *self.pair_judge)
        named: dict[str, Any] = dict(zip(_ARRAYS, arrays, strict=True))
        with atomic(path) as draft, blaming(path), draft.open("wb") as file:
            np.savez_compressed(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **named)

    @staticmethod
    def load(path: FilePath) -> "PairModel":
        try:
            with Path(path).open("rb") as file, np.load(file, allow_pickle=False) as stored:
                header = json.loads(stored["header"].tobytes())
                if header["format"] != FORMAT:
                    raise DataError(f"{path} was made by mtkit {header['version']}; use that, or run pair-train again")
                arrays = [np.ascontiguousarray(stored[name], kind) for name, kind in _ARRAYS.items()]
            model = PairModel(
                list(map(str, header["languages"])),
                Dictionary(arrays[0], Counts(*arrays[1:5])),
                float(header["ratio"]),
                Network(*arrays[5:7]),
                Network(*arrays[7:]),
            )
            if model._sound():
                return model
        except (ValueError, KeyError, TypeError, IndexError, EOFError, BadZipFile, zlib.error, NotImplementedError):
            pass
        raise DataError(f"{path} is not a pair model, or is damaged; make one with `mtkit pair-train`")

    def _sound(self) -> bool:
        """The compiled loops trust every shape and index."""
        (size,), (starts, targets, links, seen) = self.dictionary.keys.shape, self.dictionary.counts
        judges = ((self.word_judge, COLUMNS), (self.pair_judge, FEATURES))
        return bool(
            len(self.languages) == 2
            and 0 < self.ratio < np.inf
            and (starts.shape, links.shape, seen.shape) == ((size + 1,), (FOLDS, *targets.shape), (FOLDS, size, 4))
            and (starts[0], starts[-1:].tolist()) == (0, list(targets.shape))
            and (np.diff(starts) >= 0).all()
            and ((targets >= 0) & (targets < size)).all()
            and all(judge.weights.shape == (inputs + 1, judge.outputs.size) for judge, inputs in judges)
            and all(judge.outputs.ndim == 1 and np.isfinite(np.vstack(judge)).all() for judge, _ in judges)
        )


_ARRAYS = {
    "keys": np.uint64,
    "starts": np.int64,
    "targets": np.int32,
    "links": np.uint32,
    "seen": np.uint32,
    "word_weights": np.float32,
    "word_outputs": np.float32,
    "pair_weights": np.float32,
    "pair_outputs": np.float32,
}
