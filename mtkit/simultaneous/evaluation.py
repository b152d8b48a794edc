"""All that `stream-eval` does with models: load each one, and measure it under each policy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from mtkit.errors import UsageError
from mtkit.evaluation import simuleval_logs
from mtkit.evaluation.curves import Point
from mtkit.evaluation.latency import Unit
from mtkit.evaluation.pairs import read_pairs
from mtkit.evaluation.policies import Policy, named_policy
from mtkit.evaluation.resegment import unit_of
from mtkit.inference.options import RuntimeOptions
from mtkit.inference.translator import Translator
from mtkit.simultaneous.model import load_model
from mtkit.simultaneous.simulation import evaluate
from mtkit.streams import Source


@dataclass(frozen=True, kw_only=True)
class StreamOptions:
    """Every policy is run at every k, and the offline policy is added."""

    policies: Sequence[str]
    ks: Sequence[int]
    runtime: RuntimeOptions
    gamma: float | None = None  # by default, that of the training data
    source: str | None = None
    target: str | None = None
    unit: Unit | None = None
    by_reference: bool = True  # AP and AL use the reference's length, and not the output's
    log_folder: Path | None = None  # for SimulEval's logs

    def __post_init__(self) -> None:
        """Refuse mistakes before any model is downloaded."""
        for name in self.policies:
            named_policy(name, min(self.ks), 1 if self.gamma is None else self.gamma)
        if self.log_folder and (self.log_folder.is_file() or not self.log_folder.parent.is_dir()):
            raise UsageError(f"cannot make the folder {self.log_folder}; name one inside a folder that exists")


def evaluate_models(
    names: Sequence[str],
    test_set: Source,
    options: StreamOptions,
    on_note: Callable[[str], None] = lambda note: None,
    on_progress: Callable[[float, str], None] = lambda fraction, status: None,
) -> list[Point]:
    """A point for each model, policy and k."""
    translators = [Translator(name, options.source, options.target, options=options.runtime) for name in names]
    translators = [translator.without_torch() for translator in translators]
    pairs = read_pairs(test_set)
    units = unit_of([pair.source for pair in pairs]), unit_of([pair.reference for pair in pairs])
    models = [load_model(translator, units=units) for translator in translators]
    points = []
    for index, (translator, model) in enumerate(zip(translators, models, strict=True)):
        device, precision = translator.runtime.device, translator.runtime.precision
        on_note(f"{model.name} is decoded on {device} in {precision}")
        for note in model.notes(options.policies, options.gamma):
            on_note(note)
        if model.history and not any(pair.document for pair in pairs):
            on_note(f"{model.name} runs without its history, as column 3 holds no document ids")

        def progress(fraction: float, index: int = index) -> None:
            on_progress((index + fraction) / len(names), names[index])

        policies = [*model.policies(options.policies, options.ks, options.gamma), Policy()]
        for point in evaluate(
            model, pairs, policies, unit=options.unit, by_reference=options.by_reference, progress=progress
        ):
            point.details |= {"device": device, "precision": precision}
            points.append(point)
    if options.log_folder:
        _write_logs(options.log_folder, points, names)
    return points


def _write_logs(folder: Path, points: Sequence[Point], names: Sequence[str]) -> None:
    for point in points:
        model = f"model-{names.index(point.name) + 1}" if len(names) > 1 else ""
        setting = f"{point.policy}-{point.k}" if point.k else str(point.policy)
        simuleval_logs.write_log(folder / model / setting, point.instances)
