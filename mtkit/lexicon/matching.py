"""Pair the words of two languages by their vectors, with hints: translations are about as common, and often alike."""

import unicodedata
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numba import njit
from rapidfuzz.distance import Indel
from rapidfuzz.process import cdist

from mtkit.lexicon.neighbours import csls

FREQUENCY = 0.05  # the CSLS lost for each unit between the logs of two words' ranks
SPELLING = 0.3, 0.9  # the CSLS won by the same spelling, for common words and for rare ones, whose vectors are noisy
LEAST_LIFT = 0.04  # unrelated texts reach about 0
CHANCE_LIFT = 8  # divided by the number of words: among few words, unrelated spaces get nearly this far by chance
_ALIKE = 0.5  # the share of letters in common from which spelling counts
_ALIKE_WORDS = 3  # for each word


class Pairs(NamedTuple):
    """A dictionary, as rows of each language. A word may recur."""

    source: np.ndarray
    target: np.ndarray

    @staticmethod
    def of(pairs: list[tuple[int, int]]) -> "Pairs":
        return Pairs(*np.array(pairs, np.int64).reshape(-1, 2).T)

    def __or__(self, other: "Pairs") -> "Pairs":
        return Pairs(np.append(self.source, other.source), np.append(self.target, other.target))


class Match(NamedTuple):
    forward: np.ndarray  # each source word's best target
    backward: np.ndarray
    cosine: float  # the mean over both directions

    @property
    def pairs(self) -> Pairs:
        """Both directions joined, so that words which choose each other count twice."""
        return Pairs(np.arange(len(self.forward)), self.forward) | Pairs(self.backward, np.arange(len(self.backward)))

    @property
    def mutual(self) -> np.ndarray:
        """For each source word, whether its choice chooses it too."""
        return self.backward[self.forward] == np.arange(len(self.forward))


class Verdict(NamedTuple):
    """Self-learning makes any dictionary look consistent, so a result is set against that of a random start."""

    cosine: float  # the mean between common words and their translations
    lift: float  # the share of the way from the random start's cosine to 1
    agreement: float | None  # the share of words that the random start translates alike: it, too, may find the truth
    min_lift: float = LEAST_LIFT

    @property
    def failed(self) -> bool:
        return self.lift < self.min_lift and (self.agreement or 0) < 0.25


class Matcher:
    """For two lists of words, most frequent first. Vectors may be given for just the first so many."""

    def __init__(
        self, source: list[str], target: list[str], seed: int, spelling: bool = True, frequency: bool = True
    ) -> None:
        self._ranks = np.log(np.arange(max(len(source), len(target)), dtype=np.float32) + 10)
        self._alike, self._likeness = _alike(source if spelling else [], target)
        self._bonus = self._likeness * np.interp(self._ranks[np.minimum(*self._alike)], np.log((100, 5000)), SPELLING)
        self._ranks *= FREQUENCY * frequency
        self._random = np.random.default_rng(seed)

    def lookalikes(self, size: int) -> Pairs:
        """Among the commonest words, those spelt nearly the same."""
        chosen = (self._likeness >= 0.6) & (self._alike.source < size) & (self._alike.target < size)
        return Pairs(self._alike.source[chosen], self._alike.target[chosen])

    def match(self, x: np.ndarray, z: np.ndarray, hints: float = 1, keep: float = 1) -> Match:
        """Rows are of unit length. Seeing only the share `keep` of all pairs shakes a search out of poor optima."""
        lost = np.where(self._random.random(8192) < keep, 0, 100).astype(np.float32)
        bonus, ranks = hints * self._bonus, np.float32(hints) * self._ranks

        def adjust(block: np.ndarray, top: int, left: int) -> None:
            starts = self._random.integers(len(lost) - block.shape[1], size=len(block))
            _adjust(block, top, left, ranks, *self._alike, bonus, lost, starts)

        forward, backward = (found.rows[:, 0] for found in csls(x, z, 1, adjust))
        cosine = np.einsum("ij,ij", x, z[forward]) / len(x) + np.einsum("ij,ij", x[backward], z) / len(z)
        return Match(forward, backward, float(cosine) / 2)

    def judge(self, settle: Callable[[Pairs, float], Match], pairs: Pairs, control_rounds: Sequence[float]) -> Verdict:
        """`settle` is one round of self-learning without hints, which sees the given share of all pairs."""
        found = settle(pairs, 1)
        control = Match(self._random.permutation(found.forward), self._random.permutation(found.backward), 0)
        for keep in control_rounds:
            control = settle(control.pairs, keep)
        for _ in range(5):
            found = settle(found.pairs, 1)
        lift = (found.cosine - control.cosine) / max(1 - control.cosine, 1e-6)
        min_lift = max(LEAST_LIFT, CHANCE_LIFT / min(len(found.forward), len(found.backward)))
        return Verdict(found.cosine, lift, float((found.forward == control.forward).mean()), min_lift)


def doubt(cosine: float) -> float:
    """How much hints count: fully, unless the vectors all but agree."""
    return min(1.0, max(0.0, 5 * (1 - cosine)))


def identical(source: list[str], target: list[str]) -> Pairs:
    rows = {word: row for row, word in enumerate(target)}
    return Pairs.of([(row, rows[word]) for row, word in enumerate(source) if word in rows])


def _alike(source: list[str], target: list[str]) -> tuple[Pairs, np.ndarray]:
    """Pairs of like spelling in order of source row, and their likeness from 0 to 1."""
    plain_source, plain_target = ([_plain(word) for word in words] for words in (source, target))
    found = dict.fromkeys(zip(*identical(source, target), strict=True), 1.0)
    for top in range(0, len(source), 512):
        words = plain_source[top : top + 512]
        scores = cdist(words, plain_target, scorer=Indel.normalized_similarity, dtype=np.float32)
        for _ in range(_ALIKE_WORDS):
            for row, column in enumerate(scores.argmax(1).tolist()):
                if words[row] and scores[row, column] > _ALIKE:
                    found.setdefault((top + row, column), (scores[row, column] - _ALIKE) / (1 - _ALIKE))
                scores[row, column] = 0
    pairs = sorted(found)
    return Pairs.of(pairs), np.array([found[pair] for pair in pairs], np.float32)


def _plain(word: str) -> str:
    """Letters without case or accents; nothing for a number, which only its twin translates."""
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
    lost: np.ndarray,
    starts: np.ndarray,
) -> None:
    height, width = block.shape
    across = ranks[left : left + width]
    for i in range(height):
        line, rank, losses = block[i], ranks[top + i], lost[starts[i] : starts[i] + width]
        for j in range(width):
            line[j] -= abs(rank - across[j]) + losses[j]
    for pair in range(np.searchsorted(rows, top), np.searchsorted(rows, top + height)):
        if left <= columns[pair] < left + width:
            block[rows[pair] - top, columns[pair] - left] += bonus[pair]
