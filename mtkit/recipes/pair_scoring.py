"""Open the scorer of `pair-filter`, and the models of `pair-train --with`. They may be translation models."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from mtkit.errors import DataError, UsageError, require
from mtkit.filters.pairs.cascade import Cascade
from mtkit.filters.pairs.loading import load_scorer
from mtkit.filters.pairs.model import PairModel
from mtkit.filters.pairs.ranking import CorpusScorer
from mtkit.filters.pairs.rescoring import DOUBT, HUB, FeatureModel
from mtkit.filters.pairs.steps import Scorer
from mtkit.filters.pairs.translation import TranslationScorer
from mtkit.inference.options import RuntimeOptions
from mtkit.streams.files import FilePath
from mtkit.streams.parallel import cores

if TYPE_CHECKING:
    from mtkit.filters.pairs.embeddings import Embeddings
    from mtkit.inference.translator import Translator


def open_scorer(
    model: str,
    *,
    source: str | None = None,
    target: str | None = None,
    reverse: str | None = None,
    with_models: Sequence[str] = (),
    doubt: tuple[float, float] | None = None,
    hardrules: bool = True,
    langid: Path | None = None,
    runtime: RuntimeOptions | None = None,
) -> Scorer | CorpusScorer:
    """The scorer that the MODEL argument of `pair-filter` names. The other arguments are that command's options."""
    runtime = runtime or RuntimeOptions()
    is_neural = _is_neural(model)
    is_translation = is_neural and not _has_embeddings(model)
    if (source or target or reverse) and not is_translation:
        raise UsageError("--from, --to and --reverse are for a translation model; leave them out")
    scorer = None if is_neural else load_scorer(model, hardrules=hardrules, langid=langid)
    if isinstance(scorer, PairModel) and scorer.rescorer:
        return _open_cascade(scorer, with_models, doubt or DOUBT, runtime)
    if with_models or doubt:
        raise UsageError("--with and --doubt are for a model from `mtkit pair-train --with`; leave them out")
    if scorer is not None:
        return scorer
    if langid or not hardrules:
        raise UsageError("--langid and --no-hardrules are for Bicleaner; leave them out")
    if is_translation:
        return _open_translation(model, source, target, reverse, runtime)
    return _open_embeddings(model, runtime)


def open_feature_model(
    model: FilePath, languages: Sequence[str], runtime: RuntimeOptions | None = None
) -> FeatureModel:
    """A translation model or sentence embeddings, for pairs whose columns are in these two languages."""
    model, runtime = os.fspath(model), runtime or RuntimeOptions()
    if not _is_neural(model):
        problem = "is neither a translation model nor sentence embeddings" if Path(model).exists() else "does not exist"
        raise UsageError(f"{model} {problem}; --with takes a model folder or {HUB}ORG/NAME")
    if _has_embeddings(model):
        return _open_embeddings(model, runtime)
    return _open_translation(model, languages[0], languages[1], None, runtime)


def _open_cascade(
    model: PairModel, names: Sequence[str], doubt: tuple[float, float], runtime: RuntimeOptions
) -> Cascade:
    """`names` are the new places of feature models that have moved."""
    assert model.rescorer is not None
    languages, records, _ = model.rescorer
    opened = [open_feature_model(name, languages, runtime) for name in names]
    for found in opened:
        if all(record.fingerprint != found.fingerprint for record in records):
            trained_with = " and ".join(record.name for record in records)
            raise DataError(f"{model.name} was trained with {trained_with}, and {found.name} is another model")
    for record in records:
        if any(found.fingerprint == record.fingerprint for found in opened):
            continue
        if not _is_neural(record.name):
            raise DataError(
                f"{model.name} was trained with {record.name}, which is missing; name its new place with --with"
            )
        opened.append(open_feature_model(record.name, languages, runtime))
    return Cascade(model, opened, doubt)


def _is_neural(model: str) -> bool:
    """Is it a translation model or a model of sentence embeddings?"""
    if Path(model, "hparams.yaml").is_file():  # a COMET model
        return False
    return model.startswith(HUB) or any(Path(model, name).is_file() for name in ("model.json", "config.json"))


def _has_embeddings(model: str) -> bool:
    """Sentence Transformers models list their modules in a file, which translation models lack."""
    if not model.startswith(HUB):
        return Path(model, "modules.json").is_file()
    hub = require("huggingface_hub", "pretrained")
    name, _, revision = model.removeprefix(HUB).partition("@")
    with suppress(Exception):  # if the hub fails, opening the model reports it
        return bool(hub.hf_hub_download(name, "modules.json", revision=revision or None))
    return False


def _open_embeddings(model: str, runtime: RuntimeOptions) -> "Embeddings":
    require("sentence_transformers", "pretrained")
    import torch

    from mtkit.filters.pairs.embeddings import Embeddings
    from mtkit.training.hardware import Hardware

    hardware = Hardware.detect(runtime.device)
    if hardware.gpu and not torch.cuda.is_available():
        raise UsageError("torch finds no GPU; use --device cpu")
    precision = runtime.precision
    if precision in ("auto", "int8"):
        precision = "bfloat16" if hardware.bf16 else "float16" if hardware.gpu else "float32"
    device = "cuda" if hardware.gpu else "cpu"
    return Embeddings(model, device, getattr(torch, precision), min(runtime.threads or cores(), cores()))


def _open_translation(
    model: str, source: str | None, target: str | None, reverse: str | None, runtime: RuntimeOptions
) -> TranslationScorer:
    """`source` and `target` are the languages of the columns. The model may translate either way, or both ways."""
    from mtkit.inference.translator import Translator

    forward: Translator | None
    try:
        translator = Translator(model, source, target, runtime)
        forward, backward = translator, _opposite(translator)
    except UsageError as error:
        try:
            translator = Translator(model, target, source, runtime)
        except UsageError:
            raise error from None
        forward, backward = None, translator
    languages = translator.languages if forward else translator.languages[::-1]
    if reverse:
        other = Translator(reverse, translator.languages[1], translator.languages[0], runtime)
        forward, backward = (translator, other) if forward else (other, translator)
    return TranslationScorer(
        model,
        _fingerprint(translator),
        languages,
        forward=forward.score if forward else None,
        backward=backward.score if backward else None,
    )


def _opposite(translator: "Translator") -> "Translator | None":
    """The same model in the opposite direction, if it was trained on that."""
    source, target = translator.languages
    manifest = translator.folder.manifest
    if manifest.pretrained:
        # A model without language tokens has one direction, even if it does not say which.
        if getattr(manifest.tokenizer, "style", None) != "plain":
            with suppress(UsageError):
                return translator.with_direction(target, source)
    elif (target, source) in manifest.directions:
        return translator.with_direction(target, source)
    return None


def _fingerprint(translator: "Translator") -> str:
    """It does not change when the folder is moved, or when a model from the hub is converted again."""
    manifest = translator.folder.manifest
    if translator.name.startswith(HUB) and manifest.upstream and manifest.upstream.commit:
        return manifest.upstream.commit
    if not manifest.checksums:
        return translator.folder.fingerprint()
    return hashlib.sha256(repr(sorted(manifest.checksums.items())).encode()).hexdigest()
