"""A running toolkit as an engine for the training loop."""

import shutil
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy

from mtkit.backends.interface import Decoding, Job, Progress
from mtkit.backends.toolkit.adapter import PARENT, VECTORS, WEIGHTS, Toolkit
from mtkit.backends.toolkit.remote import Remote, start
from mtkit.backends.toolkit.vocabulary import restore_pieces, safe_pieces
from mtkit.display.progress import say
from mtkit.inference.runtimes.ctranslate2 import Search
from mtkit.inference.runtimes.numpy import recurrent
from mtkit.streams.files import atomic, errors_named, write_text
from mtkit.training import trainer
from mtkit.training.embeddings import fitted
from mtkit.training.validation import Searcher

EXPORT = "export"


def train(toolkit: Toolkit, job: Job, report: Callable[[Progress], None]) -> None:
    checkpoints = trainer.Checkpoints(job, ".pt")
    place, resumed = checkpoints.place, checkpoints.resumed
    if not (place / "data").exists():
        with atomic(place / "data") as draft, errors_named(place):
            draft.mkdir()
            toolkit.write_data(job, safe_pieces(job.preprocessing.vocabulary), draft)
            if job.embeddings is not None:
                rows, vectors = fitted(job.embeddings, job.settings.embedding_size)
                own = rows >= 4  # the toolkits order their special tokens differently
                np.savez(draft / VECTORS, rows=rows[own], vectors=vectors[own])
    for name, text in toolkit.configuration(job).items():
        write_text(place / name, text)
    (place / PARENT).unlink(missing_ok=True)
    if job.parent:
        weights = job.parent.weights / WEIGHTS
        say("train", f"{toolkit.name} unpickles {weights}, which can run any code; use only parents that you trust")
        (place / PARENT).symlink_to(weights.absolute())
    try:
        with start(toolkit, job, str(resumed.relative_to(place)) if resumed else None) as remote:
            trainer.Trainer(job, ToolkitEngine(toolkit, job, remote, checkpoints), checkpoints, report).complete()
    finally:
        (place / PARENT).unlink(missing_ok=True)


@dataclass
class ToolkitEngine:
    toolkit: Toolkit
    job: Job
    remote: Remote
    checkpoints: trainer.Checkpoints

    def step(self, number: int, rate: float) -> tuple[float, int, float]:
        return self.remote.step(None if self.toolkit.keeps_rate(self.job) else rate)

    def save(self, path: Path) -> bool:
        return self.remote.save(self._relative(path))

    def export(self, mix: trainer.Mix) -> None:
        files = [PARENT if step == trainer.PARENT else self._relative(self.checkpoints.path(step)) for step in mix]
        self.remote.export(dict(zip(files, mix.values(), strict=True)), WEIGHTS, EXPORT)
        export = self.checkpoints.place / EXPORT
        if self.job.settings.recurrent:  # the toolkit's environment has no safetensors
            with np.load(export / "weights.npz") as arrays, errors_named(export):
                (export / recurrent.WEIGHTS).write_bytes(safetensors.numpy.save(dict(arrays)))
        else:
            restore_pieces(export, self.job.preprocessing.vocabulary)

    def search(self, decoding: Decoding, longest: int) -> Searcher:
        export, job = self.checkpoints.place / EXPORT, self.job
        if not job.settings.recurrent:
            return Search(export, decoding, longest)
        weights, vocabulary = export / recurrent.WEIGHTS, job.preprocessing.vocabulary
        return recurrent.RecurrentSearch(weights, asdict(job.settings), vocabulary, decoding, longest)

    def save_final(self) -> dict[str, str]:
        place, folder = self.checkpoints.place, self.job.folder
        with atomic(folder.weights) as weights:
            weights.mkdir()
            (place / WEIGHTS).replace(weights / WEIGHTS)
            for file in (place / "data").glob("*.txt"):  # the vocabulary, for the toolkit's own decoder
                shutil.copy(file, weights)
            if self.job.settings.recurrent:
                (place / EXPORT / recurrent.WEIGHTS).replace(weights / recurrent.WEIGHTS)
                shutil.rmtree(place / EXPORT)
            else:
                with atomic(folder.ctranslate2) as export:
                    (place / EXPORT).replace(export)
        return self.remote.versions()

    def _relative(self, path: Path) -> str:
        return str(path.relative_to(self.checkpoints.place))
