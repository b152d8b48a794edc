"""Match the words of two languages by their vectors, with priors for similar frequency and similar spelling."""

import unicodedata
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numba import njit
from rapidfuzz.distance import Indel
from rapidfuzz.process import cdist

from mtkit.lexicon.neighbours import csls

FREQUENCY_PENALTY = 0.05  # the CSLS penalty for each unit of difference in log rank
SPELLING_BONUS = 0.3, 0.9  # the CSLS bonus for equal spelling: for frequent words, and for rare ones
MIN_LIFT = 0.04  # unrelated texts reach about 0
RANDOM_LIFT = 8  # divided by the vocabulary size: unrelated small spaces nearly reach this lift
_MIN_SIMILARITY = 0.5  # the spelling bonus starts at this similarity
_SIMILAR_WORDS = 3  # similarly spelt candidates for each word


class WordPairs(NamedTuple):
    """A dictionary, as row indices in each language. A word may occur several times."""

    source: np.ndarray
    target: np.ndarray

    @staticmethod
    def of(pairs: list[tuple[int, int]]) -> "WordPairs":
        return WordPairs(*np.array(pairs, np.int64).reshape(-1, 2).T)

    def __or__(self, other: "WordPairs") -> "WordPairs":
        return WordPairs(np.append(self.source, other.source), np.append(self.target, other.target))


class Match(NamedTuple):
    forward: np.ndarray  # each source word's best target
    backward: np.ndarray
    cosine: float  # the mean over both directions

    @property
    def pairs(self) -> WordPairs:
        """The union of both directions, in which mutual nearest neighbours count twice."""
        return WordPairs(np.arange(len(self.forward)), self.forward) | WordPairs(
            self.backward, np.arange(len(self.backward))
        )

    @property
    def mutual(self) -> np.ndarray:
        """For each source word, whether it and its best target are mutual nearest neighbours."""
        return self.backward[self.forward] == np.arange(len(self.forward))


class MappingQuality(NamedTuple):
    """The quality of a mapping.

    Self-learning makes any dictionary look consistent, so it is compared with a control run from a random dictionary.
    """

    cosine: float  # the mean between frequent words and their translations
    lift: float  # (cosine - control's cosine) / (1 - control's cosine)
    agreement: float | None  # the fraction of words with the same translation in the control, which may succeed too
    min_lift: float = MIN_LIFT

    @property
    def failed(self) -> bool:
        return self.lift < self.min_lift and (self.agreement or 0) < 0.25


class Matcher:
    """For two vocabularies, most frequent word first. Vectors may be given for a prefix of each."""

    def __init__(
        self, source: list[str], target: list[str], seed: int, spelling: bool = True, frequency: bool = True
    ) -> None:
        self._ranks = np.log(np.arange(max(len(source), len(target)), dtype=np.float32) + 10)
        self._similar_pairs, self._similarity = _similar_pairs(source if spelling else [], target)
        self._bonus = self._similarity * np.interp(
            self._ranks[np.minimum(*self._similar_pairs)], np.log((100, 5000)), SPELLING_BONUS
        )
        self._ranks *= FREQUENCY_PENALTY if frequency else 0
        self._random = np.random.default_rng(seed)

    def similar_spellings(self, size: int) -> WordPairs:
        """The pairs with nearly the same spelling among the `size` most frequent words."""
        chosen = (self._similarity >= 0.6) & (self._similar_pairs.source < size) & (self._similar_pairs.target < size)
        return WordPairs(self._similar_pairs.source[chosen], self._similar_pairs.target[chosen])

    def match(self, x: np.ndarray, z: np.ndarray, prior_weight: float = 1, keep_prob: float = 1) -> Match:
        """Rows must have unit length. Dropping pairs at random (`keep_prob` < 1) helps to escape local optima."""
        dropout = np.where(self._random.random(8192) < keep_prob, 0, 100).astype(np.float32)
        bonus = prior_weight * self._bonus
        ranks = np.float32(prior_weight) * self._ranks

        def adjust(block: np.ndarray, top: int, left: int) -> None:
            starts = self._random.integers(len(dropout) - block.shape[1], size=len(block))
            _adjust(block, top, left, ranks, *self._similar_pairs, bonus, dropout, starts)

        forward, backward = (found.rows[:, 0] for found in csls(x, z, 1, adjust))
        cosine = np.einsum("ij,ij", x, z[forward]) / len(x) + np.einsum("ij,ij", x[backward], z) / len(z)
        return Match(forward, backward, float(cosine) / 2)

    def evaluate(
        self, iterate: Callable[[WordPairs, float], Match], pairs: WordPairs, control_keep_probs: Sequence[float]
    ) -> MappingQuality:
        """`iterate` is one self-learning iteration without priors, with the given keep probability."""
        found = iterate(pairs, 1)
        control = Match(self._random.permutation(found.forward), self._random.permutation(found.backward), 0)
        for keep_prob in control_keep_probs:
            control = iterate(control.pairs, keep_prob)
        for _ in range(5):
            found = iterate(found.pairs, 1)
        lift = (found.cosine - control.cosine) / max(1 - control.cosine, 1e-6)
        min_lift = max(MIN_LIFT, RANDOM_LIFT / min(len(found.forward), len(found.backward)))
        return MappingQuality(found.cosine, lift, float((found.forward == control.forward).mean()), min_lift)


def prior_weight_for(cosine: float) -> float:
    """The weight of the priors: 1, falling to 0 as the mean cosine approaches 1."""
    return min(1.0, max(0.0, 5 * (1 - cosine)))


def identical(source: list[str], target: list[str]) -> WordPairs:
    rows = {word: row for row, word in enumerate(target)}
    return WordPairs.of([(row, rows[word]) for row, word in enumerate(source) if word in rows])


def _similar_pairs(source: list[str], target: list[str]) -> tuple[WordPairs, np.ndarray]:
    """Pairs with similar spelling, sorted by source row, and their similarity from 0 to 1."""
    plain_source, plain_target = ([_fold(word) for word in words] for words in (source, target))
    found = dict.fromkeys(zip(*identical(source, target), strict=True), 1.0)
    for top in range(0, len(source), 512):
        words = plain_source[top : top + 512]
        scores = cdist(words, plain_target, scorer=Indel.normalized_similarity, dtype=np.float32)
        for _ in range(_SIMILAR_WORDS):
            for row, column in enumerate(scores.argmax(1).tolist()):
                if words[row] and scores[row, column] > _MIN_SIMILARITY:
                    found.setdefault(
                        (top + row, column), (scores[row, column] - _MIN_SIMILARITY) / (1 - _MIN_SIMILARITY)
                    )
                scores[row, column] = 0
    pairs = sorted(found)
    return WordPairs.of(pairs), np.array([found[pair] for pair in pairs], np.float32)


def _fold(word: str) -> str:
    """The word without case or accents. Empty for a number, which must match exactly."""
    if any(map(str.isdigit, word)):
        return ""
    return "".join(c for c in unicodedata.normalize("NFD", word[:64].lower()) if not unicodedata.combining(c))


@njit(cache=True)
def _adjust(
    block: np.ndarray,
    top: int,
    left: int,
    ranks: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    bonus: np.ndarray,
    dropout: np.ndarray,
    starts: np.ndarray,
) -> None:
    """Apply the frequency penalty, the dropout and the spelling bonus to a block of scores."""
    height, width = block.shape
    column_ranks = ranks[left : left + width]
    for i in range(height):
        line = block[i]
        rank = ranks[top + i]
        row_dropout = dropout[starts[i] : starts[i] + width]
        for j in range(width):
            line[j] -= abs(rank - column_ranks[j]) + row_dropout[j]
    for pair in range(np.searchsorted(rows, top), np.searchsorted(rows, top + height)):
        if left <= columns[pair] < left + width:
            block[rows[pair] - top, columns[pair] - left] += bonus[pair]
