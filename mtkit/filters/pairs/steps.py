"""Keep pairs by the score of any scorer, or append that score."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from mtkit.errors import UsageError
from mtkit.filters.measure import Measures
from mtkit.filters.shape import drop_missing_targets, require_pairs
from mtkit.streams import Block, Filter, Outcome, Report, Transform

SCALE = 10_000  # scores are rounded to four decimals, so a printed score is exactly the one that is filtered on


class Scorer(Protocol):
    @property
    def name(self) -> str:
        """For reports."""

    @property
    def threshold(self) -> float:
        """The default minimum score of a kept pair."""

    def score(self, block: Block) -> np.ndarray:
        """From 0 to 1, for each record."""


class PrecomputedScores(NamedTuple):
    """The scores of a whole input or shard, by line."""

    name: str
    scores: np.ndarray
    threshold: float
    rules: dict[str, np.ndarray]  # for each of the scorer's rules, a mask of the lines that break it
    first_line: int = 1
    rescored: int | None = None  # for a cascade, the number of pairs that its second stage scored

    def score(self, block: Block) -> np.ndarray:
        return self.scores[lines_of(block, self.first_line)]

    def violations(self, block: Block) -> dict[str, np.ndarray]:
        return {rule: lines[lines_of(block, self.first_line)] for rule, lines in self.rules.items()}


def report_rescoring(scorer: Scorer, report: Report) -> None:
    if isinstance(scorer, PrecomputedScores) and scorer.rescored is not None:
        report.details["rescored"] = scorer.rescored
        report.notes.append(f"{scorer.rescored:,} doubtful pairs were scored again with the slower models")


def lines_of(block: Block, first_line: int = 1) -> slice:
    return slice(block.first_line - first_line, block.first_line - first_line + len(block))


def integer_scores(scorer: Scorer, block: Block) -> np.ndarray:
    """Scores as integers up to SCALE, or -1 where a side is empty."""
    measures = Measures(block)
    has_both_sides = measures.by_record(measures.tokens).all(1)
    return np.where(has_both_sides, np.rint(scorer.score(block) * SCALE), -1).astype(np.int16)


@dataclass
class PairFilter(Filter):
    scorer: Scorer = field(repr=False)
    threshold: float | None = None  # by default, the scorer's

    def __post_init__(self) -> None:
        self.threshold = self._min_score = self.scorer.threshold if self.threshold is None else self.threshold
        if not 0 <= self._min_score <= 1:
            raise UsageError(f"the threshold is a score from 0 to 1, not {self.threshold}")

    def start(self, columns: int) -> None:
        require_pairs(columns, "scoring")

    def work(self, block: Block, outcome: Outcome) -> None:
        scores = integer_scores(self.scorer, block)
        drop_missing_targets(block, outcome)
        outcome.drop(scores < 0, "empty")
        low = self._is_low(block, scores)
        if isinstance(self.scorer, PrecomputedScores):
            for rule, violations in self.scorer.violations(block).items():
                outcome.drop(low & violations, rule)
        outcome.drop(low, "low-score")

    def settings(self) -> dict[str, Any]:
        return {"scorer": self.scorer.name, **super().settings()}

    def _is_low(self, block: Block, scores: np.ndarray) -> np.ndarray:
        return scores / SCALE < self._min_score

    def finish(self, report: Report) -> None:
        report_rescoring(self.scorer, report)
        if report.read >= 20 and report.dropped["low-score"] > 0.8 * report.read:
            report.notes.append(f"most of the input was dropped; check that the columns suit {self.scorer.name}")


@dataclass
class PairScores(Transform):
    """Append each pair's score as a last column."""

    scorer: Scorer = field(repr=False)

    def start(self, columns: int) -> None:
        require_pairs(columns, "scoring")
        self._endings = np.array([b"\t%.4f\n" % (value / SCALE) for value in range(SCALE + 1)], object)

    def settings(self) -> dict[str, Any]:
        return {"scorer": self.scorer.name}

    def finish(self, report: Report) -> None:
        report_rescoring(self.scorer, report)

    def apply(self, block: Block) -> bytes:
        parts = [b""] * (2 * len(block))
        parts[::2] = block.data.split(b"\n")[:-1]
        parts[1::2] = self._endings[np.maximum(integer_scores(self.scorer, block), 0)].tolist()
        for short in np.flatnonzero(block.widths < block.columns).tolist():  # or the score would be read as the target
            parts[2 * short] += b"\t" * (block.columns - block.widths[short])
        return b"".join(parts)
