"""The identity of a training job, and the manifest of its new model: languages, settings and default budget."""

import platform
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from mtkit.backends import Backend
from mtkit.evaluation.latency import units
from mtkit.evaluation.resegment import unit_of
from mtkit.models.config import LOCAL, Settings
from mtkit.models.folder import ModelFolder
from mtkit.models.manifest import JobRecord, Manifest, Provenance
from mtkit.recipes.training import data, directions, versions, vocabulary
from mtkit.recipes.training.request import Request
from mtkit.text.lost_capitals import has_inner_capital
from mtkit.training.presets import resolve
from mtkit.version import __version__

MIN_CASED_LINES, MAX_CAPITALS_SHARE = 3000, 0.002


def request_identity(request: Request) -> dict[str, Any]:
    """The part of a job's identity that every recipe has."""
    identity = {
        **versions.version_of(request),
        "languages": list(request.languages),
        "backend": request.backend,
        "preset": request.preset,
        "settings": {name: value for name, value in request.settings.items() if name not in LOCAL},
        "seed": request.seed,
        "backend_args": list(request.backend_args),
    }
    if request.backend_settings:
        identity["backend_settings"] = dict(request.backend_settings)
    return identity


def job_identity(request: Request, text: data.TrainingData, parent: ModelFolder | None) -> dict[str, Any]:
    """What makes two commands the same job. File names, the budget and the hardware are not part of it."""
    identity = request_identity(request) | {
        "data": text.hashes(),
        "parent": parent and parent.fingerprint(),
        "method": request.plan and dict(request.plan.name),
    }
    if request.embeddings:
        identity["embeddings"] = [data.file_hash(Path(file)) for file in request.embeddings]
    if request.legacy and parent and parent.manifest.upstream:  # converting it again has changed its fingerprint
        del identity["parent"]
    return identity


def new_manifest(
    request: Request, backend: Backend, text: data.TrainingData, parent: ModelFolder | None, identity: dict[str, Any]
) -> Manifest:
    sizes = [part.size * 2 if part.both_directions else part.size for part in text.parts]
    resources = request.resources(backend, text.pairs, sum(sizes), sizes[0])
    continued = None if vocabulary.is_replaced(request, text, parent) else parent
    all_directions = directions.of_new_model(request, text, continued)
    if request.plan:
        settings, steps = request.plan.fit(resources)
        # A parent may have made synthetic sources for itself; its child learns from the real ones, unless asked.
        settings = replace(settings, **{name: request.settings.get(name, 0.0) for name in directions.SYNTHETIC_SOURCES})
    else:
        chosen = directions.defaults(request, text, all_directions, backend) | dict(request.settings)
        if not parent and not all_directions and _lacks_capitals(text):
            chosen = {"lowercase": True} | chosen
        inherited = parent.manifest.config if parent else None
        # Transfer to other languages changes the weights much, so it takes the full learning rate.
        settings = resolve(request.preset, chosen, resources, inherited, child=bool(continued))
        steps = backend.default_steps or resources.default_steps(settings)
    manifest = Manifest(
        trained_by=backend.name,
        languages=tuple(request.languages),
        directions=all_directions,
        tokenizer=backend.tokenizer_spec,
        config=settings,
        backend_config=_backend_config(request, backend, parent),
        length_ratio=_length_ratio(text),
        job=JobRecord(
            recipe="finetune" if request.plan else "train",
            identity=identity,
            seed=request.seed,
            backend_args=list(request.backend_args),
            default_steps=steps,
            planned_steps=round(resources.planned_steps(settings)),
            full_finetuning=request.plan.full_finetuning if request.plan else None,
        ),
        provenance=Provenance(versions={"mtkit": __version__, "python": platform.python_version()}),
    )
    if parent:
        manifest.tokenizer, manifest.parameters = parent.manifest.tokenizer, parent.manifest.parameters
        manifest.provenance.parent = parent.path.resolve().name
        manifest.provenance.commit = parent.manifest.provenance.commit
        if manifest.pretrained:  # it has its own language codes
            manifest.languages = parent.manifest.languages
    directions.check(manifest)
    return manifest


def with_local_settings(config: Settings, request: Request) -> Settings:
    """The device and the threads belong to the machine, so each run has its own."""
    return replace(config, **{name: request.settings.get(name, getattr(Settings, name)) for name in LOCAL})


def _backend_config(request: Request, backend: Backend, parent: ModelFolder | None) -> dict[str, Any]:
    if backend.config_type is None:
        return {}
    inherited = parent.manifest.backend_config if parent else {}
    return asdict(backend.config_type(**{**inherited, **request.backend_settings}))


def _lacks_capitals(text: data.TrainingData) -> bool:
    """Are the sources in lower case, perhaps apart from their first letters? A model cannot learn capitals then."""
    sources = [source for source, _ in text.first_pairs() if source != source.upper()]
    with_capitals = sum(map(has_inner_capital, sources))
    return len(sources) >= MIN_CASED_LINES and with_capitals < MAX_CAPITALS_SHARE * len(sources)


def _length_ratio(text: data.TrainingData) -> float:
    """Target words for each source word, or characters where a side has no spaces."""
    source, target = (len(units(" ".join(side), unit_of(side))) for side in zip(*text.first_pairs(), strict=True))
    return round(target / source, 3)
