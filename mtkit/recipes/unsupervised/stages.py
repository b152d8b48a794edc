"""A job in stages. A method, such as `hybrid.run`, takes a Project and calls `stage` for each thing that it makes.

    def student(place):
        pairs = runner.synthesize(runner.stages[-1], place, runner.left() / 5)
        return runner.teach(place, pairs, runner.left(), runner.request.steps, settings={"dropout": 0.2})

    runner.stage("student", student)

A resumed run calls the method again from its start. Stages that were finished are not made again, and `decided`
gives the same answers as before, so it takes the same path.
"""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from mtkit.backends.interface import Decoding
from mtkit.errors import JobError
from mtkit.models.folder import ModelFolder
from mtkit.models.loading import open_translator
from mtkit.recipes.backtranslation import BackTranslation, backtranslate
from mtkit.recipes.training import Part, Request, train
from mtkit.recipes.training.data import NoPairsError
from mtkit.recipes.training.recipe import Watcher
from mtkit.recipes.unsupervised.resources import Models, SharedResources
from mtkit.recipes.unsupervised.scoring import RoundTripScorer, Translate
from mtkit.recipes.unsupervised.texts import Texts
from mtkit.streams import Source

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


class StageRunner:
    """`request`, `texts` (raw lines), `resources` (such as `resources.vector_files`) and `stages` are there to be read."""

    def __init__(
        self, request: Request, folder: ModelFolder, texts: Texts, started: float, on_progress: Watcher
    ) -> None:
        self.request, self.texts, self.stages = request, texts, list[Stage]()
        self.resources = SharedResources(texts, list(request.languages), folder.work, request.seed)
        self.scorer = RoundTripScorer(self.resources)
        self.threads: int = request.settings.get("threads", 0)
        self._folder, self._origin, self._watch = folder, folder.manifest.origin, watch
        self._started, self._name, self._judging = started - self._origin["spent"], "", 0.0

    @property
    def best(self) -> Stage:
        return max(self.stages, key=lambda stage: stage.score)

    def spent(self) -> float:
        return time.monotonic() - self._started

    def left(self) -> float:
        """Seconds in which a stage can still be made, judged and delivered; infinite without --minutes."""
        return (self.request.seconds or math.inf) - self.spent() - 2 * self._judging - LEAVING

    def decided(self, name: str, value: Value) -> Value:
        """This value (one that JSON keeps), or that which an earlier run had: for whatever depends on the clock."""
        value = self._origin["decided"].setdefault(name, value)
        self._save()
        return value

    def stage(self, name: str, make: Callable[[Path], Models]) -> Stage:
        """Make a stage's models and judge them. `make` gets a folder, which may hold its own unfinished work."""
        rows, work, self._name = self._origin["stages"], self._folder.work, name
        if len(rows) == len(self.stages):
            started, place = self.spent(), work / name.replace(" ", "-")
            place.mkdir(parents=True, exist_ok=True)
            self.say("starting")
            models = make(place)
            self.say("scoring")
            made, scores = self.spent(), self.scorer([self._translator(models, side) for side in (0, 1)])
            times = {"seconds": self.spent() - started, "judging": self.spent() - made}
            rows.append({"stage": name, "models": [str(path.relative_to(work)) for path in models], **times, **scores})
            self._save()
        row = rows[len(self.stages)]
        if row["stage"] != name:
            raise JobError(f"{self._folder.path} was begun by another version of mtkit; give -o a new folder")
        self._judging = row["judging"] if self.stages else 0.0  # the first may also have paid for compiling
        models = work / row["models"][0], work / row["models"][1]
        self.stages.append(Stage(name, models, row["score"], row["seconds"], row["pace"]))
        return self.stages[-1]

    def say(self, status: str) -> None:
        if self.spent() > self._origin["spent"] + 10:  # so that a killed run's time counts
            self._save()
        done = self.spent() / self.request.seconds if self.request.seconds else 1 - 0.88 ** len(self.stages)
        best = f"; best so far {self.best.name}, {self.best.score:.1f}" if self.stages else ""
        self._watch(min(1.0, done), f"{self._name}: {status}{best}")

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
                    self._decoding(teacher.models[side]),
                    check_language=False,
                    source=languages[0],
                    target=languages[1],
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
        together = "multilingual" in capabilities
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
                parent=parent.models[side] if parent and "parent" in capabilities else None,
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

    def _decoding(self, model: Path) -> Decoding:
        neural = ModelFolder.open(model).manifest.backend != "phrase"
        device = self.request.settings.get("device", "auto") if neural else "cpu"
        return Decoding(beam=1, device=device, threads=self.threads or None)

    def _translator(self, models: Models, side: int) -> Translate:
        """From this side's language into the other."""
        source, target = self.request.languages[side], self.request.languages[1 - side]
        translator = open_translator(str(models[side]), self._decoding(models[side]), source, target)
        return lambda lines: [found[0].text for found in translator.translate(lines)]

    def _save(self) -> None:
        self._origin["spent"] = self.spent()
        self._folder.save()
