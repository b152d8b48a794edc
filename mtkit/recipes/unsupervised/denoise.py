"""One network for both languages, trained by denoising and online back-translation (after Undreamt).

It starts from the mapped vectors and, as in Lample et al. 2018, from word-by-word translations, which its own replace.
"""

from functools import partial
from pathlib import Path

from mtkit.errors import UsageError
from mtkit.models.capabilities import Capability
from mtkit.recipes.training import Request
from mtkit.recipes.unsupervised.resources import Models
from mtkit.recipes.unsupervised.stages import StageRunner

SHARES = (0.55, 0.45)  # of the budget, for each round
TRANSLATING = 0.1  # of a round's time, at most, for the sources that it starts from
TASKS = {"denoising": 0.15, "online_backtranslation": 0.5, "language_embeddings": True}


def check(request: Request) -> None:
    if Capability.ONLINE_BACKTRANSLATION not in request.checked_backend().capabilities:
        raise UsageError(f"{request.backend} cannot back-translate as it trains; use --backend native, or hybrid")


def run(runner: StageRunner) -> None:
    for number in range(len(SHARES)):
        if runner.decided(f"round {number + 1}", not number or runner.left() > 0):
            runner.stage(f"denoising {number + 1}", partial(_round, runner, number))


def _round(runner: StageRunner, number: int, place: Path) -> Models:
    last, steps, share = runner.stages[-1], runner.request.steps, SHARES[number] / sum(SHARES[number:])
    synthetic = runner.synthesize(last, place, TRANSLATING * share * runner.left())
    return runner.teach(
        place,
        synthetic,
        share * runner.left(),
        steps and max(1, round(steps * SHARES[number])),
        parent=last if number else None,
        settings=TASKS,
        embeddings=() if number else runner.resources.vector_files,
    )
