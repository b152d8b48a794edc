"""What the user asks for, checked before any work."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

from mtkit import backends
from mtkit.backends import check_capabilities, get_backend
from mtkit.backends.interface import Backend
from mtkit.errors import UsageError
from mtkit.models.capabilities import Capability
from mtkit.models.config import Settings, check_settings, is_shared_setting
from mtkit.models.folder import ModelFolder
from mtkit.models.manifest import OptimizerChoice
from mtkit.streams import Source
from mtkit.text.languages import language_code, normalized_tag
from mtkit.text.preprocessor import Direction
from mtkit.training.augmentation.recombination import rare_word_share
from mtkit.training.distributed import ranks
from mtkit.training.presets import Resources, check_preset, required_capabilities

MAX_WEIGHT = 1000
# Every other setting asks for a neural model.
PHRASE_SETTINGS = ("max_length", "match_quotes", "restore_capitals", "metric", "threads", "device")


@dataclass(frozen=True)
class Part:
    """A corpus among several."""

    source: Source
    weight: float = 1.0  # how often each pair is sampled, relative to a pair of the main input
    tag: str | None = None  # put before each source
    reverse: bool = False  # its columns are target, source
    general: bool = False  # it supplies the general dev set, if there is none
    balanced: bool = False  # `weight` applies to the whole corpus, relative to the whole main input
    limit: int | None = None  # take a sample of at most this many pairs
    languages: Direction | None = None  # its own direction, if that is not the request's
    keep_sources: bool = False  # online back-translation leaves its sources alone

    def __post_init__(self) -> None:
        if self.languages:
            object.__setattr__(self, "languages", tuple(map(normalized_tag, self.languages)))
        if not 1 / MAX_WEIGHT <= self.weight <= MAX_WEIGHT:
            raise UsageError(f"the weight of {self.source.name} must be from {1 / MAX_WEIGHT} to {MAX_WEIGHT:,}")


@dataclass(frozen=True)
class SettingsPlan:
    """Another recipe's way to choose the settings and the default number of steps, in place of the presets."""

    name: Mapping[str, Any]  # becomes a part of the job's identity
    fit: Callable[[Resources], tuple[Settings, int]]
    reserved_validations: float  # the time that it needs after training, as a number of validations
    full_finetuning: OptimizerChoice


@dataclass
class Request:
    languages: Sequence[str]  # source, target
    source: Source | None  # None if `corpora` hold all the pairs
    output: Path
    dev: Source | None = None  # by default, held out of the first corpus
    backend: str = backends.NATIVE
    preset: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    minutes: float | None = None
    steps: int | None = None
    seed: int = 1
    parent: Path | ModelFolder | None = None
    python: Path | None = None
    backend_args: Sequence[str] = ()
    corpora: Sequence[Part] = ()
    general_dev: Source | None = None  # measures catastrophic forgetting
    excluded: Sequence[tuple[str, str]] = ()  # test pairs, kept out of training
    from_scratch: bool = False  # take only the parent's preprocessing and architecture
    plan: SettingsPlan | None = None
    bidirectional: bool = False  # train on each corpus of real pairs in both directions
    embeddings: Sequence[Path] = ()  # files of word vectors; of those that have a word, the first counts
    check_columns: bool = True  # refuse pairs in the wrong order; a recipe's own stages need no second check
    backend_settings: Mapping[str, Any] = field(default_factory=dict)  # those of `settings` that are the backend's own
    legacy: bool = False  # the output folder holds a job that mtkit 0.1.0 began
    auto: bool = False  # the backend was given as "auto"

    def __post_init__(self) -> None:
        if self.backend == backends.AUTO:
            self.backend, self.auto = backends.NATIVE, True
        self.languages = [normalized_tag(language) for language in self.languages]
        self.output = Path(self.output)
        settings = check_settings({**self.backend_settings, **self.settings}, get_backend(self.backend).config_type)
        self.settings = {name: value for name, value in settings.items() if is_shared_setting(name)}
        self.backend_settings = {name: value for name, value in settings.items() if not is_shared_setting(name)}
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

    @property
    def allows_phrase_model(self) -> bool:
        """Is the kind of model left to mtkit, with no option that only a neural model has?"""
        neural_options = (self.steps, self.preset, self.parent, self.embeddings, self.directions(self.parts))
        neural_settings = self.settings.keys() - set(PHRASE_SETTINGS)
        return self.auto and not any(neural_options) and not neural_settings and ranks.count() == 1

    def direction(self, part: Part | None = None) -> Direction:
        return (part and part.languages) or (self.languages[0], self.languages[1])

    def uses_both_directions(self, part: Part) -> bool:
        """Is this corpus also used in reverse? Synthetic text must not become a target."""
        return self.bidirectional and not part.tag

    def directions(self, parts: Sequence[Part]) -> list[Direction]:
        """The directions of these corpora; empty if there is only that of the request."""
        found = [self.direction(part) for part in parts]
        found += [self.direction(part)[::-1] for part in parts if self.uses_both_directions(part)]
        return [] if set(found) <= {self.direction()} else list(dict.fromkeys(found))

    @property
    def documents(self) -> bool:
        """Does training use the document ids of column 3?"""
        return bool(self.settings.get("history") or self._inherited().history)

    @property
    def max_length(self) -> int:
        """The longest side that the model will take, in subwords."""
        return self.settings.get("max_length", self._inherited().max_length)

    def _inherited(self) -> Settings:
        parent = self._parent_folder()
        return parent.manifest.config if parent else Settings()

    def _parent_folder(self) -> ModelFolder | None:
        if self.parent is None or isinstance(self.parent, ModelFolder):
            return self.parent
        return ModelFolder.open(Path(self.parent))

    def checked_backend(self) -> Backend:
        """The backend, if it can do this job."""
        backend = get_backend(self.backend)
        required = {Capability.PARENT if self.parent and not self.from_scratch else Capability.TRAIN}
        if self.directions(self.parts):
            required.add(Capability.MULTILINGUAL)
        if self.embeddings:
            required.add(Capability.EMBEDDINGS)
        check_capabilities(backend, required_capabilities(self.settings) | required)
        if (self.python or self.backend_args) and Capability.TOOLKIT not in backend.capabilities:
            raise UsageError("--python and --backend-arg are for toolkits; name one with --backend, or use --set")
        if ranks.count() > 1 and Capability.DISTRIBUTED not in backend.capabilities:
            raise UsageError(f"the {backend.name} backend trains in one process; run the command without torchrun")
        return backend

    def resources(self, backend: Backend, pairs: Source, size: int, main_size: int) -> Resources:
        """What the default settings are fitted to. The sizes are those of all the pairs and of the main input."""
        return Resources(
            size=size,
            steps=self.steps,
            seconds=self.seconds,
            hardware=backend.hardware(Settings(**self.settings), self.python),
            capabilities=backend.capabilities,
            own_size=main_size,
            measure=backend.measure_step,
            rare_word_share=cache(partial(rare_word_share, pairs)),
        )

    def open_parent(self) -> ModelFolder | None:
        """The parent, if it suits this job. This reads its files to verify them, so call it only once."""
        parent = self._parent_folder()
        if parent is None:
            return None
        stored = parent.manifest
        if self.output.resolve().is_relative_to(parent.path.resolve()):
            raise UsageError(f"{parent.path} cannot be its own parent, or hold its child; give -o a new folder")
        parent.require_finished()
        codes = list(map(language_code, self.languages))
        if stored.pretrained and list(map(language_code, stored.languages)) != codes:
            raise UsageError(f"{parent.path} translates {' to '.join(stored.languages)}; a child must do the same")
        if stored.pretrained and not self.plan:
            raise UsageError(f"{parent.path} is a pretrained model; adapt it with `mtkit finetune`")
        if not self.from_scratch and Capability.PARENT not in get_backend(stored.trained_by).capabilities:
            raise UsageError(
                f"{parent.path} is a {stored.trained_by} model, which cannot be a parent; "
                "drop --parent, and add the pairs that it was trained on with --corpus"
            )
        if stored.trained_by != self.backend:
            raise UsageError(f"{parent.path} was trained by {stored.trained_by}; add --backend {stored.trained_by}")
        parent.verify(*filter(Path.exists, (parent.preprocessing, parent.weights, parent.shortlist)))
        return parent
