"""The settings that a search may change, and the values that it may give them."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from mtkit.backends import check_capabilities
from mtkit.backends.interface import Backend
from mtkit.errors import UsageError, require
from mtkit.models.config import Settings, check_settings, read_toml
from mtkit.training.presets import required_capabilities

FACTOR = "learning_rate_factor"  # multiplies the learning rate, which depends on the size and the optimizer
LAYERS = "layers"  # of both the encoder and the decoder

# Lankford et al. 2021. Their learning rates are factors too, and they compare vocabulary sizes separately.
# Trials change the settings in this order, so those that matter most for little data come first.
LORESMT: dict[str, list[Any]] = {
    FACTOR: [0.5, 1.0, 2.0],
    "dropout": [0.1, 0.3],
    "vocab_size": [4000, 8000, 16000, 32000],
    "batch_tokens": [1024, 2048, 4096, 8192],
    "heads": [2, 4, 8],
    LAYERS: [5, 6],
    "width": [128, 256, 512],
    "feed_forward": [2048],
    "attention_dropout": [0.1],
    "label_smoothing": [0.1, 0.3],
    "moving_average": [0.0, 0.0001],
}
RECOMBINATION = [0.0, 0.5, 0.9]  # searched only on a small corpus
_FIXED_FOR_ALL = {
    "metric": "scores would not compare",
    "device": "it depends on the machine",
    "threads": "it depends on the machine",
}
_EXPECTED = "give a list of values, or a range such as { low = 0.1, high = 0.3 }, with log = true if need be"


@dataclass(frozen=True)
class Space:
    """For each setting a list of values, or a range: a mapping with `low`, `high` and perhaps `log`."""

    choices: Mapping[str, Any]

    def __post_init__(self) -> None:
        choices = {name.replace("-", "_"): values for name, values in self.choices.items()}
        if not choices:
            raise UsageError("the space is empty; add a line such as dropout = [0.1, 0.3]")
        object.__setattr__(self, "choices", {name: _checked(name, values) for name, values in choices.items()})

    @staticmethod
    def load(path: Path) -> "Space":
        try:
            return Space(read_toml(path))
        except (ValueError, OSError, UsageError, RecursionError) as error:
            raise UsageError(f"{path}: {getattr(error, 'strerror', error)}") from None

    def check(self, backend: Backend) -> None:
        for name, values in self.choices.items():
            for value in values if isinstance(values, list) else (values["low"], values["high"]):
                check_capabilities(backend, required_capabilities(as_settings({name: value})))

    def distributions(self, baseline: Mapping[str, Any]) -> dict[str, Any]:
        """Optuna's distribution for each setting that can vary. The baseline's value is added to each list."""
        kinds = require("optuna.distributions", "tune")
        found = {}
        for name, values in self.choices.items():
            if not isinstance(values, list):
                kind = kinds.IntDistribution if type(values["low"]) is int else kinds.FloatDistribution
                found[name] = kind(values["low"], values["high"], log=values["log"])
            elif set(values) - {baseline[name]}:
                found[name] = kinds.CategoricalDistribution(list(dict.fromkeys([baseline[name], *values])))
        return found


def as_point(settings: Settings) -> dict[str, Any]:
    """Settings under the names that a space uses."""
    same_depth = settings.encoder_layers == settings.decoder_layers
    return asdict(settings) | {FACTOR: 1.0, LAYERS: settings.encoder_layers if same_depth else None}


def as_settings(changes: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that these changes mean, without the learning rate factor."""
    depth = dict.fromkeys(("encoder_layers", "decoder_layers"), changes[LAYERS]) if LAYERS in changes else {}
    return depth | {name: value for name, value in changes.items() if name not in (FACTOR, LAYERS)}


def _checked(name: str, values: Any) -> Any:
    if name in _FIXED_FOR_ALL:
        raise UsageError(f"{name} cannot be searched, since {_FIXED_FOR_ALL[name]}; give it with --set")
    like = {FACTOR: "learning_rate", LAYERS: "encoder_layers"}.get(name, name)
    if isinstance(values, list | tuple) and values:
        return [check_settings({like: value})[like] for value in values]
    if not isinstance(values, Mapping) or not {"low", "high"} <= set(values) <= {"low", "high", "log"}:
        raise UsageError(f"{name}: {_EXPECTED}")
    low, high = (check_settings({like: values[end]})[like] for end in ("low", "high"))
    log = values.get("log", False)
    if type(low) not in (int, float) or type(log) is not bool:
        raise UsageError(f"{name}: {_EXPECTED}")
    if low >= high or (log and low <= 0):
        raise UsageError(f"{name}: low must be below high, and above 0 with log = true")
    return {"low": low, "high": high, "log": log}
