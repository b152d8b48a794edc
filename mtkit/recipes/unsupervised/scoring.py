"""Score a pair of models without any parallel text.

Round-trip BLEU alone would reward copying, or any literal cipher. So it is multiplied by fluency, which is 1 while
the translations' perplexity is at most twice that of real text, and falls in proportion beyond.
"""

import time
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from mtkit.evaluation.metrics import corpus_score
from mtkit.recipes.unsupervised.resources import SharedResources

MOST_REPORTED = 1000  # dev pairs
PROBED, RAMBLING = 20, 4  # a model scores 0 if it makes so many sentences so many times as long
# Nats a word. Phrase models search with the judge's own language model, and an equally good neural one lags by this.
SLACK = np.log(2)
Translate = Callable[[Sequence[str]], list[str]]


class RoundTripScorer:
    def __init__(self, resources: SharedResources) -> None:
        self._resources = resources

    @cached_property
    def real_entropy(self) -> list[float]:
        """Nats a word, of each language's held-out text."""
        return [self._entropy(lines, side) for side, lines in enumerate(self._resources.texts.held)]

    def __call__(self, translate: Sequence[Translate]) -> dict[str, Any]:
        """`score` chooses among stages. Lists hold both directions; `dev` is empty without dev pairs."""
        texts, languages, trips, fluency, paces = self._resources.texts, self._resources.languages, [], [], []
        probe, started = texts.held[0][:PROBED], time.monotonic()
        if len("".join(translate[0](probe)).encode()) > RAMBLING * len("".join(probe).encode()):
            # An untrained network never ends a sentence, and would take longer to score than it took to train.
            zeros, pace = [0.0, 0.0], (time.monotonic() - started) / len(probe)
            return {"score": 0.0, "round_trip": zeros, "fluency": zeros, "dev": zeros * bool(texts.dev), "pace": pace}
        for side, lines in enumerate(texts.held):
            there = translate[side](lines)
            started, back = time.monotonic(), translate[1 - side](there)
            paces.append((time.monotonic() - started) / len(lines))
            trips.append(corpus_score("bleu", back, lines, languages[side]))
            fluency.append(float(share(self._entropy(there, 1 - side), self.real_entropy[1 - side] + SLACK)))
        sides = list(zip(*texts.dev[:MOST_REPORTED], strict=True))
        dev = [
            corpus_score("bleu", translate[side](lines), sides[1 - side], languages[1 - side])
            for side, lines in enumerate(sides)
        ]
        score = float(np.dot(trips, fluency) / 2)
        return {"score": score, "round_trip": trips, "fluency": fluency, "dev": dev, "pace": min(paces)}

    def _entropy(self, lines: list[str], side: int) -> float:
        return float(-np.log(self._resources.fluency[side].chances(self._resources.encode(lines, side))).mean())


def share(entropy: np.ndarray | float, real: float) -> np.ndarray:
    """The part of its round-trip BLEU that a translation of this entropy keeps."""
    return np.exp(np.minimum(0, real - entropy))
