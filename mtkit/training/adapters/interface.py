"""What the torch engine needs to know about a kind of model."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor

from mtkit.models.artifacts import neural_artifacts
from mtkit.models.folder import ModelFolder
from mtkit.models.manifest import TrainResult
from mtkit.models.networks.base import TrainableModel
from mtkit.models.tokenizer import Tokenizer, open_tokenizer
from mtkit.training.job import Job
from mtkit.training.learner import MAX_REPLICAS


class ModelAdapter(ABC):
    max_replicas = MAX_REPLICAS
    packs_rows = False  # can its network train on packed rows?

    def __init__(self, job: Job) -> None:
        self.job = job

    @staticmethod
    def open_tokenizer(folder: ModelFolder, parent: ModelFolder | None) -> Tokenizer:
        return open_tokenizer(folder)

    @abstractmethod
    def build(self, seed: int, dtype: torch.dtype) -> TrainableModel:
        """A model with its parent's weights, if it has a parent."""

    @abstractmethod
    def export(self, weights: Mapping[str, Tensor], path: Path) -> None:
        """Write what a runtime reads into the new folder `path`."""

    @abstractmethod
    def save_final(self, weights: Mapping[str, Tensor], path: Path) -> None:
        """Put the weights, and their export in `path`, into the model folder."""

    def result(self) -> TrainResult:
        """The artifacts that `save_final` writes, and the versions of the libraries."""
        return TrainResult(artifacts=neural_artifacts(self.job.folder.manifest))
