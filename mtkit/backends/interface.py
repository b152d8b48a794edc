"""What every backend offers: train a job into a model folder, and load a folder as a translator."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np

from mtkit.errors import UsageError
from mtkit.models.config import Settings
from mtkit.models.folder import ModelFolder
from mtkit.streams import Source
from mtkit.training.dataset import EncodedCorpus

# Each module holds a `backend` object, and imports no toolkit until it trains or loads.
BACKENDS = {
    "native": "mtkit.backends.native",
    "fairseq": "mtkit.backends.fairseq",
    "opennmt": "mtkit.backends.opennmt",
    "huggingface": "mtkit.backends.huggingface",
    "phrase": "mtkit.backends.phrase",
}
PLUG_INS = "mtkit.backends"  # the group of entry points that adds others


@dataclass(frozen=True)
class Budget:
    """When training must end, at the latest: whichever limit comes first."""

    steps: int | None = None
    seconds: float | None = None  # all that the job may take, over every resumed run
    started: float = 0.0  # the time.monotonic() at which it would have begun, had it never stopped
    afterwards: float = 0.0  # time to leave for the caller, in validations

    def spent(self) -> float:
        return time.monotonic() - self.started


class Preprocessing(Protocol):
    """Raw text to a model's subwords, and back. `side` is 0 for the source and 1 for the target."""

    vocabulary: list[str]

    def pieces(self, lines: Sequence[str], side: int) -> list[list[str]]: ...

    def ids(self, lines: Sequence[str], side: int, dropout: float = 0.0, seed: int = 0) -> list[list[int]]: ...

    def decode(self, piece_lists: Sequence[Sequence[str]], side: int) -> list[str]: ...


@dataclass(frozen=True)
class Job:
    """A training job in terms that no backend owns."""

    folder: ModelFolder  # already holds the languages and the preprocessing
    settings: Settings
    preprocessing: Preprocessing
    corpus: EncodedCorpus
    dev: Sequence[tuple[str, str]]  # raw text
    budget: Budget
    seed: int = 1
    parent: ModelFolder | None = None  # start from its weights; its preprocessing is the folder's
    python: Path | None = None  # the user's own environment for a toolkit
    backend_args: Sequence[str] = ()  # passed to a toolkit as they are
    general_dev: Sequence[tuple[str, str]] = ()  # watched for forgetting
    directions: Sequence[tuple[str, str]] = ()  # of each part of the corpus, if there are several directions
    kept: Sequence[bool] = ()  # for each part: must its sources stay as given?
    embeddings: np.ndarray | None = None  # a first vector for each subword; a row of NaN where there is none


@dataclass(frozen=True)
class Progress:
    """One line of the metrics log."""

    step: int
    seconds: float
    loss: float | None = None  # per target token, in nats
    rate: float | None = None
    tokens_per_second: float | None = None  # target tokens, without padding
    dev_score: float | None = None  # by Settings.metric
    general_score: float | None = None


@dataclass(frozen=True)
class Decoding:
    """How to search for translations."""

    beam: int = 4
    length_penalty: float = 1.0
    nbest: int = 1
    sample: bool = False
    top_k: int = 0  # 0 samples from the whole distribution
    temperature: float = 1.0
    seed: int = 1
    batch_size: int | None = None  # sentences; by default, batches are sized in tokens
    shortlist: bool = False  # score only the subwords that a batch's sources may call for
    precision: str = "int8"
    device: str = "auto"
    threads: int | None = None


@dataclass(frozen=True)
class Hypothesis:
    text: str
    score: float  # log-probability in nats, after the length penalty


class Translator(Protocol):
    def translate(self, lines: Sequence[str], first_line: int = 1) -> list[list[Hypothesis]]:
        """Raw text to raw text: for each line, in order, its hypotheses with the best first."""


class Backend(Protocol):
    name: str
    capabilities: frozenset[str]  # "train", "resume", "parent", and what Settings.needs() can name

    def state(self) -> str:
        """ "ready", or the command that makes it so."""

    def check(self, python: Path | None) -> None:
        """Raise, naming the remedy, unless the backend can run here."""

    def preprocessing(self, folder: ModelFolder, parent: ModelFolder | None) -> Preprocessing:
        """What turns the text of a job in this folder into ids."""

    def describe(self, job: Job) -> str:
        """The data, configuration and commands that `train` would use."""

    def train(self, job: Job, report: Callable[[Progress], None]) -> None:
        """Train, or go on from the checkpoint in `job.folder.work`; then export the weights."""

    def load(self, folder: ModelFolder, decoding: Decoding) -> Translator:
        """Open a finished model."""


@runtime_checkable
class WordBackend(Backend, Protocol):
    """One with the ability "words": it has a preprocessing of its own, in place of subwords."""

    default_steps: int

    def learn_preprocessing(self, source: Source, languages: Sequence[str], folder: Path, seed: int) -> None: ...


def backend_names() -> list[str]:
    return list(dict.fromkeys([*BACKENDS, *sorted(_plug_ins().names)]))


def get_backend(name: str) -> Backend:
    if name in BACKENDS:
        return import_module(BACKENDS[name]).backend
    if name not in backend_names():
        raise UsageError(f"there is no backend {name!r}; choose from {', '.join(backend_names())}")
    try:
        found = _plug_ins()[name].load()
    except ImportError as error:
        raise UsageError(f"the plug-in backend {name} does not load ({error}); mend or uninstall it") from None
    return getattr(found, "backend", found)


def _plug_ins() -> Any:
    from importlib.metadata import entry_points

    return entry_points(group=PLUG_INS)


def check_capabilities(backend: Backend, needs: frozenset[str]) -> None:
    """Refuse a job that asks for more than the backend can do, naming those that can."""
    if lacking := needs - backend.capabilities:
        able = [name for name in backend_names() if needs <= get_backend(name).capabilities]
        remedy = f"use --backend {' or '.join(able)}" if able else "no backend can do all of this job"
        raise UsageError(f"the {backend.name} backend lacks {', '.join(sorted(lacking))}; {remedy}")
