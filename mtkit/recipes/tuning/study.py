"""The folder of a search: `trials.json`, from which it resumes, a ranked table, and the config."""

import json
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from mtkit.errors import DataError, UsageError
from mtkit.evaluation.tables import aligned
from mtkit.recipes.tuning.trial import Length, Trial
from mtkit.streams.files import write_text

FORMAT = 1
RECORD, TABLE, CONFIG, WORK = "trials.json", "ranking.txt", "best.toml", "work"
_ELSEWHERE = "give -o a new folder, or delete this one"


@dataclass
class StudyState:
    folder: Path
    job: dict[str, Any]  # what makes two commands the same search
    length: Length  # of a trial
    space: dict[str, Any]
    metric: str
    seconds: float = 0.0  # spent, over all runs
    trials: list[Trial] = field(default_factory=list)
    finals: list[Trial] = field(default_factory=list)
    verdict: dict[str, Any] = field(default_factory=dict)

    @staticmethod
    def check_folder(folder: Path) -> None:
        if folder.exists() and not folder.is_dir():
            raise UsageError(f"{folder} is a file; give -o a new folder")
        if folder.exists() and not (folder / RECORD).exists():
            names = (entry.name for entry in folder.iterdir())
            if not all(name == WORK or re.match(r"\.part-[0-9a-f]{8}-", name) for name in names):
                raise UsageError(f"{folder} holds other files and no search; give -o a new or empty folder")

    @staticmethod
    def load(folder: Path) -> "StudyState | None":
        if not (folder / RECORD).exists():
            return None
        try:
            stored = json.loads((folder / RECORD).read_bytes())
            if stored.pop("format") != FORMAT:
                raise DataError(f"{folder / RECORD} comes from another version of mtkit; {_ELSEWHERE}")
            stored["length"] = Length(**stored["length"])
            for name in ("trials", "finals"):
                stored[name] = sorted((Trial(**trial) for trial in stored[name]), key=lambda trial: trial.number)
            state = StudyState(folder, **stored)
            state.job = dict(state.job)
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise DataError(f"{folder / RECORD} is damaged ({error}); {_ELSEWHERE}") from None
        return state

    def require_job(self, job: dict[str, Any]) -> None:
        if differing := [name for name, value in json.loads(json.dumps(job)).items() if self.job.get(name) != value]:
            raise UsageError(
                f"{self.folder} holds a different search (it differs in {', '.join(differing)}); {_ELSEWHERE}"
            )

    def ranked(self) -> list[Trial]:
        """Best first; the earlier trial wins a tie."""
        return sorted(self.trials, key=lambda trial: (trial.score is None, -(trial.score or 0), trial.number))

    def save(self) -> None:
        stored = {"format": FORMAT, **asdict(self), "trials": [asdict(trial) for trial in self.ranked()]}
        del stored["folder"]
        write_text(self.folder / RECORD, json.dumps(stored, indent=1) + "\n")
        write_text(self.folder / TABLE, "".join(f"{line}\n" for line in self.table()))

    def table(self, most: int | None = None) -> list[str]:
        rows = [["rank", "trial", f"dev {self.metric}", "steps", "seconds", "changes"]]
        named = [(str(rank), trial) for rank, trial in enumerate(self.ranked()[:most], 1)]
        for rank, trial in [*named, *(("final", trial) for trial in self.finals)]:
            changes = " ".join(f"{name}={json.dumps(value)}" for name, value in trial.changes.items())
            score = trial.state if trial.score is None else f"{trial.score:.2f}"
            rows.append(
                [rank, str(trial.number), score, str(trial.steps), f"{trial.seconds:.0f}", changes or "(start)"]
            )
        return list(aligned(rows))

    def write_config(self, trial: Trial, remarks: list[str]) -> None:
        lines = [f"# {remark}" for remark in remarks]
        lines += [f"{name} = {json.dumps(value)}" for name, value in trial.config.items()]
        write_text(self.folder / CONFIG, "\n".join(lines) + "\n")
