"""The learning rate schedule and the time budget: when to validate, save a checkpoint and stop."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

from mtkit.models.config import Settings
from mtkit.streams import stored
from mtkit.streams.files import write_text
from mtkit.training.job import Budget

DECAY_SHARE = 0.6  # the last part of the budget, over which the linear schedule decays to zero
VALIDATIONS = 5  # in a short run; a long one validates every MAX_VALIDATION_INTERVAL
MIN_VALIDATION_INTERVAL, MAX_VALIDATION_INTERVAL = 200, 2000
BLENDS = (1.0, 0.9, 0.8, 0.7, 0.6, 0.5, 0.35)  # candidate weights of the new model when interpolating with the parent
EXIT_SECONDS = 2.0  # seconds reserved for moving the final model into its folder and exiting

# Fractions of a fine-tuning job's time limit.
TRAINING_SHARE = 0.72  # the manual promises 70%; the rest is a margin
COMPARISON_SHARE = 0.1  # for comparing the new model with its parent
SCORING_SHARE = 0.015  # for one validation


@dataclass
class TrainerState:
    """The content of record.json: what a resumed run needs in addition to the checkpoint of `step`."""

    began: float  # seconds of the budget that were spent before the first step
    step: int = 0
    rate: float = 0.0  # the learning rate of the last update
    validated: list[int] = field(default_factory=list)  # steps
    scores: list[float] = field(default_factory=list)
    parent_scores: tuple[float, float | None] | None = None
    training_seconds: float = 0.0  # spent in steps
    sample_sizes: list[int] = field(default_factory=list)  # of the dev sets, if they are sampled to save time

    @classmethod
    def load(cls, path: Path) -> "TrainerState":
        return stored.load(cls, path, remedy="restore it, or train into a new folder")

    def save(self, path: Path) -> None:
        write_text(path, json.dumps(asdict(self)))

    def best(self) -> list[int]:
        """The first step that reached the highest score, if any was validated."""
        return [self.validated[self.scores.index(max(self.scores))]] if self.scores else []


@dataclass
class Schedule:
    settings: Settings
    budget: Budget
    state: TrainerState
    dev_tokens: int
    costs: dict[str, float] = field(default_factory=dict)  # seconds, as last measured
    last_saved: float = field(default_factory=time.monotonic)
    # Validating a large model is slow, so fine-tuning under a time limit caps the time for everything but training.
    limit_overhead: bool = False

    @contextmanager
    def timing(self, phase: str) -> Iterator[None]:
        started = time.monotonic()
        yield
        self.costs[phase] = time.monotonic() - started
        if phase in ("step", "wait"):  # the host waits for the steps that it has queued on a GPU
            self.state.training_seconds += self.costs[phase]
        if phase == "save":
            self.last_saved = time.monotonic()

    def learning_rate(self) -> float:
        settings, step = self.settings, self.state.step + 1
        if step <= settings.warmup_steps:
            return settings.learning_rate * step / settings.warmup_steps
        if settings.schedule == "inverse-sqrt":
            return settings.learning_rate * (max(settings.warmup_steps, 1) / step) ** 0.5
        if settings.schedule == "linear":
            return settings.learning_rate * min(1.0, max(0.0, 1 - self.progress()) / DECAY_SHARE)
        return settings.learning_rate

    def progress(self) -> float:
        """The fraction of the budget that is spent, excluding time reserved for the last validation and export."""
        budget, state = self.budget, self.state
        shares = [state.step / budget.steps] if budget.steps else []
        if budget.seconds:
            available = budget.seconds - state.began - self._ending_time(budget.seconds)
            shares.append((budget.spent() - state.began) / available if available > 0 else 1.0)
        return max(shares, default=0.0)

    def should_stop(self) -> bool:
        return (self.state.step > 0 and self.progress() >= 1) or self.should_stop_early()

    def should_stop_early(self) -> bool:
        """Early stopping: have `patience` validations passed since the best one?"""
        without_improvement = sum(step > best for best in self.state.best() for step in self.state.validated)
        return 0 < self.settings.patience <= without_improvement

    def validation_due(self) -> bool:
        state, progress = self.state, self.progress()
        if self.limit_overhead and not self._validation_affordable(progress):
            return False
        steps_since = state.step - max(state.validated, default=0)
        if self.settings.validate_every:
            return steps_since >= self.settings.validate_every and progress < 1 and self.scoring_fits()
        scheduled = steps_since >= MIN_VALIDATION_INTERVAL and progress * VALIDATIONS >= len(state.validated) + 1
        # A validation just before the end would only repeat the final one.
        return (scheduled or steps_since >= MAX_VALIDATION_INTERVAL) and progress < 0.95 and self.scoring_fits()

    def scoring_fits(self) -> bool:
        seconds = self.budget.seconds
        fits = not seconds or self._scoring_time() < min(seconds / 3, seconds - self.budget.spent())
        return fits and self.dev_tokens > 0

    def blend_fits(self) -> bool:
        """Is there time to score one more interpolation with the parent?"""
        if not self.limit_overhead:
            return self.scoring_fits()
        left = (self.budget.seconds or 0) - self.budget.spent()
        return left > self._trial_time() + self._save_final_time() + self._comparison_time()

    def save_due(self) -> bool:
        return time.monotonic() - self.last_saved > max(5, 200 * self.costs.get("save", 0))

    def _ending_time(self, seconds: float) -> float:
        """The time to reserve for everything after the last step."""
        step = self.costs.get("step", 0.0)
        trials = 0  # candidate weights, each of which is exported and scored
        if self.settings.keep_gain:
            trials += len(BLENDS)
        elif self.settings.blend < 1:
            trials += 1
        if self.settings.average_checkpoints > 1:
            trials += 1
        if self.limit_overhead:
            wanted = self._scoring_time() + trials * self._trial_time() + self._comparison_time()
            return self._finishing_time() + min(wanted, self._spare_time())
        # An export reads each checkpoint that it averages, and the best one may need a second export.
        save = self.costs.get("save", 0.0)
        exports = (2 + trials) * self.costs.get("export", 0.0) + self.settings.average_checkpoints * save
        scoring = self._scoring_time() if self._scoring_time() < seconds / 3 else 0.0
        return (
            EXIT_SECONDS
            + 2 * step
            + self.costs.get("wait", 0.0)
            + exports
            + min((1.5 + trials + self.budget.reserved_validations) * scoring, seconds / 2)
        )

    def _validation_affordable(self, progress: float) -> bool:
        """Spread validations over the time not reserved for the last one, two interpolations and the comparison."""
        cost, count = self.costs.get("save", 0.0) + self._trial_time(), len(self.state.validated)
        reserved = self._scoring_time() + 2 * self._trial_time() + self._comparison_time()
        return (count + 1) * cost <= progress * (self._spare_time() - reserved + count * cost)

    def _spare_time(self) -> float:
        """The time that validation can still take without reducing the share of training."""
        overhead = self.budget.spent() - self.state.training_seconds
        return max(0.0, (1 - TRAINING_SHARE) * (self.budget.seconds or 0) - overhead - self._finishing_time())

    def _finishing_time(self) -> float:
        """The time for the current step, its checkpoint and export, and saving the final model."""
        return sum(self.costs.get(phase, 0.0) for phase in ("step", "save", "export")) + self._save_final_time()

    def _save_final_time(self) -> float:
        return 2 * self.costs.get("export", 0.0) + EXIT_SECONDS

    def _trial_time(self) -> float:
        return self.costs.get("export", 0.0) + self._scoring_time()

    def _comparison_time(self) -> float:
        return min(
            self.budget.reserved_validations * self._scoring_time(), COMPARISON_SHARE * (self.budget.seconds or 0)
        )

    def _scoring_time(self) -> float:
        """Estimated until it is measured: decoding the dev set is cheaper than training on as many tokens."""
        steps = self.dev_tokens / (self.settings.batch_tokens * self.settings.accumulate)
        return self.costs.get("score", 0.3 + steps * self.costs.get("step", 0))
