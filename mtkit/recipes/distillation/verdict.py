"""Teacher and student side by side: quality, speed and size."""

import json
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

from mtkit.evaluation.metrics import corpus_score
from mtkit.evaluation.significance import LEVEL
from mtkit.evaluation.tables import aligned
from mtkit.external.comet.model import CometModel
from mtkit.inference.options import SearchOptions
from mtkit.inference.translator import Translator
from mtkit.models.folder import ModelFolder, files_in
from mtkit.recipes.comparison import (
    METRIC_NAMES,
    VERDICT_FILE,
    comet_metrics,
    default_metrics,
    p_value_cell,
    paired_scores,
    score_cell,
)
from mtkit.recipes.distillation.teacher import Translated
from mtkit.recipes.job import is_temporary
from mtkit.streams import stored
from mtkit.streams.files import write_text

BEAMS = (SearchOptions.beam, 2, 1)  # the student's default is the smallest that loses almost nothing
MAX_SEARCH_LOSS = 0.015  # as a share of the score with the usual beam: 0.6 BLEU at 40


@dataclass(frozen=True)
class Quality:
    """One metric. Without references, the student is scored against the teacher, who then has no score."""

    metric: str
    teacher: float | None
    student: float
    p_value: float | None
    signature: str
    set: str = "dev"

    @property
    def change(self) -> float | None:
        return None if self.teacher is None else self.student - self.teacher

    @property
    def significant(self) -> bool:
        return self.p_value is not None and self.p_value < LEVEL

    def row(self) -> list[str]:
        name, student = METRIC_NAMES[self.metric], score_cell(self.metric, self.student)
        if self.teacher is None or self.p_value is None:
            return [f"{name} against the teacher", "-", student, "", ""]
        change = score_cell(self.metric, self.student - self.teacher, "+")
        return [name, score_cell(self.metric, self.teacher), student, change, p_value_cell(self.p_value)]


@dataclass(frozen=True)
class Cost:
    """What one model takes to translate, with its default search."""

    beam: int
    lines_per_second: float
    megabytes: float | None  # of the files that translating reads; None for a model on a server


@dataclass(frozen=True)
class TrainingText:
    """What the student learnt from."""

    teacher_beam: int
    translated: int  # lines of the input
    dropped: dict[str, int]  # of those, by reason
    recombined: int  # further pairs, after their own bad translations were dropped


@dataclass(frozen=True)
class StudentVerdict:
    comparisons: list[Quality]  # the first is by the student's validation metric
    teacher: Cost
    student: Cost
    lines: int  # that were scored
    total_lines: int  # in the dev set; more than `lines` if the time limit allowed only a sample
    threads: int
    greedy_loss: float  # the student's score with beam search, less that with greedy search
    folder_megabytes: float  # with the weights that only fine-tuning reads
    text: TrainingText

    @property
    def speedup(self) -> float:
        return self.student.lines_per_second / self.teacher.lines_per_second

    @property
    def against(self) -> str:
        """What the translations were scored against."""
        return "teacher" if self.comparisons[0].teacher is None else "references"

    def conclusion(self) -> str:
        first = self.comparisons[0]
        metric = METRIC_NAMES[first.metric]
        if first.change is None:
            quality = f"The student scores {first.student:.1f} {metric} against its teacher's translations."
        elif first.significant:
            state = "better" if first.change > 0 else "worse"
            quality = f"The student is {state} than its teacher ({first.change:+.1f} {metric})."
        else:
            quality = f"The student does not differ significantly from its teacher ({first.change:+.1f} {metric})."
        speed = f"{self.speedup:.1f} times as fast" if self.speedup >= 1 else f"{1 / self.speedup:.1f} times slower"
        return f"{quality} It is {speed}, and its folder has {self.folder_megabytes:.1f} MB."

    def as_text(self) -> str:
        costs = self.teacher, self.student
        sizes = ["-" if cost.megabytes is None else f"{cost.megabytes:,.1f}" for cost in costs]
        rows = [
            ["", "teacher", "student", "change", "p"],
            *(comparison.row() for comparison in self.comparisons),
            ["lines a second", *(f"{cost.lines_per_second:,.1f}" for cost in costs), f"{self.speedup:.1f} times", ""],
            ["MB to translate with", *sizes, "", ""],
            ["beam", *(str(cost.beam) for cost in costs), "", ""],
        ]
        return "\n".join([*aligned(rows), "", *self._notes(), self.conclusion()])

    def as_json(self) -> dict[str, Any]:
        comparisons = [asdict(c) | {"change": c.change, "significant": c.significant} for c in self.comparisons]
        outcome = {"against": self.against, "speedup": self.speedup, "conclusion": self.conclusion()}
        return asdict(self) | outcome | {"comparisons": comparisons}

    def save(self, folder: ModelFolder) -> None:
        write_text(folder.path / VERDICT_FILE, json.dumps(self.as_json(), indent=2) + "\n")

    @classmethod
    def load(cls, folder: ModelFolder) -> "StudentVerdict":
        return stored.load(cls, folder.path / VERDICT_FILE, remedy="the student still translates without it")

    def _notes(self) -> list[str]:
        lines = f"{self.lines:,}" if self.lines == self.total_lines else f"{self.lines:,} of {self.total_lines:,}"
        where = "The student ran" if self.teacher.megabytes is None else "Both ran"
        notes = [f"Measured on {lines} dev lines. {where} on {self.threads} thread(s)."]
        if self.against == "teacher":
            notes.append(
                "These lines were held out of the input, and the scores show how closely the student copies its "
                "teacher, not how good either is. Add --dev to score both against references."
            )
        else:
            notes.append(f"* marks p < {LEVEL} in a paired bootstrap. The dev set also chose the student's checkpoint.")
        metric = METRIC_NAMES[self.comparisons[0].metric]
        default = "greedy search" if self.student.beam == 1 else f"a beam of {self.student.beam}"
        loss = f"{self.greedy_loss:.1f} {metric}" if self.greedy_loss >= 0.05 else "nothing"
        notes.append(
            f"The student loses {loss} with greedy search, so its default is {default}; --beam overrides that."
        )
        return notes


class TeacherOnDev(NamedTuple):
    sources: Sequence[str]  # those that there was time for
    translations: Sequence[str]
    timing: Translated
    cost: Cost


def compare_with_teacher(
    student: Translator,
    teacher: TeacherOnDev,
    references: Sequence[str] | None,
    total_lines: int,
    text: TrainingText,
    comet: CometModel | None = None,
) -> StudentVerdict:
    """Also chooses the student's default search. Without `references`, the teacher's translations take their place."""
    manifest, targets = student.folder.manifest, references or teacher.translations
    runs = {beam: _timed(student, teacher, beam) for beam in BEAMS}
    scores = {
        beam: corpus_score(manifest.config.metric, translations, targets, manifest.languages[1])
        for beam, (translations, _) in runs.items()
    }
    beam = min(beam for beam in BEAMS if scores[beam] >= (1 - MAX_SEARCH_LOSS) * scores[SearchOptions.beam])
    translations, speed = runs[beam]
    comparisons = []
    metrics = default_metrics(manifest) + comet_metrics(comet, teacher.sources)
    for score in paired_scores(teacher.translations, translations, targets, metrics):
        is_reference_free = comet and score.metric == "comet" and not comet.info.uses_reference
        baseline, p_value = (score.baseline, score.p_value) if references or is_reference_free else (None, None)
        comparisons.append(Quality(score.metric, baseline, score.new, p_value, score.signature))
    folder = student.folder
    entries = [entry for entry in folder.path.iterdir() if entry != folder.work and not is_temporary(entry)]
    return StudentVerdict(
        comparisons=comparisons,
        teacher=teacher.cost,
        student=Cost(beam, speed, megabytes_to_translate(folder)),
        lines=len(teacher.sources),
        total_lines=total_lines,
        threads=teacher.timing.threads,
        greedy_loss=scores[SearchOptions.beam] - scores[1],
        folder_megabytes=_megabytes(entries),
        text=text,
    )


def megabytes_to_translate(folder: ModelFolder) -> float:
    """The files that translating on a CPU reads. A folder may also hold weights for training."""
    artifact = folder.manifest.artifact_for("int8")
    return _megabytes(
        [folder.preprocessing, folder.shortlist, folder.phrase, *([folder.path / artifact.path] if artifact else [])]
    )


def _timed(student: Translator, teacher: TeacherOnDev, beam: int) -> tuple[list[str], float]:
    """The student's translations, and its lines a second on the lines that the teacher was timed on."""
    untimed = teacher.timing.lines - teacher.timing.timed_lines
    first = student.translate(teacher.sources[:untimed], beam=beam)
    started = time.monotonic()
    others = student.translate(teacher.sources[untimed:], beam=beam)
    return first + others, len(others) / (time.monotonic() - started)


def _megabytes(paths: Sequence[Path]) -> float:
    return sum(file.stat().st_size for path in paths for file in files_in(path)) / 1e6
