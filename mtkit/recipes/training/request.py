"""What the user asks for, checked before any work."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mtkit.backends.folder import ModelFolder
from mtkit.backends.interface import Backend, check_abilities, get_backend
from mtkit.backends.presets import asked_abilities, check_preset
from mtkit.backends.settings import checked
from mtkit.errors import DataError, UsageError
from mtkit.streams import Source
from mtkit.text.languages import language_code


@dataclass
class Request:
    languages: Sequence[str]  # source, target
    source: Source
    output: Path
    dev: Source | None = None  # by default, held out of the source
    backend: str = "native"
    preset: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    minutes: float | None = None
    steps: int | None = None
    seed: int = 1
    parent: Path | None = None
    python: Path | None = None
    backend_args: Sequence[str] = ()

    def __post_init__(self) -> None:
        self.languages = [language_code(language) for language in self.languages]
        self.output, self.settings = Path(self.output), checked(self.settings)
        check_preset(self.preset)
        if self.minutes is not None and not 0 < self.minutes < math.inf:
            raise UsageError(f"--minutes must be a number above 0, not {self.minutes}")
        if self.steps is not None and self.steps < 1:
            raise UsageError(f"--steps must be 1 or more, not {self.steps}")

    @property
    def seconds(self) -> float | None:
        return 60 * self.minutes if self.minutes else None

    def able_backend(self) -> Backend:
        backend = get_backend(self.backend)
        check_abilities(backend, asked_abilities(self.settings) | ({"train", "parent"} if self.parent else {"train"}))
        if self.backend == "native" and (self.python or self.backend_args):
            raise UsageError("--python and --backend-arg are for toolkits; name one with --backend, or use --set")
        return backend

    def open_parent(self) -> ModelFolder | None:
        if self.parent is None:
            return None
        parent = ModelFolder.open(Path(self.parent))
        stored = parent.manifest
        if parent.path.resolve() == self.output.resolve():
            raise UsageError(f"{parent.path} cannot be its own parent; give -o a new folder")
        if not stored.finished:
            raise DataError(f"{parent.path} has not finished training; run its `mtkit train` command again first")
        if stored.languages != self.languages:
            raise UsageError(f"{parent.path} translates {' to '.join(stored.languages)}; a child must do the same")
        if stored.backend != self.backend:
            raise UsageError(f"{parent.path} was trained by {stored.backend}; add --backend {stored.backend}")
        return parent
