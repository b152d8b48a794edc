"""A phrase table, a language model and their weights, and the files that hold them."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mtkit.errors import DataError
from mtkit.lexicon.alignment import RaggedIds
from mtkit.lexicon.ngrams import NGrams
from mtkit.smt.table import REORDERING, SCORES, PhraseTable
from mtkit.streams.files import atomic, errors_named, write_text
from mtkit.streams.stored import arrays as read_arrays

FORMAT = 1
TABLE, LM_FILE, WEIGHTS = "phrases.npz", "language.npz", "weights.json"
LM_ORDER = 5  # of the language model
PRUNING_THRESHOLD = 2_000_000  # words per side, above which singletons are pruned to save memory
FEATURES = (*SCORES, *REORDERING, "words", "phrases", "lm", "distortion")
_INITIAL_WEIGHTS = {"count_penalty": -0.1, "words": 0.6, "phrases": 0.1, "lm": 0.5, "distortion": -0.1}
_MAX_WEIGHT = 1000
_STORED_NAMES = {"lm": "fluency", "count_penalty": "doubt"}  # the keys of weights.json that differ
WEIGHT_KEYS = [_STORED_NAMES.get(name, name) for name in FEATURES]


def initial_weights(**named: float) -> np.ndarray:
    """The initial weights for tuning; keywords override the defaults."""
    assert named.keys() <= set(FEATURES)
    return np.array([(_INITIAL_WEIGHTS | named).get(name, 0.2) for name in FEATURES])


def language_model(text: RaggedIds) -> NGrams:
    return NGrams.learn(text, LM_ORDER, prune=len(text.ids) > PRUNING_THRESHOLD)


class PhraseModel(NamedTuple):
    table: PhraseTable
    lm: NGrams
    weights: np.ndarray  # of FEATURES

    def save(self, folder: Path) -> None:
        """Write all but the language model, which several models may share."""
        sources, (ids, bounds, _), scores = self.table
        save_arrays(folder / TABLE, {"sources": sources, "ids": ids, "bounds": bounds, "scores": scores})
        save_weights(folder, self.weights)

    @classmethod
    def load(cls, folder: Path, size: int) -> "PhraseModel":
        """`size` is that of the vocabulary. The decoder does not check indices, so all are checked here."""
        file = folder / WEIGHTS
        try:
            stored = json.loads(file.read_bytes())
            if stored["format"] > FORMAT:
                raise DataError(f"{file} has format {stored['format']}; upgrade mtkit to open it")
            weights = np.array([float(stored["weights"][key]) for key in WEIGHT_KEYS])
            if not (abs(weights) <= _MAX_WEIGHT).all():
                raise ValueError(f"weights must be from -{_MAX_WEIGHT} to {_MAX_WEIGHT}")
            arrays = load_arrays(file := folder / TABLE)
            table = PhraseTable(arrays["sources"], RaggedIds(arrays["ids"], arrays["bounds"], size), arrays["scores"])
            table.check()
            lm = NGrams.of(LM_ORDER, size, load_arrays(file := folder / LM_FILE)["entries"])
        except (ValueError, TypeError, KeyError, OverflowError, RecursionError, OSError) as error:
            raise _damaged(file, error) from None
        return cls(table, lm, weights)


def save_weights(folder: Path, weights: np.ndarray) -> None:
    named = dict(zip(WEIGHT_KEYS, weights.tolist(), strict=True))
    write_text(folder / WEIGHTS, json.dumps({"format": FORMAT, "weights": named}, indent=2) + "\n")


def save_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    with atomic(path) as draft, errors_named(path), draft.open("wb") as file:
        np.savez(file, **arrays)


def load_arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        return read_arrays(path)
    except (ValueError, OSError) as error:
        raise _damaged(path, error) from None


def _damaged(file: Path, error: Exception) -> DataError:
    return DataError(f"{file} is missing or damaged ({error}); copy the model folder again, or train into a new one")
