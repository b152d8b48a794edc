"""One direction of a model, with what every format needs to know about it."""

import json
import shlex
import shutil
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

from mtkit.errors import DataError, UsageError
from mtkit.inference.options import SearchOptions
from mtkit.models.artifacts import CTRANSLATE2
from mtkit.models.ctranslate2_file import Weights
from mtkit.models.folder import ModelFolder
from mtkit.models.loading import choose_direction, open_model
from mtkit.models.manifest import Manifest, PretrainedSpec
from mtkit.models.pretrained.tokenizer import SENTENCEPIECE
from mtkit.models.tokenizer import SOURCE, Tokenizer, open_tokenizer, prompt_template
from mtkit.models.tokens import PromptTemplate
from mtkit.properties import cached_property
from mtkit.text.preprocessor import Preprocessor, Steps

UNKNOWN_LANGUAGE = "und"  # of a pretrained model that does not state its languages


@dataclass(frozen=True)
class ExportableModel:
    """A model that CTranslate2 can run on its own."""

    name: str  # as the user gave it; for messages only
    folder: ModelFolder

    @classmethod
    def open(cls, name: str, source: str | None, target: str | None, neural: bool = False) -> "ExportableModel":
        model = cls(name, choose_direction(open_model(name), source, target))
        if problem := _runtime_problem(model.manifest):
            raise UsageError(
                f"{name} cannot be exported, because {problem}; make a Transformer from it with "
                f"`mtkit distill {shlex.quote(name)}` and export that, or run it with `mtkit serve`"
            )
        if model.manifest.combination is not None and not neural:
            scores = model.manifest.provenance.describe_compared()
            raise UsageError(
                f"{name} translates with a phrase-based model, which only mtkit can run (dev scores: {scores}); "
                f"add --neural to export its neural model alone, or export a student from `mtkit distill`"
            )
        model.folder.verify(model.folder.preprocessing)
        if model.steps and model.steps.tokenize:
            raise model.refusal("it reads mtkit's Moses tokens, which no other program writes", "tokenize=false")
        return model

    def refusal(self, problem: str, *settings: str) -> UsageError:
        """The error for a model that would need other settings."""
        options = " ".join(f"--set {setting}" for setting in settings)
        has_other_format = not (self.steps and self.steps.tokenize)
        return UsageError(
            f"{self.name} cannot be exported in this format, because {problem}; train it with `{options}`, "
            f"or make such a student with `mtkit distill {shlex.quote(self.name)} {options}`"
            + ("; --format ctranslate2 works with it as it is" if has_other_format else "")
        )

    @property
    def manifest(self) -> Manifest:
        return self.folder.manifest

    @property
    def languages(self) -> tuple[str, ...]:
        return self.manifest.languages

    @property
    def beam(self) -> int:
        return self.manifest.beam or SearchOptions.beam

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return open_tokenizer(self.folder)

    @property
    def steps(self) -> Steps | None:
        """The preprocessing of a model whose subwords mtkit has learnt."""
        return self.tokenizer.steps if isinstance(self.tokenizer, Preprocessor) else None

    @property
    def pretrained(self) -> PretrainedSpec | None:
        return self.manifest.tokenizer if isinstance(self.manifest.tokenizer, PretrainedSpec) else None

    @cached_property
    def template(self) -> PromptTemplate:
        """The tags, prompt and EOS token that the caller of CTranslate2 must add."""
        if self.steps is None:
            return prompt_template(self.tokenizer)
        (pieces,) = self.tokenizer.pieces(["."], SOURCE)
        return PromptTemplate(tuple(takewhile(self.steps.reserved.__contains__, pieces)))

    @property
    def special_tokens(self) -> list[str]:
        """The tokens that are never part of a text."""
        if self.pretrained:
            return self.pretrained.special_tokens
        assert self.steps
        return ["<s>", "</s>", "<pad>", *self.steps.reserved]

    @property
    def sentencepiece_file(self) -> Path | None:
        file = self.folder.preprocessing / (SENTENCEPIECE if self.pretrained else "subwords.model")
        return file if file.is_file() else None

    def artifact(self, precision: str) -> Path:
        """The CTranslate2 folder: the one in this precision, or else the one that the model has."""
        artifact = self.manifest.artifact_for(precision) or self.manifest.artifact_for("int8")
        if artifact is None:
            raise DataError(f"{self.name} has no weights to export; copy or make the model again")
        self.folder.verify(self.folder.path / artifact.path)
        return self.folder.path / artifact.path

    def copy_as_int8(self, folder: Path) -> None:
        """Write the CTranslate2 model into the new `folder`, with 8-bit weights."""
        artifact = self.artifact("int8")
        folder.mkdir()
        for file in [artifact / "config.json", *artifact.glob("*_vocabulary.json")]:
            shutil.copyfile(file, folder / file.name)
        weights = Weights.read(artifact / "model.bin")
        weights.quantize()
        weights.write(folder / "model.bin")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise DataError(f"cannot load {path} ({error}); copy or make the model again") from None


def _runtime_problem(manifest: Manifest) -> str | None:
    """Why CTranslate2 alone would not give this model's translations, if so."""
    others = sorted({artifact.runtime for artifact in manifest.artifacts.values()} - {CTRANSLATE2.runtime})
    if not others:
        return None
    if manifest.config.simultaneous:
        return "it is a simultaneous model, which only mtkit can run"
    if manifest.config.recurrent:
        return "it is a recurrent model, which only mtkit can run"
    return f"it needs a runtime that only mtkit has ({', '.join(others)})"
