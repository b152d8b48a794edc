"""Pretrained Transformers models. Each is converted once into a model folder, which then needs no torch."""

from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from mtkit.backends.interface import Decoding, Job, Preprocessing, Progress, Translator
from mtkit.errors import UsageError, require
from mtkit.models.folder import ModelFolder


class HuggingFace:
    name = "huggingface"
    capabilities = frozenset({"resume", "parent", "lora", "bf16", "moving-average"})

    def state(self) -> str:
        return "ready" if find_spec("torch") and find_spec("transformers") else "pip install '.[pretrained]'"

    def check(self, python: Path | None) -> None:
        if python:
            raise UsageError("the huggingface backend runs inside mtkit; drop --python")
        require("torch", "pretrained")
        require("transformers", "pretrained")

    def preprocessing(self, folder: ModelFolder, parent: ModelFolder | None) -> Preprocessing:
        from mtkit.training.adapters.pretrained import TrainingTokenizer

        return TrainingTokenizer(folder, parent or folder)

    def describe(self, job: Job) -> str:
        return f"# Data: {len(job.corpus):,} pairs, for Transformers inside mtkit"

    def train(self, job: Job, report: Callable[[Progress], None]) -> None:
        from mtkit.training.adapters.pretrained import PretrainedAdapter
        from mtkit.training.torch_engine import train

        train(job, PretrainedAdapter(job), report)

    def load(self, folder: ModelFolder, decoding: Decoding) -> Translator:
        """Translate in the direction that `directions.directed` chose, or in the model's only one."""
        from mtkit.inference.decoder import TextTranslator
        from mtkit.inference.runtimes.ctranslate2 import Search
        from mtkit.models.pretrained.cache import export_of
        from mtkit.models.pretrained.languages import directed, frame
        from mtkit.models.pretrained.tokenizer import PretrainedTokenizer

        if not folder.manifest.languages:
            folder = directed(folder, None, None)
        codec, longest = PretrainedTokenizer(folder), folder.manifest.settings["max_length"]
        search = Search(export_of(folder, decoding.precision), decoding, longest, frame(folder, codec))
        return TextTranslator(search, codec, longest // 2)  # these models saw few longer sources


backend = HuggingFace()
