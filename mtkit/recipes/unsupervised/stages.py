"""A job in stages. A method, such as `hybrid.run`, takes a StageRunner and calls `stage` for each model that it makes.

    def student(path):
        pairs = runner.synthesize(runner.stages[-1], path, runner.seconds_left() / 5)
        return runner.train(path, pairs, runner.seconds_left(), runner.request.steps, settings={"dropout": 0.2})

    runner.stage("student", student)

A resumed run calls the method again from its start. Finished stages are skipped, and `decide` returns the same values
as before, so the run takes the same path.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from msgspec import field

from mtkit.inference.options import GREEDY, RuntimeOptions
from mtkit.inference.translator import Translator
from mtkit.models.capabilities import Capability
from mtkit.models.config import Settings
from mtkit.models.manifest import Direction, StageScore
from mtkit.recipes.backtranslation import BackTranslation, backtranslate
from mtkit.recipes.job import OnProgress, ResumableJob
from mtkit.recipes.training import Part, Request, train
from mtkit.recipes.training.data import NoPairsError
from mtkit.recipes.training.request import MAX_WEIGHT
from mtkit.recipes.unsupervised.resources import Models, SharedResources
from mtkit.recipes.unsupervised.scoring import RoundTripScorer, Translate
from mtkit.recipes.unsupervised.texts import Texts
from mtkit.streams import Source
from mtkit.training.job import decoding_options

EXIT_SECONDS = 3.0  # to save the final model and exit
MIN_TRANSLATED, MAX_TRANSLATED = 2000, 200_000  # sentences of a language that one stage back-translates
DEV_SIZE = 100  # held-out sentences that a neural model is validated on, with the teacher's back-translations
REAL_WEIGHT = 3  # of a real pair, relative to a synthetic one
# Validate only at the end: synthetic dev pairs would favour the checkpoint that is most like the teacher.
NO_VALIDATION = {"validate_every": 10**9}
# The real targets are all that a model can trust here, and recombination would rewrite them by synthetic alignments.
REAL_TARGETS = {"recombination": 0.0}

Value = TypeVar("Value")


@dataclass(frozen=True)
class Stage:
    name: str
    models: Models
    score: float  # by RoundTripScorer
    seconds: float  # that training and scoring took
    seconds_per_sentence: float  # of translation


@dataclass(frozen=True)
class Synthetic:
    """For each direction, synthetic sources with real targets."""

    pairs: list[Source]
    dev: list[list[tuple[str, str]]]


class StageRecord(StageScore):
    """What a resumed run must know about a finished stage."""

    models: list[str]  # within the work folder
    scoring_seconds: float = field(name="judging")  # these are their names in stored files
    seconds_per_sentence: float = field(name="pace")


class StageRunner:
    """A method may read `request`, `texts` (raw lines), `resources` (such as the word vectors) and `stages`."""

    def __init__(self, request: Request, job: ResumableJob, texts: Texts, on_progress: OnProgress) -> None:
        self.request = request
        self.texts = texts
        self.stages: list[Stage] = []
        self.resources = SharedResources(texts, list(request.languages), job.work, request.seed)
        self.scorer = RoundTripScorer(self.resources)
        self.threads: int = request.settings.get("threads", 0)
        self._job = job
        self._on_progress = on_progress
        self._name = ""  # of the current stage
        self._scoring_seconds = 0.0

    @property
    def best(self) -> Stage:
        return max(self.stages, key=lambda stage: stage.score)

    def elapsed(self) -> float:
        return self._job.elapsed()

    def seconds_left(self) -> float:
        """The time for further stages, without that for scoring and saving. It is infinite without --minutes."""
        return (self.request.seconds or math.inf) - self.elapsed() - 2 * self._scoring_seconds - EXIT_SECONDS

    def decide(self, name: str, value: Value) -> Value:
        """See `ResumableJob.decide`."""
        return self._job.decide(name, value)

    def stage(self, name: str, make: Callable[[Path], Models]) -> Stage:
        """Make a stage's models and score them. `make` gets a folder, which may hold its own unfinished work."""
        self._name = name
        work = self._job.work
        record = self._job.stage(name, StageRecord, partial(self._run, name, make))
        self._scoring_seconds = record.scoring_seconds if self.stages else 0.0  # the first includes compilation
        models = work / record.models[0], work / record.models[1]
        self.stages.append(Stage(name, models, record.score, record.seconds, record.seconds_per_sentence))
        return self.stages[-1]

    def _run(self, name: str, make: Callable[[Path], Models]) -> StageRecord:
        started = self.elapsed()
        path = self._job.work / name.replace(" ", "-")
        path.mkdir(parents=True, exist_ok=True)
        self._report("starting")
        models = make(path)
        self._report("scoring")
        scoring_started = self.elapsed()
        scores = self.scorer([self._translator(models, side) for side in (0, 1)])
        return StageRecord(
            stage=name,
            seconds=self.elapsed() - started,
            models=[str(model.relative_to(self._job.work)) for model in models],
            scoring_seconds=self.elapsed() - scoring_started,
            **scores._asdict(),
        )

    def _report(self, status: str) -> None:
        self._job.save_time()
        done = self.elapsed() / self.request.seconds if self.request.seconds else 1 - 0.88 ** len(self.stages)
        best = f"; best so far {self.best.name}, {self.best.score:.1f}" if self.stages else ""
        self._on_progress(min(1.0, done), f"{self._name}: {status}{best}")

    def synthesize(self, teacher: Stage, path: Path, seconds: float) -> Synthetic:
        """Back-translate as much of both languages as fits the time. Each stage starts at another sentence."""
        affordable = max(MIN_TRANSLATED, min(MAX_TRANSLATED, seconds / 2 / teacher.seconds_per_sentence))
        count = self.decide(f"{self._name}: sentences", int(affordable))
        pairs, dev = [], []
        for side in (1, 0):
            language, other_language = self._direction(side)
            file = path / f"from-{side}.tsv"
            if not file.exists():
                step = BackTranslation(
                    str(teacher.models[side]),
                    GREEDY,
                    check_language=False,
                    source=language,
                    target=other_language,
                    runtime=self._runtime_options(),
                )
                lines = self.texts.lines[side]
                start = count * len(self.stages) % len(lines)
                source = Source.of([*lines[start:], *lines[:start]][:count])
                backtranslate(step, source, [file], progress=lambda now: self._report(f"{now.read:,} lines translated"))
            if not file.stat().st_size:
                raise NoPairsError(f"the {teacher.name} stage only copies or garbles {language}; give more text")
            pairs.append(Source(file, columns=2, encoding="utf-8"))
            targets = self.texts.tuning[side][:DEV_SIZE]
            sources = self._translator(teacher.models, side)(targets)
            dev.append([(source or target, target) for source, target in zip(sources, targets, strict=True)])
        return Synthetic(pairs, dev)

    def train(
        self,
        path: Path,
        synthetic: Synthetic,
        seconds: float,
        steps: int | None,
        parent: Stage | None = None,
        settings: Mapping[str, Any] | None = None,
        **changes: Any,
    ) -> Models:
        """Train on the synthetic and the real pairs: one model for both directions, if the backend can, or else two.

        The user's settings override `settings`. `changes` are further fields of the Request, such as `embeddings`.
        """
        request = self.request
        capabilities = request.checked_backend().capabilities
        forward, reverse = self._parts(synthetic, 0), self._parts(synthetic, 1)
        if Capability.MULTILINGUAL in capabilities:
            outputs = path / "both", path / "both"
            corpora = [forward + reverse]
        else:
            outputs = path / "forward", path / "reverse"
            corpora = [forward, reverse]
        defaults = NO_VALIDATION | ({} if request.legacy else REAL_TARGETS)  # settings are a part of a job's identity
        end = self.elapsed() + seconds
        for side, parts in enumerate(corpora):
            minutes = None
            if request.minutes:
                share = (end - self.elapsed()) / (len(corpora) - side)
                minutes = self.decide(f"{self._name}: minutes {side}", max(0.01, share / 60))
            job = replace(
                request,
                languages=self._direction(side),
                corpora=parts,
                dev=Source.of(synthetic.dev[side]),
                output=outputs[side],
                check_columns=False,
                settings={**defaults, **(settings or {}), **request.settings},
                minutes=minutes,
                steps=steps,
                seed=request.seed + len(self.stages),
                parent=parent.models[side] if parent and Capability.PARENT in capabilities else None,
                **changes,
            )
            train(job, lambda share, status: self._report(status))
        return outputs

    def _parts(self, synthetic: Synthetic, side: int) -> list[Part]:
        """Real pairs keep their sources under online back-translation."""
        direction = self._direction(side)
        parts = [Part(synthetic.pairs[side], languages=direction)]
        weighted = list(zip(self.texts.real, self.texts.weights, strict=True))
        for weight in dict.fromkeys(self.texts.weights):
            pairs = Source.of([pair for pair, pair_weight in weighted if pair_weight == weight])
            scaled = min(MAX_WEIGHT, REAL_WEIGHT * weight)
            parts.append(Part(pairs, scaled, reverse=bool(side), languages=direction, keep_sources=True))
        return parts

    def _direction(self, side: int) -> Direction:
        """From this side's language into the other."""
        return self.request.languages[side], self.request.languages[1 - side]

    def _runtime_options(self) -> RuntimeOptions:
        return decoding_options(Settings(**self.request.settings))

    def _translator(self, models: Models, side: int) -> Translate:
        translator = Translator(models[side], *self._direction(side), self._runtime_options())
        return lambda lines: translator.translate(lines, beam=1)
