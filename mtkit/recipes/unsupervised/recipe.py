"""Read the texts, recognise or start the job, run its method, and keep the best stage."""

import time
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import msgspec

from mtkit.backends import get_backend
from mtkit.errors import DataError, MtkitError, UsageError
from mtkit.evaluation.tables import aligned
from mtkit.models.capabilities import Capability
from mtkit.models.folder import ModelFolder
from mtkit.models.manifest import JobRecord, Manifest, StageScore, TrainResult
from mtkit.recipes.job import OnProgress, ResumableJob, earlier_model, no_progress, stored_model
from mtkit.recipes.mono import with_tags
from mtkit.recipes.training import Request, versions
from mtkit.recipes.training.data import NoPairsError
from mtkit.recipes.training.planning import request_identity
from mtkit.recipes.training.reporting import reported_settings
from mtkit.recipes.unsupervised import phrases, texts
from mtkit.recipes.unsupervised.resources import read_mapping
from mtkit.recipes.unsupervised.stages import StageRecord, StageRunner
from mtkit.streams import Report, Source
from mtkit.streams.files import try_remove

METHODS = ("hybrid", "denoise")  # modules of this package, each with run(runner) and perhaps check(request)
# A phrase model is more literal, so a neural model that translates as well reaches only this share of its score.
# One that was trained on sampled back-translations is freer still.
EQUAL_NEURAL_SCORE, EQUAL_SAMPLED_SCORE = 0.85, 0.8
SCORE_NOISE = 0.03  # as a share of the score; between neural stages that are this close, the longer training wins


def train_unsupervised(
    request: Request,
    mono: Sequence[tuple[str, Source]],
    method: str = "hybrid",
    on_progress: OnProgress = no_progress,
) -> Report:
    """Train on each language's text and on the request's pairs, if it has any; or resume that.

    The report counts the monolingual sentences, and its details hold every stage's scores.
    """
    started = time.monotonic()
    report = Report()
    stored_identity = versions.stored_identity(stored_model(request.output))
    request = versions.as_begun(request, stored_identity)
    mono = with_tags(mono, request.languages)
    module = _checked_method(request, [language for language, _ in mono], method)
    with ResumableJob.open(request.output, started) as job:
        on_progress(0, "reading")
        text = texts.read(request, mono, job.scratch, report)
        identity = versions.with_stored_mono(_identity(request, method, text), stored_identity, report.notes)
        earlier = earlier_model(request.output, identity)
        record = JobRecord(recipe="unsupervised", identity=identity)
        new = Manifest(trained_by=request.backend, languages=tuple(request.languages), job=record)
        folder = earlier or ModelFolder(request.output, new)
        if folder.manifest.finished:
            report.notes.append(f"{folder.path} is already trained")
        else:
            if earlier:
                report.notes.append(f"resumed after {job.earlier_seconds / 60:.1f} minutes of training")
            job.save()
            folder.save()
            runner = StageRunner(_without_pairs(request), job, text, on_progress)
            resources = runner.resources
            try:
                runner.stage("word by word", lambda path: resources.save(phrases.word_by_word(resources), path))
                module.run(runner)
            except NoPairsError as error:  # a weak stage cannot teach another, but the stages so far are usable
                report.notes.append(f"no further stage could be trained: {error}")
            except MtkitError as error:
                if not runner.stages or (isinstance(error, UsageError) and not earlier):
                    job.abandon(folder)
                raise
            folder = _keep_best_stage(job, folder)
        try_remove(job.work)
    return _summarize(report, folder)


def finish_from_best_stage(job: ResumableJob, folder: ModelFolder) -> Report:
    """End a stopped job with the best stage that it has scored."""
    if not job.state.stages:
        raise DataError(f"{folder.path} has no stage to finish from; run its command again to resume")
    return _summarize(Report(), _keep_best_stage(job, folder))


def _checked_method(request: Request, languages: list[str], method: str) -> ModuleType:
    """Refuse what cannot work, before any time is spent."""
    source, target = request.languages
    if method not in METHODS:
        raise UsageError(f"there is no method {method!r}; choose from {', '.join(METHODS)}")
    if source == target:
        raise UsageError(f"--unsupervised needs two languages, not {source} twice")
    if set(languages) != {source, target}:
        raise UsageError(
            f"--unsupervised needs text in both languages and no other; give --mono {source}=FILE --mono {target}=FILE"
        )
    if request.parent or request.documents:
        raise UsageError("--unsupervised starts from scratch, without context; drop --parent or --history")
    if request.embeddings:
        raise UsageError("--unsupervised trains its own word vectors; drop --embeddings")
    if request.settings.get("simultaneous"):
        raise UsageError("--unsupervised cannot train a simultaneous model; drop --simultaneous")
    request = _without_pairs(request)
    request.checked_backend().check(request.python)
    module = import_module(f"{__package__}.{method}")
    if hasattr(module, "check"):
        module.check(request)
    return module


def _without_pairs(request: Request) -> Request:
    """The stages take the real pairs from the texts, in which all have the same column order."""
    return replace(request, source=None, corpora=(), bidirectional=False)


def _identity(request: Request, method: str, text: texts.Texts) -> dict[str, Any]:
    """The budget is part of it, as it decides what the stages are."""
    own = {"method": {"unsupervised": method}, "data": text.hashes(), "budget": [request.steps, request.minutes]}
    return request_identity(request) | own


def _best_stage(stages: list[StageRecord], work: Path) -> StageRecord:
    """The neural stages come last, and each continues the one before it."""
    manifests = [ModelFolder.open(work / stage.models[0]).manifest for stage in stages]
    scores = [stage.score / _equal_score(manifest) for stage, manifest in zip(stages, manifests, strict=True)]
    best = scores.index(max(scores))
    if _is_neural(manifests[best]):
        best = max(index for index, score in enumerate(scores) if score >= (1 - SCORE_NOISE) * scores[best])
    return stages[best]


def _equal_score(manifest: Manifest) -> float:
    if not _is_neural(manifest):
        return 1.0
    return EQUAL_SAMPLED_SCORE if manifest.config.backtranslation_top_k > 1 else EQUAL_NEURAL_SCORE


def _is_neural(manifest: Manifest) -> bool:
    return Capability.NEURAL in get_backend(manifest.trained_by).capabilities


def _keep_best_stage(job: ResumableJob, folder: ModelFolder) -> ModelFolder:
    stages = list(job.stage_results(StageRecord).values())
    best = _best_stage(stages, job.work)
    manifest = job.promote(job.work / best.models[0])
    manifest.job.recipe, manifest.job.identity = "unsupervised", folder.manifest.job.identity
    # The stage's own scores are those of synthetic dev pairs, and its ancestors are deleted with the work folder.
    manifest.result = manifest.result or TrainResult()
    manifest.result.dev_score = best.dev[0] if best.dev else None
    provenance = manifest.provenance
    provenance.directions, provenance.lineage = [], []
    provenance.stages = [msgspec.convert(msgspec.to_builtins(stage), StageScore) for stage in stages]
    provenance.stage, provenance.mapping, provenance.seconds = best.stage, read_mapping(job.work), job.elapsed()
    finished = ModelFolder(folder.path, manifest)
    finished.save()
    return finished


def _summarize(report: Report, folder: ModelFolder) -> Report:
    manifest, provenance = folder.manifest, folder.manifest.provenance
    best = next(stage for stage in provenance.stages if stage.stage == provenance.stage)
    device = (manifest.result or TrainResult()).device
    report.dropped = +report.dropped
    report.settings |= reported_settings(manifest)
    report.details |= {"model": str(folder.path), "dev_score": best.dev[0] if best.dev else None, "device": device}
    report.details |= {"stages": msgspec.to_builtins(provenance.stages), "stage": provenance.stage}
    report.details |= {"mapping": provenance.mapping, "seconds": provenance.seconds}
    report.notes += table(provenance.stages, manifest.languages)
    if provenance.mapping.get("failed"):
        report.notes.append("the two languages' word vectors probably did not match; give more, or more similar, text")
    direction = "in both directions" if manifest.directions else " to ".join(manifest.languages)
    report.notes.append(
        f"{folder.path} is the stage {best.stage}, a {manifest.trained_by} model, {direction}, trained on {device}"
    )
    return report


def table(stages: list[StageScore], languages: Sequence[str]) -> list[str]:
    dev = [f"dev BLEU {'-'.join(direction)}" for direction in (languages, languages[::-1])] if stages[0].dev else []
    rows = [
        [
            stage.stage,
            f"{stage.seconds / 60:.1f}",
            f"{sum(stage.round_trip) / 2:.1f}",
            f"{sum(stage.fluency) / 2:.2f}",
            *(f"{score:.1f}" for score in (stage.score, *stage.dev)),
        ]
        for stage in stages
    ]
    return list(aligned([["stage", "minutes", "round trip", "fluency", "score", *dev], *rows]))
