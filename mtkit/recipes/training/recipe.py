"""Read the input, recognise or start the job, prepare its data, and hand it to the backend."""

import gc
import hashlib
import json
import platform
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from mtkit import __version__
from mtkit.backends.interface import Backend, Budget, Job, Preprocessing, Progress, WordBackend, get_backend
from mtkit.errors import DataError, MtkitError, UsageError
from mtkit.evaluation.latency import units
from mtkit.evaluation.resegment import unit_of
from mtkit.models.config import FIXED, LOCAL, Settings
from mtkit.models.folder import Manifest, ModelFolder, try_remove
from mtkit.recipes.training import data, directions, home, versions, vocabulary
from mtkit.recipes.training.encoding import encode
from mtkit.recipes.training.history import History, metric_name
from mtkit.recipes.training.request import Request
from mtkit.streams import Report, stored
from mtkit.streams.files import atomic, write_text
from mtkit.training import shortlist
from mtkit.training.dataset import EncodedCorpus
from mtkit.training.hardware import Hardware
from mtkit.training.presets import Resources, resolve

Watcher = Callable[[float, str], None]  # hears the share of the budget that is spent, and a line of status
_DEV = "dev.json"  # beside the encoded corpus, so that a stopped run can be finished without its input
_GO_ON = "; a larger --steps or --minutes would go on"
# What a job may find out on its way, and how to say it.
_TOLD: dict[str, Callable[[Any], list[str]]] = {
    "coverage": vocabulary.coverage_notes,
    "lineage": vocabulary.lineage_notes,
    "directions": directions.table,
    "sampled": lambda pairs: [f"--minutes left time for only {pairs:,} of the pairs; give a new folder more"],
}


@dataclass
class _DevSet:
    pairs: list[data.Pair]


class Trained(NamedTuple):
    report: Report
    folder: ModelFolder
    data: data.Data  # only its dev sets outlast the training


def train(request: Request, on_progress: Watcher = lambda share, status: None) -> Report:
    """Train the model, or go on with it. The report counts the pairs, and its details hold the result."""
    return run_job(request, on_progress).report


def run_job(request: Request, on_progress: Watcher) -> Trained:
    started = time.monotonic()
    request, backend, parent = _open(request)
    backend.check(request.python)
    with home.claim(request.output) as scratch:
        text = data.read(request, scratch, lambda status: on_progress(0, status))
        identity = job_identity(request, text, parent)
        earlier = home.earlier_run(request.output, identity)
        folder = earlier or ModelFolder(request.output, _manifest(request, backend, text, parent, identity))
        budget = _budget(request, folder)
        if earlier:
            home.check_budget(folder, budget)
        history = History(folder)
        if home.is_done(folder, budget) or (folder.manifest.finished and _stopped_early(folder)):
            _remove_encoded(folder)
            text.report.notes.append(f"{folder.path} is already trained{'' if _stopped_early(folder) else _GO_ON}")
            return Trained(_conclude(text.report, folder, history), folder, text)
        if history.entries:
            text.report.notes.append(f"resumed after {history.seconds / 60:.1f} minutes of training")
        lowered = home.lowered_limit(folder.manifest.origin.get("budget", {}), budget)
        try:
            job = _prepare(request, folder, text, parent, started - history.seconds, on_progress)
            if lowered and request.seconds and history.seconds >= request.seconds:
                job = replace(job, budget=Budget(steps=1, started=job.budget.started))  # leaves time to validate
            for part in text.parts:
                try_remove(part.file)
            backend.train(job, _reporter(job, history, on_progress))
        except MtkitError as error:
            # A toolkit's log must outlast its failure, so its folder stays.
            if (
                not earlier
                and not history.entries
                and (isinstance(error, UsageError) or not any(folder.path.glob("*.log")))
            ):
                home.abandon(folder)
            raise
        if text.directions:
            on_progress(1, "scoring each direction")
            folder.manifest.origin["directions"] = directions.evaluate(folder, text, job.budget)
        del job  # it maps the encoded corpus
        _finish(folder, history, budget)
    return Trained(_conclude(text.report, folder, history), folder, text)


def has_checkpoint(folder: ModelFolder) -> bool:
    return any(folder.work.glob("*/record.json")) or (folder.manifest.backend == "phrase" and folder.weights.exists())


def finish_from_checkpoint(folder: ModelFolder, on_progress: Watcher, python: Path | None = None) -> Report:
    """Deliver the best checkpoint of a stopped run, and train no further. The caller holds the folder's lock."""
    manifest, encoded = folder.manifest, folder.work / "data"
    if not has_checkpoint(folder) or not encoded.is_dir():
        raise DataError(f"{folder.path} has no checkpoint to finish from; run its command again to go on")
    backend, history = get_backend(manifest.backend), History(folder)
    backend.check(python)
    folder.verify(folder.preprocessing)
    dev: list[data.Pair] = []  # mtkit 0.1.0 stored none, so the scores that it recorded must choose
    if (encoded / _DEV).exists():
        dev = stored.load(_DevSet, encoded / _DEV, remedy="delete it and run the command again").pairs
    if not dev and isinstance(backend, WordBackend):
        raise DataError(f"{folder.path} has no dev set to tune on; run its command again, with --steps 1 to finish")
    # These matter only to further steps, and would need inputs that the folder does not hold.
    unused: dict[str, Any] = {"freeze_embeddings": False} | dict.fromkeys(directions.SYNTHETIC_SOURCES, 0.0)
    job = Job(
        folder,
        replace(Settings.of(manifest.settings), **unused),
        backend.preprocessing(folder, None),
        EncodedCorpus.open(encoded),
        dev,
        Budget(steps=1, started=time.monotonic() - history.seconds),
        manifest.origin.get("job", {}).get("seed", 1),
        python=python,
        backend_args=manifest.origin.get("job", {}).get("backend_args", ()),
    )
    pairs = manifest.origin.setdefault("pairs", job.corpus.distinct)
    backend.train(job, _reporter(job, history, on_progress))
    del job  # it maps the encoded corpus
    _finish(folder, history, budget={})  # no limit was reached, so any budget may train on
    report = _conclude(Report(read=pairs, written=pairs), folder, history)
    report.notes.append(f"the model is the checkpoint of step {manifest.origin['result']['step']:,}")
    return report


def _open(request: Request) -> tuple[Request, Backend, ModelFolder | None]:
    home.check_output(request.output)
    request = versions.as_begun(request, home.stored_job(request.output))
    backend, parent = request.checked_backend(), request.open_parent()
    return vocabulary.with_parent_tags(request, parent), backend, parent


def dry_run(request: Request) -> str:
    """What `train` would do. The data is prepared in a temporary folder, and the output is left alone."""
    request, backend, parent = _open(request)
    if request.backend == "native":
        backend.check(request.python)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        text = data.read(request, Path(scratch), lambda status: None)
        identity = job_identity(request, text, parent)
        earlier = home.earlier_run(request.output, identity)
        manifest = earlier.manifest if earlier else _manifest(request, backend, text, parent, identity)
        folder = ModelFolder(Path(scratch, "model"), manifest)
        folder.path.mkdir()
        job = _prepare(request, folder, text, parent, time.monotonic(), lambda share, status: None)
        _count_too_long(text.report, folder)
        limits = ", ".join(f"{limit:g} {name}" for name, limit in _budget(request, folder).items() if limit)
        return "\n".join(
            [
                f"# Input: {text.report.summary()[0]}; {len(job.dev):,} dev pairs",
                f"# Budget: {limits}",
                *(f"{name} = {json.dumps(value)}" for name, value in asdict(job.settings).items()),
                backend.describe(job).replace(str(folder.path), str(request.output.absolute())),
            ]
        )


def job_identity(request: Request, text: data.Data, parent: ModelFolder | None) -> dict[str, Any]:
    """What makes two commands the same job. File names, the budget and the hardware are no part of it."""
    return {
        **versions.version_of(request),
        "languages": list(request.languages),
        "backend": request.backend,
        "data": text.hashes(),
        "preset": request.preset,
        "settings": {name: value for name, value in request.settings.items() if name not in LOCAL},
        "seed": request.seed,
        "parent": parent and hashlib.sha256(json.dumps(asdict(parent.manifest)).encode()).hexdigest(),
        "backend_args": list(request.backend_args),
        "method": request.plan and dict(request.plan.name),
    } | ({"embeddings": [data.file_hash(Path(file)) for file in request.embeddings]} if request.embeddings else {})


def _manifest(
    request: Request, backend: Backend, text: data.Data, parent: ModelFolder | None, identity: dict[str, Any]
) -> Manifest:
    asked = Settings(**request.settings)
    hardware = Hardware.for_backend(asked, backend.capabilities)
    sizes = [part.size * (1 + part.turned) for part in text.parts]
    resources = Resources(sum(sizes), request.steps, request.seconds, hardware, backend.capabilities, sizes[0])
    continued = None if vocabulary.is_replaced(request, text, parent) else parent
    known = directions.learnt(request, text, continued)
    if request.plan:
        for part in text.parts:
            request.plan.vet(part.part.source.name, [record[:2] for record in islice(part.source.records(), 200)])
        settings, steps = request.plan.fit(resources)
        # A parent may have made up sources for itself; its child learns from the real ones, unless asked not to.
        settings = replace(settings, **{name: request.settings.get(name, 0.0) for name in directions.SYNTHETIC_SOURCES})
    else:
        if request.backend == "huggingface":
            raise UsageError("a pretrained model is trained on by `mtkit finetune`")
        inherited = Settings.of(parent.manifest.settings) if parent else None
        chosen = directions.defaults(request, text, known, backend) | dict(request.settings)
        # A transfer has much to unlearn, so it takes the full rate.
        settings = resolve(request.preset, chosen, resources, inherited, child=bool(continued))
        steps = backend.default_steps if isinstance(backend, WordBackend) else resources.default_steps(settings)
    origin = {
        "job": identity,
        "default_steps": steps,
        "planned_steps": round(resources.planned_steps(settings)),
        "gamma": _length_ratio(text),
        "parent": parent.path.resolve().name if parent else None,
        "versions": {"mtkit": __version__, "python": platform.python_version()},
    }
    saved = asdict(settings)
    if parent and request.backend == "huggingface":  # its architecture is its own, and so are its language codes
        saved = {name: value for name, value in saved.items() if name not in FIXED}
        saved = parent.manifest.settings | saved | {"direction": parent.manifest.languages}
        return Manifest(request.backend, parent.manifest.languages, saved, origin)
    manifest = Manifest(request.backend, list(request.languages), saved, origin, directions=known)
    directions.check(manifest)
    return manifest


def _length_ratio(text: data.Data) -> float:
    """Target words for each source word, or characters where a side has no spaces."""
    source, target = (len(units(" ".join(side), unit_of(side))) for side in zip(*text.first_pairs(), strict=True))
    return round(target / source, 3)


def _budget(request: Request, folder: ModelFolder) -> dict[str, Any]:
    steps = request.steps or (None if request.minutes else folder.manifest.origin["default_steps"])
    return {"steps": steps, "minutes": request.minutes}


def _prepare(
    request: Request,
    folder: ModelFolder,
    text: data.Data,
    parent: ModelFolder | None,
    started: float,
    on_progress: Watcher,
) -> Job:
    """Make whatever of the preprocessing and the encoded corpus is not there yet."""
    manifest, encoded, backend = folder.manifest, folder.work / "data", request.checked_backend()
    manifest.settings |= {name: request.settings.get(name, getattr(Settings, name)) for name in LOCAL}
    manifest.origin["budget"] = budget = _budget(request, folder)
    folder.save()
    settings = Settings.of(manifest.settings)
    if not folder.preprocessing.exists():
        on_progress(0, "learning subwords")
        with atomic(folder.preprocessing) as draft:
            vocabulary.make(request, manifest, text, parent, draft)
    folder.work.mkdir(exist_ok=True)
    preprocessing = backend.preprocessing(folder, parent)
    if not encoded.exists():
        encode(text, preprocessing, settings, encoded, lambda status: on_progress(0, status))
    corpus = EncodedCorpus.open(encoded)
    dev, general_dev = (_fitting(pairs, preprocessing, settings, text.report) for pairs in (text.dev, text.general_dev))
    text.report.details["dev_pairs"] = len(dev)
    write_text(encoded / _DEV, json.dumps(asdict(_DevSet(dev))))
    replaced = vocabulary.is_replaced(request, text, parent)
    if not (folder.shortlist.exists() or isinstance(backend, WordBackend)) and shortlist.suits(settings):
        shortlist.write(folder, corpus, preprocessing.vocabulary, None if request.from_scratch or replaced else parent)
    assert corpus.parts is not None
    manifest.origin["pairs"] = int(corpus.parts[0, len(text.parts)])
    if parent:
        manifest.origin["lineage"] = vocabulary.lineage(parent, preprocessing.vocabulary if replaced else None)
    folder.save()
    test_share = max(1, len(request.excluded) / (len(text.dev) + len(text.general_dev)))
    afterwards = request.plan.afterwards * test_share if request.plan else directions.cost(manifest, text)
    limits = Budget(budget["steps"], request.seconds, started, afterwards)
    return Job(
        folder,
        settings,
        preprocessing,
        corpus,
        dev,
        limits,
        request.seed,
        parent=None if request.from_scratch else parent,
        python=request.python,
        backend_args=request.backend_args,
        general_dev=general_dev,
        directions=[direction for _, direction in text.ways] if manifest.directions else (),
        kept=[part.part.kept for part, _ in text.ways],
        embeddings=vocabulary.first_vectors(request.embeddings, preprocessing, corpus, manifest),
    )


def _fitting(dev: list[data.Pair], preprocessing: Preprocessing, settings: Settings, report: Report) -> list[data.Pair]:
    """The dev pairs that the model can take whole. One long reference would sink every score by its brevity penalty."""
    if not dev:
        return []
    sources, targets = (preprocessing.pieces([pair[side] for pair in dev], side) for side in (0, 1))
    longest = [max(len(source), len(target)) for source, target in zip(sources, targets, strict=True)]
    fitting = [pair for pair, length in zip(dev, longest, strict=True) if length <= settings.max_length]
    if not fitting:
        raise DataError(
            f"every dev pair has a side of over {settings.max_length} subwords; "
            "give a --dev with one sentence on each line, or raise max_length with --set"
        )
    data.count_long_dev(report, len(dev) - len(fitting))
    return fitting


def _reporter(job: Job, history: History, on_progress: Watcher) -> Callable[[Progress], None]:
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
        on_progress(min(1.0, max(shares)), ", ".join(status))

    return report


def _stopped_early(folder: ModelFolder) -> bool:
    return folder.manifest.origin.get("result", {}).get("stopped_early", False)


def _finish(folder: ModelFolder, history: History, budget: dict[str, Any]) -> None:
    history.plot()
    folder.manifest.origin["finished_budget"] = budget
    folder.manifest.finished = True
    folder.save()
    _remove_encoded(folder)


def _remove_encoded(folder: ModelFolder) -> None:
    """The encoded pairs are the user's text, and would travel with every copy of the model."""
    gc.collect()  # unmaps the corpus, which NFS cannot delete while it is mapped
    for encoded in [folder.work / "data", *folder.work.glob("*/data")]:
        try_remove(encoded)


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
    told = {name: value for name, value in folder.manifest.origin.items() if name in _TOLD}
    report.details |= told
    report.notes += [line for name, value in told.items() for line in _TOLD[name](value)]
    if 10 * report.dropped["too-long"] > report.written:
        report.notes.append(
            f"many pairs have over {folder.manifest.settings['max_length']} subwords a side, and were left out; split "
            "them into sentences with `segment` and `align`, or raise max_length"
        )
    if _stopped_early(folder):
        patience = folder.manifest.settings["patience"]
        report.notes.append(f"stopped early, after {patience} validations with no gain; --set patience=0 would not")
    return report
