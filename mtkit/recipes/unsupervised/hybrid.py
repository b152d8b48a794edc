"""Phrase-based models from word vectors, refined by back-translation, then a neural student (after Monoses)."""

from functools import partial
from pathlib import Path

from mtkit.recipes.unsupervised import phrases
from mtkit.recipes.unsupervised.ground import Models
from mtkit.recipes.unsupervised.project import Project, Stage

REFINEMENTS = 2  # before a student; without one they go on while they gain
MOST_REFINEMENTS = 10
PHRASE_SHARE = 0.3  # of the time, at most, before a student


def run(project: Project) -> None:
    alone = project.request.backend == "phrase"
    _phrase_stages(project, 1 if alone else PHRASE_SHARE, (project.request.steps or MOST_REFINEMENTS) if alone else REFINEMENTS)


def _phrase_stages(project: Project, share: float, rounds: int) -> None:
    ground = project.ground

    def induce(place: Path) -> Models:
        return ground.save(phrases.induced(ground, project.judge.real_entropy), place)

    def tune(place: Path) -> Models:
        models = ground.load(project.stages[-1].models)
        return ground.save(phrases.tuned(ground, models, project.judge.real_entropy, project.threads), place)

    def refine(place: Path) -> Models:
        synthetic = project.synthesize(project.best, place, project.left() * share / 5)
        return ground.save(phrases.refined(ground, synthetic.pairs, project.judge.real_entropy), place)

    project.stage("induced", induce)
    project.stage("tuned", tune)
    for number in range(1, rounds + 1):
        project.stage(f"refined {number}", refine)
