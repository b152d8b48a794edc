"""Phrase-based models from word vectors, refined by back-translation, then a neural student (after Monoses)."""

import math
import random
from dataclasses import replace
from functools import partial
from pathlib import Path

from mtkit.recipes.backtranslation.noise import noised
from mtkit.recipes.unsupervised import phrases
from mtkit.recipes.unsupervised.ground import Models
from mtkit.recipes.unsupervised.project import Project, Stage, Synthetic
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


def run(project: Project) -> None:
    if project.request.backend == "phrase":
        _phrase_stages(project, 1, project.request.steps or MOST_REFINEMENTS)
    else:
        _phrase_stages(project, PHRASE_SHARE, REFINEMENTS)
        _neural_stages(project)


def _phrase_stages(project: Project, share: float, rounds: int) -> None:
    ground, reserved = project.ground, (1 - share) * (project.request.seconds or 0)

    def induce(place: Path) -> Models:
        return ground.save(phrases.induced(ground, project.judge.real_entropy), place)

    def tune(place: Path) -> Models:
        models = ground.load(project.stages[-1].models)
        return ground.save(phrases.tuned(ground, models, project.judge.real_entropy, project.threads), place)

    def refine(place: Path) -> Models:
        synthetic = project.synthesize(project.best, place, (project.left() - reserved) / 3)
        return ground.save(phrases.refined(ground, synthetic.pairs, project.judge.real_entropy), place)

    stages = {"induced": induce, "tuned": tune} | {f"refined {number + 1}": refine for number in range(rounds)}
    for index, (name, make) in enumerate(stages.items()):
        # A student is no use without a teacher, so the first refinement comes before its share of the time.
        last, room = project.stages[-1], project.left() - (reserved if index > 2 else 0)
        gaining = index < 3 or last is project.best
        if not (gaining and project.decided(name, room > last.seconds * (1 if index else 0.5))):
            break
        project.stage(name, make)


def _neural_stages(project: Project) -> None:
    """The student learns from the phrase model until it matches it; from then on it back-translates for itself."""
    first = teacher = project.best
    student = None
    for number in range(len(SHARES)):
        if not project.decided(f"neural {number}", project.left() > _shortest(project)):
            break
        name = f"student {number + 1}" if teacher is first else f"round {number}"
        student = project.stage(name, partial(_teach, project, teacher, student, number))
        teacher = student if student.score >= MATCHING * first.score else first


def _shortest(project: Project) -> float:
    """The fewest seconds worth giving to a neural stage: more on a slow machine."""
    return max(SHORTEST, SHORTEST_SENTENCES * min(stage.pace for stage in project.stages))


def _teach(project: Project, teacher: Stage, parent: Stage | None, number: int, place: Path) -> Models:
    request, sentences = project.request, sum(map(len, project.texts.lines))
    steps = request.steps or (None if request.minutes else DEFAULT_STEPS * min(10, math.ceil(sentences / 30_000)))
    seconds = SHARES[number] / sum(SHARES[number:]) * project.left()
    if project.left() - seconds < 3 * _shortest(project):
        seconds = project.left()  # the rest would not make another stage
    ends = project.spent() + max(seconds, _shortest(project))
    synthetic = _with_noise(project.synthesize(teacher, place, TRANSLATING * seconds), place, request.seed + number)
    own = steps and max(1, round(steps * SHARES[number]))
    settings = SMALL if sentences < FEW else {}
    return project.teach(place, synthetic, ends - project.spent(), own, parent, settings)


def _with_noise(synthetic: Synthetic, place: Path, seed: int) -> Synthetic:
    """Each pair also with a spoilt source, or the student would only learn to undo its teacher, errors and all."""
    draw, files = random.Random(seed), [place / f"noised-{side}.tsv" for side in (0, 1)]
    for pairs, file in zip(synthetic.pairs, files, strict=True):
        rows = (f"{source}\t{target}\n{noised(source, draw)}\t{target}\n" for source, target in pairs.records())
        write_text(file, "".join(rows))
    return replace(synthetic, pairs=[Source(file, columns=2, encoding="utf-8") for file in files])
