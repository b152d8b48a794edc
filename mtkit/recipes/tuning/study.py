"""The folder of a search: `trials.json`, from which it resumes, the ranking, and the best config."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mtkit.errors import UsageError
from mtkit.evaluation.tables import aligned
from mtkit.recipes.job import USE_NEW_FOLDER, is_temporary
from mtkit.recipes.tuning.trial import Length, Trial
from mtkit.streams import stored
from mtkit.streams.files import write_text

FORMAT = 1
RECORD = "trials.json"
TABLE = "ranking.txt"
CONFIG = "best.toml"
WORK = "work"  # a killed search of mtkit 0.1.0 leaves this folder


@dataclass(kw_only=True)
class StudyState:
    """The content of trials.json."""

    format: int = FORMAT
    job: dict[str, Any]  # the identity: what makes two commands the same search
    length: Length  # of a trial
    space: dict[str, Any]
    metric: str
    seconds: float = 0.0  # spent by all runs so far
    trials: list[Trial] = field(default_factory=list)
    finals: list[Trial] = field(default_factory=list)
    verdict: dict[str, Any] = field(default_factory=dict)

    @staticmethod
    def load(folder: Path) -> "StudyState | None":
        if not (folder / RECORD).exists():
            return None
        state = stored.load(StudyState, folder / RECORD, FORMAT, USE_NEW_FOLDER)
        for trials in (state.trials, state.finals):
            trials.sort(key=lambda trial: trial.number)
        return state

    def save(self, folder: Path) -> None:
        stored.save(replace(self, trials=self.ranked()), folder / RECORD)
        write_text(folder / TABLE, "".join(f"{line}\n" for line in self.table()))

    def ranked(self) -> list[Trial]:
        """Best first; the earlier trial wins a tie."""
        return sorted(self.trials, key=lambda trial: (trial.score is None, -(trial.score or 0), trial.number))

    def table(self, max_trials: int | None = None) -> list[str]:
        rows = [["rank", "trial", f"dev {self.metric}", "steps", "seconds", "changes"]]
        rows += [_row(str(rank), trial) for rank, trial in enumerate(self.ranked()[:max_trials], 1)]
        rows += [_row("final", trial) for trial in self.finals]
        return list(aligned(rows))


def check_folder(folder: Path) -> None:
    """Refuse a folder that holds anything but a search."""
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file; give -o a new folder")
    is_new = folder.exists() and not (folder / RECORD).exists()
    if is_new and not all(entry.name == WORK or is_temporary(entry) for entry in folder.iterdir()):
        raise UsageError(f"{folder} holds other files and no search; give -o a new or empty folder")


def write_config(folder: Path, trial: Trial, comments: list[str]) -> None:
    lines = [f"# {comment}" for comment in comments]
    lines += [f"{name} = {json.dumps(value)}" for name, value in trial.config.items()]
    write_text(folder / CONFIG, "\n".join(lines) + "\n")


def _row(rank: str, trial: Trial) -> list[str]:
    changes = " ".join(f"{name}={json.dumps(value)}" for name, value in trial.changes.items())
    score = trial.state if trial.score is None else f"{trial.score:.2f}"
    return [rank, str(trial.number), score, str(trial.steps), f"{trial.seconds:.0f}", changes or "(baseline)"]
