"""Fine-tuning of pretrained Transformers models, on the built-in trainer."""

from importlib.util import find_spec
from pathlib import Path

from mtkit.backends.interface import Backend
from mtkit.errors import require
from mtkit.models.capabilities import Capability
from mtkit.models.folder import ModelFolder
from mtkit.models.manifest import TrainResult
from mtkit.models.tokenizer import Tokenizer
from mtkit.training.job import Job, OnEvent


class HuggingFace(Backend):
    name = "huggingface"
    capabilities = frozenset(
        {Capability.RESUME, Capability.PARENT, Capability.DISTRIBUTED, Capability.NEURAL}
        | {Capability.AUGMENTATION, Capability.LORA, Capability.BF16, Capability.MOVING_AVERAGE}
    )

    def state(self) -> str:
        return "ready" if find_spec("torch") and find_spec("transformers") else "pip install '.[pretrained]'"

    def check(self, python: Path | None) -> None:
        require("torch", "pretrained")
        require("transformers", "pretrained")

    def open_tokenizer(self, folder: ModelFolder, parent: ModelFolder | None) -> Tokenizer:
        from mtkit.training.adapters.pretrained import PretrainedAdapter

        return PretrainedAdapter.open_tokenizer(folder, parent)

    def describe(self, job: Job) -> str:
        return f"# Data: {len(job.corpus):,} pairs, for Transformers inside mtkit"

    def train(self, job: Job, on_event: OnEvent) -> TrainResult:
        from mtkit.training.adapters.pretrained import PretrainedAdapter
        from mtkit.training.torch_engine import train

        return train(job, PretrainedAdapter(job), on_event)


backend = HuggingFace()
