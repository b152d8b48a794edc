"""`train` and `finetune`."""

import os
import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from mtkit import backends
from mtkit.api.corpus import Data, as_source
from mtkit.api.feedback import OnProgress, log_report
from mtkit.arguments import type_checked
from mtkit.errors import UsageError
from mtkit.models.config import read_settings
from mtkit.models.loading import open_model
from mtkit.recipes import finetuning, training
from mtkit.recipes.finetuning import Verdict
from mtkit.recipes.job import no_progress
from mtkit.streams import Report, Source
from mtkit.streams.files import FilePath
from mtkit.text.languages import normalized_tag
from mtkit.text.preprocessor import SYNTHETIC


@dataclass(frozen=True)
class TrainingResult:
    """A finished model. It can be passed wherever the path of a model can."""

    path: Path
    dev_score: float | None  # by the validation metric; None if there was no time to validate
    report: Report = field(repr=False)  # what `--report` writes

    def __fspath__(self) -> str:
        return str(self.path)


@dataclass(frozen=True)
class FinetuningResult(TrainingResult):
    verdict: Verdict  # the new model compared with its parent


@type_checked
def train(
    source: str,
    target: str,
    data: Data | None = None,
    *,
    output: FilePath,
    dev: Data | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    backend: str = backends.AUTO,
    preset: str | None = None,
    settings: Mapping[str, Any] | None = None,
    config: FilePath | None = None,
    seed: int = 1,
    parent: FilePath | None = None,
    corpus: Sequence[Data | training.Part] | FilePath | Source | training.Part = (),
    synthetic: Sequence[Data] | FilePath | Source = (),
    mono: Mapping[str, Data] | None = None,
    rounds: int | None = None,
    bidirectional: bool = False,
    simultaneous: bool = False,
    unsupervised: bool = False,
    method: str | None = None,
    embeddings: Sequence[FilePath] | FilePath = (),
    python: FilePath | None = None,
    backend_args: Sequence[str] = (),
    on_progress: OnProgress | None = None,
) -> TrainingResult:
    """Train a model from the language `source` to `target` on the pairs in `data`. The same call resumes it.

    The options are those of `mtkit train`. `settings` holds what `--set` would, and `mono` maps languages to text.
    """
    parts = [
        part if isinstance(part, training.Part) else training.Part(as_source(part, "corpus")) for part in _list(corpus)
    ]
    parts += [training.Part(as_source(pairs, "synthetic"), tag=SYNTHETIC) for pairs in _list(synthetic)]
    if data is None and not parts and not unsupervised:
        raise UsageError("there are no pairs to train on; pass them as `data`")
    chosen = _settings(config, settings, backend)
    if simultaneous:
        chosen["simultaneous"] = True
    request = training.Request(
        [source, target],
        _optional_source(data, "data"),
        Path(output),
        dev=_optional_source(dev, "dev"),
        backend=backend,
        preset=preset,
        settings=chosen,
        minutes=minutes,
        steps=steps,
        seed=seed,
        parent=Path(parent) if parent else None,
        python=Path(python) if python else None,
        backend_args=_words(backend_args),
        corpora=parts,
        bidirectional=bidirectional,
        embeddings=[Path(file) for file in _list(embeddings)],
    )
    texts = [(normalized_tag(language), as_source(text, "mono")) for language, text in (mono or {}).items()]
    with torch_state_restored():
        report = run_recipe(request, texts, rounds, unsupervised, method, on_progress or no_progress)
    return TrainingResult(Path(output), report.details.get("dev_score"), log_report(report))


@type_checked
def finetune(
    model: FilePath,
    data: Data,
    *,
    output: FilePath,
    dev: Data | None = None,
    general: Data | None = None,
    general_dev: Data | None = None,
    test: Data | None = None,
    general_test: Data | None = None,
    method: str = "auto",
    tags: bool = False,
    blend: float | Literal["auto"] | None = None,
    source: str | None = None,
    target: str | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    settings: Mapping[str, Any] | None = None,
    config: FilePath | None = None,
    seed: int = 1,
    python: FilePath | None = None,
    backend_args: Sequence[str] = (),
    comet: FilePath | None = None,
    on_progress: OnProgress | None = None,
) -> FinetuningResult:
    """Adapt a model to the in-domain pairs in `data`. The options are those of `mtkit finetune`."""
    adaptation = finetuning.Adaptation(
        os.fspath(model),
        as_source(data, "data"),
        Path(output),
        dev=_optional_source(dev, "dev"),
        general=_optional_source(general, "general"),
        general_dev=_optional_source(general_dev, "general_dev"),
        test=_optional_source(test, "test"),
        general_test=_optional_source(general_test, "general_test"),
        method=method,
        tags=tags,
        blend=blend,
        settings=_settings(config, settings, open_model(os.fspath(model)).manifest.trained_by),
        minutes=minutes,
        steps=steps,
        seed=seed,
        languages=(source, target),
        python=Path(python) if python else None,
        backend_args=_words(backend_args),
        comet=None if comet is None else os.fspath(comet),
    )
    with torch_state_restored():
        report, verdict = finetuning.finetune(adaptation, on_progress or no_progress)
    return FinetuningResult(Path(output), report.details.get("dev_score"), log_report(report), verdict)


def run_recipe(
    request: training.Request,
    mono: Sequence[tuple[str, Source]],
    rounds: int | None,
    unsupervised: bool,
    method: str | None,
    on_progress: OnProgress,
) -> Report:
    """Train by the recipe that these options of `train` choose."""
    check_recipe(bool(mono), rounds, unsupervised, method)
    if mono or unsupervised:  # back-translation needs neural models
        request = replace(request, auto=False)
    if unsupervised:
        from mtkit.recipes.unsupervised import train_unsupervised

        return train_unsupervised(request, mono, method or "hybrid", on_progress)
    if mono:
        from mtkit.recipes.rounds import train_in_rounds

        return train_in_rounds(request, mono, rounds or 1, on_progress)
    return training.train(request, on_progress)


def check_recipe(has_mono: bool, rounds: int | None, unsupervised: bool, method: str | None) -> None:
    if rounds is not None and rounds < 1:
        raise UsageError(f"--rounds must be 1 or more, not {rounds}")
    if rounds and not has_mono:
        raise UsageError("--rounds counts rounds of back-translation; add --mono with monolingual text")
    if method and not unsupervised:
        raise UsageError("--method chooses a way to train without pairs; add --unsupervised")
    if unsupervised and rounds:
        raise UsageError("--unsupervised fits its rounds to --minutes or --steps; drop --rounds")


def _settings(config: FilePath | None, settings: Mapping[str, Any] | None, backend: str) -> dict[str, Any]:
    from_file = read_settings(Path(config) if config else None, (), backends.get_backend(backend).config_type)
    return from_file | dict(settings or {})


def _optional_source(data: Data | None, argument: str) -> Source | None:
    return None if data is None else as_source(data, argument)


def _words(arguments: Sequence[str]) -> list[str]:
    return shlex.split(arguments) if isinstance(arguments, str) else list(arguments)


def _list(items: Any) -> list[Any]:
    """A single path or corpus is a list of one."""
    return [items] if isinstance(items, str | os.PathLike | Source | training.Part) else list(items)


@contextmanager
def torch_state_restored() -> Iterator[None]:
    """Training seeds torch's global generators, which belong to the caller."""
    if torch := sys.modules.get("torch"):
        gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ()
        with torch.random.fork_rng(devices=gpus):
            yield
        return
    try:
        yield
    finally:
        if torch := sys.modules.get("torch"):
            torch.seed()  # as after a fresh import
