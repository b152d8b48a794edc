"""mtkit's own Transformer, from its initial weights to its exported files."""

from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor

from mtkit.models.artifacts import CTRANSLATE2
from mtkit.models.folder import WEIGHTS_FILE
from mtkit.models.networks import lora
from mtkit.models.networks.export import export
from mtkit.models.networks.transformer import Transformer
from mtkit.models.networks.wait_k import MultiPathWaitK
from mtkit.streams.files import atomic
from mtkit.text.preprocessor import language_tag
from mtkit.training import checkpoint, embeddings
from mtkit.training.adapters.interface import ModelAdapter
from mtkit.training.learner import describe


class TransformerAdapter(ModelAdapter):
    packs_rows = True

    def describe(self) -> str:
        return describe(self.job, Transformer)

    def build(self, seed: int, dtype: torch.dtype) -> Transformer:
        job, settings, vocabulary = self.job, self.job.settings, self.job.tokenizer.vocabulary
        model = Transformer(settings, len(vocabulary), seed, dtype)
        if settings.simultaneous:
            model.wait_k = MultiPathWaitK(vocabulary, settings.subwords, job.folder.manifest.length_ratio or 1, seed)
        if job.parent:
            inherited = {name: weight.data for name, weight in model.named_parameters()}
            if not job.parent.manifest.config.adapter_width:
                inherited = {name: weight for name, weight in inherited.items() if "adapter" not in name}
            checkpoint.load(job.parent.weights / WEIGHTS_FILE, inherited)
        embeddings.initialise(model, job)
        if settings.trains == "lora":
            lora.add(model, lambda name: "attention" in name, settings.lora_rank)
        elif settings.trains == "adapter":
            for name, weight in model.named_parameters():
                weight.requires_grad_("adapter" in name)
        return model

    def export(self, weights: Mapping[str, Tensor], path: Path) -> None:
        if self.job.settings.simultaneous:  # CTranslate2 has no causal encoder
            path.mkdir()
            checkpoint.save(path / WEIGHTS_FILE, weights)
        elif self.job.settings.language_embeddings:
            for language in self.job.folder.manifest.languages_of(1):
                vocabulary = self.job.tokenizer.vocabulary
                export(weights, self.job.settings, vocabulary, path / language, language_tag(language))
        else:
            export(weights, self.job.settings, self.job.tokenizer.vocabulary, path)

    def save_final(self, weights: Mapping[str, Tensor], path: Path) -> None:
        with atomic(self.job.folder.weights) as draft:
            draft.mkdir()
            checkpoint.save(draft / WEIGHTS_FILE, weights)
        if not self.job.settings.simultaneous:
            with atomic(self.job.folder.path / CTRANSLATE2.path) as exported:
                path.replace(exported)
