"""The built-in PyTorch trainer. Importing this module does not import torch."""

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from mtkit.backends.interface import Backend
from mtkit.errors import JobError, require
from mtkit.models.capabilities import Capability
from mtkit.models.config import Settings
from mtkit.models.manifest import TrainResult
from mtkit.training.hardware import StepTime
from mtkit.training.job import Job, OnEvent

if TYPE_CHECKING:
    from mtkit.training.adapters.recurrent import RecurrentAdapter
    from mtkit.training.adapters.transformer import TransformerAdapter


class Native(Backend):
    name = "native"
    capabilities = frozenset(Capability) - {Capability.TOOLKIT}

    def state(self) -> str:
        return "ready" if find_spec("torch") else "pip install '.[train]'"

    def check(self, python: Path | None) -> None:
        try:
            require("torch", "train")
        except JobError as error:
            raise JobError(f"{error} (`train --backend phrase` works without it)") from None

    @staticmethod
    def measure_step(settings: Settings) -> StepTime:
        from mtkit.training.speed import measure

        return measure(settings)

    def describe(self, job: Job) -> str:
        return _adapter(job).describe()

    def train(self, job: Job, on_event: OnEvent) -> TrainResult:
        from mtkit.training.torch_engine import train

        return train(job, _adapter(job), on_event)


def _adapter(job: Job) -> "RecurrentAdapter | TransformerAdapter":
    from mtkit.training.adapters.recurrent import RecurrentAdapter
    from mtkit.training.adapters.transformer import TransformerAdapter

    return RecurrentAdapter(job) if job.settings.recurrent else TransformerAdapter(job)


backend = Native()
