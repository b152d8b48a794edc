"""Score systems on a test set, with intervals, paired tests and the unseen part apart."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from mtkit.errors import DataError, UsageError
from mtkit.evaluation import significance
from mtkit.evaluation.metrics import Bleu, Chrf, Metric, Ter, Text
from mtkit.evaluation.texts import Named, check_lengths


@dataclass(frozen=True)
class Resampling:
    """Which intervals and significance tests to compute. The paired bootstrap also gives intervals."""

    confidence: bool = False
    paired: Literal["bs", "ar"] | None = None
    samples: int | None = None
    seed: int = significance.SEED

    def settings(self) -> dict[str, int]:
        """The fields that this adds to a signature."""
        used = {"bs": self.confidence or self.paired == "bs", "ar": self.paired == "ar"}
        sizes = {test: self.samples or usual for test, usual in significance.SAMPLES.items() if used[test]}
        return {**sizes, "seed": self.seed} if sizes else {}


@dataclass
class Result:
    """One metric on one system."""

    metric: Metric
    rows: np.ndarray = field(repr=False)  # (lines, counts)
    signature: str
    mean: float | None = None  # of the resampled scores
    ci: float | None = None  # half the width of the 95% interval
    p_value: float | None = None  # against the first system

    @property
    def score(self) -> float:
        return self.metric.corpus_score(self.rows).score

    @property
    def significant(self) -> bool:
        return self.p_value is not None and self.p_value < significance.LEVEL

    def sentences(self) -> list[float]:
        return self.metric.sentence_scores(self.rows)

    def subset(self, chosen: np.ndarray) -> float | None:
        """The score of the lines that a mask chooses, if there are any."""
        return self.metric.corpus_score(self.rows[chosen]).score if chosen.any() else None

    def details(self) -> dict[str, Any]:
        estimates = {"mean": self.mean, "ci": self.ci, "p_value": self.p_value}
        return {
            "metric": self.metric.label,
            "signature": self.signature,
            **self.metric.details(self.metric.corpus_score(self.rows)),
            **{name: value for name, value in estimates.items() if value is not None},
        }


@dataclass
class System:
    name: str
    lines: Text = field(repr=False)
    results: dict[str, Result]  # by metric: bleu, chrf, ter, comet
    wrong_language: float | None = None  # a share of the lines
    kept: dict[str, tuple[int, int]] = field(default_factory=dict)  # by kind of span: (kept, in the source)


def score_systems(
    systems: Sequence[Named],
    references: Sequence[Named],
    metrics: Sequence[Metric] | None = None,
    resampling: Resampling | None = None,
) -> list[System]:
    """Score each (name, lines) against all the references. The first system is the baseline of paired tests."""
    resampling = resampling or Resampling()
    if not systems:
        raise DataError("scoring needs a system")
    if resampling.paired and len(systems) < 2:
        raise UsageError("a paired test compares systems; name at least two, the baseline first")
    if references:
        check_lengths(references[0], [*references[1:], *systems])
    scored = [System(name, lines, {}) for name, lines in systems]
    for metric in metrics or [Bleu(), Chrf(), Ter()]:
        rows = metric.statistics([lines for _, lines in systems], [lines for _, lines in references])
        signature = metric.signature(len(references), **resampling.settings())
        results = [Result(metric, system_rows, signature) for system_rows in rows]
        _add_significance(metric, rows, results, resampling)
        for system, result in zip(scored, results, strict=True):
            system.results[metric.key] = result
    return scored


def bleu_warnings(systems: Sequence[System], references: Sequence[Named]) -> Iterator[str]:
    """Why BLEU is 0 or means nothing, where the cause is that lines are too short to hold a 4-gram."""
    bleu = systems[0].results["bleu"].metric
    assert isinstance(bleu, Bleu)
    advice = "use chrF for such short lines"
    if not any(bleu.has_4grams(reference.lines) for reference in references):
        yield f"no reference line has four tokens, so no 4-gram can match and BLEU is 0 or too low; {advice}"
        return
    for system in systems:
        if not bleu.has_4grams(system.lines):
            yield f"no line of {system.name} has four tokens, so it has no 4-gram and its BLEU is 0; {advice}"


def _add_significance(metric: Metric, rows: np.ndarray, results: list[Result], resampling: Resampling) -> None:
    settings, p_values = resampling.settings(), []
    if "bs" in settings:
        resampled = significance.bootstrap(metric, rows, settings["bs"], resampling.seed)
        for result, scores in zip(results, resampled, strict=True):
            result.mean, result.ci = significance.interval(scores)
    if resampling.paired == "bs":
        p_values = significance.paired_bootstrap(metric, rows, resampled)
    elif resampling.paired == "ar":
        p_values = significance.approximate_randomisation(metric, rows, settings["ar"], resampling.seed)
    for result, p_value in zip(results[1:], p_values, strict=False):
        result.p_value = p_value
