"""A cascade: the fast classifier scores every pair, and neural models score again only those that it doubts."""

from collections.abc import Sequence

import numpy as np

from mtkit.errors import DataError, UsageError
from mtkit.filters.pairs.classifier import sigmoid
from mtkit.filters.pairs.model import PairModel
from mtkit.filters.pairs.rescoring import DOUBT, FeatureModel, is_doubtful, rescoring_features
from mtkit.filters.pairs.windows import WindowScorer, WindowScores, pairs_of
from mtkit.streams import Block


class Cascade(WindowScorer):
    """Both stages estimate the same probability, so their scores can be ranked together.

    `feature_models` are those that the pair model was trained with, in any order.
    """

    is_cascade = True

    def __init__(
        self, model: PairModel, feature_models: Sequence[FeatureModel], doubt: tuple[float, float] = DOUBT
    ) -> None:
        assert model.rescorer is not None
        if not 0 <= doubt[0] <= doubt[1] <= 1:
            raise UsageError("--doubt takes a lower and a higher score from 0 to 1, such as 0.01,0.9")
        self.name, self.threshold = model.name, model.threshold
        self._model, self._classifier, self._doubt = model, model.rescorer.classifier, doubt
        by_fingerprint = {found.fingerprint: found for found in feature_models}
        for record in model.rescorer.models:
            if record.fingerprint not in by_fingerprint:
                raise DataError(
                    f"{model.name} was trained with {record.name}, which has changed or is not the model given; "
                    "name the original with --with, or run pair-train again"
                )
        self._feature_models = [by_fingerprint[record.fingerprint] for record in model.rescorer.models]

    def score_window(self, window: Block, first: bool) -> WindowScores:
        log_odds = self._model.log_odds(window)
        doubtful = np.flatnonzero(is_doubtful(log_odds, self._doubt))
        if len(doubtful):
            pairs = pairs_of(window)
            rows = rescoring_features(log_odds[doubtful], [pairs[index] for index in doubtful], self._feature_models)
            if rows.shape[1] + 1 != len(self._classifier.weights):  # the compiled loop does not check this
                raise DataError(f"{self.name} is damaged; make it again with `mtkit pair-train`")
            log_odds[doubtful] = self._classifier.log_odds(rows)
        return WindowScores(sigmoid(log_odds.astype(np.float64)), np.zeros(len(window), bool), len(doubtful))
