"""Read the texts, recognise or start the job, run its method, and deliver the best stage."""

import time
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any

from mtkit.errors import DataError, MtkitError, UsageError
from mtkit.evaluation.tables import aligned
from mtkit.models.config import LOCAL
from mtkit.models.folder import Manifest, ModelFolder, try_remove
from mtkit.recipes.mono import with_tags
from mtkit.recipes.training import Request, home, versions
from mtkit.recipes.training.data import NoPairsError
from mtkit.recipes.training.recipe import Watcher
from mtkit.recipes.unsupervised import phrases, texts
from mtkit.recipes.unsupervised.resources import read_mapping
from mtkit.recipes.unsupervised.stages import StageRunner
from mtkit.streams import Report, Source

METHODS = ("hybrid", "denoise")  # modules of this package, each with run(runner) and perhaps check(request)


def train_unsupervised(
    request: Request,
    mono: Sequence[tuple[str, Source]],
    method: str = "hybrid",
    on_progress: Watcher = lambda share, status: None,
) -> Report:
    """Train on each language's text and the request's pairs, if any, or go on with that.

    The report counts the monolingual sentences, and its details hold every stage's scores.
    """
    started, report = time.monotonic(), Report()
    stored_job = home.stored_job(request.output)
    request = versions.as_begun(request, stored_job)
    mono = with_tags(mono, request.languages)
    module = _method(request, [language for language, _ in mono], method)
    with home.claim(request.output) as scratch:
        on_progress(0, "reading")
        text = texts.read(request, mono, scratch, report)
        identity = versions.with_stored_mono(_identity(request, method, text), stored_job, report.notes)
        origin = {"job": identity, "spent": 0.0, "decided": {}, "stages": []}
        blank = ModelFolder(request.output, Manifest(request.backend, list(request.languages), {}, origin))
        folder = home.earlier_run(request.output, identity) or blank
        if folder.manifest.finished:
            report.notes.append(f"{folder.path} is already trained")
        else:
            if folder is not blank:
                report.notes.append(f"resumed after {folder.manifest.origin['spent'] / 60:.1f} minutes of training")
            folder.save()
            runner = StageRunner(_without_pairs(request), folder, text, started, on_progress)
            try:
                runner.stage(
                    "word by word", lambda place: runner.resources.save(phrases.word_by_word(runner.resources), place)
                )
                module.run(runner)
            except NoPairsError as error:  # a weak stage cannot teach another, but the stages so far are sound
                report.notes.append(f"no further stage could be trained: {error}")
            except MtkitError as error:
                if not runner.stages or (isinstance(error, UsageError) and folder is blank):
                    home.abandon(folder)
                raise
            folder = _deliver(folder, runner.spent())
        try_remove(folder.work)
    return _conclude(report, folder)


def finish_from_best_stage(folder: ModelFolder) -> Report:
    """End a stopped job with the best stage that it has scored. The caller holds the folder's lock."""
    if not folder.manifest.origin["stages"]:
        raise DataError(f"{folder.path} has no stage to finish from; run its command again to go on")
    return _conclude(Report(), _deliver(folder, folder.manifest.origin["spent"]))


def _method(request: Request, languages: list[str], method: str) -> Any:
    """Refuse what cannot work, before any time is spent."""
    source, target = request.languages
    rules = {
        f"there is no method {method!r}; choose from {', '.join(METHODS)}": method not in METHODS,
        f"--unsupervised needs two languages, not {source} twice": source == target,
        f"--unsupervised needs text in both languages and no other; give --mono {source}=FILE --mono {target}=FILE": (
            set(languages) != {source, target}
        ),
        "--unsupervised starts from scratch, without context; drop --parent or --history": (
            request.parent or request.documents
        ),
        "--unsupervised trains its own word vectors; drop --embeddings": request.embeddings,
        "--unsupervised cannot train a simultaneous model; drop --simultaneous": request.settings.get("simultaneous"),
        "a pretrained model is trained on by `mtkit finetune`": request.backend == "huggingface",
    }
    for rule in filter(rules.get, rules):
        raise UsageError(rule)
    request = _without_pairs(request)
    request.checked_backend().check(request.python)
    module = import_module(f"{__package__}.{method}")
    if hasattr(module, "check"):
        module.check(request)
    return module


def _without_pairs(request: Request) -> Request:
    """The stages take the real pairs from the texts, in which all have one order."""
    return replace(request, source=None, corpora=(), bidirectional=False)


def _identity(request: Request, method: str, text: texts.Texts) -> dict[str, Any]:
    """The budget is a part of it, as it decides what the stages are."""
    return {
        **versions.version_of(request),
        "method": {"unsupervised": method},
        "languages": list(request.languages),
        "backend": request.backend,
        "data": text.hashes(),
        "preset": request.preset,
        "settings": {name: value for name, value in request.settings.items() if name not in LOCAL},
        "seed": request.seed,
        "backend_args": list(request.backend_args),
        "budget": [request.steps, request.minutes],
    }


def _deliver(folder: ModelFolder, seconds: float) -> ModelFolder:
    origin = folder.manifest.origin
    best = max(origin["stages"], key=lambda row: row["score"])
    manifest = home.promote(folder.work / best["models"][0], folder.path)
    for synthetic in ("result", "directions", "lineage"):  # they tell of made-up dev pairs and of deleted stages
        manifest.origin.pop(synthetic, None)
    stages = [
        {name: row[name] for name in row if name not in ("models", "judging", "pace")} for row in origin["stages"]
    ]
    manifest.origin |= {"job": origin["job"], "stages": stages, "stage": best["stage"]}
    manifest.origin |= {"mapping": read_mapping(folder.work), "seconds": seconds}
    delivered = ModelFolder(folder.path, manifest)
    delivered.save()
    return delivered


def _conclude(report: Report, folder: ModelFolder) -> Report:
    manifest, origin = folder.manifest, folder.manifest.origin
    best = next(row for row in origin["stages"] if row["stage"] == origin["stage"])
    report.dropped = +report.dropped
    report.settings |= manifest.settings
    report.details |= {"model": str(folder.path), "dev_score": best["dev"][0] if best["dev"] else None}
    report.details |= {name: origin[name] for name in ("stages", "stage", "mapping", "seconds")}
    report.notes += table(origin["stages"], manifest.languages)
    if origin["mapping"]["failed"]:
        report.notes.append("the two languages' word vectors probably did not match; give more, or more alike, text")
    ways = "in both directions" if manifest.directions else " to ".join(manifest.languages)
    report.notes.append(f"{folder.path} is the stage {origin['stage']}, a {manifest.backend} model, {ways}")
    return report


def table(stages: list[dict[str, Any]], languages: Sequence[str]) -> list[str]:
    dev = [f"dev BLEU {'-'.join(way)}" for way in (languages, languages[::-1])] if stages[0]["dev"] else []
    rows = [
        [
            row["stage"],
            f"{row['seconds'] / 60:.1f}",
            f"{sum(row['round_trip']) / 2:.1f}",
            f"{sum(row['fluency']) / 2:.2f}",
            *(f"{score:.1f}" for score in (row["score"], *row["dev"])),
        ]
        for row in stages
    ]
    return list(aligned([["stage", "minutes", "round trip", "fluency", "score", *dev], *rows]))
