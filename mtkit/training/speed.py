"""Time a few training steps on random pairs, so that a job is planned for the speed that it will have."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np

from mtkit.models.config import Settings
from mtkit.models.networks.recurrent import Recurrent
from mtkit.models.networks.shapes import RowShape
from mtkit.models.networks.transformer import Transformer
from mtkit.training.devices import resolve_device, uses_rows
from mtkit.training.distributed import ranks
from mtkit.training.hardware import StepTime
from mtkit.training.learner import MAX_REPLICAS, Learner

LENGTH = 31  # of each random sentence; with its EOS token, four of them fill a row
TOKENS = {"cpu": 2048, "cuda": 8192}
REPEATS = {"cpu": 2, "cuda": 5}
# The settings that decide the speed, apart from the batch size.
_TIMED = (
    *("architecture", "encoder_layers", "decoder_layers", "width", "feed_forward", "heads", "vocab_size"),
    *("positions", "embedding_width", "input_feeding", "bidirectional_encoder"),
    *("optimizer", "precision", "device", "threads", "batching"),
)


def measure(settings: Settings) -> StepTime:
    timed = Settings(**{name: getattr(settings, name) for name in _TIMED})
    if ranks.count() > 1:
        timed = replace(timed, threads=ranks.threads(settings.threads))
    update, per_token = _measure(timed)
    return StepTime(update, per_token / ranks.count())


@cache
def _measure(settings: Settings) -> StepTime:
    device, _, _ = resolve_device(settings)
    tokens, repeats = TOKENS[device.type], REPEATS[device.type]
    settings = replace(settings, batch_tokens=tokens)
    lengths = np.full((tokens // (LENGTH + 1), 2), LENGTH)
    pairs = np.random.default_rng(0).integers(settings.vocab_size, size=lengths.sum()), lengths
    build = partial(Recurrent if settings.recurrent else Transformer, settings, settings.vocab_size)
    shape = RowShape.fitted(lengths, tokens) if uses_rows(settings) else None
    with Learner(settings, build, 0, MAX_REPLICAS, shape) as learner:

        def fastest(work: Callable[[], object]) -> float:
            times = []
            for _ in range(1 + repeats):  # the first call is slow
                started = time.monotonic()
                work()
                float(learner.optimizer.weights[0])  # waits for the device
                times.append(time.monotonic() - started)
            return min(times)

        per_token = fastest(lambda: learner.forward_backward([pairs], 1)) / tokens
        return StepTime(fastest(lambda: learner.update(1, 0.0)), per_token)
