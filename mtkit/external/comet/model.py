"""A COMET model that scores segments: from the cache where it can, and otherwise in COMET's environment."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from mtkit.errors import JobError, UsageError
from mtkit.external.comet import checkpoints
from mtkit.external.comet.cache import Cache, Key
from mtkit.external.comet.environment import ENVIRONMENT, CometProcess

DEFAULT_MODEL = "Unbabel/wmt22-comet-da"
PRECISIONS = ("float16", "float32")  # comet-score uses the first on every device
_REQUEST_SIZE = 128  # segments that are scored, and then cached, at a time

Segment = tuple[str, str, str | None]  # source, translation, reference


class ModelInfo(NamedTuple):
    needs_reference: bool
    uses_reference: bool  # some models, such as XCOMET, score with or without one


class SegmentScores(NamedTuple):
    scores: np.ndarray
    truncated: np.ndarray  # a mask of the segments that are longer than the model can read


class CometModel:
    """`name` is a hub name, a checkpoint or its folder. COMET's process starts on demand, and `close` ends it."""

    def __init__(self, name: str = DEFAULT_MODEL, precision: str = PRECISIONS[0], threads: int | None = None) -> None:
        if precision not in PRECISIONS:
            raise UsageError(f"--comet-precision is {' or '.join(PRECISIONS)}, not {precision!r}")
        self.name = name
        self.precision = precision
        self.threads = threads
        self.on_progress: Callable[[float, str], None] = lambda fraction, status: None
        self._cache = Cache()
        self._process: CometProcess | None = None
        self._is_loaded = False
        self._hub_name = checkpoints.hub_name(name)
        self._checkpoint = self._downloaded() if self._hub_name else checkpoints.find_checkpoint(name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    def close(self) -> None:
        if self._process:
            self._process.close()
        self._process, self._is_loaded = None, False

    def check_installed(self) -> None:
        """Fail now if COMET's environment is missing, unless this model may have scores in the cache."""
        if not (self._checkpoint and self._cache.get(("info", *self._identity))):
            ENVIRONMENT.check(None)

    @property
    def files(self) -> list[Path]:
        """The model's files, if they are on this machine already."""
        return [self._checkpoint, checkpoints.settings_file(self._checkpoint)] if self._checkpoint else []

    @cached_property
    def info(self) -> ModelInfo:
        """A model that is new to the cache is downloaded and loaded for this."""
        key = ("info", *self._identity)
        if not (found := self._cache.get(key)):
            found = self._load()
            self._cache.update({key: found})
        return ModelInfo(**found)

    def signature_fields(self) -> dict[str, str]:
        name = {"model": self._hub_name} if self._hub_name else {}
        return name | {"sha256": self._identity[0][:12], "precision": self.precision}

    def score(self, segments: Sequence[Segment]) -> SegmentScores:
        """The segments must all have a reference, or all lack one."""
        if self.info.needs_reference and any(reference is None for _, _, reference in segments):
            raise UsageError(f"{self.name} needs a reference translation; give one, or choose a reference-free model")
        inputs = list(map(self._texts, segments))
        keys: dict[tuple[str, ...], Key] = {texts: (*self._identity, self.precision, *texts) for texts in inputs}
        results = self._cache.get_many(keys.values())
        # Sorting makes batches of similar length, and keeps together the segments that share a source.
        missing = [texts for texts, key in keys.items() if key not in results]
        missing.sort(key=lambda texts: (len(texts[0]), texts[0]))
        if missing and not self._is_loaded:
            self._load()
        for done in range(0, len(missing), _REQUEST_SIZE):
            request = missing[done : done + _REQUEST_SIZE]
            self.on_progress(done / len(missing), f"scoring with {self.name}")
            answers = self._call(f"scoring with {self.name}", "score", request, fraction=done / len(missing))
            if not all(math.isfinite(score) for score, _ in answers):
                raise JobError(f"{self.name} gave a score that is not a number; try --comet-precision float32")
            new = {keys[texts]: answer for texts, answer in zip(request, answers, strict=True)}
            self._cache.update(new)
            results |= new
        scores, truncated = np.array([results[keys[texts]] for texts in inputs], float).reshape(-1, 2).T
        return SegmentScores(scores, truncated.astype(bool))

    def _texts(self, segment: Segment) -> tuple[str, ...]:
        """What the model reads. comet-score strips each line too."""
        used = segment if self.info.uses_reference else segment[:2]
        return tuple(text.strip() for text in used if text is not None)

    @cached_property
    def _identity(self) -> tuple[str, ...]:
        """The hashes of the checkpoint and of its settings, and COMET's version."""
        if self._hub_name and not self._checkpoint:
            name, _, revision = self._hub_name.partition("@")
            path = self._call(f"downloading {self._hub_name}", "download", name, revision or None)
            self._checkpoint = checkpoints.find_checkpoint(path)
            self._cache.update({("hub", self._hub_name): path})
        return (*(checkpoints.sha256(path, self._cache) for path in self.files), ENVIRONMENT.version)

    def _downloaded(self) -> Path | None:
        """A hub name keeps meaning the revision that was first downloaded, so that scores stay comparable."""
        path = self._cache.get(("hub", self._hub_name or ""))
        return Path(path) if path and Path(path).is_file() and checkpoints.settings_file(Path(path)).is_file() else None

    def _load(self) -> dict[str, bool]:
        info = self._call(f"loading {self.name}", "load", str(self._checkpoint), self.precision, self.threads)
        self._is_loaded = True
        return info

    def _call(self, what: str, method: str, *arguments: Any, fraction: float = 0.0) -> Any:
        self._process = self._process or CometProcess()
        return self._process.call(what, method, *arguments, while_waiting=lambda: self.on_progress(fraction, what))
