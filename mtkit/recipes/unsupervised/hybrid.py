"""Phrase-based models from word vectors, refined by back-translation, then a neural student (after Monoses)."""

import math
import random
from dataclasses import replace
from functools import partial
from pathlib import Path

from mtkit.models.capabilities import Capability
from mtkit.recipes.backtranslation.noise import add_noise
from mtkit.recipes.training import Request
from mtkit.recipes.unsupervised import phrases
from mtkit.recipes.unsupervised.resources import Models
from mtkit.recipes.unsupervised.stages import Stage, StageRunner, Synthetic
from mtkit.streams import Source
from mtkit.streams.files import write_text

REFINEMENTS = 3  # before a neural student
MAX_REFINEMENTS = 10  # without a student, unless --steps is given
PHRASE_SHARE = 0.3  # of the time, at most, if a student follows
SHARES = (0.25, 0.25, 0.25, 0.25)  # of the remaining budget: for the student, and for each later round
TRANSLATING_SHARE = 0.2  # of a stage's time, at most
# A neural stage needs at least these seconds, and at least the time to translate this many sentences word by word.
MIN_STAGE_SECONDS = 30
MIN_STAGE_SENTENCES = 100_000
MIN_STUDENT_SCORE = 0.8  # to replace the phrase model, as a share of its score, which literal output inflates
DEFAULT_STEPS = 10_000  # for every 30,000 sentences, up to ten times this number
# Each stage sees the same targets again, so dropout cannot be fitted to the budget of one stage.
SMALL_CORPUS = 200_000  # sentences
STUDENT_DROPOUT, ONLINE_DROPOUT = 0.1, 0.2
# Sampling, because greedy search never writes a rarer synonym, and so the student would never learn to translate it.
ONLINE_SETTINGS = {"online_backtranslation": 0.8, "backtranslation_top_k": 20}


def run(runner: StageRunner) -> None:
    if Capability.NEURAL not in runner.request.checked_backend().capabilities:
        _phrase_stages(runner, 1, runner.request.steps or MAX_REFINEMENTS)
    else:
        _phrase_stages(runner, PHRASE_SHARE, REFINEMENTS)
        _neural_stages(runner)


def _phrase_stages(runner: StageRunner, share: float, rounds: int) -> None:
    resources = runner.resources
    reserved = (1 - share) * (runner.request.seconds or 0)

    def induce(path: Path) -> Models:
        return resources.save(phrases.induced(resources, runner.scorer.real_entropy), path)

    def tune(path: Path) -> Models:
        models = resources.load(runner.stages[-1].models)
        return resources.save(phrases.tuned(resources, models, runner.scorer.real_entropy, runner.threads), path)

    def refine(path: Path) -> Models:
        synthetic = runner.synthesize(runner.best, path, (runner.seconds_left() - reserved) / 3)
        return resources.save(phrases.refined(resources, synthetic.pairs, runner.scorer.real_entropy), path)

    stages = {"induced": induce, "tuned": tune} | {f"refined {number + 1}": refine for number in range(rounds)}
    for index, (name, make) in enumerate(stages.items()):
        # A student needs a good teacher, so the first refinement may use the student's share of the time.
        last = runner.stages[-1]
        available = runner.seconds_left() - (reserved if index > 2 else 0)
        improving = index < 3 or last is runner.best
        if not (improving and runner.decide(name, available > last.seconds * (1 if index else 0.5))):
            break
        runner.stage(name, make)


def _neural_stages(runner: StageRunner) -> None:
    """The student learns from the phrase model until it matches it; from then on it back-translates for itself."""
    phrase_model = teacher = runner.best
    student = None
    for number in range(len(SHARES)):
        if not runner.decide(f"neural {number}", runner.seconds_left() > _min_seconds(runner)):
            break
        name = f"student {number + 1}" if teacher is phrase_model else f"round {number}"
        student = runner.stage(name, partial(_train_student, runner, teacher, student, number))
        teacher = student if student.score >= MIN_STUDENT_SCORE * phrase_model.score else phrase_model


def _min_seconds(runner: StageRunner) -> float:
    """The minimum time for a useful neural stage. It is longer on a slow machine."""
    return max(MIN_STAGE_SECONDS, MIN_STAGE_SENTENCES * min(stage.seconds_per_sentence for stage in runner.stages))


def _train_student(runner: StageRunner, teacher: Stage, parent: Stage | None, number: int, path: Path) -> Models:
    request = runner.request
    sentences = sum(map(len, runner.texts.lines))
    steps = request.steps
    if not steps and not request.minutes:
        steps = DEFAULT_STEPS * min(10, math.ceil(sentences / 30_000))
    seconds = SHARES[number] / sum(SHARES[number:]) * runner.seconds_left()
    if runner.seconds_left() - seconds < 3 * _min_seconds(runner):
        seconds = runner.seconds_left()  # the rest would not make another stage
    end = runner.elapsed() + max(seconds, _min_seconds(runner))
    synthetic = _with_noise(runner.synthesize(teacher, path, TRANSLATING_SHARE * seconds), path, request.seed + number)
    stage_steps = steps and max(1, round(steps * SHARES[number]))
    is_online = teacher is parent and _can_backtranslate_online(request)
    settings = dict(ONLINE_SETTINGS) if is_online else {}
    if sentences < SMALL_CORPUS:
        settings["dropout"] = ONLINE_DROPOUT if is_online else STUDENT_DROPOUT
    # The stages of a job that mtkit 0.1.0 began had no vectors, and must stay the same to be resumed.
    takes_vectors = Capability.EMBEDDINGS in request.checked_backend().capabilities and not (parent or request.legacy)
    vectors = runner.resources.vector_files if takes_vectors else ()
    return runner.train(path, synthetic, end - runner.elapsed(), stage_steps, parent, settings, embeddings=vectors)


def _can_backtranslate_online(request: Request) -> bool:
    """The user's own share of denoising may leave no room for it. A job that mtkit 0.1.0 began must stay the same."""
    supported = Capability.ONLINE_BACKTRANSLATION in request.checked_backend().capabilities
    return supported and "denoising" not in request.settings and not request.legacy


def _with_noise(synthetic: Synthetic, path: Path, seed: int) -> Synthetic:
    """Each pair also with a noised source, or the student would only learn to undo its teacher, errors and all."""
    rng = random.Random(seed)
    files = [path / f"noised-{side}.tsv" for side in (0, 1)]
    for pairs, file in zip(synthetic.pairs, files, strict=True):
        rows = (f"{source}\t{target}\n{add_noise(source, rng)}\t{target}\n" for source, target in pairs.records())
        write_text(file, "".join(rows))
    return replace(synthetic, pairs=[Source(file, columns=2, encoding="utf-8") for file in files])
