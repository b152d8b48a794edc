"""One network for both languages, trained as a denoising autoencoder and by online back-translation (Undreamt).

It starts from the mapped vectors and, as in Lample et al. 2018, from word-by-word translations.
"""

from functools import partial
from pathlib import Path

from mtkit.errors import UsageError
from mtkit.models.capabilities import Capability
from mtkit.recipes.training import Request
from mtkit.recipes.unsupervised.resources import Models
from mtkit.recipes.unsupervised.stages import StageRunner

SHARES = (0.55, 0.45)  # of the budget, for each round
TRANSLATING_SHARE = 0.1  # of a round's time, at most, for its initial back-translations
TASKS = {"denoising": 0.15, "online_backtranslation": 0.5, "language_embeddings": True}


def check(request: Request) -> None:
    if Capability.ONLINE_BACKTRANSLATION not in request.checked_backend().capabilities:
        raise UsageError(f"{request.backend} has no online back-translation; use --backend native, or --method hybrid")


def run(runner: StageRunner) -> None:
    for number in range(len(SHARES)):
        if runner.decide(f"round {number + 1}", not number or runner.seconds_left() > 0):
            runner.stage(f"denoising {number + 1}", partial(_round, runner, number))


def _round(runner: StageRunner, number: int, path: Path) -> Models:
    last = runner.stages[-1]
    steps = runner.request.steps
    share = SHARES[number] / sum(SHARES[number:])
    synthetic = runner.synthesize(last, path, TRANSLATING_SHARE * share * runner.seconds_left())
    return runner.train(
        path,
        synthetic,
        share * runner.seconds_left(),
        steps and max(1, round(steps * SHARES[number])),
        parent=last if number else None,
        settings=TASKS,
        embeddings=() if number else runner.resources.vector_files,
    )
