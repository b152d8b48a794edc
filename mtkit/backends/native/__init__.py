"""The built-in PyTorch trainer. Importing this package does not import torch."""

from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from mtkit.backends.folder import ModelFolder
from mtkit.backends.interface import Decoding, Job, Progress, Translator
from mtkit.errors import require
from mtkit.text.preprocessor import Preprocessor

if TYPE_CHECKING:
    from mtkit.backends.native.family import OwnTransformer
    from mtkit.backends.native.recurrent_family import OwnRecurrent


class Native:
    name = "native"
    abilities = frozenset(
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
        from mtkit.backends.native.engine import train

        train(job, _family(job), report)

    def load(self, folder: ModelFolder, decoding: Decoding) -> Translator:
        from mtkit.backends.decoding import load_translator

        return load_translator(folder, decoding)


def _family(job: Job) -> "OwnRecurrent | OwnTransformer":
    from mtkit.backends.native.family import OwnTransformer
    from mtkit.backends.native.recurrent_family import OwnRecurrent

    return OwnRecurrent(job) if job.settings.recurrent else OwnTransformer(job)


backend = Native()
