"""Iterative back-translation: models in both directions, each trained on text that the other has translated."""

import json
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mtkit.backends.interface import Decoding
from mtkit.errors import DataError, MtkitError, UsageError
from mtkit.models.folder import Manifest, ModelFolder, try_remove
from mtkit.recipes.backtranslation import BackTranslation, backtranslate
from mtkit.recipes.mono import read_mono, with_tags
from mtkit.recipes.training import Part, Request, data, home, train, versions
from mtkit.recipes.training.history import metric_name
from mtkit.recipes.training.recipe import Watcher, finish_from_checkpoint, has_checkpoint, job_identity
from mtkit.streams import Report, Source
from mtkit.streams.report import ranked
from mtkit.text.preprocessor import SYNTHETIC

FORWARD, REVERSE = 0, 1  # also the side of each direction's source language
FIRST_SHARE, LATER_SHARE, TRANSLATING_SHARE = 1.0, 2.5, 0.3  # of the time, for each such stage
MOST_REPEATS = 2  # of a real pair, for each time that a synthetic one is seen

Stage = tuple[int, int]  # round, direction


def train_in_rounds(
    request: Request,
    mono: Sequence[tuple[str, Source]],
    rounds: int = 1,
    on_progress: Watcher = lambda share, status: None,
) -> Report:
    """Train on the pairs, then `rounds` times with synthetic pairs too; the best round on the dev set is the model."""
    started = time.monotonic()
    stored_job = home.stored_job(request.output)
    request = versions.as_begun(request, stored_job)
    mono = with_tags(mono, request.languages)
    if foreign := {language for language, _ in mono} - set(request.languages):
        raise UsageError(f"--mono {min(foreign)}= is neither {' nor '.join(request.languages)}; check the code")
    if request.parent or request.documents:
        raise UsageError("--mono trains each round from scratch, without context; use `mtkit backtranslate` instead")
    if request.directions(request.parts):
        raise UsageError("--mono trains models of one direction; use `mtkit backtranslate` and --synthetic instead")
    request.checked_backend().check(request.python)
    with home.claim(request.output) as scratch:
        text = data.read(request, scratch, lambda status: on_progress(0, status))
        if all(part.part.tag for part in text.parts):
            raise UsageError("--mono needs real pairs to start from, and these are all synthetic; name an input")
        texts = []
        for side, language in enumerate(request.languages):
            own = [source for name, source in mono if name == language]
            texts.append(read_mono(language, own, text.dev, scratch, f"mono-{side}", text.report.notes))
        identity = job_identity(request, text, None) | {
            "method": {"mono": [[data.file_hash(file) for file in files] for files in texts], "rounds": rounds},
            "budget": [request.steps, request.minutes],
        }
        identity = versions.with_stored_mono(identity, stored_job, text.report.notes)
        blank = Manifest(request.backend, list(request.languages), {}, {"job": identity, "spent": 0.0, "minutes": {}})
        folder = home.earlier_run(request.output, identity) or ModelFolder(request.output, blank)
        if not folder.manifest.finished:
            folder.save()
            try:
                folder = _Rounds(request, folder, text, texts, rounds, started, on_progress).complete()
            except MtkitError:
                if not any(folder.work.glob("*/metrics.jsonl")):
                    home.abandon(folder)
                raise
        try_remove(folder.work)
    return _conclude(text.report, folder)


def finish_from_best_round(folder: ModelFolder, on_progress: Watcher, python: Path | None = None) -> Report:
    """End a stopped job with the best forward model that it has. The caller holds the folder's lock."""
    results: list[dict[str, Any]] = []
    places = {}
    for file in folder.work.glob("round-*-forward/model.json"):
        stage, number = ModelFolder.open(file.parent), int(file.parent.name.split("-")[1])
        if not stage.manifest.finished and has_checkpoint(stage):
            finish_from_checkpoint(stage, on_progress, python)
        if stage.manifest.finished:
            origin, places[number] = stage.manifest.origin, stage.path
            results.append(
                {"round": number, "direction": "-".join(stage.manifest.languages), "pairs": origin["pairs"]}
                | {"steps": origin["result"]["step"], "dev_score": origin["result"]["dev_score"]}
                | {"synthetic": number > 0, "dropped": {}}
            )
    if not results:
        raise DataError(f"{folder.path} has no checkpoint to finish from; run its command again to go on")
    results.sort(key=lambda result: result["round"])
    best = max(results, key=lambda result: result["dev_score"] or 0)
    history = {"rounds": results, "round": best["round"], "seconds": folder.manifest.origin["spent"]}
    delivered = _deliver(folder, places[best["round"]], history)
    return _conclude(Report(read=best["pairs"], written=best["pairs"]), delivered)


def _deliver(folder: ModelFolder, best: Path, history: dict[str, Any]) -> ModelFolder:
    manifest = home.promote(best, folder.path)
    manifest.origin |= {"job": folder.manifest.origin["job"], **history}
    delivered = ModelFolder(folder.path, manifest)
    delivered.save()
    return delivered


class _Rounds:
    def __init__(
        self,
        request: Request,
        folder: ModelFolder,
        text: data.Data,
        mono: list[list[Path]],
        rounds: int,
        started: float,
        on_progress: Watcher,
    ) -> None:
        self.request, self.folder, self.text, self.mono, self.on_progress = request, folder, text, mono, watch
        self.origin = folder.manifest.origin
        self.started = started - self.origin["spent"]
        self.stages = [(0, FORWARD)]
        for number in range(1, rounds + 1):
            # A reverse model is needed only to translate target text, and is retrained only if it can have gained.
            if mono[1] and number == 1:
                self.stages.append((0, REVERSE))
            if mono[1] and (number > 1 or mono[0]):
                self.stages.append((number, REVERSE))
            self.stages.append((number, FORWARD))
        self.shares = [LATER_SHARE + TRANSLATING_SHARE if number else FIRST_SHARE for number, _ in self.stages]

    def complete(self) -> ModelFolder:
        latest: dict[int, Path] = {}
        results: list[dict[str, Any]] = []
        for index, (number, direction) in enumerate(self.stages):
            made, dropped = self._synthesize(index, latest) if number else ([], Counter())
            report = train(self._request(index, made), self._watcher(index))
            latest[direction] = self._place(index)
            self._note_time()
            results.append(
                {"round": number, "direction": "-".join(self._languages(direction)), "pairs": report.written}
                | {name: report.details[name] for name in ("steps", "dev_score")}
                | {"synthetic": bool(made), "dropped": ranked(dropped + report.dropped)}
            )
        useful = (index for index, result in enumerate(results) if result["synthetic"] or not result["round"])
        forward = [index for index in useful if self.stages[index][1] == FORWARD]
        best = max(forward, key=lambda index: results[index]["dev_score"] or 0)
        history = {"rounds": results, "round": self.stages[best][0], "seconds": time.monotonic() - self.started}
        return _deliver(self.folder, self._place(best), history)

    def _synthesize(self, index: int, latest: dict[int, Path]) -> tuple[list[Part], Counter[str]]:
        """Back-translate the target language's text; lacking any, translate the source language's."""
        direction = self.stages[index][1]
        side = 1 - direction if self.mono[1 - direction] else direction
        settings = ModelFolder.open(latest[side]).manifest.settings
        decoding = Decoding(
            beam=1, seed=self.request.seed, device=settings["device"], threads=settings["threads"] or None
        )
        parts, dropped, on_progress = [], Counter[str](), self._watcher(index)
        for number, file in enumerate(self.mono[side]):
            pairs = self.folder.work / f"{self._place(index).name}.{number}.tsv"
            if not (counts := pairs.with_suffix(".json")).exists():
                step = BackTranslation(str(latest[side]), decoding, check_language=False)
                source = Source(file, columns=1, encoding="utf-8")
                backtranslate(step, source, [pairs], progress=lambda now: on_progress(0, f"{now.read:,} lines")).save(
                    counts
                )
            dropped.update(json.loads(counts.read_bytes())["dropped"])
            if pairs.stat().st_size:
                source = Source(pairs, columns=2, encoding="utf-8")
                parts.append(Part(source, 1, SYNTHETIC, reverse=side == direction))
        return parts, dropped

    def _request(self, index: int, made: list[Part]) -> Request:
        request, reverse = self.request, self.stages[index][1] == REVERSE
        # Given synthetic pairs would put made-up text on a reverse model's target side.
        given = [part for part in self.text.parts if not (reverse and part.part.tag)]
        parts = [Part(part.source, part.weight, reverse=reverse) for part in given]
        surplus = sum(part.source.size or 0 for part in made) / sum(part.size for part in given)
        parts += [replace(part, weight=round(1 / min(max(surplus, 1), MOST_REPEATS), 2)) for part in made]
        return replace(
            request,
            languages=self._languages(self.stages[index][1]),
            source=None,
            corpora=parts,
            dev=Source.of([pair[::-1] if reverse else pair for pair in self.text.dev]),
            output=self._place(index),
            check_columns=False,
            minutes=self._minutes(index) if request.minutes else None,
        )

    def _minutes(self, index: int) -> float:
        """This stage's share of the time that is left. It is stored, so that a resumed stage has the same budget."""
        left = (self.request.seconds or 0) - (time.monotonic() - self.started) - 2
        own = LATER_SHARE if self.stages[index][0] else FIRST_SHARE
        minutes = max(0.01, left / 60 * own / (own + sum(self.shares[index + 1 :])))
        minutes = self.origin["minutes"].setdefault(self._place(index).name, minutes)
        self._note_time()
        return minutes

    def _note_time(self) -> None:
        self.origin["spent"] = time.monotonic() - self.started
        self.folder.save()

    def _languages(self, direction: int) -> list[str]:
        return list(self.request.languages)[:: -1 if direction == REVERSE else 1]

    def _place(self, index: int) -> Path:
        number, direction = self.stages[index]
        return self.folder.work / f"round-{number}-{'reverse' if direction else 'forward'}"

    def _watcher(self, index: int) -> Watcher:
        number, direction = self.stages[index]
        name, before = f"round {number}, {'-'.join(self._languages(direction))}", sum(self.shares[:index])
        return lambda share, status: self.on_progress(
            (before + share * self.shares[index]) / sum(self.shares), f"{name}: {status}"
        )


def _conclude(report: Report, folder: ModelFolder) -> Report:
    origin = folder.manifest.origin
    report.settings |= folder.manifest.settings
    report.details |= {"model": str(folder.path), "dev_score": origin["result"]["dev_score"]}
    report.details |= {name: origin[name] for name in ("rounds", "round", "seconds")}
    too_long = origin["rounds"][0]["dropped"].get("too-long", 0)
    report.written, report.dropped = report.written - too_long, report.dropped + Counter({"too-long": too_long})
    for result in origin["rounds"]:
        lost = ", ".join(f"{reason} {count:,}" for reason, count in result["dropped"].items())
        lost = f" (dropped: {lost})" * bool(lost) + ", none synthetic" * (result["round"] and not result["synthetic"])
        score = (
            "not validated" if result["dev_score"] is None else f"dev {metric_name(folder)} {result['dev_score']:.1f}"
        )
        report.notes.append(f"round {result['round']}, {result['direction']}: {result['pairs']:,} pairs{lost}, {score}")
    verdict = f"round {origin['round']}" if origin["round"] else "round 0: the monolingual text did not help"
    report.notes.append(f"{folder.path} is {verdict}")
    return report
