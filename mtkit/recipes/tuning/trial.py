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
from mtkit.recipes.tuning.space import FACTOR, as_settings
from mtkit.streams import Source
from mtkit.training.job import decoding_options
from mtkit.training.presets import PRESETS, Resources, resolve

PRUNING_STEPS = 5  # equal parts of a trial; dev scores are compared at the end of each
_SHAPE = ("encoder_layers", "decoder_layers", "width", "feed_forward", "heads", "vocab_size")
_BATCH = ("batch_tokens", "accumulate")
_WARMED_UP = threading.Event()


@dataclass(frozen=True)
class Length:
    minutes: float | None
    steps: int | None


@dataclass(frozen=True)
class TrialSpec:
    number: int
    changes: dict[str, Any]  # from the baseline
    length: Length
    final: bool = False
    finished_curves: Sequence[list[tuple[int, float]]] = ()  # for pruning


@dataclass
class Trial:
    number: int
    changes: dict[str, Any]
    state: str = "complete"  # or "pruned" or "failed"
    score: float | None = None
    curve: list[tuple[int, float]] = field(default_factory=list)  # pruning step and dev score
    steps: int = 0
    seconds: float = 0.0
    problem: str = ""
    config: dict[str, Any] = field(default_factory=dict)  # the settings that make `train` do the same
    translations: list[str] = field(default_factory=list)  # of the dev set, in a final


@dataclass
class TrialRunner:
    """Runs trials. It holds what they all share, and is sent to the workers of a cluster."""

    request: Request  # without its files
    pairs: os.PathLike[str]
    dev: list[tuple[str, str]]
    on_progress: Callable[[TrialSpec, str], None] | None = None

    def resources(self, length: Length) -> Resources:
        request = replace(self.request, minutes=length.minutes, steps=length.steps)
        size = Path(self.pairs).stat().st_size
        return request.resources(request.checked_backend(), self._source(), size, size)

    def settings(self, changes: Mapping[str, Any], length: Length) -> Settings:
        return resolve(self.request.preset, self.config(changes, length), self.resources(length))

    def config(self, changes: Mapping[str, Any], length: Length) -> dict[str, Any]:
        """The explicit settings. The others are fitted to the budget, and so suit a longer training too."""
        preset, resources = self.request.preset, self.resources(length)
        chosen = {**self.request.settings, **as_settings(changes)}
        if changes:  # changing the batch size, say, must not also change the fitted model size
            baseline = asdict(resolve(preset, self.request.settings, resources))
            same_kind = chosen.get("architecture", baseline["architecture"]) == baseline["architecture"]
            chosen = {name: baseline[name] for name in (*_SHAPE, *_BATCH) if same_kind} | chosen
        resolved = asdict(resolve(preset, chosen, resources))
        if FACTOR in changes:
            scaled = resolved["learning_rate"] * changes[FACTOR]
            resolved["learning_rate"] = chosen["learning_rate"] = float(f"{scaled:.3g}")
        explicit = set(chosen)
        if preset:
            explicit |= {*PRESETS[preset], *_BATCH}
        return {name: value for name, value in resolved.items() if name in explicit}

    def __call__(self, spec: TrialSpec) -> Trial:
        in_process = Capability.TOOLKIT not in self.request.checked_backend().capabilities
        if in_process and not _WARMED_UP.is_set() and not spec.length.steps:
            # A process's first training also loads and compiles, which must not count against one trial.
            replace(self, dev=self.dev[:1], on_progress=None)(TrialSpec(0, {}, Length(None, 1)))
            _WARMED_UP.set()
        trial = Trial(spec.number, spec.changes)
        started = time.monotonic()
        with tempfile.TemporaryDirectory(dir=Path(self.pairs).parent, ignore_cleanup_errors=True) as scratch:
            try:
                self._train(spec, trial, Path(scratch, "model"))
            except _Pruned:
                trial.state = "pruned"
            except (JobError, UsageError) as error:
                if not spec.changes:  # if the baseline fails, so would the others
                    raise
                trial.state, trial.problem = "failed", str(error)
        trial.seconds = time.monotonic() - started
        return trial

    def _source(self) -> Source:
        return Source(self.pairs, columns=3 if self.request.documents else 2, encoding="utf-8")

    def _train(self, spec: TrialSpec, trial: Trial, folder: Path) -> None:
        config = self.config(spec.changes, spec.length)
        trial.config = {name: value for name, value in config.items() if name not in LOCAL}
        # A final has a new seed, so that luck with one seed does not count twice.
        seed = self.request.seed + 1 if spec.final else self.request.seed
        request = replace(
            self.request,
            source=self._source(),
            dev=Source.of(self.dev),
            output=folder,
            preset=None,
            settings=config,
            seed=seed % 2**31,
            **asdict(spec.length),
        )
        log = _MetricsReader(folder)

        def on_progress(share: float, status: str) -> None:
            if self.on_progress:
                self.on_progress(spec, status)
            for entry in log.new_entries():
                trial.steps = entry["step"]
                if entry["dev_score"] is not None and (part := round(share * PRUNING_STEPS)) < PRUNING_STEPS:
                    trial.curve.append((part, entry["dev_score"]))
                    if should_prune(trial.curve, spec.finished_curves):
                        raise _Pruned

        details = train(request, on_progress).details
        trial.steps, trial.score = details["steps"], details["dev_score"]
        if trial.score is None:
            raise JobError("a trial had no time to score the dev set; raise --trial-minutes, or give a smaller --dev")
        if spec.final:
            translator = Translator(folder, options=decoding_options(Settings(**config)))
            trial.translations = translator.translate([source for source, _ in self.dev])


class _Pruned(Exception):
    """Ends a training from within its progress callback."""


class _MetricsReader:
    """Follows the metrics log of a model that is being trained."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._offset = 0
        self._file: Path | None = None

    def new_entries(self) -> list[dict[str, Any]]:
        if not self._file and (self._folder / "model.json").exists():
            self._file = ModelFolder.open(self._folder).metrics
        if not self._file or not self._file.exists():
            return []
        with self._file.open("rb") as file:
            file.seek(self._offset)
            lines, self._offset = file.readlines(), file.tell()
        return list(map(json.loads, lines))


def should_prune(curve: list[tuple[int, float]], finished_curves: Sequence[list[tuple[int, float]]]) -> bool:
    """Prune the worst quarter, after 40% of a trial. The median would prune high learning rates, which gain late."""
    optuna = require("optuna", "tune")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(direction="maximize")
    study.add_trials(optuna.trial.create_trial(value=0, intermediate_values=dict(other)) for other in finished_curves)
    running = optuna.trial.create_trial(state=optuna.trial.TrialState.RUNNING, intermediate_values=dict(curve))
    pruner = optuna.pruners.PercentilePruner(75, n_startup_trials=3, n_warmup_steps=2, n_min_trials=3)
    return bool(pruner.prune(study, running))
