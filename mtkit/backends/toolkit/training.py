"""The loop around a toolkit's steps: progress, checkpoints, validation, and the choice of the final weights."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mtkit.backends.decoding.search import Search
from mtkit.backends.interface import Decoding, Job, Progress
from mtkit.backends.toolkit.adapter import PARENT, WEIGHTS, Toolkit
from mtkit.backends.toolkit.course import Course, Record
from mtkit.backends.toolkit.remote import Remote, start
from mtkit.backends.toolkit.vocabulary import restore_pieces, safe_pieces
from mtkit.display.progress import say
from mtkit.errors import DataError, JobError
from mtkit.evaluation.metrics import corpus_score
from mtkit.streams.files import atomic, blaming, write_text
from mtkit.text.preprocessor import Preprocessor

RECORD, EXPORT = "record.json", "export"
LOG_EVERY = 10  # steps
DIVERGED = 70.0  # nats a token; blind guessing costs about 10


def train(toolkit: Toolkit, job: Job, report: Callable[[Progress], None]) -> None:
    place, preprocessor = toolkit.workplace(job), Preprocessor.load(job.folder.preprocessing)
    resumed = Record.load(place / RECORD) if (place / RECORD).exists() else None
    checkpoint = _checkpoint(resumed.step) if resumed else None
    if checkpoint and not (place / checkpoint).is_file():  # fairseq would start afresh without a word
        raise DataError(f"{place / checkpoint} is missing; restore it, or train into a new folder")
    _prepare(toolkit, job, preprocessor, fresh=not resumed)
    dev = _Dev(job, preprocessor)
    with start(toolkit, job, checkpoint) as remote:
        (place / PARENT).unlink(missing_ok=True)
        course = Course(job.settings, job.budget, resumed or Record(job.budget.spent()), dev.tokens)
        run = _Run(toolkit, job, report, remote, course, dev)
        run.train()
        run.finish()


def _prepare(toolkit: Toolkit, job: Job, preprocessor: Preprocessor, fresh: bool) -> None:
    place = toolkit.workplace(job)
    (place / "checkpoints").mkdir(parents=True, exist_ok=True)
    for draft in place.glob(".part-*/"):  # left by kill -9
        shutil.rmtree(draft)
    if not (place / "data").exists():
        with atomic(place / "data") as draft, blaming(place):
            draft.mkdir()
            toolkit.write_data(job, safe_pieces(preprocessor.vocabulary), draft)
    for name, text in toolkit.configuration(job).items():
        write_text(place / name, text)
    (place / PARENT).unlink(missing_ok=True)
    if job.parent and fresh:
        weights = job.parent.weights / WEIGHTS
        say("train", f"{toolkit.name} unpickles {weights}, which can run any code; use only parents that you trust")
        (place / PARENT).symlink_to(weights.absolute())


def _checkpoint(step: int) -> str:
    return f"checkpoints/step-{step}.pt"


class _Dev:
    """Scores an export by greedy search, as raw text."""

    def __init__(self, job: Job, preprocessor: Preprocessor) -> None:
        self.job, self.preprocessor = job, preprocessor
        sources = preprocessor.pieces([source for source, _ in job.dev], 0)
        self.sources = [pieces[: job.settings.max_length] or ["<unk>"] for pieces in sources]
        self.references = [target for _, target in job.dev]
        self.tokens = sum(map(len, self.sources))
        # An untrained model never ends a sentence, and need not run far past the references.
        longest = max(map(len, preprocessor.pieces(self.references, 1)), default=0)
        self.longest = min(longest + 10, job.settings.max_length + 1)

    def score(self, export: Path) -> float:
        settings = self.job.settings
        search = Search(
            export, Decoding(beam=1, device=settings.device, threads=settings.threads or None), self.longest
        )
        hypotheses = self.preprocessor.decode([found[0].pieces for found in search(self.sources, "dev")], 1)
        return corpus_score(settings.metric, hypotheses, self.references, self.job.folder.manifest.languages[1])


@dataclass
class _Run:
    toolkit: Toolkit
    job: Job
    report: Callable[[Progress], None]
    remote: Remote
    course: Course
    dev: _Dev
    recent: list[tuple[float, int, float]] = field(default_factory=list)  # loss, tokens and seconds, not yet logged

    def __post_init__(self) -> None:
        self.place, self.record = self.toolkit.workplace(self.job), self.course.record
        self.saved_step = self.record.step

    def train(self) -> None:
        course, record = self.course, self.record
        while not course.over():
            self._step()
            if "export" not in course.costs:  # learn now that the model can be exported, and how long it takes
                self._save()
                self._export([record.step])
                self._commit()
            if course.validation_due():
                self._save()
                self._export([record.step])
                score = self._score()
                record.validated.append(record.step)
                record.scores.append(score)
                self._log(score)
                self._commit()
            elif (record.step < LOG_EVERY or record.step % LOG_EVERY == 0) and not course.over():
                self._log(None)
                if course.save_due():
                    self._save()
                    self._commit()
        self._save()
        self._commit()

    def finish(self) -> None:
        """Export the mean of the last checkpoints if asked to, and else the best one."""
        record, count, folder = self.record, self.job.settings.average_checkpoints, self.job.folder
        steps = sorted({*record.validated, record.step})[-count:]
        self._export(steps)
        score = self._score() if self.course.scoring_fits() else None
        self._log(score)
        if count == 1 and score is not None and score < max(record.scores, default=0):
            steps, score = record.best(), max(record.scores)
            self._export(steps)
        with atomic(folder.weights) as weights, atomic(folder.ctranslate2) as export:
            weights.mkdir()
            (self.place / WEIGHTS).replace(weights / WEIGHTS)
            for file in (self.place / "data").glob("*.txt"):  # the vocabulary, for the toolkit's own decoder
                shutil.copy(file, weights)
            (self.place / EXPORT).replace(export)
        result = {"step": steps[-1], "averaged_steps": steps, "dev_score": score, "last_rate": record.rate}
        folder.manifest.origin["result"] = result
        folder.manifest.origin.setdefault("versions", {}).update(self.remote.versions())

    def _step(self) -> None:
        with self.course.timing("step"):
            rate = None if self.toolkit.keeps_rate(self.job) else self.course.rate()
            loss, tokens, self.record.rate = self.remote.step(rate)
        self.record.step += 1
        if not loss < DIVERGED:
            raise self._diverged(f"loss {loss:.3g}")
        self.recent.append((loss, tokens, self.course.costs["step"]))

    def _diverged(self, sign: str) -> JobError:
        kept = "the last good checkpoint is intact; " if self.saved_step else ""
        return JobError(
            f"training diverged at step {self.record.step:,} ({sign}), most likely because learning_rate "
            f"{self.job.settings.learning_rate:g} is too high; {kept}lower it and train into a new folder"
        )

    def _log(self, score: float | None) -> None:
        loss = speed = None
        if self.recent:
            losses, tokens, seconds = np.array(self.recent).T
            loss, speed = float(losses @ tokens / tokens.sum()), float(tokens.sum() / seconds.sum())
            self.recent.clear()
        self.report(Progress(self.record.step, self.job.budget.spent(), loss, self.record.rate, speed, score))

    def _save(self) -> None:
        if self.saved_step != self.record.step:
            with self.course.timing("save"):
                if not self.remote.save(_checkpoint(self.record.step)):
                    raise self._diverged("weights not finite")
            self.saved_step = self.record.step

    def _commit(self) -> None:
        """Only the record makes a checkpoint count, so one that was cut short is never read."""
        record = self.record
        record.save(self.place / RECORD)
        needed = [record.step, *record.best(), *record.validated[-self.job.settings.average_checkpoints :]]
        for file in (self.place / "checkpoints").iterdir():
            if file.is_file() and file.stem not in (f"step-{step}" for step in needed):
                file.unlink()

    def _export(self, steps: list[int]) -> None:
        with self.course.timing("export"):
            self.remote.export(list(map(_checkpoint, steps)), WEIGHTS, EXPORT)
            restore_pieces(self.place / EXPORT, self.dev.preprocessor.vocabulary)

    def _score(self) -> float:
        with self.course.timing("score"):
            return self.dev.score(self.place / EXPORT)
