"""A running toolkit as an engine for the training loop."""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy

from mtkit.backends.toolkit.adapter import PARENT, VECTORS, WEIGHTS, Toolkit
from mtkit.backends.toolkit.remote import ToolkitProcess, start
from mtkit.backends.toolkit.vocabulary import restore_pieces, safe_pieces
from mtkit.host import get_logger
from mtkit.inference.runtimes.interface import Runtime
from mtkit.models.artifacts import CTRANSLATE2, neural_artifacts
from mtkit.models.folder import WEIGHTS_FILE
from mtkit.models.manifest import TrainResult
from mtkit.streams.files import atomic, errors_named, try_remove, write_text
from mtkit.training import trainer
from mtkit.training.embeddings import fitted
from mtkit.training.exports import open_export
from mtkit.training.job import Job, OnEvent


def train(toolkit: Toolkit, job: Job, on_event: OnEvent) -> TrainResult:
    checkpoints = trainer.Checkpoints(job, ".pt")
    work_dir, resumed = checkpoints.dir, checkpoints.resumed
    if not (work_dir / "data").exists():
        with atomic(work_dir / "data") as draft, errors_named(work_dir):
            draft.mkdir()
            toolkit.write_data(job, safe_pieces(job.tokenizer.vocabulary), draft)
            if job.embeddings is not None:
                rows, vectors = fitted(job.embeddings, job.settings.embedding_size)
                ordinary = rows >= 4  # the toolkits order their special tokens differently
                np.savez(draft / VECTORS, rows=rows[ordinary], vectors=vectors[ordinary])
    for name, text in toolkit.configuration(job).items():
        write_text(work_dir / name, text)
    (work_dir / PARENT).unlink(missing_ok=True)
    if job.parent:
        weights = job.parent.weights / WEIGHTS
        get_logger(__name__).warning(
            "%s unpickles %s, which can run any code; use only parents that you trust", toolkit.name, weights
        )
        (work_dir / PARENT).symlink_to(weights.absolute())
    try:
        with start(toolkit, job, str(resumed.relative_to(work_dir)) if resumed else None) as remote:
            return trainer.Trainer(job, ToolkitEngine(toolkit, job, remote, checkpoints), checkpoints, on_event).train()
    finally:
        with suppress(OSError):
            (work_dir / PARENT).unlink()


@dataclass
class ToolkitEngine:
    toolkit: Toolkit
    job: Job
    remote: ToolkitProcess
    checkpoints: trainer.Checkpoints

    def step(self, number: int, learning_rate: float) -> tuple[float, int, float]:
        return self.remote.step(None if self.toolkit.uses_own_schedule(self.job) else learning_rate)

    def save(self, path: Path) -> bool:
        return self.remote.save(self._relative(path))

    def export(self, mix: trainer.Mix) -> None:
        files = [PARENT if step == trainer.PARENT else self._relative(self.checkpoints.path(step)) for step in mix]
        self.remote.export(dict(zip(files, mix.values(), strict=True)), WEIGHTS, self.checkpoints.export.name)
        export = self.checkpoints.export
        if self.job.settings.recurrent:  # the toolkit's environment has no safetensors
            with np.load(export / "weights.npz") as arrays, errors_named(export):
                (export / WEIGHTS_FILE).write_bytes(safetensors.numpy.save(dict(arrays)))
        else:
            restore_pieces(export, self.job.tokenizer.vocabulary)

    def open_runtime(self) -> Runtime:
        return open_export(self.job, self.checkpoints.export)

    def save_final(self) -> TrainResult:
        work_dir, folder = self.checkpoints.dir, self.job.folder
        with atomic(folder.weights) as weights:
            weights.mkdir()
            (work_dir / WEIGHTS).replace(weights / WEIGHTS)
            for file in (work_dir / "data").glob("*.txt"):  # the vocabulary, for the toolkit's own decoder
                shutil.copy(file, weights)
            if self.job.settings.recurrent:
                (self.checkpoints.export / WEIGHTS_FILE).replace(weights / WEIGHTS_FILE)
                try_remove(self.checkpoints.export)
            else:
                with atomic(folder.path / CTRANSLATE2.path) as export:
                    self.checkpoints.export.replace(export)
        versions = self.remote.versions()
        return TrainResult(
            artifacts=neural_artifacts(folder.manifest),
            architecture_args=self.toolkit.architecture_arguments(self.toolkit.extra_arguments(self.job)),
            device=versions.pop("device"),
            versions=versions,
        )

    def _relative(self, path: Path) -> str:
        return str(path.relative_to(self.checkpoints.dir))
