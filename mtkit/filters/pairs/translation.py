"""Score pairs by their cross-entropy under a translation model, in one direction or in both."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mtkit.errors import DataError
from mtkit.filters.pairs.copies import is_copy
from mtkit.filters.pairs.noise import Pair
from mtkit.filters.pairs.windows import SimilarityScorer, WindowScores, block_of, pairs_of
from mtkit.streams import Block

# Given sources and targets, the mean log-probability of the subwords of each target, as `Translator.score` gives it.
LogProbabilities = Callable[[list[str], list[str]], list[float]]
_MIN_LOG_PROBABILITY = -10.0  # about that of a random subword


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
        log_probabilities = self._log_probabilities(pairs)
        return np.exp(log_probabilities.mean(1) - np.ptp(log_probabilities, axis=1))

    def features(self, pairs: list[Pair]) -> np.ndarray:
        """The mean log-probability in each direction. A model finds copying easy, so a copy gets the minimum."""
        features = np.maximum(self._log_probabilities(pairs), _MIN_LOG_PROBABILITY)
        features[is_copy(block_of(pairs))] = _MIN_LOG_PROBABILITY
        return features

    def score_window(self, window: Block, first: bool) -> WindowScores:
        if first:
            self._check_column_order(pairs_of(window))
        return super().score_window(window, first)

    def _log_probabilities(self, pairs: list[Pair]) -> np.ndarray:
        """A row for each pair, and a column for each direction."""
        left, right = ([unicodedata.normalize("NFC", pair[side]) for pair in pairs] for side in range(2))
        both = ((self.forward, left, right), (self.backward, right, left))
        return np.column_stack([score(sources, targets) for score, sources, targets in both if score])

    def _check_column_order(self, pairs: list[Pair]) -> None:
        from mtkit.filters.langid.column_order import is_swapped

        source, target = self.languages
        if is_swapped(pairs, self.languages):
            raise DataError(
                f"{self.name} expects {source} in column 1 and {target} in column 2, but the input has them in the "
                f"other order; add --from {target} --to {source}"
            )
