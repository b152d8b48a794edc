"""Read the input, recognise or start the job, prepare its data, and hand it to the backend."""

import gc
import json
import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

from mtkit.backends import Backend, get_backend
from mtkit.errors import DataError, MtkitError, UsageError
from mtkit.models.capabilities import Capability
from mtkit.models.folder import ModelFolder
from mtkit.models.manifest import Limits, Manifest, TrainResult
from mtkit.recipes.job import OnProgress, ResumableJob, earlier_model, no_progress, stored_model
from mtkit.recipes.training import auto, data, directions, limits, preparation, reporting, versions, vocabulary
from mtkit.recipes.training.history import MetricsLog
from mtkit.recipes.training.planning import job_identity, new_manifest
from mtkit.recipes.training.request import Request
from mtkit.streams import Report
from mtkit.streams.files import scratch, try_remove
from mtkit.training.job import Budget


class TrainedModel(NamedTuple):
    report: Report
    folder: ModelFolder
    data: data.TrainingData  # only its dev sets are still usable after training


def train(request: Request, on_progress: OnProgress = no_progress) -> Report:
    """Train the model, or resume its training. The report counts the pairs, and its details hold the result."""
    return run_job(request, on_progress).report


def run_job(request: Request, on_progress: OnProgress) -> TrainedModel:
    started = time.monotonic()
    request, backend, parent = _open(request)
    backend.check(request.python)
    with ResumableJob.open(request.output, started) as run:
        text = data.read(request, run.scratch, lambda status: on_progress(0, status))
        identity = job_identity(request, text, parent)
        earlier = earlier_model(request.output, identity)
        folder = earlier or ModelFolder(request.output, _plan(request, backend, text, parent, identity))
        asked = limits.asked(request, folder)
        if earlier:
            limits.check(folder, asked)
        history = MetricsLog(folder)
        result = folder.manifest.result
        stopped_early = folder.manifest.finished and result is not None and result.stopped_early
        if limits.reached(folder, asked) or stopped_early:
            _remove_encoded_data(folder)
            advice = "" if stopped_early else "; a larger --steps or --minutes would continue its training"
            text.report.notes.append(f"{folder.path} is already trained{advice}")
            return TrainedModel(reporting.summarize(text.report, folder, history), folder, text)
        if history.entries:
            text.report.notes.append(f"resumed after {history.seconds / 60:.1f} minutes of training")
        run.earlier_seconds = history.seconds
        lowered = limits.lowered(folder.manifest.job.limits, asked)
        try:
            job = preparation.prepare(request, backend, folder, text, parent, run.started, on_progress)
            if lowered and request.seconds and history.seconds >= request.seconds:
                job = replace(job, budget=Budget(steps=1, started=run.started))  # leaves time to validate
            if auto.needs_phrase_model(folder.manifest):
                auto.add_phrase_model(request, folder, text, parent, run.scratch, train, on_progress)
            if folder.manifest.job.tries_phrase:
                job = replace(job, budget=auto.without_comparison(job.budget))
            for part in text.parts:
                try_remove(part.file)
            _record(folder, backend.train(job, reporting.event_handler(job, history, on_progress)))
        except MtkitError as error:
            has_toolkit_log = not isinstance(error, UsageError) and any(folder.path.glob("*.log"))
            if not (earlier or history.entries or has_toolkit_log):
                run.abandon(folder)
            raise
        if text.directions:
            on_progress(1, "scoring each direction")
            folder.manifest.provenance.directions = directions.evaluate(folder, text, job.budget)
        auto.choose_model(folder, job.dev, auto.comparison_seconds(request.seconds), on_progress)
        del job  # it maps the encoded corpus
        _mark_finished(folder, history, asked)
    return TrainedModel(reporting.summarize(text.report, folder, history), folder, text)


def finish_from_checkpoint(folder: ModelFolder, on_progress: OnProgress, python: Path | None = None) -> Report:
    """Export the best checkpoint of a stopped run, and train no further. The caller holds the folder's lock."""
    backend = get_backend(folder.manifest.trained_by)
    history = MetricsLog(folder)
    if not backend.has_checkpoint(folder) or not preparation.encoded_data(folder).is_dir():
        raise DataError(f"{folder.path} has no checkpoint to finish from; run its command again to resume")
    backend.check(python)
    job = preparation.reopen(backend, folder, Budget(steps=1, started=time.monotonic() - history.seconds), python)
    provenance = folder.manifest.provenance
    pairs = provenance.pairs = provenance.pairs or job.corpus.distinct
    result = backend.train(job, reporting.event_handler(job, history, on_progress))
    _record(folder, result)
    auto.choose_model(folder, job.dev, auto.MAX_COMPARISON_SECONDS, on_progress)
    del job  # it maps the encoded corpus
    _mark_finished(folder, history, None)  # no limit was reached, so any budget may continue the training
    report = reporting.summarize(Report(read=pairs, written=pairs), folder, history)
    report.notes.append(f"the model is the checkpoint of step {result.step:,}")
    return report


def dry_run(request: Request) -> str:
    """What `train` would do. The data is prepared in a temporary folder, and the output is left alone."""
    request, backend, parent = _open(request)
    if Capability.TOOLKIT not in backend.capabilities:  # a toolkit's plan can be shown before it is installed
        backend.check(request.python)
    with scratch() as temporary:
        text = data.read(request, temporary, lambda status: None)
        identity = job_identity(request, text, parent)
        earlier = earlier_model(request.output, identity)
        manifest = earlier.manifest if earlier else _plan(request, backend, text, parent, identity)
        folder = ModelFolder(temporary / "model", manifest)
        folder.path.mkdir()
        job = preparation.prepare(request, backend, folder, text, parent, time.monotonic(), no_progress)
        reporting.count_too_long(text.report, folder)
        settings = asdict(job.settings) | manifest.backend_config
        return "\n".join(
            [
                f"# Input: {text.report.summary()[0]}; {len(job.dev):,} dev pairs",
                *(f"# Note: {note}" for note in text.report.notes),
                f"# Budget: {limits.describe(limits.asked(request, folder))}",
                *([auto.PLAN] if manifest.job.tries_phrase else []),
                *(f"{name} = {json.dumps(value)}" for name, value in settings.items()),
                backend.describe(job).replace(str(folder.path), str(request.output.absolute())),
            ]
        )


def _open(request: Request) -> tuple[Request, Backend, ModelFolder | None]:
    request = versions.as_begun(request, versions.stored_identity(stored_model(request.output)))
    parent = request.open_parent()
    request = replace(request, parent=parent)  # so that it is not opened again
    backend = request.checked_backend()
    return vocabulary.with_parent_tags(request, parent), backend, parent


def _plan(
    request: Request, backend: Backend, text: data.TrainingData, parent: ModelFolder | None, identity: dict[str, Any]
) -> Manifest:
    """The neural model is planned for the time that a phrase-based one leaves it."""
    manifest = new_manifest(request, backend, text, parent, identity)
    seconds = auto.phrase_seconds(request, backend, text, manifest, parent)
    if seconds is None:
        return manifest
    if request.seconds:
        left = request.seconds - seconds - auto.comparison_seconds(request.seconds)
        manifest = new_manifest(replace(request, minutes=left / 60), backend, text, parent, identity)
    manifest.job.tries_phrase = True
    return manifest


def _record(folder: ModelFolder, result: TrainResult) -> None:
    manifest = folder.manifest
    manifest.artifacts, manifest.result = result.artifacts, result
    manifest.provenance.versions |= result.versions
    result.artifacts, result.versions = {}, {}


def _mark_finished(folder: ModelFolder, history: MetricsLog, reached: Limits | None) -> None:
    history.plot()
    folder.manifest.job.finished_limits = reached
    folder.manifest.finished = True
    folder.save()
    _remove_encoded_data(folder)
    auto.remove_unused(folder)


def _remove_encoded_data(folder: ModelFolder) -> None:
    """The encoded pairs are the user's text, and would travel with every copy of the model."""
    gc.collect()  # unmaps the corpus, which NFS cannot delete while it is mapped
    for encoded in [preparation.encoded_data(folder), *folder.work.glob("*/data")]:
        try_remove(encoded)
