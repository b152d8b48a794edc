"""A job in stages. A method, such as `hybrid.run`, takes a Project and calls `stage` for each thing that it makes.

    def student(place):
        pairs = runner.synthesize(runner.stages[-1], place, runner.left() / 5)
        return runner.teach(place, pairs, runner.left(), runner.request.steps, settings={"dropout": 0.2})

    runner.stage("student", student)

A resumed run calls the method again from its start. Stages that were finished are not made again, and `decided`
gives the same answers as before, so it takes the same path.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from mtkit.inference.options import GREEDY, RuntimeOptions
from mtkit.inference.translator import Translator
from mtkit.models.capabilities import Capability
from mtkit.models.config import Settings
from mtkit.models.manifest import StageScore
from mtkit.recipes.backtranslation import BackTranslation, backtranslate
from mtkit.recipes.job import OnProgress, ResumableJob
from mtkit.recipes.training import Part, Request, train
from mtkit.recipes.training.data import NoPairsError
from mtkit.recipes.unsupervised.resources import Models, SharedResources
from mtkit.recipes.unsupervised.scoring import RoundTripScorer, Translate
from mtkit.recipes.unsupervised.texts import Texts
from mtkit.streams import Source
from mtkit.training.job import decoding_options

LEAVING = 3.0  # seconds, for delivery and the exit
FEWEST_TRANSLATED, MOST_TRANSLATED = 2000, 200_000  # sentences of a language, in one stage
VALIDATED = 100  # held-out sentences that a neural model is validated on, with the teacher's sources
REAL_WEIGHT = 3  # of a real pair, beside a synthetic one
UNWATCHED = {"validate_every": 10**9}  # made-up dev pairs would favour the checkpoint that is most like the teacher

Value = TypeVar("Value")


@dataclass(frozen=True)
class Stage:
    name: str
    models: Models
    score: float  # the judge's
    seconds: float  # that it took to make and to judge
    pace: float  # seconds to translate a sentence


@dataclass(frozen=True)
class Synthetic:
    """For each direction, made-up sources with real targets."""

    pairs: list[Source]
    dev: list[list[tuple[str, str]]]


class StageRecord(StageScore):
    """What a resumed run must know about a finished stage."""

    models: list[str]  # within the work folder
    judging: float  # seconds that its scoring took
    pace: float  # seconds to translate a sentence


class StageRunner:
    """A method may read `request`, `texts` (raw lines), `resources` (such as the word vectors) and `stages`."""

    def __init__(self, request: Request, job: ResumableJob, texts: Texts, on_progress: OnProgress) -> None:
        self.request, self.texts, self.stages = request, texts, list[Stage]()
        self.resources = SharedResources(texts, list(request.languages), job.work, request.seed)
        self.scorer = RoundTripScorer(self.resources)
        self.threads: int = request.settings.get("threads", 0)
        self._job, self._on_progress, self._name, self._judging = job, on_progress, "", 0.0

    @property
    def best(self) -> Stage:
        return max(self.stages, key=lambda stage: stage.score)

    def spent(self) -> float:
        return self._job.elapsed()

    def left(self) -> float:
        """Seconds in which a stage can still be made, judged and delivered; infinite without --minutes."""
        return (self.request.seconds or math.inf) - self.spent() - 2 * self._judging - LEAVING

    def decided(self, name: str, value: Value) -> Value:
        """This value (one that JSON keeps), or that which an earlier run had: for whatever depends on the clock."""
        return self._job.decide(name, value)

    def stage(self, name: str, make: Callable[[Path], Models]) -> Stage:
        """Make a stage's models and score them. `make` gets a folder, which may hold its own unfinished work."""
        self._name, work = name, self._job.work
        record = self._job.stage(name, StageRecord, partial(self._run, name, make))
        self._judging = record.judging if self.stages else 0.0  # the first may also have paid for compiling
        models = work / record.models[0], work / record.models[1]
        self.stages.append(Stage(name, models, record.score, record.seconds, record.pace))
        return self.stages[-1]

    def _run(self, name: str, make: Callable[[Path], Models]) -> StageRecord:
        started, path = self.spent(), self._job.work / name.replace(" ", "-")
        path.mkdir(parents=True, exist_ok=True)
        self.say("starting")
        models = make(path)
        self.say("scoring")
        made, scores = self.spent(), self.scorer([self._translator(models, side) for side in (0, 1)])
        paths = [str(model.relative_to(self._job.work)) for model in models]
        return StageRecord(name, self.spent() - started, models=paths, judging=self.spent() - made, **scores)

    def say(self, status: str) -> None:
        self._job.save_time()
        done = self.spent() / self.request.seconds if self.request.seconds else 1 - 0.88 ** len(self.stages)
        best = f"; best so far {self.best.name}, {self.best.score:.1f}" if self.stages else ""
        self._on_progress(min(1.0, done), f"{self._name}: {status}{best}")

    def synthesize(self, teacher: Stage, place: Path, seconds: float) -> Synthetic:
        """Back-translate as much of both languages as fits the time. Each stage starts at another sentence."""
        fitting = max(FEWEST_TRANSLATED, min(MOST_TRANSLATED, seconds / 2 / teacher.pace))
        count, pairs, dev = self.decided(f"{self._name}: sentences", int(fitting)), [], []
        for side in (1, 0):
            lines, held, file = self.texts.lines[side], self.texts.tuning[side][:VALIDATED], place / f"from-{side}.tsv"
            start = count * len(self.stages) % len(lines)
            languages = self.request.languages[side], self.request.languages[1 - side]
            if not file.exists():
                step = BackTranslation(
                    str(teacher.models[side]),
                    GREEDY,
                    check_language=False,
                    source=languages[0],
                    target=languages[1],
                    runtime=self._runtime_options(),
                )
                source = Source.of([*lines[start:], *lines[:start]][:count])
                backtranslate(step, source, [file], progress=lambda now: self.say(f"{now.read:,} lines translated"))
            if not file.stat().st_size:
                raise NoPairsError(f"the {teacher.name} stage only copies or garbles {languages[0]}; give more text")
            pairs.append(Source(file, columns=2, encoding="utf-8"))
            made = self._translator(teacher.models, side)(held)
            dev.append([(source or target, target) for source, target in zip(made, held, strict=True)])
        return Synthetic(pairs, dev)

    def teach(
        self,
        place: Path,
        synthetic: Synthetic,
        seconds: float,
        steps: int | None,
        parent: Stage | None = None,
        settings: Mapping[str, Any] | None = None,
        **changes: Any,
    ) -> Models:
        """Train on the synthetic and the real pairs: one model for both directions, if the backend can, or else two.

        `settings` yield to the user's; `changes` are further fields of the Request, such as `embeddings`.
        """
        request, parts = self.request, [self._parts(synthetic, side) for side in (0, 1)]
        capabilities = request.checked_backend().capabilities
        together = Capability.MULTILINGUAL in capabilities
        outputs = (place / "both", place / "both") if together else (place / "forward", place / "reverse")
        ends = self.spent() + seconds
        for side in range(1 if together else 2):
            own = (ends - self.spent()) / (1 if together else 2 - side)
            minutes = self.decided(f"{self._name}: minutes {side}", max(0.01, own / 60)) if request.minutes else None
            job = replace(
                request,
                languages=request.languages[:: -1 if side else 1],
                corpora=[*parts[0], *parts[1]] if together else parts[side],
                dev=Source.of(synthetic.dev[side]),
                output=outputs[side],
                check_columns=False,
                settings={**UNWATCHED, **(settings or {}), **request.settings},
                minutes=minutes,
                steps=steps,
                seed=request.seed + len(self.stages),
                parent=parent.models[side] if parent and Capability.PARENT in capabilities else None,
                **changes,
            )
            train(job, lambda share, status: self.say(status))
        return outputs

    def _parts(self, synthetic: Synthetic, side: int) -> list[Part]:
        """Real pairs keep their sources under online back-translation."""
        direction = self.request.languages[side], self.request.languages[1 - side]
        parts, real = [Part(synthetic.pairs[side], languages=direction)], self.texts.real
        for weight in dict.fromkeys(self.texts.weights):
            pairs = Source.of([pair for pair, own in zip(real, self.texts.weights, strict=True) if own == weight])
            parts.append(
                Part(pairs, min(1000, REAL_WEIGHT * weight), reverse=bool(side), languages=direction, kept=True)
            )
        return parts

    def _runtime_options(self) -> RuntimeOptions:
        return decoding_options(Settings(**self.request.settings))

    def _translator(self, models: Models, side: int) -> Translate:
        """From this side's language into the other."""
        source, target = self.request.languages[side], self.request.languages[1 - side]
        translator = Translator(models[side], source, target, self._runtime_options())
        return lambda lines: translator.translate(lines, beam=1)
