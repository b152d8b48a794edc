"""What the user asks for, checked before any work."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mtkit.backends.interface import Backend, check_capabilities, get_backend
from mtkit.errors import UsageError
from mtkit.models.config import Settings, check_settings
from mtkit.models.folder import ModelFolder
from mtkit.streams import Source
from mtkit.text.languages import language_code, normalized_tag
from mtkit.text.preprocessor import Direction
from mtkit.training.distributed import ranks
from mtkit.training.presets import Resources, check_preset, required_capabilities

MOST_WEIGHT = 1000


@dataclass(frozen=True)
class Part:
    """A corpus among several."""

    source: Source
    weight: float = 1.0  # how often each pair comes, beside each pair of the main input
    tag: str | None = None  # put before each source
    reverse: bool = False  # its columns are target, source
    general: bool = False  # it supplies the general dev set, if there is none
    balanced: bool = False  # `weight` is that of its whole text, beside the whole main input
    limit: int | None = None  # take a sample of at most this many pairs
    languages: Direction | None = None  # its own direction, if that is not the request's
    kept: bool = False  # online back-translation leaves its sources alone

    def __post_init__(self) -> None:
        if self.languages:
            object.__setattr__(self, "languages", tuple(map(normalized_tag, self.languages)))
        if not 1 / MOST_WEIGHT <= self.weight <= MOST_WEIGHT:
            raise UsageError(f"the weight of {self.source.name} must be from {1 / MOST_WEIGHT} to {MOST_WEIGHT:,}")


@dataclass(frozen=True)
class Plan:
    """Another recipe's way to choose the settings and the default number of steps, in place of the presets."""

    name: Mapping[str, Any]  # what tells it from other plans
    fit: Callable[[Resources], tuple[Settings, int]]
    vet: Callable[[str, Sequence[tuple[str, ...]]], None]  # sees each corpus's name and first pairs, and may raise
    afterwards: float  # time that it needs once training has ended, in validations


@dataclass
class Request:
    languages: Sequence[str]  # source, target
    source: Source | None  # None if `corpora` hold all the pairs
    output: Path
    dev: Source | None = None  # by default, held out of the first corpus
    backend: str = "native"
    preset: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    minutes: float | None = None
    steps: int | None = None
    seed: int = 1
    parent: Path | ModelFolder | None = None
    python: Path | None = None
    backend_args: Sequence[str] = ()
    corpora: Sequence[Part] = ()
    general_dev: Source | None = None  # watched for forgetting
    excluded: Sequence[tuple[str, str]] = ()  # test pairs, kept out of training
    from_scratch: bool = False  # take only the parent's preprocessing and architecture
    plan: Plan | None = None
    bidirectional: bool = False  # train on each corpus of real pairs in both directions
    embeddings: Sequence[Path] = ()  # files of word vectors; of those that have a word, the first counts
    check_columns: bool = True  # refuse pairs in the wrong order; a recipe's own stages need no second check
    legacy: bool = False  # the output folder holds a job that mtkit 0.1.0 began

    def __post_init__(self) -> None:
        self.languages = [normalized_tag(language) for language in self.languages]
        self.output, self.settings = Path(self.output), check_settings(self.settings)
        check_preset(self.preset)
        if self.minutes is not None and not 0 < self.minutes < math.inf:
            raise UsageError(f"--minutes must be a number above 0, not {self.minutes}")
        if self.steps is not None and self.steps < 1:
            raise UsageError(f"--steps must be 1 or more, not {self.steps}")

    @property
    def seconds(self) -> float | None:
        return 60 * self.minutes if self.minutes else None

    @property
    def parts(self) -> list[Part]:
        return [*([Part(self.source)] if self.source else []), *self.corpora]

    def direction(self, part: Part | None = None) -> Direction:
        return (part and part.languages) or (self.languages[0], self.languages[1])

    def turned(self, part: Part) -> bool:
        """Is this corpus also used backwards? Made-up text must not become a target."""
        return self.bidirectional and not part.tag

    def directions(self, parts: Sequence[Part]) -> list[Direction]:
        """Those that these corpora teach; none if that is only the request's own."""
        taught = [*map(self.direction, parts), *(self.direction(part)[::-1] for part in parts if self.turned(part))]
        return [] if set(taught) <= {self.direction()} else list(dict.fromkeys(taught))

    @property
    def documents(self) -> bool:
        """Does training use the document ids of column 3?"""
        return bool(self.settings.get("history") or self._inherited().get("history"))

    @property
    def max_length(self) -> int:
        """The longest side that the model will take, in subwords."""
        return self.settings.get("max_length", self._inherited().get("max_length", Settings.max_length))

    def _inherited(self) -> dict[str, Any]:
        if self.parent is None:
            return {}
        parent = self.parent if isinstance(self.parent, ModelFolder) else ModelFolder.open(Path(self.parent))
        return parent.manifest.settings

    def checked_backend(self) -> Backend:
        backend = get_backend(self.backend)
        start = "parent" if self.parent and not self.from_scratch else "train"
        wanted = {start: True, "multilingual": self.directions(self.parts), "embeddings": self.embeddings}
        check_capabilities(backend, required_capabilities(self.settings) | {name for name in wanted if wanted[name]})
        if self.backend in ("native", "huggingface") and (self.python or self.backend_args):
            raise UsageError("--python and --backend-arg are for toolkits; name one with --backend, or use --set")
        if ranks.count() > 1 and self.backend == "phrase":
            raise UsageError("the phrase backend learns on one machine; run the command without torchrun")
        return backend

    def open_parent(self) -> ModelFolder | None:
        if self.parent is None:
            return None
        parent = self.parent if isinstance(self.parent, ModelFolder) else ModelFolder.open(Path(self.parent))
        stored = parent.manifest
        if self.output.resolve().is_relative_to(parent.path.resolve()):
            raise UsageError(f"{parent.path} cannot be its own parent, or hold its child; give -o a new folder")
        parent.require_finished()
        codes = list(map(language_code, self.languages))
        if stored.backend == "huggingface" and list(map(language_code, stored.languages)) != codes:
            raise UsageError(f"{parent.path} translates {' to '.join(stored.languages)}; a child must do the same")
        if stored.backend != self.backend:
            raise UsageError(f"{parent.path} was trained by {stored.backend}; add --backend {stored.backend}")
        parent.verify(*filter(Path.exists, (parent.preprocessing, parent.weights, parent.shortlist)))
        return parent
