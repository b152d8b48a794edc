"""Score a pair of models without any parallel text.

Round-trip BLEU alone would reward copying, or any literal cipher. So it is multiplied by fluency, which is 1 while
the translations' perplexity is at most twice that of real text, and falls in proportion beyond.
"""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mtkit.evaluation.metrics import corpus_score
from mtkit.properties import cached_property
from mtkit.recipes.unsupervised.resources import SharedResources

MAX_DEV_PAIRS = 1000
# A model scores 0 if its translations of the first PROBE_SIZE sentences are over MAX_LENGTH_RATIO times as long.
PROBE_SIZE = 20
MAX_LENGTH_RATIO = 4
# In nats per word. Phrase models decode with the scorer's own language model, so an equally good neural one is behind.
ENTROPY_TOLERANCE = np.log(2)

Translate = Callable[[Sequence[str]], list[str]]


class RoundTripScores(NamedTuple):
    """Lists have a value for each direction."""

    score: float  # chooses among the stages
    round_trip: list[float]
    fluency: list[float]
    dev: list[float]  # empty without dev pairs
    seconds_per_sentence: float


class RoundTripScorer:
    def __init__(self, resources: SharedResources) -> None:
        self._resources = resources

    @cached_property
    def real_entropy(self) -> list[float]:
        """In nats per word, of each language's held-out text."""
        return [self._entropy(lines, side) for side, lines in enumerate(self._resources.texts.held)]

    def __call__(self, translate: Sequence[Translate]) -> RoundTripScores:
        texts, languages = self._resources.texts, self._resources.languages
        probe = texts.held[0][:PROBE_SIZE]
        started = time.monotonic()
        if len("".join(translate[0](probe)).encode()) > MAX_LENGTH_RATIO * len("".join(probe).encode()):
            # An untrained network never ends a sentence, and would take longer to score than it took to train.
            zeros = [0.0, 0.0]
            return RoundTripScores(
                0.0, zeros, zeros, zeros if texts.dev else [], (time.monotonic() - started) / len(probe)
            )
        round_trip, fluency, seconds = [], [], []
        for side, lines in enumerate(texts.held):
            translations = translate[side](lines)
            started = time.monotonic()
            back = translate[1 - side](translations)
            seconds.append((time.monotonic() - started) / len(lines))
            round_trip.append(corpus_score("bleu", back, lines, languages[side]))
            allowed = self.real_entropy[1 - side] + ENTROPY_TOLERANCE
            fluency.append(float(fluency_factor(self._entropy(translations, 1 - side), allowed)))
        sides = list(zip(*texts.dev[:MAX_DEV_PAIRS], strict=True))
        dev = [
            corpus_score("bleu", translate[side](lines), sides[1 - side], languages[1 - side])
            for side, lines in enumerate(sides)
        ]
        return RoundTripScores(float(np.dot(round_trip, fluency) / 2), round_trip, fluency, dev, min(seconds))

    def _entropy(self, lines: list[str], side: int) -> float:
        return float(-np.log(self._resources.language_models[side].probs(self._resources.encode(lines, side))).mean())


def fluency_factor(entropy: np.ndarray | float, real: float) -> np.ndarray:
    """What the round-trip BLEU of a translation with this cross-entropy is multiplied by."""
    return np.exp(np.minimum(0, real - entropy))
