"""Read the input, recognise or start the job, prepare its data, and hand it to the backend."""

import hashlib
import json
import platform
import shutil
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mtkit import __version__
from mtkit.backends.corpus import Corpus
from mtkit.backends.folder import Manifest, ModelFolder
from mtkit.backends.hardware import Hardware
from mtkit.backends.interface import Backend, Budget, Job, Progress
from mtkit.backends.presets import Situation, resolve
from mtkit.backends.settings import Settings
from mtkit.errors import MtkitError, UsageError
from mtkit.recipes.training import data, home
from mtkit.recipes.training.history import History, metric_name
from mtkit.recipes.training.request import Request
from mtkit.streams import Report
from mtkit.streams.files import atomic
from mtkit.text.preprocessor import Preprocessor

Watcher = Callable[[float, str], None]  # hears the share of the budget that is spent, and a line of status
_LOCAL = ("device", "threads")  # settings that may change when a job is resumed


def train(request: Request, watch: Watcher = lambda share, status: None) -> Report:
    """Train the model, or go on with it. The report counts the pairs, and its details hold the result."""
    started = time.monotonic()
    backend, parent = request.able_backend(), request.open_parent()
    home.check_output(request.output)
    backend.check(request.python)
    with home.claim(request.output) as scratch:
        text = data.read(request.source, request.dev, request.seed, scratch, lambda status: watch(0, status))
        identity = _identity(request, text, parent)
        earlier = home.earlier_run(request.output, identity)
        folder = earlier or ModelFolder(request.output, _manifest(request, backend, text, parent, identity))
        budget = _budget(request, folder)
        if earlier:
            home.check_budget(folder, budget)
        history = History(folder)
        if home.is_done(folder, budget):
            text.report.notes.append(f"{folder.path} is already trained; a larger --steps or --minutes would go on")
            return _conclude(text.report, folder, history)
        if history.entries:
            text.report.notes.append(f"resumed after {history.seconds / 60:.1f} minutes of training")
        try:
            job = _prepare(request, folder, text, parent, started - history.seconds, watch)
            text.file.unlink()
            backend.train(job, _reporter(job, history, watch))
        except MtkitError as error:
            # A toolkit's log must outlast its failure, so its folder stays.
            if (
                not earlier
                and not history.entries
                and (isinstance(error, UsageError) or not any(folder.path.glob("*.log")))
            ):
                home.abandon(folder)
            raise
        _finish(folder, history, budget)
    return _conclude(text.report, folder, history)


def dry_run(request: Request) -> str:
    """What `train` would do. The data is prepared in a temporary folder, and the output is left alone."""
    backend, parent = request.able_backend(), request.open_parent()
    home.check_output(request.output)
    if request.backend == "native":
        backend.check(request.python)
    with tempfile.TemporaryDirectory() as scratch:
        text = data.read(request.source, request.dev, request.seed, Path(scratch), lambda status: None)
        identity = _identity(request, text, parent)
        earlier = home.earlier_run(request.output, identity)
        manifest = earlier.manifest if earlier else _manifest(request, backend, text, parent, identity)
        folder = ModelFolder(Path(scratch, "model"), manifest)
        folder.path.mkdir()
        job = _prepare(request, folder, text, parent, time.monotonic(), lambda share, status: None)
        _count_too_long(text.report, folder)
        limits = ", ".join(f"{limit:g} {name}" for name, limit in _budget(request, folder).items() if limit)
        return "\n".join(
            [
                f"# Input: {text.report.summary()[0]}; {len(text.dev):,} dev pairs",
                f"# Budget: {limits}",
                *(f"{name} = {json.dumps(value)}" for name, value in asdict(job.settings).items()),
                backend.describe(job).replace(str(folder.path), str(request.output.absolute())),
            ]
        )


def _identity(request: Request, text: data.Data, parent: ModelFolder | None) -> dict[str, Any]:
    """What makes two commands the same job. File names, the budget and the hardware are no part of it."""
    return {
        "languages": list(request.languages),
        "backend": request.backend,
        "data": text.hashes(),
        "preset": request.preset,
        "settings": {name: value for name, value in request.settings.items() if name not in _LOCAL},
        "seed": request.seed,
        "parent": parent and hashlib.sha256(json.dumps(asdict(parent.manifest)).encode()).hexdigest(),
        "backend_args": list(request.backend_args),
    }


def _manifest(
    request: Request, backend: Backend, text: data.Data, parent: ModelFolder | None, identity: dict[str, Any]
) -> Manifest:
    asked = Settings(**request.settings)
    hardware = Hardware.detect(asked.device, asked.precision if "bf16" in backend.abilities else "fp32", asked.threads)
    situation = Situation(text.file.stat().st_size, request.steps, request.seconds, hardware, backend.abilities)
    settings = resolve(request.preset, request.settings, situation, parent.manifest.settings if parent else None)
    origin = {
        "job": identity,
        "default_steps": situation.default_steps(settings),
        "parent": parent.path.resolve().name if parent else None,
        "versions": {"mtkit": __version__, "python": platform.python_version()},
    }
    return Manifest(request.backend, list(request.languages), asdict(settings), origin)


def _budget(request: Request, folder: ModelFolder) -> dict[str, Any]:
    steps = request.steps or (None if request.minutes else folder.manifest.origin["default_steps"])
    return {"steps": steps, "minutes": request.minutes}


def _prepare(
    request: Request, folder: ModelFolder, text: data.Data, parent: ModelFolder | None, started: float, watch: Watcher
) -> Job:
    """Make whatever of the preprocessing and the encoded corpus is not there yet."""
    manifest, encoded = folder.manifest, folder.work / "data"
    manifest.settings |= {name: request.settings.get(name, getattr(Settings, name)) for name in _LOCAL}
    manifest.origin["budget"] = budget = _budget(request, folder)
    folder.save()
    settings = Settings(**manifest.settings)
    if not folder.preprocessing.exists():
        watch(0, "learning subwords")
        with atomic(folder.preprocessing) as draft:
            if parent:
                Preprocessor.load(parent.preprocessing)  # says so if it is damaged
                shutil.copytree(parent.preprocessing, draft)
            else:
                steps = {name: manifest.settings[name] for name in ("subwords", "vocab_size", "tokenize", "truecase")}
                Preprocessor.learn(text.pairs, request.languages, draft, seed=request.seed, **steps)
    folder.work.mkdir(exist_ok=True)
    if not encoded.exists():
        data.encode(text, Preprocessor.load(folder.preprocessing), settings, encoded, lambda status: watch(0, status))
    corpus = Corpus.open(encoded)
    manifest.origin["pairs"] = len(corpus)
    limits = Budget(budget["steps"], request.seconds, started)
    return Job(folder, settings, corpus, text.dev, limits, request.seed, parent, request.python, request.backend_args)


def _reporter(job: Job, history: History, watch: Watcher) -> Callable[[Progress], None]:
    def report(progress: Progress) -> None:
        history.add(progress)
        shares = [
            done / limit
            for done, limit in ((progress.step, job.budget.steps), (progress.seconds, job.budget.seconds))
            if limit
        ]
        status = [f"step {progress.step:,}"]
        if progress.loss is not None:
            status.append(f"loss {progress.loss:.2f}")
        scored = next((entry for entry in reversed(history.entries) if entry.dev_score is not None), None)
        if scored:
            status.append(f"dev {metric_name(job.folder)} {scored.dev_score:.1f}")
        watch(min(1.0, max(shares)), ", ".join(status))

    return report


def _finish(folder: ModelFolder, history: History, budget: dict[str, Any]) -> None:
    history.plot()
    folder.manifest.origin["finished_budget"] = budget
    folder.manifest.finished = True
    folder.save()
    # The encoded pairs are the user's text, and would travel with every copy of the model.
    for encoded in [folder.work / "data", *folder.work.glob("*/data")]:
        home.remove(encoded)


def _count_too_long(report: Report, folder: ModelFolder) -> None:
    kept = folder.manifest.origin["pairs"]
    report.dropped["too-long"] += report.written - kept
    report.written = kept


def _conclude(report: Report, folder: ModelFolder, history: History) -> Report:
    _count_too_long(report, folder)
    last = history.entries[-1] if history.entries else Progress(0, 0.0)
    best = max((score for _, score in history.scores), default=None)
    score = folder.manifest.origin.get("result", {}).get("dev_score", best)
    report.settings |= folder.manifest.settings
    report.details |= {"model": str(folder.path), "steps": last.step, "seconds": last.seconds, "dev_score": score}
    scored = "no time was left to validate" if score is None else f"dev {metric_name(folder)} {score:.1f}"
    report.notes.append(f"{folder.path}: {last.step:,} steps in {last.seconds / 60:.1f} minutes; {scored}")
    return report
