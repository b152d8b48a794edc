"""A COMET model that scores segments: from the cache where it can, and otherwise in COMET's environment."""

import math
from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from mtkit.errors import JobError, UsageError
from mtkit.external.comet import checkpoints
from mtkit.external.comet.cache import Cache, Key
from mtkit.external.comet.environment import ENVIRONMENT, CometProcess
from mtkit.properties import cached_property

DEFAULT_MODEL = "Unbabel/wmt22-comet-da"
PRECISIONS = ("float16", "float32")  # comet-score uses the first on every device
_REQUEST_BATCHES = 4  # of each system that are scored, and then cached, at a time

Segment = tuple[str, ...]  # a source, a translation and perhaps a reference


class ModelInfo(NamedTuple):
    needs_reference: bool
    uses_reference: bool  # some models, such as XCOMET, score with or without one


class SegmentScores(NamedTuple):
    scores: np.ndarray  # (systems, references, lines); the second size is 1 if no reference is used
    truncated: np.ndarray  # a mask of the segments that are longer than the model can read


class CometModel:
    """`name` is a hub name, a checkpoint or its folder. COMET's process starts on demand, and `close` ends it."""

    def __init__(self, name: str = DEFAULT_MODEL, precision: str = PRECISIONS[0], threads: int | None = None) -> None:
        if precision not in PRECISIONS:
            raise UsageError(f"--comet-precision is {' or '.join(PRECISIONS)}, not {precision!r}")
        self.name = name = name.removeprefix("comet:")  # as `pair-filter` needs it written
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

    def check(self) -> ModelInfo:
        """Fail now if new segments could not be scored."""
        ENVIRONMENT.check(None)
        return self.info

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

    def score(
        self, sources: Sequence[str], systems: Sequence[Sequence[str]], references: Sequence[Sequence[str]] = ()
    ) -> SegmentScores:
        """Each line of each system, against each reference. All the texts have the same number of lines."""
        if self.info.needs_reference and not references:
            raise UsageError(f"{self.name} needs a reference translation; give one, or choose a reference-free model")
        further_texts = [[text] for text in references] if references and self.info.uses_reference else [[]]
        test_sets = [_segments(sources, system, *further) for system in systems for further in further_texts]
        keys = {self._key(segment): segment for segments in test_sets for segment in segments}
        results = {keys[key]: result for key, result in self._cache.get_many(keys).items()}
        if len(results) < len(keys):
            self._add_missing(test_sets, results, len(keys))
        values = np.array([[results[segment] for segment in segments] for segments in test_sets], float)
        values = values.reshape(len(systems), len(further_texts), len(sources), 2)
        return SegmentScores(values[..., 0], values[..., 1].astype(bool))

    def _add_missing(self, test_sets: list[list[Segment]], results: dict[Segment, Any], total: int) -> None:
        """Score each segment that has no result yet, once, and cache it.

        In float16, the padding of a batch can change a score's last digit. Each segment is therefore sent with the
        batch that comet-score would put it in.
        """
        if not self._is_loaded:
            self._load()
        what = f"scoring with {self.name}"
        batches = self._call(what, "batches", [len(segment[0]) for segment in test_sets[0]])
        for start in range(0, len(batches), _REQUEST_BATCHES):
            request = []
            asked: dict[Segment, int] = {}
            for lines, segments in product(batches[start : start + _REQUEST_BATCHES], test_sets):
                batch = [segments[line] for line in lines]
                rows = {
                    segment: row for row, segment in enumerate(batch) if segment not in results and segment not in asked
                }
                if rows:
                    request.append((batch, list(rows.values())))
                    asked |= rows
            if not request:
                continue
            answers = self._call(what, "score", request, fraction=len(results) / total)
            if not all(math.isfinite(score) for score, _ in answers):
                raise JobError(f"{self.name} gave a score that is not a number; try --comet-precision float32")
            results.update(zip(asked, answers, strict=True))
            self._cache.update({self._key(segment): results[segment] for segment in asked})

    def _key(self, segment: Segment) -> Key:
        return (*self._identity, self.precision, *segment)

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
        self.on_progress(fraction, what)
        return self._process.call(what, method, *arguments, while_waiting=lambda: self.on_progress(fraction, what))


def _segments(*texts: Sequence[str]) -> list[Segment]:
    """comet-score strips each line too."""
    return [tuple(map(str.strip, segment)) for segment in zip(*texts, strict=True)]
