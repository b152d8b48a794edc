"""Where a run stands in its budget: the next step's rate, and when to validate, save and stop."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

from mtkit.errors import DataError
from mtkit.models.config import Settings
from mtkit.streams.files import write_text
from mtkit.training.job import Budget

DECAY_SHARE = 0.6  # the last part of the budget, over which the linear schedule falls to zero
VALIDATIONS = 5  # in a short run; a long one validates every MOST_STEPS
FEWEST_STEPS, MOST_STEPS = 200, 2000
BLENDS = (1.0, 0.9, 0.8, 0.7, 0.6, 0.5, 0.35)  # shares of the new weights, beside the parent's, to choose from
LEAVING = 2.0  # seconds, for moving the export into place and for the exit
# Shares of a fine-tuning job's time limit. Training is promised 70%, and gets a little more as a margin.
TRAINING_SHARE, VERDICT_SHARE, SCORING_SHARE = 0.72, 0.1, 0.015


@dataclass
class TrainerState:
    """What a resumed run must know beside the checkpoint of `step`."""

    began: float  # seconds of the budget that were spent before the first step
    step: int = 0
    rate: float = 0.0  # of the last update
    validated: list[int] = field(default_factory=list)  # steps
    scores: list[float] = field(default_factory=list)
    parent_scores: tuple[float, float | None] | None = None
    training_seconds: float = 0.0  # spent in steps
    sample_sizes: list[int] = field(default_factory=list)  # of the dev sets, if they are sampled to save time

    @classmethod
    def load(cls, path: Path) -> "TrainerState":
        try:
            return cls(**json.loads(path.read_bytes()))
        except (ValueError, TypeError) as error:
            raise DataError(f"{path} is damaged ({error}); restore it, or train into a new folder") from None

    def save(self, path: Path) -> None:
        write_text(path, json.dumps(asdict(self)))

    def best(self) -> list[int]:
        """The first step that reached the highest score, if any was validated."""
        return [self.validated[self.scores.index(max(self.scores))]] if self.scores else []


@dataclass
class Schedule:
    settings: Settings
    budget: Budget
    record: TrainerState
    dev_tokens: int
    costs: dict[str, float] = field(default_factory=dict)  # seconds, as last measured
    saved: float = field(default_factory=time.monotonic)
    # A large model takes long to score, so fine-tuning under a time limit rations the time for all but training.
    rationed: bool = False

    @contextmanager
    def timing(self, what: str) -> Iterator[None]:
        started = time.monotonic()
        yield
        self.costs[what] = time.monotonic() - started
        if what == "step":
            self.record.training_seconds += self.costs[what]
        if what == "save":
            self.saved = time.monotonic()

    def rate(self) -> float:
        settings, step = self.settings, self.record.step + 1
        if step <= settings.warmup_steps:
            return settings.learning_rate * step / settings.warmup_steps
        shapes = {
            "inverse-sqrt": (max(settings.warmup_steps, 1) / step) ** 0.5,
            "linear": min(1.0, max(0.0, 1 - self.used()) / DECAY_SHARE),
            "constant": 1.0,
        }
        return settings.learning_rate * shapes[settings.schedule]

    def used(self) -> float:
        """The share of the budget that is gone, with the time for the last save, validation and export set aside."""
        budget, record = self.budget, self.record
        shares = [record.step / budget.steps] if budget.steps else []
        if budget.seconds:
            room = budget.seconds - record.began - self._ending_time(budget.seconds)
            shares.append((budget.spent() - record.began) / room if room > 0 else 1.0)
        return max(shares, default=0.0)

    def over(self) -> bool:
        return (self.record.step > 0 and self.used() >= 1) or self.should_stop_early()

    def should_stop_early(self) -> bool:
        misses = sum(step > best for best in self.record.best() for step in self.record.validated)
        return 0 < self.settings.patience <= misses

    def validation_due(self) -> bool:
        record, used = self.record, self.used()
        if self.rationed and not self._validation_affordable(used):
            return False
        since = record.step - max(record.validated, default=0)
        if self.settings.validate_every:
            return since >= self.settings.validate_every and used < 1 and self.scoring_fits()
        at_mark = since >= FEWEST_STEPS and used * VALIDATIONS >= len(record.validated) + 1
        # One just before the end would only repeat the final one.
        return (at_mark or since >= MOST_STEPS) and used < 0.95 and self.scoring_fits()

    def scoring_fits(self) -> bool:
        seconds = self.budget.seconds
        fits = not seconds or self._scoring_time() < min(seconds / 3, seconds - self.budget.spent())
        return fits and self.dev_tokens > 0

    def blend_fits(self) -> bool:
        """Is there time to try one more blend?"""
        if not self.rationed:
            return self.scoring_fits()
        left = (self.budget.seconds or 0) - self.budget.spent()
        return left > self._trial_time() + self._delivery_time() + self._verdict_time()

    def save_due(self) -> bool:
        return time.monotonic() - self.saved > max(5, 200 * self.costs.get("save", 0))

    def _ending_time(self, seconds: float) -> float:
        """The time to set aside for all that follows the last step."""
        step = self.costs.get("step", 0.0)
        blends = len(BLENDS) if self.settings.keep_gain else int(self.settings.blend < 1)
        trials = blends + int(self.settings.average_checkpoints > 1)  # each is exported and scored
        if self.rationed:
            wanted = self._scoring_time() + trials * self._trial_time() + self._verdict_time()
            return self._finishing_time() + min(wanted, self._spare_time())
        # An export reads each checkpoint that it averages, and the best one may need a second.
        save = self.costs.get("save", 0.0)
        exports = (2 + trials) * self.costs.get("export", 0.0) + self.settings.average_checkpoints * save
        scoring = self._scoring_time() if self._scoring_time() < seconds / 3 else 0.0
        return (
            LEAVING + 2 * step + exports + min((1.5 + trials + self.budget.reserved_validations) * scoring, seconds / 2)
        )

    def _validation_affordable(self, used: float) -> bool:
        """Validations are spread over the run, in the time that the last scoring, two blends and the verdict leave."""
        cost, count = self.costs.get("save", 0.0) + self._trial_time(), len(self.record.validated)
        reserved = self._scoring_time() + 2 * self._trial_time() + self._verdict_time()
        return (count + 1) * cost <= used * (self._spare_time() - reserved + count * cost)

    def _spare_time(self) -> float:
        """What can still be spent on scoring, if training is to get its share."""
        overhead = self.budget.spent() - self.record.training_seconds
        return max(0.0, (1 - TRAINING_SHARE) * (self.budget.seconds or 0) - overhead - self._finishing_time())

    def _finishing_time(self) -> float:
        """For the step under way, its checkpoint and export, and the delivery."""
        return sum(self.costs.get(what, 0.0) for what in ("step", "save", "export")) + self._delivery_time()

    def _delivery_time(self) -> float:
        return 2 * self.costs.get("export", 0.0) + LEAVING

    def _trial_time(self) -> float:
        return self.costs.get("export", 0.0) + self._scoring_time()

    def _verdict_time(self) -> float:
        return min(self.budget.reserved_validations * self._scoring_time(), VERDICT_SHARE * (self.budget.seconds or 0))

    def _scoring_time(self) -> float:
        """Until it is measured: decoding the dev set costs less than training on as many tokens."""
        steps = self.dev_tokens / (self.settings.batch_tokens * self.settings.accumulate)
        return self.costs.get("score", 0.3 + steps * self.costs.get("step", 0))
