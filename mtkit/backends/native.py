"""The built-in PyTorch trainer. Importing this package does not import torch."""

from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from mtkit.backends.interface import Decoding, Job, Progress, Translator
from mtkit.errors import require
from mtkit.models.folder import ModelFolder
from mtkit.text.preprocessor import Preprocessor

if TYPE_CHECKING:
    from mtkit.training.adapters.recurrent import RecurrentAdapter
    from mtkit.training.adapters.transformer import TransformerAdapter


class Native:
    name = "native"
    capabilities = frozenset(
        {"train", "resume", "parent", "tags", "lora", "adapter", "simultaneous"}
        | {"multilingual", "transfer", "language-embeddings", "online-backtranslation"}
        | {"muon", "rotary", "post-norm", "bf16", "subword-dropout", "moving-average"}
        | {"recurrent", "rmsprop", "embeddings"}
    )

    def state(self) -> str:
        return "ready" if find_spec("torch") else "pip install '.[train]'"

    def check(self, python: Path | None) -> None:
        require("torch", "train")

    def preprocessing(self, folder: ModelFolder, parent: ModelFolder | None) -> Preprocessor:
        return Preprocessor.load(folder.preprocessing)

    def describe(self, job: Job) -> str:
        return _family(job).describe()

    def train(self, job: Job, report: Callable[[Progress], None]) -> None:
        from mtkit.training.torch_engine import train

        train(job, _family(job), report)

    def load(self, folder: ModelFolder, decoding: Decoding) -> Translator:
        from mtkit.inference import load_translator

        return load_translator(folder, decoding)


def _family(job: Job) -> "OwnRecurrent | OwnTransformer":
    from mtkit.training.adapters.recurrent import RecurrentAdapter
    from mtkit.training.adapters.transformer import TransformerAdapter

    return RecurrentAdapter(job) if job.settings.recurrent else TransformerAdapter(job)


backend = Native()
