"""Make the Job that a backend trains: the tokenizer, the encoded corpus, the dev sets and the shortlist."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from mtkit.backends import Backend
from mtkit.errors import DataError
from mtkit.models.capabilities import Capability
from mtkit.models.config import Settings
from mtkit.models.folder import ModelFolder
from mtkit.models.tokenizer import SOURCE, TARGET, Tokenizer
from mtkit.recipes.job import OnProgress
from mtkit.recipes.training import data, directions, limits, vocabulary
from mtkit.recipes.training.encoding import encode
from mtkit.recipes.training.normalising import SourceNormalizer
from mtkit.recipes.training.planning import with_local_settings
from mtkit.recipes.training.request import Request
from mtkit.streams import Report, stored
from mtkit.streams.files import atomic
from mtkit.training import shortlist
from mtkit.training.dataset import EncodedCorpus
from mtkit.training.job import Budget, Job

_DEV_FILE = "dev.json"  # next to the encoded corpus, so that a stopped run can be finished without its input


@dataclass
class _DevSet:
    pairs: list[data.Pair]


def encoded_data(folder: ModelFolder) -> Path:
    return folder.work / "data"


def prepare(
    request: Request,
    backend: Backend,
    folder: ModelFolder,
    text: data.TrainingData,
    parent: ModelFolder | None,
    started: float,
    on_progress: OnProgress,
) -> Job:
    """Make whatever is not in the folder yet. `started` is that of the job's Budget."""
    manifest, encoded = folder.manifest, encoded_data(folder)
    settings = manifest.config = with_local_settings(manifest.config, request)
    asked = manifest.job.limits = limits.asked(request, folder)
    folder.save()
    if not folder.preprocessing.exists():
        on_progress(0, "learning subwords")
        with atomic(folder.preprocessing) as draft:
            vocabulary.make(request, backend, manifest, text, parent, draft)
    folder.work.mkdir(exist_ok=True)
    tokenizer = backend.open_tokenizer(folder, parent)
    if not encoded.exists():
        encode(text, tokenizer, settings, encoded, lambda status: on_progress(0, status), manifest.pretrained)
    corpus = EncodedCorpus.open(encoded)
    normalize = SourceNormalizer(settings, tokenizer, request.languages[SOURCE], manifest.pretrained)
    dev, general_dev = (
        _within_max_length(_normalized(pairs, normalize), tokenizer, settings, text.report)
        for pairs in (text.dev, text.general_dev)
    )
    text.report.details["dev_pairs"] = len(dev)
    stored.save(_DevSet(dev), encoded / _DEV_FILE)
    replaced = vocabulary.is_replaced(request, text, parent)
    if Capability.NEURAL in backend.capabilities and shortlist.is_useful(settings) and not folder.shortlist.exists():
        shortlist.write(folder, corpus, tokenizer.vocabulary, None if request.from_scratch or replaced else parent)
    assert corpus.parts is not None
    manifest.provenance.pairs = int(corpus.parts[0, len(text.parts)])
    if parent:
        manifest.provenance.lineage = vocabulary.lineage(parent, tokenizer.vocabulary if replaced else None)
    folder.save()
    if request.plan:
        test_size = max(1, len(request.excluded) / (len(text.dev) + len(text.general_dev)))  # in dev sets
        reserved = request.plan.reserved_validations * test_size
    else:
        reserved = directions.cost(manifest, text)
    return Job(
        folder=folder,
        settings=settings,
        tokenizer=tokenizer,
        corpus=corpus,
        dev=dev,
        budget=Budget(asked.steps, request.seconds, started, reserved),
        seed=request.seed,
        parent=None if request.from_scratch else parent,
        python=request.python,
        backend_args=request.backend_args,
        backend_config=_typed_config(backend, folder),
        general_dev=general_dev,
        directions=[direction for _, direction in text.directed_parts] if manifest.directions else (),
        keeps_sources=[part.part.keep_sources for part, _ in text.directed_parts],
        embeddings=vocabulary.initial_embeddings(request.embeddings, tokenizer, corpus, manifest),
    )


def reopen(backend: Backend, folder: ModelFolder, budget: Budget, python: Path | None) -> Job:
    """The job of a stopped run, from its folder alone. It can be finished, but should take no further steps."""
    manifest, encoded = folder.manifest, encoded_data(folder)
    folder.verify(folder.preprocessing)
    dev: list[data.Pair] = []  # mtkit 0.1.0 stored none, so the scores that it recorded choose the checkpoint
    if (encoded / _DEV_FILE).exists():
        dev = stored.load(_DevSet, encoded / _DEV_FILE, remedy="delete it and run the command again").pairs
    if not dev and Capability.NEURAL not in backend.capabilities:
        raise DataError(f"{folder.path} has no dev set to tune on; run its command again, with --steps 1 to finish")
    # These matter only to further steps, and would need inputs that the folder does not hold.
    unused: dict[str, Any] = {"freeze_embeddings": False, "augmentation": 0.0}
    unused |= dict.fromkeys(directions.SYNTHETIC_SOURCES, 0.0)
    return Job(
        folder=folder,
        settings=replace(manifest.config, **unused),
        tokenizer=backend.open_tokenizer(folder, None),
        corpus=EncodedCorpus.open(encoded),
        dev=dev,
        budget=budget,
        seed=manifest.job.seed,
        python=python,
        backend_args=manifest.job.backend_args,
        backend_config=_typed_config(backend, folder),
    )


def _typed_config(backend: Backend, folder: ModelFolder) -> Any:
    with stored.damage_reported(folder.path):
        return backend.config_type and msgspec.convert(folder.manifest.backend_config, backend.config_type)


def _normalized(pairs: list[data.Pair], normalize: SourceNormalizer) -> list[data.Pair]:
    sources = normalize([source for source, _ in pairs])
    return [(source, target) for source, (_, target) in zip(sources, pairs, strict=True)]


def _within_max_length(
    dev: list[data.Pair], tokenizer: Tokenizer, settings: Settings, report: Report
) -> list[data.Pair]:
    """The dev pairs that the model can take whole. One long reference would cause a large brevity penalty."""
    if not dev:
        return []
    sources, targets = (tokenizer.pieces([pair[side] for pair in dev], side) for side in (SOURCE, TARGET))
    lengths = [max(len(source), len(target)) for source, target in zip(sources, targets, strict=True)]
    fitting = [pair for pair, length in zip(dev, lengths, strict=True) if length <= settings.max_length]
    if not fitting:
        raise DataError(
            f"every dev pair has a side of over {settings.max_length} subwords; "
            "use a --dev with one sentence on each line, or raise max_length with --set"
        )
    data.count_long_dev(report, len(dev) - len(fitting))
    return fitting
