"""The pair model and its file: a NumPy archive of plain arrays, with a JSON header."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from mtkit.errors import DataError
from mtkit.filters.pairs.chunks import split_long_pairs
from mtkit.filters.pairs.classifier import Classifier, sigmoid
from mtkit.filters.pairs.dictionary import FOLDS, Counts, Dictionary, folds_of
from mtkit.filters.pairs.features import FEATURES, summarise
from mtkit.filters.pairs.fluency import CLASSES, BigramModel
from mtkit.filters.pairs.matching import COLUMNS, match
from mtkit.filters.pairs.rescoring import ModelRecord, Rescorer
from mtkit.filters.pairs.rules import RULES, rule_features
from mtkit.filters.pairs.words import Words, read_words, totals
from mtkit.streams import Block, stored
from mtkit.streams.files import FilePath, atomic, errors_named
from mtkit.version import __version__

FORMAT = 2


class CorpusStatistics(NamedTuple):
    """Everything that is counted in the training corpus."""

    dictionary: Dictionary
    fluency: BigramModel
    ratio: float  # of target to source length

    @staticmethod
    def learn(words: Words, folds: np.ndarray) -> "CorpusStatistics":
        dictionary = Dictionary.learn(words, folds)
        lengths = totals(words, words.sizes) + 1
        fluency = BigramModel.learn(words, dictionary.look_up(words.keys[:, 1].copy()), folds, len(dictionary.keys))
        return CorpusStatistics(dictionary, fluency, float(np.median(lengths[1::2] / lengths[::2])))

    def rows(self, words: Words, ids: np.ndarray, masked: np.ndarray, folds: np.ndarray) -> np.ndarray:
        return match(words, ids, masked, folds, self.dictionary.held_out, self.dictionary.sizes)

    def features(
        self, classifier: Classifier, words: Words, ids: np.ndarray, masked: np.ndarray, folds: np.ndarray
    ) -> np.ndarray:
        rows = self.rows(words, ids, masked, folds)
        return summarise(
            words, rows, classifier.log_odds(rows), self.fluency.scores(words, ids[:, 1], folds), self.ratio
        )


@dataclass
class PairModel:
    languages: list[str]
    statistics: CorpusStatistics
    word_classifier: Classifier  # is this word translated?
    pair_classifier: Classifier
    rescorer: Rescorer | None = None  # a second stage, which only a `Cascade` runs

    threshold: ClassVar[float] = 0.05  # a pair is dropped only on strong evidence

    @property
    def name(self) -> str:
        return f"the {'-'.join(self.languages)} pair model"

    def score(self, block: Block) -> np.ndarray:
        """For each record, the probability that it is a translation, with a prior of one half."""
        return sigmoid(self.log_odds(block).astype(np.float64))

    def log_odds(self, block: Block) -> np.ndarray:
        """A long pair is scored in chunks, and gets their mean log odds."""
        words = read_words(block)
        chunks, counts = split_long_pairs(words)
        ids = self.statistics.dictionary.look_up(chunks.keys)
        masked = np.zeros(len(chunks.kinds), bool)
        features = self.statistics.features(self.word_classifier, chunks, ids, masked, folds_of(words).repeat(counts))
        features = np.hstack((features, rule_features(block).repeat(counts, axis=0)))
        has_both_sides = np.diff(chunks.bounds).reshape(-1, 2).all(1)
        odds = np.where(has_both_sides, self.pair_classifier.log_odds(features), -np.inf)
        return np.add.reduceat(odds, np.cumsum(counts) - counts) / counts.astype(np.float32)

    def save(self, path: FilePath) -> None:
        dictionary, fluency, ratio = self.statistics
        header = {"format": FORMAT, "version": __version__, "languages": self.languages, "ratio": ratio}
        arrays = (
            dictionary.keys,
            *dictionary.counts,
            fluency.classes,
            fluency.counts,
            *self.word_classifier,
            *self.pair_classifier,
        )
        named: dict[str, Any] = dict(zip(_ARRAYS, arrays, strict=True))
        if self.rescorer:
            records = [record.to_json(Path(path).parent) for record in self.rescorer.models]
            header["rescorer"] = {"languages": self.rescorer.languages, "models": records}
            named |= zip(_RESCORER_ARRAYS, self.rescorer.classifier, strict=True)
        with atomic(path) as temporary, errors_named(path), temporary.open("wb") as file:
            np.savez_compressed(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **named)

    @staticmethod
    def load(path: FilePath) -> "PairModel":
        try:
            found = stored.arrays(Path(path))
            header = json.loads(found["header"].tobytes())
            if header["format"] not in (1, FORMAT):
                raise DataError(f"{path} was made by mtkit {header['version']}; use that, or run pair-train again")
            arrays = [np.ascontiguousarray(found[name], dtype) for name, dtype in _ARRAYS.items()]
            if header["format"] == 1:  # it has no rule features, so they get a weight of 0
                arrays[9] = np.insert(arrays[9], [FEATURES] * len(RULES), 0, axis=0)
            dictionary = Dictionary(arrays[0], Counts(*arrays[1:5]))
            statistics = CorpusStatistics(dictionary, BigramModel(*arrays[5:7]), float(header["ratio"]))
            model = PairModel(
                list(map(str, header["languages"])), statistics, Classifier(*arrays[7:9]), Classifier(*arrays[9:])
            )
            if second := header.get("rescorer"):
                model.rescorer = Rescorer(
                    list(map(str, second["languages"])),
                    [ModelRecord.from_json(record, Path(path).resolve().parent) for record in second["models"]],
                    Classifier(*(np.ascontiguousarray(found[name], np.float32) for name in _RESCORER_ARRAYS)),
                )
            if model._is_valid():
                return model
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
            pass
        raise DataError(f"{path} is not a pair model, or is damaged; make one with `mtkit pair-train`")

    def _is_valid(self) -> bool:
        """Check every shape and index, because the compiled loops do not."""
        dictionary, fluency, ratio = self.statistics
        (size,) = dictionary.keys.shape
        starts, targets, links, seen = dictionary.counts
        classifiers = [(self.word_classifier, COLUMNS), (self.pair_classifier, FEATURES + len(RULES))]
        if self.rescorer:  # its number of features is known only when its models are open
            classifiers.append((self.rescorer.classifier, len(self.rescorer.classifier.weights) - 1))
        return bool(
            len(self.languages) == 2
            and (not self.rescorer or len(self.rescorer.languages) == 2)
            and size
            and 0 < ratio < np.inf
            and (fluency.classes.shape, fluency.counts.shape) == ((2, size + 1), (FOLDS, 2, CLASSES, CLASSES))
            and fluency.classes.max() < CLASSES
            and (starts.shape, links.shape, seen.shape) == ((size + 1,), (FOLDS, *targets.shape), (FOLDS, size, 4))
            and (starts[0], starts[-1:].tolist()) == (0, list(targets.shape))
            and (np.diff(starts) >= 0).all()
            and ((targets >= 0) & (targets < size)).all()
            and all(
                classifier.weights.shape == (inputs + 1, classifier.outputs.size) for classifier, inputs in classifiers
            )
            and all(
                classifier.outputs.ndim == 1 and np.isfinite(np.vstack(classifier)).all()
                for classifier, _ in classifiers
            )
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
_RESCORER_ARRAYS = ("rescorer_weights", "rescorer_outputs")
