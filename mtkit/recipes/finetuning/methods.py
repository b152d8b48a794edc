"""The settings of each way to adapt a model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from mtkit.models.config import Settings
from mtkit.models.folder import Manifest
from mtkit.training.presets import BYTES_PER_TOKEN, Resources, check_against_parent, resolve

METHODS = ("auto", "plain", "mixed", "combined", "lora", "adapter")
KEEP_GAIN = 0.95  # of the in-domain gain, when the parent is blended in
USEFUL_SHARE = 0.2  # of its peak: the rate to go on with after a schedule that ended at zero
USUAL_RATES = {"adam": 0.0003, "muon": 0.003, "rmsprop": 0.0002}
EPOCHS, FEWEST_STEPS, MOST_STEPS = 20, 200, 10_000


def for_all_weights(parent: Manifest) -> dict[str, Any]:
    """The parent's optimiser and its last useful rate."""
    settings, earlier = parent.settings, parent.origin.get("job", {}).get("method") or {}
    if "result" not in parent.origin:  # a pretrained model does not say; T5's weights are far larger than the others'
        return {"optimizer": "adam", "learning_rate": 2e-4 if settings["style"] == "prompt" else 3e-5}
    if settings.get("trains", "all") != "all" and "all_weights" in earlier:  # its own rate was for a few additions
        return earlier["all_weights"]
    rate = parent.origin["result"]["last_rate"]
    if settings["schedule"] == "linear":
        rate = float(f"{max(rate, USEFUL_SHARE * settings['learning_rate']):.3g}")
    return {"optimizer": settings["optimizer"], "learning_rate": rate}


def fit(method: str, chosen: Mapping[str, Any], parent: Manifest, resources: Resources) -> tuple[Settings, int]:
    """Every setting, with the user's own first, and the default number of steps."""
    if parent.backend == "huggingface":
        old = Settings(optimizer="adam", positions="sinusoidal", max_length=parent.settings["max_length"])
    else:
        old = Settings.of(parent.settings)
    check_against_parent(chosen, old)
    if method == "combined":
        settings = resolve(None, chosen, resources, old, child=False)
        return settings, max(resources.default_steps(settings), parent.origin.get("result", {}).get("step", 0))
    tokens = resources.own_size / BYTES_PER_TOKEN * (2 if method == "mixed" else 1)  # in an epoch
    # Little data needs small steps, or an epoch would pass in a few of them.
    batch = min(old.batch_tokens, max(512, 256 * round(tokens / 50 / 256)))
    accumulate = max(1, min(old.accumulate, round(tokens / 50 / batch)))
    if resources.seconds and "parameters" in parent.settings:  # a large model would get too few steps in the time
        affordable = resources.seconds * resources.hardware.flops / (6 * parent.settings["parameters"])
        batch = min(batch, max(512, 256 * round(affordable / FEWEST_STEPS / 256)))
    epoch = tokens / (chosen.get("batch_tokens", batch) * chosen.get("accumulate", accumulate))
    steps = round(min(MOST_STEPS, max(FEWEST_STEPS, EPOCHS * epoch)))
    fitted: dict[str, Any] = {
        **for_all_weights(parent),
        **{"schedule": "constant", "warmup_steps": 0, "weight_decay": 0.0},
        **{"batch_tokens": batch, "accumulate": accumulate, "dropout": max(old.dropout, 0.1)},
        **{
            "validate_every": max(1, min(500, round(max(20, 2 * epoch)), (resources.steps or steps) // 4)),
            "patience": 3,
        },
        **{"average_checkpoints": 1, "moving_average": 0.0, "trains": "all", "blend": 1.0, "keep_gain": 0.0},
        **{name: getattr(Settings, name) for name in ("precision", "device", "threads")},
    }
    if chosen.get("optimizer", fitted["optimizer"]) != fitted["optimizer"]:  # one's rate says nothing of the other's
        fitted |= {"optimizer": chosen["optimizer"], "learning_rate": USUAL_RATES[chosen["optimizer"]]}
    if method in ("lora", "adapter"):
        # Few weights, all new: they take ten times Adam's rate.
        rate = 10 * (fitted["learning_rate"] if fitted["optimizer"] == "adam" else USUAL_RATES["adam"])
        fitted |= {"trains": method, "optimizer": "adam", "learning_rate": min(rate, 0.003)}
    if method == "adapter":
        fitted["adapter_width"] = old.adapter_width or max(1, old.width // 4)
    settings = replace(old, **(fitted | dict(chosen)))
    settings.check(child=True)
    return settings, steps
