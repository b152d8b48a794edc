"""The settings of each way to adapt a model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from msgspec.structs import asdict

from mtkit.models.capabilities import Capability
from mtkit.models.config import Settings
from mtkit.models.manifest import Manifest, OptimizerChoice, PretrainedSpec
from mtkit.training.presets import BYTES_PER_TOKEN, Resources, check_against_parent, default_augmentation, resolve

METHODS = ("auto", "plain", "mixed", "combined", "lora", "adapter")
KEEP_GAIN = 0.95  # of the in-domain gain, when the parent is blended in
MIXED_LEARNING_RATE_FACTOR = 2
MIXED_MOVING_AVERAGE = 0.002
MIN_LEARNING_RATE_SHARE = 0.2  # of the peak learning rate, to continue with after a schedule that ended at zero
DEFAULT_LEARNING_RATES = {"adam": 0.0003, "muon": 0.003, "rmsprop": 0.0002}
PRETRAINED_GPU_BATCH = 8192  # tokens; with few, a GPU mostly waits for the host to launch its kernels
EPOCHS = 20
MIN_STEPS = 200
MAX_STEPS = 10_000
_NOT_INHERITED = (
    "average_checkpoints",
    "recombination",
    "moving_average",
    "trains",
    "blend",
    "keep_gain",
    "precision",
    "device",
    "threads",
)


def full_finetuning_optimizer(parent: Manifest) -> OptimizerChoice:
    """The parent's optimizer and its last useful learning rate."""
    config, last_rate = parent.config, parent.result and parent.result.last_learning_rate
    if isinstance(parent.tokenizer, PretrainedSpec) and parent.result is None:
        # A published model does not record it. T5's weights are far larger than the others'.
        return OptimizerChoice("adam", 2e-4 if parent.tokenizer.style == "prompt" else 3e-5)
    if (config.trains != "all" or config.moving_average) and parent.job.full_finetuning:  # its method raised the rate
        return parent.job.full_finetuning
    if config.schedule == "linear" or not last_rate:
        last_rate = float(f"{max(last_rate or 0, MIN_LEARNING_RATE_SHARE * config.learning_rate):.3g}")
    return OptimizerChoice(config.optimizer, last_rate)


def general_weight(chosen: Mapping[str, Any], parent: Manifest) -> float:
    """Of all the general text in `mixed`, relative to all the in-domain text.

    A little is enough to prevent most forgetting, but a tagged model must serve both domains equally.
    """
    return 1.0 if chosen.get("domain_tags") or parent.config.domain_tags else 1 / 3


def fit(method: str, chosen: Mapping[str, Any], parent: Manifest, resources: Resources) -> tuple[Settings, int]:
    """Every setting, with the user's own first, and the default number of steps."""
    if parent.pretrained:
        old = Settings(optimizer="adam", positions="sinusoidal", max_length=parent.config.max_length)
        if resources.hardware.gpu:
            old = replace(old, batch_tokens=PRETRAINED_GPU_BATCH)
    else:
        old = parent.config
    check_against_parent(chosen, old)
    if method == "combined":
        settings = resolve(None, chosen, resources, old, child=False)
        return settings, max(resources.default_steps(settings), parent.result.step if parent.result else 0)
    mixed_in = general_weight(chosen, parent) if method == "mixed" else 0
    tokens = resources.own_size / BYTES_PER_TOKEN * (1 + mixed_in)  # in an epoch
    # Little data needs small batches, or an epoch would have only a few updates.
    batch = min(old.batch_tokens, max(512, 256 * round(tokens / 50 / 256)))
    accumulate = max(1, min(old.accumulate, round(tokens / 50 / batch)))
    if resources.seconds and parent.parameters:  # a large model would get too few steps in the time
        affordable = resources.seconds * resources.hardware.flops / (6 * parent.parameters)
        batch = min(batch, max(512, 256 * round(affordable / MIN_STEPS / 256)))
    epoch = tokens / (chosen.get("batch_tokens", batch) * chosen.get("accumulate", accumulate))
    steps = round(min(MAX_STEPS, max(MIN_STEPS, EPOCHS * epoch)))
    fitted: dict[str, Any] = {
        **asdict(full_finetuning_optimizer(parent)),
        "schedule": "constant",
        "warmup_steps": 0,
        "weight_decay": 0.0,
        "batch_tokens": batch,
        "accumulate": accumulate,
        "dropout": max(old.dropout, 0.1),
        "validate_every": max(1, min(500, round(max(20, 2 * epoch)), (resources.steps or steps) // 4)),
        "patience": 3,
        "augmentation": default_augmentation(old, resources),
        **{name: getattr(Settings, name) for name in _NOT_INHERITED},
    }
    if method == "mixed" and not parent.pretrained and Capability.MOVING_AVERAGE in resources.capabilities:
        # A distant domain needs large updates. General pairs limit the forgetting, and the average removes the noise.
        fitted["learning_rate"] *= MIXED_LEARNING_RATE_FACTOR
        fitted["moving_average"] = MIXED_MOVING_AVERAGE
    if chosen.get("optimizer", fitted["optimizer"]) != fitted["optimizer"]:  # a learning rate suits one optimizer only
        fitted |= {"optimizer": chosen["optimizer"], "learning_rate": DEFAULT_LEARNING_RATES[chosen["optimizer"]]}
    if method in ("lora", "adapter"):
        # These few new weights need ten times Adam's learning rate.
        rate = 10 * (fitted["learning_rate"] if fitted["optimizer"] == "adam" else DEFAULT_LEARNING_RATES["adam"])
        fitted |= {"trains": method, "optimizer": "adam", "learning_rate": min(rate, 0.003)}
    if method == "adapter":
        fitted["adapter_width"] = old.adapter_width or max(1, old.width // 4)
    settings = replace(old, **(fitted | dict(chosen)))
    settings.check(child=True)
    return settings, steps
