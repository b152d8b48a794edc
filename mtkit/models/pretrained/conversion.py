"""Turn a Transformers model into a model folder. Only Transformers' own classes run, never a repository's code."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from pathlib import Path
from typing import Any

import ctranslate2
import torch
import transformers
from ctranslate2.converters import TransformersConverter

from mtkit.errors import DataError, MtkitError
from mtkit.external.transformers_settings import quiet_transformers
from mtkit.models import artifacts
from mtkit.models.config import Settings
from mtkit.models.folder import ModelFolder
from mtkit.models.manifest import Manifest, Provenance, Upstream
from mtkit.models.pretrained.families import ONE_DIRECTION_EXPORT, describe
from mtkit.models.pretrained.tokenizer import SENTENCEPIECE, TOKENIZER
from mtkit.streams.files import write_text

MODELS = {
    "marian": "MarianMTModel",
    "m2m_100": "M2M100ForConditionalGeneration",
    "mbart": "MBartForConditionalGeneration",
    "t5": "T5ForConditionalGeneration",
}
MAX_LENGTH = 512  # subwords; these models were trained on no longer sentences
FAMILIES = "OPUS-MT, NLLB, M2M-100, mBART-50, MADLAD and T5"


def convert(name: str | Path, revision: str | None, stamp: str, path: Path) -> None:
    """`name` is a folder if it is a Path, and otherwise a name on the hub."""
    commit = None if isinstance(name, Path) else _commit(name, revision)
    model, tokenizer = read(name, commit)
    versions = {"transformers": transformers.__version__, "ctranslate2": ctranslate2.__version__}
    manifest = Manifest(
        trained_by="huggingface",
        finished=True,
        languages=(),
        tokenizer=describe(model, tokenizer),
        artifacts=artifacts.PRETRAINED,
        config=Settings(max_length=min(getattr(model.config, "max_position_embeddings", MAX_LENGTH), MAX_LENGTH)),
        parameters=model.num_parameters(),
        upstream=Upstream(str(name), commit, stamp),
        provenance=Provenance(versions=versions, commit=commit),
    )
    folder = ModelFolder(path, manifest)
    folder.preprocessing.mkdir(parents=True)
    if tokenizer.is_fast:
        save_tokenizer(tokenizer, folder)
    else:
        subwords = tokenizer.spm_source if model.config.model_type == "marian" else tokenizer.sp_model
        (folder.preprocessing / SENTENCEPIECE).write_bytes(subwords.serialized_model_proto())
    for artifact in artifacts.PRETRAINED.values():
        export(name, commit, model, tokenizer, path / artifact.path, artifact.precision or "float32")
    folder.save()


def _commit(name: str, revision: str | None) -> str:
    """The commit that a revision currently points to. The hub's cache keeps each file under snapshots/COMMIT/."""
    with _reading(name, revision):
        return Path(str(transformers.utils.cached_file(name, "config.json", revision=revision))).parent.name


def save_tokenizer(tokenizer: Any, folder: ModelFolder) -> None:
    write_text(folder.preprocessing / TOKENIZER, tokenizer.backend_tokenizer.to_str())


def export(name: str | Path, revision: str | None, model: Any, tokenizer: Any, path: Path, precision: str) -> None:
    """An int8 export leaves `model` unusable, because CTranslate2 scales its weights in place."""
    try:
        _Converter(name, revision, model, tokenizer).convert(str(path), None, precision)
    except (ValueError, KeyError, NotImplementedError) as error:
        raise DataError(f"CTranslate2 cannot convert {name} ({_first_line(error)}); choose another model") from None


class _Converter(TransformersConverter):
    """CTranslate2's converter, on a model that is already loaded and checked."""

    def __init__(self, name: str | Path, revision: str | None, model: Any, tokenizer: Any) -> None:
        super().__init__(str(name), revision=revision, trust_remote_code=False)
        self._model, self._tokenizer = model, tokenizer

    def load_model(self, *arguments: Any, **options: Any) -> Any:
        if self._model.config.model_type == "mbart":
            # CTranslate2 reads both, and Transformers itself needs neither, so a configuration may lack them.
            self._model.config.update({"normalize_before": True, "tokenizer_class": "MBart50Tokenizer"})
        return self._model

    def load_tokenizer(self, *arguments: Any, **options: Any) -> Any:
        # M2M's tokenizer leaves its language tokens out of the vocabulary that the converter asks for.
        vocabulary = self._tokenizer.get_vocab() | getattr(self._tokenizer, "lang_token_to_id", {})
        tokenizer = copy(self._tokenizer)
        tokenizer.get_vocab = lambda: vocabulary
        if isinstance(tokenizer, transformers.MBart50Tokenizer):  # it may name no BOS, and the export needs one
            tokenizer.bos_token = "<s>"
        return tokenizer


def read(name: str | Path, revision: str | None, changes: Mapping[str, Any] | None = None) -> tuple[Any, Any]:
    """The model and its tokenizer. `changes` replace those values that its configuration has."""
    with _reading(name, revision) as options:
        config = transformers.AutoConfig.from_pretrained(name, **options)
        if getattr(config, ONE_DIRECTION_EXPORT, False):
            raise DataError(f"{name} was written by `mtkit export`; open the model that it was exported from")
        if config.model_type not in MODELS:
            raise DataError(f"{name} is a {config.model_type} model; mtkit opens {FAMILIES}")
        tokenizer = read_tokenizer(name, revision)
        if config.model_type == "mbart" and not isinstance(tokenizer, transformers.MBart50Tokenizer):
            raise DataError(f"{name} is an mBART model without mBART-50's tokenizer; mtkit opens {FAMILIES}")
        model, loading = getattr(transformers, MODELS[config.model_type]).from_pretrained(
            name,
            dtype=torch.float32,
            attn_implementation="sdpa",  # always named, or a configuration could name a kernel to fetch and run
            weights_only=True,
            output_loading_info=True,
            **{key: value for key, value in (changes or {}).items() if hasattr(config, key)},
            **options,
        )
    _check(name, model, tokenizer, sorted(loading["missing_keys"]))
    return model, tokenizer


def read_tokenizer(name: str | Path, revision: str | None) -> Any:
    with _reading(name, revision) as options:
        return transformers.AutoTokenizer.from_pretrained(name, **options)


@contextmanager
def _reading(name: str | Path, revision: str | None) -> Iterator[dict[str, Any]]:
    """Yield the options that every load takes."""
    if isinstance(name, str) and Path(name).exists():  # Transformers would take the folder instead
        raise DataError(f"hf:{name} is also a path here; drop hf: to use it, or run from another folder")
    try:
        with quiet_transformers():
            yield {"revision": revision, "trust_remote_code": False}
    except MtkitError:
        raise
    except Exception as error:  # the hub, and each file format, has errors of its own
        remedy = "copy the folder again" if isinstance(name, Path) else "check the name and the connection"
        raise DataError(f"cannot load {name} ({_first_line(error)}); {remedy}") from None


def _check(name: str | Path, model: Any, tokenizer: Any, missing: list[str]) -> None:
    """Transformers silently initialises weights and vocabularies that it does not find."""
    if missing:
        raise DataError(f"{name} lacks {len(missing)} weight(s), such as {missing[0]}; save the whole model")
    if len(tokenizer.get_vocab().keys() - tokenizer.get_added_vocab().keys()) < 2:
        raise DataError(f"{name} has no tokenizer files; add them with tokenizer.save_pretrained")
    if getattr(tokenizer, "separate_vocabs", False):
        raise DataError(f"{name} has two vocabularies, which CTranslate2 cannot convert; choose another model")


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200] or type(error).__name__
