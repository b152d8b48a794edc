"""The built-in PyTorch trainer. Importing this package does not import torch."""

from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from mtkit.backends.folder import ModelFolder
from mtkit.backends.interface import Decoding, Job, Progress, Translator
from mtkit.errors import UsageError, require


class Native:
    name = "native"
    abilities = frozenset(
        {"train", "resume", "parent"} | {"muon", "rotary", "post-norm", "bf16", "subword-dropout", "moving-average"}
    )

    def state(self) -> str:
        return "ready" if find_spec("torch") else "pip install '.[train]'"

    def check(self, python: Path | None) -> None:
        if python:
            raise UsageError("the native backend runs inside mtkit; drop --python, or choose a --backend")
        require("torch", "train")

    def describe(self, job: Job) -> str:
        from mtkit.backends.native.trainer import describe

        _refuse_arguments(job)
        return describe(job)

    def train(self, job: Job, report: Callable[[Progress], None]) -> None:
        from mtkit.backends.native.trainer import train

        _refuse_arguments(job)
        train(job, report)

    def load(self, folder: ModelFolder, decoding: Decoding) -> Translator:
        from mtkit.backends.decoding import load_translator

        return load_translator(folder, decoding)


def _refuse_arguments(job: Job) -> None:
    if job.backend_args:
        raise UsageError("the native backend takes no --backend-arg; use --set key=value")


backend = Native()
