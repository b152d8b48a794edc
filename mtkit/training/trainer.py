"""The one training loop: progress, checkpoints, validation, and the choice of the final weights."""

import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Protocol, SupportsFloat

import msgspec
import numpy as np

from mtkit.errors import DataError, JobError
from mtkit.inference.runtimes.interface import Runtime
from mtkit.models.folder import ModelFolder
from mtkit.models.manifest import TrainResult
from mtkit.streams.files import try_remove
from mtkit.training.job import Job, OnEvent, Progress
from mtkit.training.schedule import BLENDS, SCORING_SHARE, Schedule, TrainerState
from mtkit.training.validation import Scores, Validator

LOG_EVERY = 10  # steps
DIVERGED = 70.0  # loss in nats per token; only saturated logits get near it, as a uniform guess costs about 10
PARENT = 0  # the step number that means the parent's weights

Mix = Mapping[int, float]  # checkpoint averaging: the weight of each saved step


class TrainingEngine(Protocol):
    """A model in training. It starts from the checkpoint that `Checkpoints.resumed` names, if any."""

    def step(self, number: int, learning_rate: float) -> tuple[SupportsFloat, int, float]:
        """Update once; return the loss per target token, the number of target tokens, and the learning rate used.

        The loss may be a tensor that a GPU has yet to compute. It is read at the next log line or checkpoint.
        """

    def save(self, path: Path) -> bool:
        """Write a checkpoint, unless some weight is not finite."""

    def export(self, mix: Mix) -> None:
        """Make these weights ready to be validated, or to become the final ones. Files go in `Checkpoints.export`."""

    def open_runtime(self) -> Runtime:
        """It decodes with the exported weights."""

    def save_final(self) -> TrainResult:
        """Put the export and its weights into the model folder; return the artifacts, the device and the versions."""


class Checkpoints:
    """A checkpoint counts only once record.json names it, so a partly written one is never read."""

    def __init__(self, job: Job, suffix: str) -> None:
        self.dir = job.folder.work.absolute() / job.folder.manifest.trained_by
        self._suffix = suffix
        self._state_file = self.dir / "record.json"
        self.export = self.dir / "export"
        (self.dir / "checkpoints").mkdir(parents=True, exist_ok=True)
        for draft in self.dir.glob(".part-*/"):  # left by kill -9
            try_remove(draft)
        self.state = TrainerState.load(self._state_file) if self._state_file.exists() else None
        self.resumed = self.path(self.state.step) if self.state else None
        if self.resumed and not self.resumed.is_file():
            raise DataError(f"{self.resumed} is missing; restore it, or train into a new folder")

    def path(self, step: int) -> Path:
        return self.dir / "checkpoints" / f"step-{step}{self._suffix}"

    def commit(self, state: TrainerState, averaged: int) -> None:
        state.save(self._state_file)
        needed = {self.path(step).stem for step in (state.step, *state.best(), *state.validated[-averaged:])}
        for file in (self.dir / "checkpoints").iterdir():
            if file.is_file() and file.stem not in needed:
                try_remove(file)


def has_checkpoint(folder: ModelFolder) -> bool:
    return any(folder.work.glob("*/record.json"))


class Trainer:
    def __init__(
        self, job: Job, engine: TrainingEngine, checkpoints: Checkpoints, on_event: OnEvent, log_every: int = LOG_EVERY
    ) -> None:
        self.job = job
        self.engine = engine
        self.checkpoints = checkpoints
        self.on_event = on_event
        self.log_every = log_every
        self.dev = Validator(job)
        self.state = checkpoints.state or TrainerState(began=job.budget.spent())
        self.schedule = Schedule(job.settings, job.budget, self.state, self.dev.tokens)
        if job.budget.seconds and job.folder.manifest.job.recipe == "finetune":
            self.schedule.limit_overhead = True
            self.dev.seconds = SCORING_SHARE * job.budget.seconds
        self.dev.sample_sizes = self.state.sample_sizes  # scores are comparable only on the same lines
        self._saved_step = self.state.step
        self._exported: Mix = {}
        self._scored: tuple[Mix, Scores] | None = None  # the latest
        self._unread: list[tuple[SupportsFloat, int, float]] = []  # steps whose losses have not been read
        self._recent: list[tuple[float, int, float]] = []  # loss, tokens and seconds of each step not yet logged

    def train(self) -> TrainResult:
        if self.job.parent and not self.state.step and self.schedule.scoring_fits():
            self.state.parent_scores = self._score({PARENT: 1})
            self._log(self.state.parent_scores)
        with _deferred_sigterm() as signals:
            while not self.schedule.should_stop() and not signals:
                self._step()
                self._after_step()
            self._save_checkpoint()
        return self._finish()

    def _step(self) -> None:
        with self.schedule.timing("step"):
            loss, tokens, self.state.rate = self.engine.step(self.state.step + 1, self.schedule.learning_rate())
        self.state.step += 1
        self._unread.append((loss, tokens, self.schedule.costs["step"]))

    def _read_losses(self) -> None:
        """Wait until the device has done all the steps so far, and stop if one of them diverged."""
        if not self._unread:
            return
        with self.schedule.timing("wait"):
            losses = [float(loss) for loss, _, _ in self._unread]
        wait = self.schedule.costs["wait"] / len(losses)
        for index, (loss, (_, tokens, seconds)) in enumerate(zip(losses, self._unread, strict=True)):
            if not loss < DIVERGED:
                raise self._diverged(f"loss {loss:.3g}", self.state.step - len(losses) + index + 1)
            self._recent.append((loss, tokens, seconds + wait))
        self._unread.clear()

    def _after_step(self) -> None:
        """Validate, log and save as due."""
        schedule, state = self.schedule, self.state
        if "export" not in schedule.costs:  # check early that the model can be exported, and measure how long it takes
            self._save_checkpoint()
            self._export({state.step: 1})
        if schedule.validation_due():
            self._save_checkpoint()
            scores = self._score({state.step: 1})
            state.validated.append(state.step)
            state.scores.append(scores[0])
            self._log(scores)
            self._save_checkpoint()
        elif (state.step < LOG_EVERY or state.step % self.log_every == 0) and not schedule.should_stop():
            self._log()
            if schedule.save_due():
                self._save_checkpoint()

    def _finish(self) -> TrainResult:
        """Save the weights that are best on the dev set, interpolated with the parent's if asked."""
        state, settings = self.state, self.job.settings
        steps, scores = self._choose_checkpoints()
        mix = _mean(steps)
        share = settings.blend
        if settings.keep_gain and scores and state.parent_scores:
            share, scores = self._choose_blend(mix, state.parent_scores[0])
        elif share < 1 and scores:
            scores = self._score(_blended(mix, share))
        self._export(_blended(mix, share))
        return msgspec.structs.replace(
            self.engine.save_final(),
            step=steps[-1],
            averaged_steps=steps,
            dev_score=scores[0] if scores else None,
            dev_lines=state.sample_sizes[0] if state.sample_sizes else None,
            last_learning_rate=state.rate,
            blend=share,
            stopped_early=self.schedule.should_stop_early(),
        )

    def _choose_checkpoints(self) -> tuple[list[int], Scores | None]:
        """The best checkpoint, or the last few if their average beats it. With no time to score, the last one."""
        state = self.state
        steps = [state.step]
        scores = self._score(_mean(steps)) if self.schedule.scoring_fits() else None
        best_earlier = max(state.scores, default=0)
        recent = sorted({*state.validated, state.step})[-self.job.settings.average_checkpoints :]
        if scores and len(recent) > 1 and self.schedule.scoring_fits():
            averaged = self._score(_mean(recent))
            if averaged[0] > max(scores[0], best_earlier):
                steps, scores = recent, averaged
        self._log(scores)
        earlier_wins = scores[0] < best_earlier if scores else not self.job.dev
        if state.scores and earlier_wins:
            return state.best(), (best_earlier, None)
        return steps, scores

    def _choose_blend(self, mix: Mix, before: float) -> tuple[float, Scores]:
        """Among interpolations that keep enough of the dev gain: the best in general, else the nearest the parent."""
        tried: dict[float, Scores] = {}
        threshold = best = -np.inf
        for share in BLENDS:
            tried[share] = self._score(_blended(mix, share))
            best = max(best, tried[share][0])
            threshold = best - (1 - self.job.settings.keep_gain) * max(0, best - before)
            if tried[share][0] < threshold or not self.schedule.blend_fits():
                break
        acceptable = [share for share, scores in tried.items() if scores[0] >= threshold]
        chosen = max(acceptable, key=lambda share: (tried[share][1] or 0, -share))
        return chosen, tried[chosen]

    def _save_checkpoint(self) -> None:
        self._read_losses()
        if self._saved_step != self.state.step:
            with self.schedule.timing("save"):
                if not self.engine.save(self.checkpoints.path(self.state.step)):
                    raise self._diverged("weights not finite", self.state.step)
            self._saved_step = self.state.step
        # A validation that is due must not count as done, so the state is saved only after its score.
        if not self.schedule.validation_due():
            self.checkpoints.commit(self.state, self.job.settings.average_checkpoints)

    def _export(self, mix: Mix) -> None:
        if mix != self._exported:
            with self.schedule.timing("export"):
                self.engine.export(mix)
            self._exported = mix

    def _score(self, mix: Mix) -> Scores:
        if not self._scored or self._scored[0] != mix:
            self._export(mix)
            with self.schedule.timing("score"):
                self._scored = mix, self.dev.score(self.engine.open_runtime())
            self.state.sample_sizes = self.dev.sample_sizes
        return self._scored[1]

    def _log(self, scores: Scores | None = None) -> None:
        self._read_losses()
        progress = Progress(self.state.step, self.job.budget.spent(), rate=self.state.rate)
        if self._recent:
            losses, tokens, seconds = np.array(self._recent).T
            count = int(tokens.sum())
            loss, speed = float(losses @ tokens / count), float(count / seconds.sum())
            progress = replace(progress, loss=loss, tokens_per_second=speed, tokens=count)
            self._recent.clear()
        if scores:
            progress = replace(progress, dev_score=scores[0], general_score=scores[1])
        self.on_event(progress)

    def _diverged(self, symptom: str, step: int) -> JobError:
        kept = "the last good checkpoint is intact; " if self._saved_step else ""
        return JobError(
            f"training diverged at step {step:,} ({symptom}), most likely because learning_rate "
            f"{self.job.settings.learning_rate:g} is too high; {kept}lower it and train into a new folder"
        )


@contextmanager
def _deferred_sigterm() -> Iterator[list[int]]:
    """A job scheduler sends SIGTERM some seconds before SIGKILL. Record it, and raise it again after the block."""
    signals: list[int] = []
    if threading.current_thread() is not threading.main_thread():  # only the main thread receives signals
        yield signals
        return
    before = signal.signal(signal.SIGTERM, lambda number, frame: signals.append(number))
    try:
        yield signals
    finally:
        signal.signal(signal.SIGTERM, before)
    if signals:
        signal.raise_signal(signal.SIGTERM)
        raise SystemExit(128 + signal.SIGTERM)  # even if the caller's handler returns, the model is not finished


def _mean(steps: list[int]) -> Mix:
    return dict.fromkeys(steps, 1 / len(steps))


def _blended(mix: Mix, share: float) -> Mix:
    return mix if share == 1 else {PARENT: 1 - share, **{step: share * part for step, part in mix.items()}}
