"""COMET as a metric. A line's row is its score and a count of 1, so any sum of rows gives a mean."""

from collections.abc import Iterator, Sequence

import numpy as np
from sacrebleu.metrics.base import Score

from mtkit.evaluation.metrics import Metric, Text
from mtkit.external.comet.environment import ENVIRONMENT
from mtkit.external.comet.model import CometModel


class Comet(Metric):
    """On the model's own scale, which is about 0 to 1. With several references, a line gets their mean score."""

    key = "comet"
    label = "COMET"
    decimals = 4
    best = 1

    def __init__(self, model: CometModel, sources: Text) -> None:
        self.model = model
        self.sources = sources
        self._truncated_lines: list[int] = []

    def statistics(self, systems: Sequence[Text], references: Sequence[Text]) -> np.ndarray:
        with self.model:
            scores, truncated = self.model.score(self.sources, systems, references)
        self._truncated_lines = np.flatnonzero(truncated.any((0, 1))).tolist()
        counted = np.ones(scores.shape[1:], bool)
        if len(counted) > 1:  # an empty reference does not count where the line has another
            counted = np.array([[bool(line.strip()) for line in reference] for reference in references])
            counted |= ~counted.any(0)
        means = scores.mean(1, where=counted)
        return np.dstack([means, np.ones_like(means)])

    def score(self, counts: Sequence[float] | np.ndarray) -> Score:
        return Score(self.label, float(counts[0]) / float(counts[1]))

    def signature(self, references: int, **tests: int) -> str:
        used = references if self.model.info.uses_reference else 0
        fields = {"nrefs": used, **tests, **self.model.signature_fields(), "version": ENVIRONMENT.version}
        return "|".join(f"{name}:{value}" for name, value in fields.items())

    def warnings(self) -> Iterator[str]:
        """About the texts of the last call of `statistics`."""
        if lines := self._truncated_lines:
            yield (
                f"COMET read only the start of {len(lines):,} long line(s), first at line {lines[0] + 1:,}; "
                "score sentences or short paragraphs"
            )
