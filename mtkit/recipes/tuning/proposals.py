"""The settings of the next trial.

About 20 trials cannot cover ten settings, and a random point nearly always has one very bad value. So a trial changes
only a few settings of the best trial so far, and Optuna's TPE sampler chooses their values.
"""

import random
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from mtkit.errors import UsageError, require
from mtkit.models.capabilities import Capability
from mtkit.models.config import Settings
from mtkit.recipes.tuning.space import LORESMT, RECOMBINATION, Space, as_point, as_settings
from mtkit.recipes.tuning.trial import Length, Trial, TrialRunner
from mtkit.training.presets import (
    Resources,
    required_capabilities,
    resolve,
    step_tokens,
    weight_count,
)

_MAX_ATTEMPTS = 200  # to find a point that is valid and new, before the space counts as exhausted
_TRANSFORMER_ONLY = ("heads", "feed_forward", "attention_dropout")


def default_space(runner: TrialRunner, length: Length) -> tuple[Space, list[str]]:
    """The LoResMT space with mtkit's own defaults added, and the values left out as too large for a trial."""
    resources, baseline = runner.resources(length), runner.settings({}, length)
    if Capability.NEURAL not in resources.capabilities:
        raise UsageError(
            f"the {runner.request.backend} backend tunes its own weights; use `mtkit train`, or give --space"
        )
    fitted = as_point(resolve(None, {"architecture": baseline.architecture}, resources))
    choices: dict[str, list[Any]] = {}
    left_out = []
    for name, listed in _candidates(baseline, resources).items():
        if name in runner.request.settings or (baseline.recurrent and name in _TRANSFORMER_ONLY):
            continue
        values = list(listed)
        if fitted[name] is not None:
            values.append(fitted[name])
        if name == "vocab_size":
            values.append(fitted[name] // 2)
        for value in dict.fromkeys(values):
            if not required_capabilities(as_settings({name: value})) <= resources.capabilities:
                continue
            if _too_large(name, replace(baseline, **as_settings({name: value})), baseline, resources):
                left_out.append(f"{name}={value}")
            else:
                choices.setdefault(name, []).append(value)
    return Space(choices), left_out


def _candidates(baseline: Settings, resources: Resources) -> dict[str, list[Any]]:
    candidates: dict[str, list[Any]] = LORESMT | {"warmup_steps": []}
    if baseline.schedule == "linear":  # a learning rate that decays to zero leaves no noise to average out
        del candidates["moving_average"]
    if baseline.augmentation and resources.can_recombine:
        candidates = {"recombination": RECOMBINATION} | candidates
    return candidates


def _too_large(name: str, changed: Settings, baseline: Settings, resources: Resources) -> bool:
    """A trial needs a token for each parameter, some hundreds of steps, and several examples of each subword."""
    if resources.steps:
        tokens_seen: float = resources.steps * step_tokens(changed)
    else:
        tokens_seen = (resources.seconds or 0) * resources.hardware.flops / (6 * weight_count(changed))
    if name == "batch_tokens":
        return changed.batch_tokens > baseline.batch_tokens and tokens_seen < 300 * step_tokens(changed)
    rare = name == "vocab_size" and resources.tokens < 20 * changed.vocab_size
    return weight_count(changed) > weight_count(baseline) and (tokens_seen < weight_count(changed) or rare)


class Proposer:
    def __init__(self, space: Space, runner: TrialRunner, length: Length) -> None:
        self._optuna = require("optuna", "tune")
        self._optuna.logging.set_verbosity(self._optuna.logging.ERROR)
        self._runner, self._length = runner, length
        self._baseline = as_point(runner.settings({}, length))
        self._distributions = space.distributions(self._baseline)
        if not self._distributions:
            raise UsageError("the space holds only the settings that the search starts from; add other values")

    def propose(
        self, number: int, done: Sequence[Trial], running: Sequence[Mapping[str, Any]]
    ) -> dict[str, Any] | None:
        """The changes for this trial, which depend on the seed and the earlier trials alone; None if all are tried."""
        if not number:
            return {}
        tried = [*(trial.changes for trial in done), *running]
        scored = [trial for trial in done if trial.score is not None]
        best = max(scored, key=lambda trial: trial.score or 0).changes if scored else {}
        rng = random.Random(f"{self._runner.request.seed} {number}")
        study = self._study(done, rng.getrandbits(31))
        # The settings are changed in turn, and later trials change more of them at once.
        names = list(self._distributions)
        for attempt in range(_MAX_ATTEMPTS):
            count = min(len(names), 1 + number // (len(names) + 1) + attempt // 20)
            free = dict.fromkeys([names[(number - 1 + attempt // 5) % len(names)], *rng.sample(names, count - 1)])
            if attempt % 5 == 1:  # TPE would repeat its proposal
                study.sampler = self._optuna.samplers.RandomSampler(rng.getrandbits(31))
            asked = study.ask({name: self._distributions[name] for name in free}).params
            values = {**best, **{name: self._rounded(name, value) for name, value in asked.items()}}
            changes = {name: values[name] for name in names if name in values and values[name] != self._baseline[name]}
            if changes not in tried and self._valid(changes):
                return changes
        return None

    def _study(self, done: Sequence[Trial], seed: int) -> Any:
        optuna = self._optuna
        sampler = optuna.samplers.TPESampler(n_startup_trials=5, seed=seed, multivariate=False, constant_liar=False)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        for trial in done:
            values = self._baseline | trial.changes
            distributions = {
                name: distribution
                for name, distribution in self._distributions.items()
                if _contains(distribution, values[name])
            }
            # A trial that was pruned or failed counts as the worst score.
            score = -1 if trial.score is None else trial.score
            params = {name: values[name] for name in distributions}
            study.add_trial(optuna.trial.create_trial(params=params, distributions=distributions, value=score))
        return study

    def _rounded(self, name: str, value: Any) -> Any:
        distribution = self._distributions[name]
        if type(value) is not float or hasattr(distribution, "choices"):
            return value
        return min(max(float(f"{value:.3g}"), distribution.low), distribution.high)

    def _valid(self, changes: Mapping[str, Any]) -> bool:
        try:
            self._runner.settings(changes, self._length)
        except UsageError:  # such as heads that do not divide the width
            return False
        return True


def _contains(distribution: Any, value: Any) -> bool:
    if hasattr(distribution, "choices"):
        return value in distribution.choices
    return value is not None and distribution.low <= value <= distribution.high
