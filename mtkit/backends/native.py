"""The built-in PyTorch trainer. Importing this module does not import torch."""

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from mtkit.backends.interface import Backend
from mtkit.errors import require
from mtkit.models.capabilities import Capability
from mtkit.models.folder import ModelFolder
from mtkit.models.manifest import TrainResult
from mtkit.training.job import Job, OnEvent
from mtkit.training.trainer import has_checkpoint

if TYPE_CHECKING:
    from mtkit.training.adapters.recurrent import RecurrentAdapter
    from mtkit.training.adapters.transformer import TransformerAdapter


class Native(Backend):
    name = "native"
    capabilities = frozenset(Capability) - {Capability.TOOLKIT}

    def state(self) -> str:
        return "ready" if find_spec("torch") else "pip install '.[train]'"

    def check(self, python: Path | None) -> None:
        require("torch", "train")

    def describe(self, job: Job) -> str:
        return _adapter(job).describe()

    def has_checkpoint(self, folder: ModelFolder) -> bool:
        return has_checkpoint(folder)

    def train(self, job: Job, on_event: OnEvent) -> TrainResult:
        from mtkit.training.torch_engine import train

        return train(job, _adapter(job), on_event)


def _adapter(job: Job) -> "RecurrentAdapter | TransformerAdapter":
    from mtkit.training.adapters.recurrent import RecurrentAdapter
    from mtkit.training.adapters.transformer import TransformerAdapter

    return RecurrentAdapter(job) if job.settings.recurrent else TransformerAdapter(job)


backend = Native()
