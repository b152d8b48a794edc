"""The second stage of a pair model: a classifier on the features that neural models give."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from mtkit.filters.pairs.classifier import Classifier, fit, sigmoid
from mtkit.filters.pairs.noise import Pair

HUB = "hf:"
_EXAMPLES = 1000  # few, because the feature models are slow and give few features
_MIN_CLASS_SIZE = 50
DOUBT = (0.01, 0.9)  # by default, a pair with a first score in this range is scored again


class FeatureModel(Protocol):
    """A translation model or a model of sentence embeddings."""

    @property
    def name(self) -> str:
        """`hf:ORG/NAME`, or the path of a folder."""

    @property
    def fingerprint(self) -> str:
        """Identifies the weights, wherever they are stored."""

    def features(self, pairs: list[Pair]) -> np.ndarray:
        """A row for each pair, in which higher is better."""


class ModelRecord(NamedTuple):
    """What a pair model remembers of a feature model."""

    name: str  # `hf:ORG/NAME`, or an absolute path
    fingerprint: str

    @staticmethod
    def of(model: FeatureModel) -> "ModelRecord":
        name = model.name if model.name.startswith(HUB) else str(Path(model.name).resolve())
        return ModelRecord(name, model.fingerprint)

    def to_json(self, folder: Path) -> dict[str, str]:
        """`folder` holds the pair model. With the relative path, the two models can be moved together."""
        relative = {} if self.name.startswith(HUB) else {"relative": os.path.relpath(self.name, folder.resolve())}
        return self._asdict() | relative

    @staticmethod
    def from_json(content: dict[str, Any], folder: Path) -> "ModelRecord":
        name = str(content["name"])
        if "relative" in content and os.path.isdir(nearby := folder / content["relative"]):  # noqa: PTH112
            name = str(nearby.resolve())
        return ModelRecord(name, str(content["fingerprint"]))


class Rescorer(NamedTuple):
    languages: list[str]  # with their script and region, which a translation model may need
    models: list[ModelRecord]
    classifier: Classifier  # on the rows of `rescoring_features`


def is_doubtful(log_odds: np.ndarray, doubt: tuple[float, float]) -> np.ndarray:
    """A pair with an empty side has log odds of minus infinity, and is never in doubt."""
    scores = sigmoid(log_odds.astype(np.float64))
    return np.isfinite(log_odds) & (scores > doubt[0]) & (scores < doubt[1])


def rescoring_features(log_odds: np.ndarray, pairs: list[Pair], models: Sequence[FeatureModel]) -> np.ndarray:
    """For each pair, the log odds of the first stage and then the features of each model."""
    return np.column_stack([log_odds, *(model.features(pairs) for model in models)]).astype(np.float32)


def fit_rescorer(
    log_odds: np.ndarray, pairs: list[Pair], good: np.ndarray, models: Sequence[FeatureModel], rng: np.random.Generator
) -> Classifier:
    """A linear classifier, from equally many good and bad pairs with their log odds in the first stage.

    The first stage was trained on this kind of synthetic noise, so a joint fit would trust it too much on real noise.
    Instead the features are fitted alone, their log odds are added to the first stage's, and the sum is calibrated.
    """
    chosen = np.flatnonzero(is_doubtful(log_odds, DOUBT))
    if np.bincount(good[chosen], minlength=2).min() < _MIN_CLASS_SIZE:
        chosen = np.flatnonzero(np.isfinite(log_odds))
    chosen = chosen[:_EXAMPLES]
    rows, labels = rescoring_features(log_odds[chosen], [pairs[index] for index in chosen], models), good[chosen]
    fit_linear = partial(fit, labels=labels, rng=rng, units=1, steps=1000, weight_decay=1e-3, monotonic=True)
    alone = fit_linear(rows[:, 1:])
    summed = Classifier(np.vstack((np.ones((1, 1), np.float32), alone.weights)), alone.outputs)
    scale, bias = fit_linear(summed.log_odds(rows)[:, None]).weights[:, 0]
    weights = scale * summed.weights
    # `fit` gives both labels the same weight, but one of them may be more frequent among the doubtful pairs.
    weights[-1] += bias + np.log(labels.mean() / (1 - labels.mean()))
    return Classifier(weights, summed.outputs)
