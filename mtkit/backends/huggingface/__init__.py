"""Pretrained Transformers models. Each is converted once into a model folder, which then needs no torch."""

from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from mtkit.backends.folder import ModelFolder
from mtkit.backends.interface import Decoding, Job, Preprocessing, Progress, Translator
from mtkit.errors import UsageError, require


class HuggingFace:
    name = "huggingface"
    abilities = frozenset({"resume", "parent", "lora", "bf16", "moving-average"})

    def state(self) -> str:
        return "ready" if find_spec("torch") and find_spec("transformers") else "pip install '.[pretrained]'"

    def check(self, python: Path | None) -> None:
        if python:
            raise UsageError("the huggingface backend runs inside mtkit; drop --python")
        require("torch", "pretrained")
        require("transformers", "pretrained")

    def preprocessing(self, folder: ModelFolder, parent: ModelFolder | None) -> Preprocessing:
        from mtkit.backends.huggingface.training import PretrainedPreprocessing

        return PretrainedPreprocessing(folder, parent or folder)

    def describe(self, job: Job) -> str:
        return f"# Data: {len(job.corpus):,} pairs, for Transformers inside mtkit"

    def train(self, job: Job, report: Callable[[Progress], None]) -> None:
        from mtkit.backends.huggingface.training import Pretrained
        from mtkit.backends.native.engine import train

        train(job, Pretrained(job), report)

    def load(self, folder: ModelFolder, decoding: Decoding) -> Translator:
        """Translate in the direction that `directions.directed` chose, or in the model's only one."""
        from mtkit.backends.decoding.search import Search
        from mtkit.backends.decoding.translator import TextTranslator
        from mtkit.backends.huggingface.codec import PretrainedCodec
        from mtkit.backends.huggingface.directions import directed, frame
        from mtkit.backends.huggingface.store import export_of

        if not folder.manifest.languages:
            folder = directed(folder, None, None)
        codec, longest = PretrainedCodec(folder), folder.manifest.settings["max_length"]
        search = Search(export_of(folder, decoding.precision), decoding, longest, frame(folder, codec))
        return TextTranslator(search, codec, longest // 2)  # these models saw few longer sources


backend = HuggingFace()
