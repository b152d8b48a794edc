"""What to try next.

Some twenty trials cannot cover ten settings, and a point drawn at random nearly always holds one ruinous value. So a
trial keeps the best one's settings but for a few, and Optuna's TPE chooses those from all that has been seen.
"""

import random
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from mtkit.backends.presets import Situation, asked_abilities, resolve, step_tokens, weight_count
from mtkit.backends.settings import Settings
from mtkit.errors import UsageError, require
from mtkit.recipes.tuning.space import LORESMT, Space, point, spelt_out
from mtkit.recipes.tuning.trial import Bench, Length, Trial

_ATTEMPTS = 200  # at a point that is valid and new, before the space counts as exhausted
_TRANSFORMER_ONLY = ("heads", "feed_forward", "attention_dropout")


def default_space(bench: Bench, length: Length) -> tuple[Space, list[str]]:
    """LoResMT's, joined by what mtkit would choose itself; and the values that a trial is too short for."""
    situation, start = bench.situation(length), bench.settings({}, length)
    if "words" in situation.abilities:
        raise UsageError(
            f"the {bench.request.backend} backend tunes its own weights; use `mtkit train`, or give --space"
        )
    fitted = point(resolve(None, {"architecture": start.architecture}, situation))
    choices, left_out = dict[str, list[Any]](), []
    for name in (*LORESMT, "warmup_steps"):
        if name in bench.request.settings or (start.recurrent and name in _TRANSFORMER_ONLY):
            continue
        own = [fitted[name], *([fitted[name] // 2] if name == "vocab_size" else ())]
        for value in dict.fromkeys([*LORESMT.get(name, ()), *(value for value in own if value is not None)]):
            if not asked_abilities(spelt_out({name: value})) <= situation.abilities:
                continue
            if _too_large(name, replace(start, **spelt_out({name: value})), start, situation):
                left_out.append(f"{name}={value}")
            else:
                choices.setdefault(name, []).append(value)
    return Space(choices), left_out


def _too_large(name: str, changed: Settings, start: Settings, situation: Situation) -> bool:
    """A trial should see a token for each weight and take some hundreds of steps, and a subword should recur."""
    seen = (situation.seconds or 0) * situation.hardware.flops / (6 * weight_count(changed))
    seen = situation.steps * step_tokens(changed) if situation.steps else seen
    if name == "batch_tokens":
        return changed.batch_tokens > start.batch_tokens and seen < 300 * step_tokens(changed)
    rare = name == "vocab_size" and situation.tokens < 20 * changed.vocab_size
    return weight_count(changed) > weight_count(start) and (seen < weight_count(changed) or rare)


class Proposer:
    def __init__(self, space: Space, bench: Bench, length: Length) -> None:
        self._optuna = require("optuna", "tune")
        self._optuna.logging.set_verbosity(self._optuna.logging.ERROR)
        self._bench, self._length = bench, length
        self._start = point(bench.settings({}, length))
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
        draw = random.Random(f"{self._bench.request.seed} {number}")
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
            self._bench.settings(changes, self._length)
        except UsageError:  # such as heads that do not divide the width
            return False
        return True


def _holds(kind: Any, value: Any) -> bool:
    return value in kind.choices if hasattr(kind, "choices") else value is not None and kind.low <= value <= kind.high
