"""mtkit's own recurrent models, from their first weights to their file."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from torch import Tensor

from mtkit.backends.interface import Decoding, Job
from mtkit.inference.runtimes.numpy.recurrent import WEIGHTS, RecurrentSearch
from mtkit.models.networks.recurrent import Recurrent
from mtkit.streams.files import atomic
from mtkit.training import checkpoint, embeddings
from mtkit.training.learner import MOST_LANES, describe


@dataclass
class RecurrentAdapter:
    job: Job
    most_lanes: int = MOST_LANES

    def describe(self) -> str:
        return describe(self.job, Recurrent)

    def build(self, seed: int, dtype: torch.dtype) -> Recurrent:
        job = self.job
        model = Recurrent(job.settings, len(job.preprocessing.vocabulary), seed, dtype)
        if job.parent:
            own = {name: weight.data for name, weight in model.named_parameters()}
            checkpoint.load(job.parent.weights / WEIGHTS, own)
        embeddings.place(model, job)
        return model

    def export(self, weights: Mapping[str, Tensor], path: Path) -> None:
        path.mkdir()
        checkpoint.save(path / WEIGHTS, weights)

    def search(self, path: Path, decoding: Decoding, longest: int) -> RecurrentSearch:
        job = self.job
        return RecurrentSearch(path / WEIGHTS, asdict(job.settings), job.preprocessing.vocabulary, decoding, longest)

    def save_final(self, weights: Mapping[str, Tensor], path: Path) -> dict[str, str]:
        with atomic(self.job.folder.weights) as own:
            path.replace(own)
        return {}
