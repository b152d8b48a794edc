"""What to try next.

Some twenty trials cannot cover ten settings, and a point drawn at random nearly always holds one ruinous value. So a
trial keeps the best one's settings but for a few, and Optuna's TPE chooses those from all that has been seen.
"""

import random
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from mtkit.errors import UsageError, require
from mtkit.models.capabilities import Capability
from mtkit.models.config import Settings
from mtkit.recipes.tuning.space import LORESMT, Space, point, spelt_out
from mtkit.recipes.tuning.trial import Length, Trial, TrialRunner
from mtkit.training.presets import Resources, required_capabilities, resolve, step_tokens, weight_count

_ATTEMPTS = 200  # at a point that is valid and new, before the space counts as exhausted
_TRANSFORMER_ONLY = ("heads", "feed_forward", "attention_dropout")


def default_space(runner: TrialRunner, length: Length) -> tuple[Space, list[str]]:
    """LoResMT's, joined by what mtkit would choose itself; and the values that a trial is too short for."""
    resources, start = runner.resources(length), runner.settings({}, length)
    if Capability.NEURAL not in resources.capabilities:
        raise UsageError(
            f"the {runner.request.backend} backend tunes its own weights; use `mtkit train`, or give --space"
        )
    fitted = point(resolve(None, {"architecture": start.architecture}, resources))
    choices, left_out = dict[str, list[Any]](), []
    for name in (*LORESMT, "warmup_steps"):
        if name in runner.request.settings or (start.recurrent and name in _TRANSFORMER_ONLY):
            continue
        own = [fitted[name], *([fitted[name] // 2] if name == "vocab_size" else ())]
        for value in dict.fromkeys([*LORESMT.get(name, ()), *(value for value in own if value is not None)]):
            if not required_capabilities(spelt_out({name: value})) <= resources.capabilities:
                continue
            if _too_large(name, replace(start, **spelt_out({name: value})), start, resources):
                left_out.append(f"{name}={value}")
            else:
                choices.setdefault(name, []).append(value)
    return Space(choices), left_out


def _too_large(name: str, changed: Settings, start: Settings, resources: Resources) -> bool:
    """A trial should see a token for each weight and take some hundreds of steps, and a subword should recur."""
    seen = (resources.seconds or 0) * resources.hardware.flops / (6 * weight_count(changed))
    seen = resources.steps * step_tokens(changed) if resources.steps else seen
    if name == "batch_tokens":
        return changed.batch_tokens > start.batch_tokens and seen < 300 * step_tokens(changed)
    rare = name == "vocab_size" and resources.tokens < 20 * changed.vocab_size
    return weight_count(changed) > weight_count(start) and (seen < weight_count(changed) or rare)


class Proposer:
    def __init__(self, space: Space, runner: TrialRunner, length: Length) -> None:
        self._optuna = require("optuna", "tune")
        self._optuna.logging.set_verbosity(self._optuna.logging.ERROR)
        self._runner, self._length = runner, length
        self._start = point(runner.settings({}, length))
        self._ranges = space.distributions(self._start)
        if not self._ranges:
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
        draw = random.Random(f"{self._runner.request.seed} {number}")
        study = self._study(done, draw.getrandbits(31))
        # Each setting has its turn, and more change at once as the evidence grows.
        names = list(self._ranges)
        for attempt in range(_ATTEMPTS):
            count = min(len(names), 1 + number // (len(names) + 1) + attempt // 20)
            free = dict.fromkeys([names[(number - 1 + attempt // 5) % len(names)], *draw.sample(names, count - 1)])
            if attempt % 5 == 1:  # TPE would say the same again
                study.sampler = self._optuna.samplers.RandomSampler(draw.getrandbits(31))
            asked = study.ask({name: self._ranges[name] for name in free}).params
            values = {**best, **{name: self._rounded(name, value) for name, value in asked.items()}}
            changes = {name: values[name] for name in names if name in values and values[name] != self._start[name]}
            if changes not in tried and self._valid(changes):
                return changes
        return None

    def _study(self, done: Sequence[Trial], seed: int) -> Any:
        optuna = self._optuna
        sampler = optuna.samplers.TPESampler(n_startup_trials=5, seed=seed, multivariate=False, constant_liar=False)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        for trial in done:
            values = self._start | trial.changes
            ranges = {name: kind for name, kind in self._ranges.items() if _holds(kind, values[name])}
            # A trial that was pruned or failed tells against its values.
            score = -1 if trial.score is None else trial.score
            params = {name: values[name] for name in ranges}
            study.add_trial(optuna.trial.create_trial(params=params, distributions=ranges, value=score))
        return study

    def _rounded(self, name: str, value: Any) -> Any:
        kind = self._ranges[name]
        if type(value) is not float or hasattr(kind, "choices"):
            return value
        return min(max(float(f"{value:.3g}"), kind.low), kind.high)

    def _valid(self, changes: Mapping[str, Any]) -> bool:
        try:
            self._runner.settings(changes, self._length)
        except UsageError:  # such as heads that do not divide the width
            return False
        return True


def _holds(kind: Any, value: Any) -> bool:
    return value in kind.choices if hasattr(kind, "choices") else value is not None and kind.low <= value <= kind.high
