"""A fluency feature: a class bigram model over each language's most frequent words, counted by fold."""

from dataclasses import dataclass

import numpy as np

from mtkit.filters.pairs.dictionary import FOLDS
from mtkit.filters.pairs.words import SYMBOL, Words, totals
from mtkit.properties import cached_property

CLASSES = 160  # each frequent word has its own class; any other word gets the class of its kind
_BOS = SYMBOL + 1


@dataclass
class BigramModel:
    classes: np.ndarray  # (2, dictionary size + 1); 0 for an infrequent word, and in the last column for an unknown one
    counts: np.ndarray  # (folds, 2, previous class, class)

    @staticmethod
    def learn(words: Words, ids: np.ndarray, folds: np.ndarray, size: int) -> "BigramModel":
        """`ids` are the words' short prefixes in a dictionary of this size."""
        classes = np.zeros((2, size + 1), np.uint8)
        sides = _sides(words)
        for side in range(2):
            counts = np.bincount(ids[sides == side], minlength=size)
            count = min(CLASSES - _BOS - 1, np.count_nonzero(counts >= 50))
            most_frequent = np.argsort(-counts, kind="stable")[:count]
            classes[side, most_frequent] = np.arange(len(most_frequent)) + _BOS + 1
        counts = np.bincount(_bigram_indices(classes, words, ids, folds), minlength=FOLDS * 2 * CLASSES**2)
        return BigramModel(classes, counts.reshape(FOLDS, 2, CLASSES, CLASSES).astype(np.uint32))

    def scores(self, words: Words, ids: np.ndarray, folds: np.ndarray) -> np.ndarray:
        """For both sides of each pair: the mean log odds of its word order against a random order."""
        odds = totals(words, self._log_odds.take(_bigram_indices(self.classes, words, ids, folds)))
        return (odds / (np.diff(words.bounds) + 3)).astype(np.float32).reshape(-1, 2)

    @cached_property
    def _log_odds(self) -> np.ndarray:
        counts = (self.counts.sum(0) - self.counts).astype(np.float32)
        expected = counts.sum(2, keepdims=True) * counts.sum(3, keepdims=True) / (counts.sum((2, 3), keepdims=True) + 1)
        return np.log((counts + 1) / (expected + 1)).clip(-3, 2)


def _sides(words: Words) -> np.ndarray:
    return np.repeat(np.arange(len(words.bounds) - 1, dtype=np.int32) % 2, np.diff(words.bounds))


def _bigram_indices(classes: np.ndarray, words: Words, ids: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Each word's index into the flattened counts."""
    sides = _sides(words)
    current = classes[sides, ids]
    current = np.where(current, current, words.kinds)
    previous = np.concatenate((np.zeros(1, np.uint8), current))
    previous[words.bounds] = _BOS
    tables = np.repeat(folds.astype(np.int32), np.diff(words.bounds[::2])) * 2 + sides
    return (tables * CLASSES + previous[:-1]) * CLASSES + current
