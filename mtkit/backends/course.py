"""Where a run stands in its budget: the next step's rate, and when to validate, save and stop."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

from mtkit.backends.interface import Budget
from mtkit.backends.settings import Settings
from mtkit.errors import DataError
from mtkit.streams.files import write_text

DECAY_SHARE = 0.6  # the last part of the budget, over which the linear schedule falls to zero
VALIDATIONS = 5  # in a short run; a long one validates every MOST_STEPS
FEWEST_STEPS, MOST_STEPS = 200, 2000
BLENDS = (1.0, 0.9, 0.8, 0.7, 0.6, 0.5, 0.35)  # shares of the new weights, beside the parent's, to choose from
LEAVING = 2.0  # seconds, for moving the export into place and for the exit


@dataclass
class Record:
    """What a resumed run must know beside the checkpoint of `step`."""

    began: float  # seconds of the budget that were spent before the first step
    step: int = 0
    rate: float = 0.0  # of the last update
    validated: list[int] = field(default_factory=list)  # steps
    scores: list[float] = field(default_factory=list)
    parent_scores: tuple[float, float | None] | None = None

    @classmethod
    def load(cls, path: Path) -> "Record":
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
class Course:
    settings: Settings
    budget: Budget
    record: Record
    dev_tokens: int
    costs: dict[str, float] = field(default_factory=dict)  # seconds, as last measured
    saved: float = field(default_factory=time.monotonic)

    @contextmanager
    def timing(self, what: str) -> Iterator[None]:
        started = time.monotonic()
        yield
        self.costs[what] = time.monotonic() - started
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
            save = self.costs.get("save", 0.0)
            # An export reads each checkpoint that it averages, and the best one may need a second.
            blends = len(BLENDS) if self.settings.keep_gain else int(self.settings.blend < 1)
            trials = blends + int(self.settings.average_checkpoints > 1)  # each is exported and scored
            exports = (2 + trials) * self.costs.get("export", 0.0) + self.settings.average_checkpoints * save
            scoring = self._scoring_time() if self._scoring_time() < budget.seconds / 3 else 0.0
            ending = min(exports + (1.5 + trials + budget.afterwards) * scoring, exports + budget.seconds / 2)
            room = budget.seconds - record.began - LEAVING - 2 * self.costs.get("step", 0) - ending
            shares.append((budget.spent() - record.began) / room if room > 0 else 1.0)
        return max(shares, default=0.0)

    def over(self) -> bool:
        return (self.record.step > 0 and self.used() >= 1) or self.out_of_patience()

    def out_of_patience(self) -> bool:
        misses = sum(step > best for best in self.record.best() for step in self.record.validated)
        return 0 < self.settings.patience <= misses

    def validation_due(self) -> bool:
        record, used = self.record, self.used()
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

    def save_due(self) -> bool:
        return time.monotonic() - self.saved > max(5, 200 * self.costs.get("save", 0))

    def _scoring_time(self) -> float:
        """Until it is measured: decoding the dev set costs less than training on as many tokens."""
        steps = self.dev_tokens / (self.settings.batch_tokens * self.settings.accumulate)
        return self.costs.get("score", 0.3 + steps * self.costs.get("step", 0))
