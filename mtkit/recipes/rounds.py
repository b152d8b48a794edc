"""Iterative back-translation: models in both directions, each trained on text that the other has translated."""

import json
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec

from mtkit.backends import get_backend
from mtkit.errors import DataError, MtkitError, UsageError
from mtkit.inference.options import SearchOptions
from mtkit.models.folder import MANIFEST_FILE, ModelFolder
from mtkit.models.manifest import JobRecord, Manifest, RoundScore
from mtkit.recipes.backtranslation import BackTranslation, backtranslate
from mtkit.recipes.job import OnProgress, ResumableJob, earlier_model, no_progress, stored_model
from mtkit.recipes.mono import read_mono, with_tags
from mtkit.recipes.training import Part, Request, data, train, versions
from mtkit.recipes.training.history import metric_name
from mtkit.recipes.training.planning import job_identity
from mtkit.recipes.training.recipe import finish_from_checkpoint
from mtkit.recipes.training.reporting import reported_settings
from mtkit.streams import Report, Source
from mtkit.streams.files import try_remove
from mtkit.streams.report import ranked
from mtkit.text.preprocessor import SYNTHETIC
from mtkit.training.job import decoding_options

FORWARD, REVERSE = 0, 1  # also the side of each direction's source language
# The relative time for training in round 0, for training in a later round, and for back-translation.
FIRST_SHARE, LATER_SHARE, TRANSLATING_SHARE = 1.0, 2.5, 0.3
MAX_UPSAMPLING = 2  # how often a real pair may be seen, for each time that a synthetic one is


def train_in_rounds(
    request: Request, mono: Sequence[tuple[str, Source]], rounds: int = 1, on_progress: OnProgress = no_progress
) -> Report:
    """Train on the pairs, then `rounds` times with synthetic pairs too; the best round on the dev set is the model."""
    started = time.monotonic()
    stored_identity = versions.stored_identity(stored_model(request.output))
    request = versions.as_begun(request, stored_identity)
    mono = with_tags(mono, request.languages)
    _check_request(request, mono)
    with ResumableJob.open(request.output, started) as job:
        text = data.read(request, job.scratch, lambda status: on_progress(0, status))
        if all(part.part.tag for part in text.parts):
            raise UsageError("--mono needs real pairs to start from, and these are all synthetic; name an input")
        texts = []
        for side, language in enumerate(request.languages):
            own = [source for name, source in mono if name == language]
            texts.append(read_mono(language, own, text.dev, job.scratch, f"mono-{side}", text.report.notes))
        identity = job_identity(request, text, None) | {
            "method": {"mono": [[data.file_hash(file) for file in files] for files in texts], "rounds": rounds},
            "budget": [request.steps, request.minutes],
        }
        identity = versions.with_stored_mono(identity, stored_identity, text.report.notes)
        record = JobRecord(recipe="rounds", identity=identity)
        new = Manifest(trained_by=request.backend, languages=tuple(request.languages), job=record)
        folder = earlier_model(request.output, identity) or ModelFolder(request.output, new)
        if not folder.manifest.finished:
            job.save()
            folder.save()
            try:
                scores = _Rounds(request, job, text, texts, rounds, on_progress).run()
            except MtkitError:
                if not any(job.work.glob("*/metrics.jsonl")):
                    job.abandon(folder)
                raise
            folder = _keep_best_round(job, folder, scores)
        try_remove(job.work)
    return _summarize(text.report, folder)


def finish_from_best_round(
    job: ResumableJob, folder: ModelFolder, on_progress: OnProgress, python: Path | None = None
) -> Report:
    """End a stopped job with the best forward model that it has."""
    scores = []
    for file in job.work.glob(f"round-*-forward/{MANIFEST_FILE}"):
        stage, number = ModelFolder.open(file.parent), int(file.parent.name.split("-")[1])
        manifest = stage.manifest
        if not manifest.finished and get_backend(manifest.trained_by).has_checkpoint(stage):
            finish_from_checkpoint(stage, on_progress, python)
        if manifest.finished and manifest.result:
            score = RoundScore(
                round=number,
                direction="-".join(manifest.languages),
                pairs=manifest.provenance.pairs or 0,
                steps=manifest.result.step,
                dev_score=manifest.result.dev_score,
                synthetic=number > 0,
                dropped={},
            )
            scores.append(score)
    if not scores:
        raise DataError(f"{folder.path} has no checkpoint to finish from; run its command again to resume")
    folder = _keep_best_round(job, folder, sorted(scores, key=lambda score: score.round))
    pairs = folder.manifest.provenance.pairs or 0
    return _summarize(Report(read=pairs, written=pairs), folder)


def _check_request(request: Request, mono: Sequence[tuple[str, Source]]) -> None:
    if unknown := {language for language, _ in mono} - set(request.languages):
        raise UsageError(f"--mono {min(unknown)}= is neither {' nor '.join(request.languages)}; check the code")
    if request.parent or request.documents:
        raise UsageError("--mono trains each round from scratch, without context; use `mtkit backtranslate` instead")
    if request.directions(request.parts):
        raise UsageError("--mono trains models of one direction; use `mtkit backtranslate` and --synthetic instead")
    request.checked_backend().check(request.python)


def _stage_dir(job: ResumableJob, number: int, direction: int) -> Path:
    return job.work / f"round-{number}-{'reverse' if direction == REVERSE else 'forward'}"


def _keep_best_round(job: ResumableJob, folder: ModelFolder, scores: list[RoundScore]) -> ModelFolder:
    forward = "-".join(folder.manifest.languages)
    candidates = [score for score in scores if score.direction == forward and (score.synthetic or score.round == 0)]
    best = max(candidates, key=lambda score: score.dev_score or 0)
    manifest = job.promote(_stage_dir(job, best.round, FORWARD))
    manifest.job.recipe, manifest.job.identity = "rounds", folder.manifest.job.identity
    manifest.provenance.rounds, manifest.provenance.round = scores, best.round
    manifest.provenance.seconds = job.elapsed()
    finished = ModelFolder(folder.path, manifest)
    finished.save()
    return finished


class _Rounds:
    def __init__(
        self,
        request: Request,
        job: ResumableJob,
        text: data.TrainingData,
        mono: list[list[Path]],
        rounds: int,
        on_progress: OnProgress,
    ) -> None:
        self.request = request
        self.job = job
        self.text = text
        self.mono = mono
        self.on_progress = on_progress
        self.stages = [(0, FORWARD)]  # round and direction
        for number in range(1, rounds + 1):
            # A reverse model is needed only to translate target text, and is retrained only if it has new data.
            if mono[1] and number == 1:
                self.stages.append((0, REVERSE))
            if mono[1] and (number > 1 or mono[0]):
                self.stages.append((number, REVERSE))
            self.stages.append((number, FORWARD))
        self.shares = [LATER_SHARE + TRANSLATING_SHARE if number else FIRST_SHARE for number, _ in self.stages]
        self._latest: dict[int, Path] = {}  # the model of each direction

    def run(self) -> list[RoundScore]:
        scores = []
        for index, (_, direction) in enumerate(self.stages):
            scores.append(self.job.stage(self._dir(index).name, RoundScore, partial(self._train, index)))
            self._latest[direction] = self._dir(index)
        return scores

    def _train(self, index: int) -> RoundScore:
        number, direction = self.stages[index]
        synthetic, dropped = self._synthesize(index) if number else ([], Counter())
        report = train(self._request(index, synthetic), self._stage_progress(index))
        return RoundScore(
            round=number,
            direction="-".join(self._languages(direction)),
            pairs=report.written,
            steps=report.details["steps"],
            dev_score=report.details["dev_score"],
            synthetic=bool(synthetic),
            dropped=ranked(dropped + report.dropped),
        )

    def _synthesize(self, index: int) -> tuple[list[Part], Counter[str]]:
        """Back-translate the target language's text; if there is none, translate the source language's."""
        direction = self.stages[index][1]
        side = 1 - direction if self.mono[1 - direction] else direction
        step = BackTranslation(
            str(self._latest[side]),
            SearchOptions(beam=1, seed=self.request.seed),
            check_language=False,
            runtime=decoding_options(ModelFolder.open(self._latest[side]).manifest.config),
        )
        parts = []
        dropped = Counter[str]()
        on_progress = self._stage_progress(index)
        for number, file in enumerate(self.mono[side]):
            pairs = self.job.work / f"{self._dir(index).name}.{number}.tsv"
            if not (counts := pairs.with_suffix(".json")).exists():
                source = Source(file, columns=1, encoding="utf-8")
                report = backtranslate(
                    step, source, [pairs], progress=lambda now: on_progress(0, f"{now.read:,} lines")
                )
                report.save(counts)
            dropped.update(json.loads(counts.read_bytes())["dropped"])
            if pairs.stat().st_size:
                source = Source(pairs, columns=2, encoding="utf-8")
                parts.append(Part(source, tag=SYNTHETIC, reverse=side == direction))
        return parts, dropped

    def _request(self, index: int, synthetic: list[Part]) -> Request:
        request = self.request
        _, direction = self.stages[index]
        reverse = direction == REVERSE
        # Synthetic pairs that the user gave would put machine-made text on a reverse model's target side.
        given = [part for part in self.text.parts if not (reverse and part.part.tag)]
        parts = [Part(part.source, part.weight, reverse=reverse) for part in given]
        size_ratio = sum(part.source.size or 0 for part in synthetic) / sum(part.size for part in given)
        parts += [replace(part, weight=round(1 / min(max(size_ratio, 1), MAX_UPSAMPLING), 2)) for part in synthetic]
        return replace(
            request,
            languages=self._languages(direction),
            source=None,
            corpora=parts,
            dev=Source.of([pair[::-1] if reverse else pair for pair in self.text.dev]),
            output=self._dir(index),
            minutes=self._minutes(index) if request.minutes else None,
            check_columns=False,
        )

    def _minutes(self, index: int) -> float:
        """This stage's share of the time that is left. A resumed stage gets the same budget again."""
        left = (self.request.seconds or 0) - self.job.elapsed() - 2
        own = LATER_SHARE if self.stages[index][0] else FIRST_SHARE
        return self.job.decide(
            self._dir(index).name, max(0.01, left / 60 * own / (own + sum(self.shares[index + 1 :])))
        )

    def _languages(self, direction: int) -> list[str]:
        source, target = self.request.languages
        return [target, source] if direction == REVERSE else [source, target]

    def _dir(self, index: int) -> Path:
        return _stage_dir(self.job, *self.stages[index])

    def _stage_progress(self, index: int) -> OnProgress:
        number, direction = self.stages[index]
        name = f"round {number}, {'-'.join(self._languages(direction))}"
        before = sum(self.shares[:index])
        return lambda share, status: self.on_progress(
            (before + share * self.shares[index]) / sum(self.shares), f"{name}: {status}"
        )


def _summarize(report: Report, folder: ModelFolder) -> Report:
    manifest, provenance = folder.manifest, folder.manifest.provenance
    report.settings |= reported_settings(manifest)
    report.details |= {"model": str(folder.path), "dev_score": manifest.result and manifest.result.dev_score}
    report.details |= {"rounds": msgspec.to_builtins(provenance.rounds), "round": provenance.round}
    report.details |= {"seconds": provenance.seconds, "device": manifest.result and manifest.result.device}
    too_long = provenance.rounds[0].dropped.get("too-long", 0)
    report.written, report.dropped = report.written - too_long, report.dropped + Counter({"too-long": too_long})
    report.notes += [_describe(score, metric_name(folder)) for score in provenance.rounds]
    chosen = f"round {provenance.round}" if provenance.round else "round 0: the monolingual text did not help"
    report.notes.append(f"{folder.path}, trained on {report.details['device']}, is {chosen}")
    return report


def _describe(score: RoundScore, metric: str) -> str:
    line = f"round {score.round}, {score.direction}: {score.pairs:,} pairs"
    if score.dropped:
        line += f" (dropped: {', '.join(f'{reason} {count:,}' for reason, count in score.dropped.items())})"
    if score.round and not score.synthetic:
        line += ", none synthetic"
    return line + (", not validated" if score.dev_score is None else f", dev {metric} {score.dev_score:.1f}")
