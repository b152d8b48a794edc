"""The built-in PyTorch trainer. Importing this package does not import torch."""

from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from mtkit.backends.folder import ModelFolder
from mtkit.backends.interface import Decoding, Job, Progress, Translator
from mtkit.errors import require
from mtkit.text.preprocessor import Preprocessor


class Native:
    name = "native"
    abilities = frozenset(
        {"train", "resume", "parent", "tags", "lora", "adapter", "simultaneous"}
        | {"multilingual", "transfer", "language-embeddings", "online-backtranslation"}
        | {"muon", "rotary", "post-norm", "bf16", "subword-dropout", "moving-average"}
    )

    def state(self) -> str:
        return "ready" if find_spec("torch") else "pip install '.[train]'"

    def check(self, python: Path | None) -> None:
        require("torch", "train")

    def preprocessing(self, folder: ModelFolder, parent: ModelFolder | None) -> Preprocessor:
        return Preprocessor.load(folder.preprocessing)

    def describe(self, job: Job) -> str:
        from mtkit.backends.native.family import OwnTransformer

        return OwnTransformer(job).describe()

    def train(self, job: Job, report: Callable[[Progress], None]) -> None:
        from mtkit.backends.native.engine import train
        from mtkit.backends.native.family import OwnTransformer

        train(job, OwnTransformer(job), report)

    def load(self, folder: ModelFolder, decoding: Decoding) -> Translator:
        from mtkit.backends.decoding import load_translator

        return load_translator(folder, decoding)


backend = Native()
