"""Score pairs by their cross-entropy under a translation model, in one direction or in both."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mtkit.errors import DataError
from mtkit.filters.pairs.noise import Pair
from mtkit.filters.pairs.windows import SimilarityScorer, WindowScores, pairs_of
from mtkit.streams import Block

# Given sources and targets, the mean log-probability of the subwords of each target, as `Translator.score` gives it.
LogProbabilities = Callable[[list[str], list[str]], list[float]]


@dataclass
class TranslationScorer(SimilarityScorer):
    """`forward` translates column 1 into column 2, and `backward` the other way. At least one of them is given."""

    name: str
    fingerprint: str
    languages: Sequence[str]  # of the columns
    forward: LogProbabilities | None
    backward: LogProbabilities | None

    threshold = 0.01

    def similarities(self, pairs: list[Pair]) -> np.ndarray:
        """Dual conditional cross-entropy (Junczys-Dowmunt, 2018). With one direction, the inverse perplexity."""
        entropies = -np.array([score(sources, targets) for score, sources, targets in self._directions(pairs)])
        return np.exp(-(entropies.mean(0) + np.ptp(entropies, axis=0)))

    def features(self, pairs: list[Pair]) -> np.ndarray:
        """For each direction, how much more probable the source makes the target than no source does.

        Unlike the probability itself, this does not fall for every sentence from an unfamiliar domain.
        """
        return np.column_stack(
            [
                np.subtract(score(sources, targets), score([""] * len(pairs), targets))
                for score, sources, targets in self._directions(pairs)
            ]
        )

    def score_window(self, window: Block, first: bool) -> WindowScores:
        if first:
            self._check_column_order(pairs_of(window))
        return super().score_window(window, first)

    def _directions(self, pairs: list[Pair]) -> list[tuple[LogProbabilities, list[str], list[str]]]:
        left, right = ([unicodedata.normalize("NFC", pair[side]) for pair in pairs] for side in range(2))
        both = ((self.forward, left, right), (self.backward, right, left))
        return [(score, sources, targets) for score, sources, targets in both if score]

    def _check_column_order(self, pairs: list[Pair]) -> None:
        from mtkit.filters.langid.column_order import is_swapped

        source, target = self.languages
        if is_swapped(pairs, self.languages):
            raise DataError(
                f"{self.name} expects {source} in column 1 and {target} in column 2, but the input has them in the "
                f"other order; add --from {target} --to {source}"
            )
