"""mtkit's own Transformer, from its first weights to its files."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from torch import Tensor

from mtkit.backends.interface import Decoding, Job
from mtkit.inference.runtimes.ctranslate2 import Output, Search, Sources
from mtkit.models.networks import lora
from mtkit.models.networks.export import export
from mtkit.models.networks.transformer import Transformer
from mtkit.models.networks.wait_k import MultiPathWaitK
from mtkit.streams.files import atomic
from mtkit.text.preprocessor import language_tag
from mtkit.training import checkpoint, embeddings
from mtkit.training.learner import MOST_LANES, describe
from mtkit.training.validation import Searcher

WEIGHTS = "model.safetensors"


@dataclass
class TransformerAdapter:
    job: Job
    most_lanes: int = MOST_LANES

    def describe(self) -> str:
        return describe(self.job, Transformer)

    def build(self, seed: int, dtype: torch.dtype) -> Transformer:
        job, settings, vocabulary = self.job, self.job.settings, self.job.preprocessing.vocabulary
        model = Transformer(settings, len(vocabulary), seed, dtype)
        if settings.simultaneous:
            model.paths = MultiPathWaitK(vocabulary, settings.subwords, job.folder.manifest.origin["gamma"], seed)
        if job.parent:
            inherits = job.parent.manifest.settings.get("adapter_width")
            own = {name: weight.data for name, weight in model.named_parameters() if inherits or "adapter" not in name}
            checkpoint.load(job.parent.weights / WEIGHTS, own)
        embeddings.place(model, job)
        if settings.trains == "lora":
            lora.add(model, lambda name: "attention" in name, settings.lora_rank)
        elif settings.trains == "adapter":
            for name, weight in model.named_parameters():
                weight.requires_grad_("adapter" in name)
        return model

    def export(self, weights: Mapping[str, Tensor], path: Path) -> None:
        if self.job.settings.simultaneous:  # CTranslate2 has no causal encoder
            path.mkdir()
            checkpoint.save(path / WEIGHTS, weights)
        elif self.job.settings.language_embeddings:
            for language in self.job.folder.manifest.spoken(1):
                vocabulary = self.job.preprocessing.vocabulary
                export(weights, self.job.settings, vocabulary, path / language, language_tag(language))
        else:
            export(weights, self.job.settings, self.job.preprocessing.vocabulary, path)

    def search(self, path: Path, decoding: Decoding, longest: int) -> Searcher:
        if self.job.settings.language_embeddings:
            languages = self.job.folder.manifest.spoken(1)
            return _ByTag({language_tag(name): path / name for name in languages}, decoding, longest)
        if not self.job.settings.simultaneous:
            return Search(path, decoding, longest)
        from mtkit.inference.runtimes.numpy.offline import CausalSearch

        settings = asdict(self.job.settings)
        return CausalSearch(path / WEIGHTS, settings, self.job.preprocessing.vocabulary, decoding, longest)

    def save_final(self, weights: Mapping[str, Tensor], path: Path) -> dict[str, str]:
        with atomic(self.job.folder.weights) as own:
            own.mkdir()
            checkpoint.save(own / WEIGHTS, weights)
        if not self.job.settings.simultaneous:
            with atomic(self.job.folder.ctranslate2) as exported:
                path.replace(exported)
        return {}


class _ByTag:
    """Sends each source to the export for the language that it asks for."""

    def __init__(self, exports: Mapping[str, Path], decoding: Decoding, longest_output: int) -> None:
        self.longest_output = longest_output
        self._searches = {tag: Search(path, decoding, longest_output) for tag, path in exports.items()}

    def __call__(self, sources: Sources, place: str) -> list[list[Output]]:
        found: dict[int, list[Output]] = {}
        for tag, search in self._searches.items():
            if own := [index for index, source in enumerate(sources) if source[0] == tag]:
                search.longest_output = self.longest_output
                found |= zip(own, search([sources[index] for index in own], place), strict=True)
        return [found[index] for index in range(len(sources))]
