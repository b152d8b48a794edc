"""A training job as every backend receives it, and the progress that it reports."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mtkit.inference.options import RuntimeOptions
from mtkit.models.config import Settings
from mtkit.models.folder import ModelFolder
from mtkit.models.manifest import Direction
from mtkit.models.tokenizer import Tokenizer
from mtkit.training.dataset import EncodedCorpus


@dataclass(frozen=True)
class Budget:
    """When training must end at the latest: whichever limit comes first."""

    steps: int | None = None
    seconds: float | None = None  # for the whole job, over all its runs
    started: float = 0.0  # the time.monotonic() at which it would have begun, had it never stopped
    reserved_validations: float = 0.0  # time to leave for the caller, as a number of validations

    def spent(self) -> float:
        return time.monotonic() - self.started


@dataclass(frozen=True)
class Job:
    folder: ModelFolder  # already holds the languages and the preprocessing
    settings: Settings
    tokenizer: Tokenizer
    corpus: EncodedCorpus
    dev: Sequence[tuple[str, str]]  # raw text
    budget: Budget
    seed: int = 1
    parent: ModelFolder | None = None  # start from its weights
    python: Path | None = None  # the user's own environment for a toolkit
    backend_args: Sequence[str] = ()  # passed to a toolkit unchanged
    backend_config: Any = None  # an instance of the backend's `config_type`
    general_dev: Sequence[tuple[str, str]] = ()  # measures catastrophic forgetting
    directions: Sequence[Direction] = ()  # of each part of the corpus, if there are several directions
    keeps_sources: Sequence[bool] = ()  # for each part: must online back-translation leave its sources alone?
    embeddings: np.ndarray | None = None  # an initial vector for each subword; a row of NaN where there is none


@dataclass(frozen=True)
class Progress:
    """One line of the metrics log."""

    step: int
    seconds: float
    loss: float | None = None  # per target token, in nats
    rate: float | None = None  # the learning rate
    tokens_per_second: float | None = None  # target tokens, without padding
    dev_score: float | None = None  # by Settings.metric
    general_score: float | None = None
    tokens: int | None = None  # target tokens since the line before


OnEvent = Callable[[Progress], None]


def decoding_options(settings: Settings) -> RuntimeOptions:
    """Where a job decodes. Training on a GPU does not mean that the runtime can use it, so that is left to "auto"."""
    return RuntimeOptions(device="cpu" if settings.device == "cpu" else "auto", threads=settings.threads or None)
