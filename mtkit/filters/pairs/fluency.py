"""Does a side read like a sentence? A bigram model of its language's commonest words, by fold like the dictionary."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mtkit.filters.pairs.dictionary import FOLDS
from mtkit.filters.pairs.words import SIGN, Words, totals

CLASSES = 160  # any other word stands for its kind
_START = SIGN + 1


@dataclass
class Fluency:
    classes: np.ndarray  # (2, dictionary's words + 1); 0 for a word that is not among the commonest, and the last
    counts: np.ndarray  # (folds, 2, class before, class)

    @staticmethod
    def learn(words: Words, ids: np.ndarray, folds: np.ndarray, size: int) -> "Fluency":
        """`ids` are the words' short prefixes in a dictionary of this size."""
        classes, sides = np.zeros((2, size + 1), np.uint8), _sides(words)
        for side in range(2):
            counts = np.bincount(ids[sides == side], minlength=size)
            commonest = np.argsort(-counts, kind="stable")[: min(CLASSES - _START - 1, np.count_nonzero(counts >= 50))]
            classes[side, commonest] = np.arange(len(commonest)) + _START + 1
        counts = np.bincount(_cells(classes, words, ids, folds), minlength=FOLDS * 2 * CLASSES**2)
        return Fluency(classes, counts.reshape(FOLDS, 2, CLASSES, CLASSES).astype(np.uint32))

    def of(self, words: Words, ids: np.ndarray, folds: np.ndarray) -> np.ndarray:
        """For each pair, both sides' mean log odds of their order against a random one."""
        odds = totals(words, self._odds.take(_cells(self.classes, words, ids, folds)))
        return (odds / (np.diff(words.bounds) + 3)).astype(np.float32).reshape(-1, 2)

    @cached_property
    def _odds(self) -> np.ndarray:
        counts = (self.counts.sum(0) - self.counts).astype(np.float32)
        expected = counts.sum(2, keepdims=True) * counts.sum(3, keepdims=True) / (counts.sum((2, 3), keepdims=True) + 1)
        return np.log((counts + 1) / (expected + 1)).clip(-3, 2)


def _sides(words: Words) -> np.ndarray:
    return np.repeat(np.arange(len(words.bounds) - 1, dtype=np.int32) % 2, np.diff(words.bounds))


def _cells(classes: np.ndarray, words: Words, ids: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Each word's place in the flattened counts."""
    sides = _sides(words)
    own = classes[sides, ids]
    own = np.where(own, own, words.kinds)
    before = np.concatenate((np.zeros(1, np.uint8), own))
    before[words.bounds] = _START
    tables = np.repeat(folds.astype(np.int32), np.diff(words.bounds[::2])) * 2 + sides
    return (tables * CLASSES + before[:-1]) * CLASSES + own
