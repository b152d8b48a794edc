"""Named settings, and defaults that suit the corpus, the budget and the hardware."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from mtkit.errors import UsageError
from mtkit.models.capabilities import Capability
from mtkit.models.config import FIXED, LOCAL, RECURRENT, Settings
from mtkit.training.hardware import Hardware, StepTime


def _size(layers: int, width: int, feed_forward: int, heads: int, vocab_size: int, **others: Any) -> dict[str, Any]:
    depth = {"encoder_layers": layers, "decoder_layers": layers}
    return depth | {"width": width, "feed_forward": feed_forward, "heads": heads, "vocab_size": vocab_size} | others


_CLASSIC = {"optimizer": "adam", "positions": "sinusoidal", "schedule": "inverse-sqrt", "weight_decay": 0.0}

# What a preset leaves open is fitted to the job.
PRESETS: dict[str, dict[str, Any]] = {
    "tiny": _size(4, 128, 256, 4, 4000),
    "small": _size(3, 256, 1024, 4, 8000, batch_tokens=4096),
    "low-resource": _size(6, 256, 2048, 2, 16000, **_CLASSIC)
    | {"dropout": 0.3, "attention_dropout": 0.1, "learning_rate": 0.0014, "warmup_steps": 8000}
    | {"moving_average": 0.0001, "patience": 4},
    "base": _size(6, 512, 2048, 8, 32000, batch_tokens=8192, accumulate=2),
    "big": _size(6, 1024, 4096, 16, 40000, **_CLASSIC)
    | {"norm": "post", "truecase": True, "dropout": 0.1, "learning_rate": 0.0005, "warmup_steps": 16000}
    | {"batch_tokens": 4096, "accumulate": 8, "average_checkpoints": 8},
}
# In place of a preset's depth and width: deep, narrow stacks do not suit recurrent layers.
RECURRENT_SIZES = {
    name: {"encoder_layers": layers, "decoder_layers": layers, "width": width}
    for name, (layers, width) in zip(PRESETS, [(1, 256), (2, 512), (2, 512), (2, 1024), (4, 1024)], strict=True)
}
# In place of `tiny`, which is too small for all that recombination offers. A shallow decoder pays for the width.
RECOMBINED_SIZE: dict[str, Any] = {"encoder_layers": 4, "decoder_layers": 2, "width": 192, "feed_forward": 384}
# For a backend that lacks a capability.
FALLBACKS: dict[Capability, dict[str, Any]] = {
    Capability.MUON: {"optimizer": "adam"},
    Capability.ROTARY: {"positions": "sinusoidal"},
    Capability.POST_NORM: {"norm": "pre"},
    Capability.MOVING_AVERAGE: {"moving_average": 0.0},
}
BYTES_PER_TOKEN = 8  # of a pair, for each target subword
MIN_PLANNED_STEPS = 500  # steps; shorter jobs get the same settings, so that they can be continued exactly
MIN_RECOMBINED_TOKENS, MAX_RECOMBINED_TOKENS = 25_000, 2_000_000  # less text cannot be aligned well
# Epochs over the pairs as they are. After these, a model learns more from new pairs.
USEFUL_EPOCHS, MAX_RECOMBINATION = 5, 0.9
# Shares of rare words. Recombination does harm on a corpus as repetitive as Multi30k, which has 5%.
DENSE_CORPUS, SPARSE_CORPUS = 0.06, 0.09
MIN_MEASURED_SECONDS = 30  # timing some steps would take too much of a shorter budget
TRAINING_SHARE = 0.9  # of a time budget; the rest prepares the data and validates
# On a GPU, compiling takes about 40 seconds, and then nearly doubles the speed.
MIN_COMPILED_SECONDS, COMPILED_SPEED_UP = 120, 1.7
KERNEL_LAUNCH_SECONDS = 0.004  # for each layer and batch, on a GPU without CUDA graphs
# The batch grows as long as the job keeps this many steps, and an epoch this many.
MAX_BATCH_TOKENS, AMPLE_STEPS, MIN_EPOCH_STEPS = 32768, 5000, 50


@dataclass(frozen=True)
class Resources:
    """What the defaults depend on."""

    size: int  # of the training pairs, in bytes
    steps: int | None
    seconds: float | None
    hardware: Hardware
    capabilities: frozenset[Capability]
    own_size: int = 0  # of the main input alone
    measure: Callable[[Settings], StepTime] | None = None  # times some steps, if the backend can
    rare_word_share: Callable[[], float] = lambda: 0.0  # reads the corpus, so it is called only for a small one

    @property
    def tokens(self) -> float:
        return self.size / BYTES_PER_TOKEN

    @property
    def can_recombine(self) -> bool:
        return MIN_RECOMBINED_TOKENS <= self.tokens <= MAX_RECOMBINED_TOKENS

    def default_steps(self, settings: Settings) -> int:
        """The budget when none is given: 40 epochs, within limits that suit the hardware."""
        steps = max(MIN_PLANNED_STEPS, 40 * self.tokens / step_tokens(settings), 2 * settings.warmup_steps)
        return round(min(steps, 200_000 if self.hardware.gpu else 20_000))

    def planned_steps(self, settings: Settings) -> float:
        limits: list[float] = [self.steps] if self.steps else []
        if self.seconds:
            limits.append(TRAINING_SHARE * self.seconds / self.step_seconds(settings))
        return max(MIN_PLANNED_STEPS, min(limits, default=self.default_steps(settings)))

    def step_seconds(self, settings: Settings) -> float:
        """Measured, unless that would take a large part of the budget."""
        tokens, seconds = step_tokens(settings), self.seconds or 0
        estimate = 6 * weight_count(settings) * tokens / self.hardware.flops
        if self.measure and seconds >= max(MIN_MEASURED_SECONDS, 100 * estimate):
            is_compiled = self.hardware.gpu and seconds >= MIN_COMPILED_SECONDS and not settings.recurrent
            return self.measure(settings).seconds(tokens) / (COMPILED_SPEED_UP if is_compiled else 1)
        if self.hardware.gpu:
            layers = settings.encoder_layers + settings.decoder_layers
            return max(estimate, KERNEL_LAUNCH_SECONDS * layers * settings.accumulate)
        return estimate


def check_preset(preset: str | None) -> None:
    if preset is not None and preset not in PRESETS:
        raise UsageError(f"there is no preset {preset!r}; choose from {', '.join(PRESETS)}")


def required_capabilities(chosen: Mapping[str, Any]) -> frozenset[Capability]:
    """What the user's own settings require; these get no fallback."""
    plain = {name: value for fallback in FALLBACKS.values() for name, value in fallback.items()}
    return Settings(**{**plain, **chosen}).required_capabilities()


def resolve(
    preset: str | None,
    chosen: Mapping[str, Any],
    resources: Resources,
    parent: Settings | None = None,
    child: bool = False,
) -> Settings:
    """Every setting: the user's, else the parent's architecture, else the preset's, else fitted to the job.

    A `child` also starts from the parent's weights.
    """
    architecture = chosen.get("architecture", (parent or Settings).architecture)
    from_preset = _preset(preset, architecture) if preset else {}
    named = dict(from_preset)
    for capability in FALLBACKS.keys() - resources.capabilities:
        named |= FALLBACKS[capability]
    if parent:
        check_against_parent({**{name: named[name] for name in from_preset}, **chosen}, parent)
        named |= {name: getattr(parent, name) for name in (*FIXED, "max_length", "adapter_width")}
    machine = {name: chosen[name] for name in (*LOCAL, "precision") if name in chosen}
    size = {} if preset or parent else _fitted_size(resources, architecture, machine)
    given = {**size, **named, **chosen}
    if size and not chosen.keys() & {"recombination", "heads", *RECOMBINED_SIZE} and _needs_width(given, resources):
        given |= RECOMBINED_SIZE
    if chosen.get("optimizer") == "muon" and "learning_rate" not in chosen:
        given.pop("learning_rate", None)  # a preset's learning rate is for Adam
    given.setdefault("augmentation", default_augmentation(Settings(**given), resources))
    settings = Settings(**given)
    settings.check(child)  # before a network is built with them, to time it
    if not {"batch_tokens", "accumulate"} & (named | dict(chosen)).keys():
        settings = _with_fitted_batch(settings, resources)
        given["batch_tokens"] = settings.batch_tokens
    fitted = _fitted_training(settings, resources, given, child)
    settings = replace(settings, **(fitted | given))
    settings.check(child)
    return settings


def default_augmentation(settings: Settings, resources: Resources) -> float:
    """Simultaneous models read live speech, whose text has no spans to protect."""
    return 1.0 if Capability.AUGMENTATION in resources.capabilities and not settings.simultaneous else 0.0


def check_against_parent(asked: Mapping[str, Any], parent: Settings) -> None:
    for name in (*FIXED, "adapter_width") if parent.adapter_width else FIXED:
        if name in asked and asked[name] != getattr(parent, name):
            raise UsageError(
                f"a model keeps its parent's subwords and architecture, so {name} cannot go from "
                f"{getattr(parent, name)} to {asked[name]}; drop that setting or preset, or train from scratch"
            )


def _preset(name: str, architecture: str) -> dict[str, Any]:
    return PRESETS[name] | (RECURRENT_SIZES[name] if architecture in RECURRENT else {})


def _fitted_size(resources: Resources, architecture: Any, machine: Mapping[str, Any]) -> dict[str, Any]:
    """The largest model for which both the corpus and the budget are enough."""
    size = _preset("tiny", architecture)
    if architecture not in RECURRENT:
        size |= {"encoder_layers": 3, "decoder_layers": 2}
    for name in ("tiny", "small", "base") if resources.hardware.gpu else ("tiny", "small"):
        settings = Settings(architecture=architecture, **_preset(name, architecture), **machine)
        weights = weight_count(settings)
        if name != "tiny" and resources.tokens < weights / 3:
            break
        if resources.planned_steps(settings) * step_tokens(settings) < 3 * weights:
            break
        size = _preset(name, architecture)
    vocabulary = max(1000, 500 * round(resources.size**0.5 / 250))
    return size | {"vocab_size": min(vocabulary, max(8000, size["vocab_size"]))}


def _needs_width(given: Mapping[str, Any], resources: Resources) -> bool:
    """Would a model of RECOMBINED_SIZE be larger, have enough time, and learn mostly from recombined pairs?"""
    settings = Settings(**{**given, **RECOMBINED_SIZE})
    if settings.recurrent or given["width"] >= settings.width or not resources.can_recombine:
        return False
    settings = replace(settings, augmentation=given.get("augmentation", default_augmentation(settings, resources)))
    settings.check(child=False)  # before a network is built with them, to time it
    tokens = resources.planned_steps(settings) * step_tokens(settings)
    has_time = tokens >= 2 * weight_count(settings)
    return has_time and _fitted_recombination(settings, resources, tokens / resources.tokens) >= 0.5


def _with_fitted_batch(settings: Settings, resources: Resources) -> Settings:
    """In a given time, larger batches take more tokens through a fast machine. A number of steps is left alone."""
    while resources.seconds and not resources.steps:
        larger = replace(settings, batch_tokens=2 * settings.batch_tokens)
        if step_tokens(larger) > min(MAX_BATCH_TOKENS, resources.tokens / MIN_EPOCH_STEPS):
            break
        if resources.planned_steps(larger) < AMPLE_STEPS:
            break
        settings = larger
    return settings


def _fitted_recombination(settings: Settings, resources: Resources, epochs: float) -> float:
    """On a small corpus with many rare words, new pairs take the place of the epochs that would overfit."""
    spare_share = 1 - USEFUL_EPOCHS / epochs
    if not (resources.can_recombine and settings.augmentation) or spare_share <= 0:
        return 0.0
    sparsity = (resources.rare_word_share() - DENSE_CORPUS) / (SPARSE_CORPUS - DENSE_CORPUS)
    return round(min(spare_share, MAX_RECOMBINATION * min(1.0, max(0.0, sparsity))), 2)


def _fitted_training(settings: Settings, resources: Resources, given: Mapping[str, Any], child: bool) -> dict[str, Any]:
    steps = resources.planned_steps(settings)
    epochs = steps * step_tokens(settings) / resources.tokens
    recombination = given.get("recombination")
    if recombination is None:  # fitting it reads the corpus
        recombination = 0.0 if child else _fitted_recombination(settings, resources, epochs)
    epochs *= 1 - recombination  # those over the pairs as they are
    muon = settings.optimizer == "muon"
    width_scale = 128 / settings.width
    if muon:  # short runs need a higher learning rate
        learning_rate = 0.02 * width_scale**0.5 * max(0.3, (600 / steps) ** 0.25)
    elif settings.recurrent:
        learning_rate = min(0.005, 0.01 * width_scale) * (0.4 if settings.optimizer == "rmsprop" else 1)
    else:
        learning_rate = min(0.003, 0.004 * width_scale)
    return {
        "recombination": recombination,
        "dropout": round(min(0.3, max(0.0, 0.06 * math.log2(epochs / 5))), 2),
        "learning_rate": float(f"{learning_rate * (0.3 if child else 1):.2g}"),
        "warmup_steps": round(min(500, max(50, 0.02 * steps)) if muon else min(4000, 0.15 * steps)),
        "weight_decay": 0.1 if muon else 0.0,
        "clip_norm": 1.0 if settings.recurrent else 0.0,
        # At the full width, the output layer would cost as much as the recurrent layers.
        "embedding_width": min(settings.width, max(128, settings.width // 2)) if settings.recurrent else 0,
    }


def weight_count(settings: Settings) -> int:
    width, layers = settings.width, settings.encoder_layers + settings.decoder_layers
    if settings.recurrent:
        return (8 * layers + 2) * width**2 + settings.embedding_size * settings.vocab_size
    return width * (
        4 * width * (layers + settings.decoder_layers) + 2 * settings.feed_forward * layers + settings.vocab_size
    )


def step_tokens(settings: Settings) -> int:
    return settings.batch_tokens * settings.accumulate
