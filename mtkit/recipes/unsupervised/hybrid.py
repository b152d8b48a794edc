"""Phrase-based models from word vectors, refined by back-translation, then a neural student (after Monoses)."""

import math
import random
from dataclasses import replace
from functools import partial
from pathlib import Path

from mtkit.models.capabilities import Capability
from mtkit.recipes.backtranslation.noise import noised
from mtkit.recipes.unsupervised import phrases
from mtkit.recipes.unsupervised.resources import Models
from mtkit.recipes.unsupervised.stages import Stage, StageRunner, Synthetic
from mtkit.streams import Source
from mtkit.streams.files import write_text

REFINEMENTS, MOST_REFINEMENTS = 3, 10  # before a student; and without one, unless --steps says otherwise
PHRASE_SHARE = 0.3  # of the time, at most, if a student follows
SHARES = (0.4, 0.2, 0.2, 0.2)  # of what is then left of the budget: for the student, and for each later round
TRANSLATING = 0.2  # of a stage's time, at most
SHORTEST, SHORTEST_SENTENCES = 30, 100_000  # seconds, and the time to translate so many word by word
MATCHING = 0.8  # of the phrase model's score, whose literal output inflates it
DEFAULT_STEPS = 10_000  # without --steps and --minutes, for every 30,000 sentences or fewer; and at most ten times so
FEW, SMALL = 200_000, {"dropout": 0.1}  # a stage's own budget does not tell how often so few targets come again


def run(runner: StageRunner) -> None:
    if Capability.NEURAL not in runner.request.checked_backend().capabilities:
        _phrase_stages(runner, 1, runner.request.steps or MOST_REFINEMENTS)
    else:
        _phrase_stages(runner, PHRASE_SHARE, REFINEMENTS)
        _neural_stages(runner)


def _phrase_stages(runner: StageRunner, share: float, rounds: int) -> None:
    resources, reserved = runner.resources, (1 - share) * (runner.request.seconds or 0)

    def induce(place: Path) -> Models:
        return resources.save(phrases.induced(resources, runner.scorer.real_entropy), place)

    def tune(place: Path) -> Models:
        models = resources.load(runner.stages[-1].models)
        return resources.save(phrases.tuned(resources, models, runner.scorer.real_entropy, runner.threads), place)

    def refine(place: Path) -> Models:
        synthetic = runner.synthesize(runner.best, place, (runner.left() - reserved) / 3)
        return resources.save(phrases.refined(resources, synthetic.pairs, runner.scorer.real_entropy), place)

    stages = {"induced": induce, "tuned": tune} | {f"refined {number + 1}": refine for number in range(rounds)}
    for index, (name, make) in enumerate(stages.items()):
        # A student is no use without a teacher, so the first refinement comes before its share of the time.
        last, room = runner.stages[-1], runner.left() - (reserved if index > 2 else 0)
        gaining = index < 3 or last is runner.best
        if not (gaining and runner.decided(name, room > last.seconds * (1 if index else 0.5))):
            break
        runner.stage(name, make)


def _neural_stages(runner: StageRunner) -> None:
    """The student learns from the phrase model until it matches it; from then on it back-translates for itself."""
    first = teacher = runner.best
    student = None
    for number in range(len(SHARES)):
        if not runner.decided(f"neural {number}", runner.left() > _shortest(runner)):
            break
        name = f"student {number + 1}" if teacher is first else f"round {number}"
        student = runner.stage(name, partial(_teach, runner, teacher, student, number))
        teacher = student if student.score >= MATCHING * first.score else first


def _shortest(runner: StageRunner) -> float:
    """The fewest seconds worth giving to a neural stage: more on a slow machine."""
    return max(SHORTEST, SHORTEST_SENTENCES * min(stage.pace for stage in runner.stages))


def _teach(runner: StageRunner, teacher: Stage, parent: Stage | None, number: int, place: Path) -> Models:
    request, sentences = runner.request, sum(map(len, runner.texts.lines))
    steps = request.steps or (None if request.minutes else DEFAULT_STEPS * min(10, math.ceil(sentences / 30_000)))
    seconds = SHARES[number] / sum(SHARES[number:]) * runner.left()
    if runner.left() - seconds < 3 * _shortest(runner):
        seconds = runner.left()  # the rest would not make another stage
    ends = runner.spent() + max(seconds, _shortest(runner))
    synthetic = _with_noise(runner.synthesize(teacher, place, TRANSLATING * seconds), place, request.seed + number)
    own = steps and max(1, round(steps * SHARES[number]))
    settings = SMALL if sentences < FEW else {}
    return runner.teach(place, synthetic, ends - runner.spent(), own, parent, settings)


def _with_noise(synthetic: Synthetic, place: Path, seed: int) -> Synthetic:
    """Each pair also with a spoilt source, or the student would only learn to undo its teacher, errors and all."""
    draw, files = random.Random(seed), [place / f"noised-{side}.tsv" for side in (0, 1)]
    for pairs, file in zip(synthetic.pairs, files, strict=True):
        rows = (f"{source}\t{target}\n{noised(source, draw)}\t{target}\n" for source, target in pairs.records())
        write_text(file, "".join(rows))
    return replace(synthetic, pairs=[Source(file, columns=2, encoding="utf-8") for file in files])
