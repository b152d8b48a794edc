"""mtkit's own recurrent models, from their initial weights to their file."""

from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor

from mtkit.models.folder import WEIGHTS_FILE
from mtkit.models.networks.recurrent import Recurrent
from mtkit.streams.files import atomic
from mtkit.training import checkpoint, embeddings
from mtkit.training.adapters.interface import ModelAdapter
from mtkit.training.learner import describe


class RecurrentAdapter(ModelAdapter):
    def describe(self) -> str:
        return describe(self.job, Recurrent)

    def build(self, seed: int, dtype: torch.dtype) -> Recurrent:
        job = self.job
        model = Recurrent(job.settings, len(job.tokenizer.vocabulary), seed, dtype)
        if job.parent:
            inherited = {name: weight.data for name, weight in model.named_parameters()}
            checkpoint.load(job.parent.weights / WEIGHTS_FILE, inherited)
        embeddings.initialise(model, job)
        return model

    def export(self, weights: Mapping[str, Tensor], path: Path) -> None:
        path.mkdir()
        checkpoint.save(path / WEIGHTS_FILE, weights)

    def save_final(self, weights: Mapping[str, Tensor], path: Path) -> None:
        with atomic(self.job.folder.weights) as draft:
            path.replace(draft)
