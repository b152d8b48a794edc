"""The training loop: steps, validations, checkpoints, and the choice of the final weights."""

import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from mtkit.backends.corpus import flatten
from mtkit.backends.course import Course
from mtkit.backends.interface import Job, Progress
from mtkit.backends.native import checkpoint
from mtkit.backends.native.batches import Position, batches
from mtkit.backends.native.checkpoint import State
from mtkit.backends.native.export import export
from mtkit.backends.native.learner import Learner, Pairs, placement
from mtkit.backends.native.model import Transformer
from mtkit.backends.validation import Dev
from mtkit.errors import JobError
from mtkit.streams.files import atomic
from mtkit.text.preprocessor import Preprocessor

WEIGHTS = "model.safetensors"
LOG_EVERY = 10  # steps
DIVERGED = 70.0  # nats a token: only saturated logits get near it, while blind guessing costs about 10


def describe(job: Job) -> str:
    device, dtype, threads = placement(job.settings)
    with torch.device("meta"):
        model = Transformer(job.settings, len(Preprocessor.load(job.folder.preprocessing).vocabulary), 0, dtype)
    count = sum(parameter.numel() for parameter in model.parameters())
    return (
        f"# Data: {len(job.corpus):,} pairs, {len(job.corpus.ids):,} subwords\n"
        f"# Model: {count:,} parameters, trained inside mtkit on {device} in {dtype}, threads: {threads}"
    )


def train(job: Job, report: Callable[[Progress], None]) -> None:
    preprocessor = Preprocessor.load(job.folder.preprocessing)
    with Learner(job.settings, len(preprocessor.vocabulary), job.seed) as learner:
        run = _Run(job, report, preprocessor, learner)
        run.train()
        run.finish()


class _Run:
    def __init__(
        self, job: Job, report: Callable[[Progress], None], preprocessor: Preprocessor, learner: Learner
    ) -> None:
        self.job, self.settings, self.report = job, job.settings, report
        self.preprocessor, self.learner, self.named = preprocessor, learner, learner.optimizer.named
        self.dev = Dev(job, preprocessor)
        self.checkpoint = job.folder.work / "checkpoint.safetensors"
        self.tensors = {name: getattr(learner.optimizer, name) for name in ("weights", "momentum", "variance")}
        resuming = self.checkpoint.exists()
        if job.parent and not resuming:
            checkpoint.load(job.parent.weights / WEIGHTS, self.named(self.tensors["weights"]))
        if self.settings.moving_average:
            self.tensors["average"] = self.tensors["weights"].clone()
        self.judged = self.tensors.get("average", self.tensors["weights"])  # what is validated and exported
        self.state = checkpoint.load(self.checkpoint, self.tensors) if resuming else State(began=job.budget.spent())
        self.state.loss_scale = max(self.state.loss_scale, 1024.0) if learner.dtype == torch.float16 else 1.0
        self.course = Course(self.settings, job.budget, self.state, self.dev.tokens)
        self._recent: list[tuple[float, int, float]] = []  # loss, tokens and seconds of each step not yet logged

    def train(self) -> None:
        """Weights are validated or saved only once the next batch has shown them to be sound."""
        state, course, started = self.state, self.course, time.monotonic()
        for shares, position in self._steps():
            with course.timing("step"):
                loss, tokens = self.learner.learn(shares, state.step + 1, state.loss_scale)
            self._check(loss)
            seconds = time.monotonic() - started
            if not course.over():
                self._pause()
            if course.over():
                break
            started = time.monotonic()
            self._update(position)
            self._recent.append((loss, tokens, seconds + time.monotonic() - started))
            started = time.monotonic()
        self._save()

    def finish(self) -> None:
        """Export the mean of the last checkpoints if asked to, and else the best weights."""
        state, count, folder = self.state, self.settings.average_checkpoints, self.job.folder
        steps = sorted({*state.validated, state.step})[-count:]
        weights = (self.judged + sum(map(self._snapshot, steps[:-1]))) / len(steps)
        score = self._score(weights) if self.course.scoring_fits() else None
        self._log(score)
        if count == 1 and score is not None and score < max(state.scores, default=0):
            steps, score = state.best(), max(state.scores)
            weights = self._snapshot(*steps)
        with atomic(folder.weights) as own, atomic(folder.ctranslate2) as exported:
            own.mkdir()
            checkpoint.save(own / WEIGHTS, self.named(weights))
            export(self.named(weights), self.settings, self.preprocessor.vocabulary, exported)
        result = {"step": steps[-1], "averaged_steps": steps, "dev_score": score, "last_rate": state.rate}
        folder.manifest.origin["result"] = result
        folder.manifest.origin.setdefault("versions", {})["torch"] = str(torch.__version__)

    def _steps(self) -> Iterator[tuple[list[list[Pairs]], Position]]:
        """For each step, every lane's pairs, and the position after them."""
        lanes = self.learner.lanes
        stream = batches(self.job.corpus, self.settings.batch_tokens, self.job.seed, self.state.position)
        while True:
            taken = list(islice(stream, self.settings.accumulate))
            shares = [
                [self._read(pairs[lane::lanes], (*position, lane)) for pairs, position in taken if len(pairs) > lane]
                for lane in range(lanes)
            ]
            yield shares, taken[-1][1]

    def _read(self, pairs: np.ndarray, place: tuple[int, ...]) -> Pairs:
        corpus, dropout = self.job.corpus, self.settings.subword_dropout
        if not dropout:
            return corpus.take(pairs), corpus.lengths(pairs)
        seed = int(np.random.default_rng([self.job.seed, 4, *place]).integers(2**30))
        sources, targets = (self.preprocessor.ids(corpus.texts(pairs, side), side, dropout, seed) for side in (0, 1))
        return flatten(list(zip(sources, targets, strict=True)))

    def _check(self, loss: float) -> None:
        if not loss < DIVERGED:
            kept = "the last good checkpoint is intact; " if self.checkpoint.exists() else ""
            raise JobError(
                f"training diverged at step {self.state.step + 1:,} (loss {loss:.3g}), most likely because "
                f"learning_rate {self.settings.learning_rate:g} is too high; {kept}lower it and train into a new folder"
            )

    def _update(self, position: Position) -> None:
        state = self.state
        state.rate = self.course.rate()
        state.step, state.position = state.step + 1, position
        if not self.learner.update(state.step, state.rate, state.loss_scale):
            state.loss_scale /= 2
        elif self.learner.dtype == torch.float16 and state.step % 2000 == 0:
            state.loss_scale *= 2
        if self.settings.moving_average:
            self.judged.lerp_(self.tensors["weights"], max(self.settings.moving_average, 9 / (state.step + 10)))

    def _pause(self) -> None:
        """Validate, log and save as due."""
        state = self.state
        if self.course.validation_due():
            score = self._score(self.judged)
            checkpoint.save(self._snapshot_path(state.step), {"weights": self.judged})
            state.validated.append(state.step)
            state.scores.append(score)
            self._log(score)
            self._save()
        elif self._recent and (state.step < LOG_EVERY or state.step % LOG_EVERY == 0):
            self._log(None)
            if self.course.save_due():
                self._save()

    def _score(self, weights: Tensor) -> float:
        with tempfile.TemporaryDirectory(dir=self.job.folder.work, prefix=".part-") as scratch:
            with self.course.timing("export"):
                export(self.named(weights), self.settings, self.preprocessor.vocabulary, Path(scratch, "model"))
            with self.course.timing("score"):
                return self.dev.score(Path(scratch, "model"))

    def _log(self, score: float | None) -> None:
        state, loss, speed = self.state, None, None
        if self._recent:
            losses, tokens, seconds = np.array(self._recent).T
            loss, speed = float(losses @ tokens / tokens.sum()), float(tokens.sum() / seconds.sum())
            self._recent.clear()
        self.report(Progress(state.step, self.job.budget.spent(), loss, state.rate, speed, score))

    def _save(self) -> None:
        """Save a checkpoint, and only then delete the snapshots that it no longer needs."""
        state = self.state
        with self.course.timing("save"):
            checkpoint.save(self.checkpoint, self.tensors, state)
        needed = state.validated[-self.settings.average_checkpoints :] + state.best()
        for path in set(self.job.folder.work.glob("step-*.safetensors")) - set(map(self._snapshot_path, needed)):
            path.unlink()

    def _snapshot_path(self, step: int) -> Path:
        return self.job.folder.work / f"step-{step}.safetensors"

    def _snapshot(self, step: int) -> Tensor:
        weights = torch.empty_like(self.judged)
        checkpoint.load(self._snapshot_path(step), {"weights": weights})
        return weights
