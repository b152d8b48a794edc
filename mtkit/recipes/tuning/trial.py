"""One short training, as a function that can run here or on a cluster's worker."""

import json
import os
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from mtkit.errors import JobError, UsageError, require
from mtkit.inference.translator import Translator
from mtkit.models.capabilities import Capability
from mtkit.models.config import LOCAL, Settings
from mtkit.models.folder import ModelFolder
from mtkit.recipes.training import Request, train
from mtkit.recipes.tuning.space import FACTOR, spelt_out
from mtkit.streams import Source
from mtkit.training.job import decoding_options
from mtkit.training.presets import PRESETS, Resources, resolve

MARKS = 5  # parts of a trial, at whose ends dev scores compare
_SHAPE = ("encoder_layers", "decoder_layers", "width", "feed_forward", "heads", "vocab_size")
_BATCH = ("batch_tokens", "accumulate")
_WARM = threading.Event()


@dataclass(frozen=True)
class Length:
    minutes: float | None
    steps: int | None


@dataclass(frozen=True)
class Order:
    number: int
    changes: dict[str, Any]  # from the start
    length: Length
    final: bool = False
    rivals: Sequence[list[tuple[int, float]]] = ()  # the curves of finished trials


@dataclass
class Trial:
    number: int
    changes: dict[str, Any]
    state: str = "complete"  # or "pruned" or "failed"
    score: float | None = None
    curve: list[tuple[int, float]] = field(default_factory=list)  # mark and dev score
    steps: int = 0
    seconds: float = 0.0
    problem: str = ""
    config: dict[str, Any] = field(default_factory=dict)  # what makes `train` do the same
    translations: list[str] = field(default_factory=list)  # of the dev set, in a final


@dataclass
class TrialRunner:
    """What all trials share."""

    request: Request  # without its files
    pairs: os.PathLike[str]
    dev: list[tuple[str, str]]
    on_progress: Callable[[Order, str], None] | None = None

    def resources(self, length: Length) -> Resources:
        request, size = (
            replace(self.request, minutes=length.minutes, steps=length.steps),
            Path(self.pairs).stat().st_size,
        )
        return request.resources(request.checked_backend(), size, size)

    def settings(self, changes: Mapping[str, Any], length: Length) -> Settings:
        return resolve(self.request.preset, self.config(changes, length), self.resources(length))

    def config(self, changes: Mapping[str, Any], length: Length) -> dict[str, Any]:
        """The settings to state. The rest stay fitted to the budget, and so suit a longer training too."""
        preset, resources = self.request.preset, self.resources(length)
        chosen = {**self.request.settings, **spelt_out(changes)}
        if changes:  # a change of batch, say, must not bring another size with it
            start = asdict(resolve(preset, self.request.settings, resources))
            same_kind = chosen.get("architecture", start["architecture"]) == start["architecture"]
            chosen = {name: start[name] for name in (*_SHAPE, *_BATCH) if same_kind} | chosen
        whole = asdict(resolve(preset, chosen, resources))
        if FACTOR in changes:
            whole["learning_rate"] = chosen["learning_rate"] = float(f"{whole['learning_rate'] * changes[FACTOR]:.3g}")
        stated = {*chosen, *([*PRESETS[preset], *_BATCH] if preset else ())}
        return {name: value for name, value in whole.items() if name in stated}

    def __call__(self, order: Order) -> Trial:
        in_process = Capability.TOOLKIT not in self.request.checked_backend().capabilities
        if in_process and not _WARM.is_set() and not order.length.steps:
            # A process's first training also loads and compiles, which must not count against one trial.
            replace(self, dev=self.dev[:1], on_progress=None)(Order(0, {}, Length(None, 1)))
            _WARM.set()
        trial, started = Trial(order.number, order.changes), time.monotonic()
        with tempfile.TemporaryDirectory(dir=Path(self.pairs).parent, ignore_cleanup_errors=True) as scratch:
            try:
                self._train(order, trial, Path(scratch, "model"))
            except _Pruned:
                trial.state = "pruned"
            except (JobError, UsageError) as error:
                if not order.changes:  # then nothing would work
                    raise
                trial.state, trial.problem = "failed", str(error)
        trial.seconds = time.monotonic() - started
        return trial

    def _train(self, order: Order, trial: Trial, folder: Path) -> None:
        config = self.config(order.changes, order.length)
        trial.config = {name: value for name, value in config.items() if name not in LOCAL}
        request = replace(
            self.request,
            source=Source(self.pairs, columns=3 if self.request.documents else 2, encoding="utf-8"),
            dev=Source.of(self.dev),
            output=folder,
            preset=None,
            settings=config,
            seed=(self.request.seed + order.final) % 2**31,  # luck with one seed must not count twice
            **asdict(order.length),
        )
        log = _Log(folder)

        def on_progress(share: float, status: str) -> None:
            if self.on_progress:
                self.on_progress(order, status)
            for entry in log.news():
                trial.steps = entry["step"]
                if entry["dev_score"] is not None and (mark := round(share * MARKS)) < MARKS:
                    trial.curve.append((mark, entry["dev_score"]))
                    if should_prune(trial.curve, order.rivals):
                        raise _Pruned

        details = train(request, on_progress).details
        trial.steps, trial.score = details["steps"], details["dev_score"]
        if trial.score is None:
            raise JobError("a trial had no time to score the dev set; raise --trial-minutes, or give a smaller --dev")
        if order.final:
            translator = Translator(folder, options=decoding_options(Settings(**config)))
            trial.translations = translator.translate([source for source, _ in self.dev])


class _Pruned(Exception):
    """Ends a training from within its watcher."""


class _Log:
    """The lines that a model's metrics log has gained."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._at = folder, 0
        self._file: Path | None = None

    def news(self) -> list[dict[str, Any]]:
        if not self._file and (self._folder / "model.json").exists():
            self._file = ModelFolder.open(self._folder).metrics
        if not self._file or not self._file.exists():
            return []
        with self._file.open("rb") as file:
            file.seek(self._at)
            lines, self._at = file.readlines(), file.tell()
        return list(map(json.loads, lines))


def should_prune(curve: list[tuple[int, float]], rivals: Sequence[list[tuple[int, float]]]) -> bool:
    """In the worst quarter, from two fifths of the way on. The median would cut off high rates, which gain late."""
    optuna = require("optuna", "tune")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(direction="maximize")
    study.add_trials(optuna.trial.create_trial(value=0, intermediate_values=dict(rival)) for rival in rivals)
    running = optuna.trial.create_trial(state=optuna.trial.TrialState.RUNNING, intermediate_values=dict(curve))
    pruner = optuna.pruners.PercentilePruner(75, n_startup_trials=3, n_warmup_steps=2, n_min_trials=3)
    return bool(pruner.prune(study, running))
