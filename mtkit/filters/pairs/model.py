"""The pair model and its file: a NumPy archive of plain arrays, with a JSON header."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from mtkit.errors import DataError
from mtkit.filters.pairs.dictionary import FOLDS, Counts, Dictionary, folds_of
from mtkit.filters.pairs.features import FEATURES, summarise
from mtkit.filters.pairs.fluency import CLASSES, Fluency
from mtkit.filters.pairs.matching import COLUMNS, match
from mtkit.filters.pairs.network import Network, chance
from mtkit.filters.pairs.words import Words, read_words, totals
from mtkit.streams import Block, stored
from mtkit.streams.files import FilePath, atomic, errors_named
from mtkit.version import __version__

FORMAT = 1


class Knowledge(NamedTuple):
    """What was counted in the corpus."""

    dictionary: Dictionary
    fluency: Fluency
    ratio: float  # of target to source length

    @staticmethod
    def learn(words: Words, folds: np.ndarray) -> "Knowledge":
        dictionary, lengths = Dictionary.learn(words, folds), totals(words, words.sizes) + 1
        fluency = Fluency.learn(words, dictionary.look_up(words.keys[:, 1].copy()), folds, len(dictionary.keys))
        return Knowledge(dictionary, fluency, float(np.median(lengths[1::2] / lengths[::2])))

    def rows(self, words: Words, ids: np.ndarray, muted: np.ndarray, folds: np.ndarray) -> np.ndarray:
        return match(words, ids, muted, folds, self.dictionary.held_out, self.dictionary.sizes)

    def features(
        self, judge: Network, words: Words, ids: np.ndarray, muted: np.ndarray, folds: np.ndarray
    ) -> np.ndarray:
        rows = self.rows(words, ids, muted, folds)
        return summarise(words, rows, judge.log_odds(rows), self.fluency.of(words, ids[:, 1], folds), self.ratio)


@dataclass
class PairModel:
    languages: list[str]
    knowledge: Knowledge
    word_judge: Network  # is this word translated?
    pair_judge: Network

    threshold: ClassVar[float] = 0.05  # a pair is dropped only on strong evidence

    @property
    def name(self) -> str:
        return f"the {'-'.join(self.languages)} pair model"

    def score(self, block: Block) -> np.ndarray:
        """For each record, the chance that it is a translation, if half of all pairs are."""
        words = read_words(block)
        return chance(self.log_odds(words, folds_of(words)).astype(np.float64))

    def log_odds(self, words: Words, folds: np.ndarray) -> np.ndarray:
        ids, muted = self.knowledge.dictionary.look_up(words.keys), np.zeros(len(words.kinds), bool)
        odds = self.pair_judge.log_odds(self.knowledge.features(self.word_judge, words, ids, muted, folds))
        return np.where(np.diff(words.bounds).reshape(-1, 2).all(1), odds, -np.inf)

    def save(self, path: FilePath) -> None:
        dictionary, fluency, ratio = self.knowledge
        header = {"format": FORMAT, "version": __version__, "languages": self.languages, "ratio": ratio}
        arrays = (
            dictionary.keys,
            *dictionary.counts,
            fluency.classes,
            fluency.counts,
            *self.word_judge,
            *self.pair_judge,
        )
        named: dict[str, Any] = dict(zip(_ARRAYS, arrays, strict=True))
        with atomic(path) as draft, errors_named(path), draft.open("wb") as file:
            np.savez_compressed(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **named)

    @staticmethod
    def load(path: FilePath) -> "PairModel":
        try:
            found = stored.arrays(Path(path))
            header = json.loads(found["header"].tobytes())
            if header["format"] != FORMAT:
                raise DataError(f"{path} was made by mtkit {header['version']}; use that, or run pair-train again")
            arrays = [np.ascontiguousarray(found[name], kind) for name, kind in _ARRAYS.items()]
            dictionary = Dictionary(arrays[0], Counts(*arrays[1:5]))
            knowledge = Knowledge(dictionary, Fluency(*arrays[5:7]), float(header["ratio"]))
            model = PairModel(
                list(map(str, header["languages"])), knowledge, Network(*arrays[7:9]), Network(*arrays[9:])
            )
            if model._sound():
                return model
        except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
            pass
        raise DataError(f"{path} is not a pair model, or is damaged; make one with `mtkit pair-train`")

    def _sound(self) -> bool:
        """The compiled loops trust every shape and index."""
        dictionary, fluency, ratio = self.knowledge
        (size,), (starts, targets, links, seen) = dictionary.keys.shape, dictionary.counts
        judges = ((self.word_judge, COLUMNS), (self.pair_judge, FEATURES))
        return bool(
            len(self.languages) == 2
            and size
            and 0 < ratio < np.inf
            and (fluency.classes.shape, fluency.counts.shape) == ((2, size + 1), (FOLDS, 2, CLASSES, CLASSES))
            and fluency.classes.max() < CLASSES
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
    "classes": np.uint8,
    "bigrams": np.uint32,
    "word_weights": np.float32,
    "word_outputs": np.float32,
    "pair_weights": np.float32,
    "pair_outputs": np.float32,
}
