"""How far through its budget a run is, and when it should validate and save."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from mtkit.backends.interface import Budget
from mtkit.backends.native.checkpoint import State

VALIDATIONS = 5  # in a short run; a long one validates every MOST_STEPS
FEWEST_STEPS, MOST_STEPS = 200, 2000
LEAVING = 2.0  # seconds that the export and the exit take for the smallest model


class Pace:
    def __init__(self, budget: Budget, validate_every: int, dev_tokens: int) -> None:
        self._budget, self._validate_every, self._dev_tokens = budget, validate_every, dev_tokens
        self._costs = {"step": 0.0, "save": 0.0}  # seconds, as last measured
        self._token_cost = 0.0
        self._saved = time.monotonic()

    @contextmanager
    def timing(self, what: str) -> Iterator[None]:
        started = time.monotonic()
        yield
        self._costs[what] = time.monotonic() - started
        if what == "save":
            self._saved = time.monotonic()

    def stepped(self, tokens: int) -> None:
        cost = self._costs["step"] / tokens
        self._token_cost = min(cost, self._token_cost or cost)

    def used(self, state: State) -> float:
        """The share of the budget that is gone, leaving time to finish."""
        shares = [state.step / self._budget.steps] if self._budget.steps else []
        if self._budget.seconds:
            finishing = LEAVING + 2 * self._costs["step"] + 4 * self._costs["save"] + 1.5 * self._validation_cost()
            room = self._budget.seconds - finishing - state.began
            shares.append((self._budget.spent() - state.began) / room if room > 0 else 1.0)
        return max(shares)

    def validation_due(self, state: State) -> bool:
        since = state.step - (state.validated[-1] if state.validated else 0)
        if self._validate_every:
            return since >= self._validate_every and self.validation_fits()
        used = self.used(state)
        at_mark = since >= FEWEST_STEPS and used * VALIDATIONS >= len(state.validated) + 1
        # One just before the end would only repeat the final one.
        return (at_mark or since >= MOST_STEPS) and used < 0.95 and self.validation_fits()

    def validation_fits(self) -> bool:
        seconds = self._budget.seconds
        return self._dev_tokens > 0 and (
            not seconds or self._estimate() < min(seconds / 3, seconds - self._budget.spent())
        )

    def save_due(self) -> bool:
        return time.monotonic() - self._saved > max(5, 200 * self._costs["save"])

    def _estimate(self) -> float:
        """Until a validation is timed: decoding a token costs an untrained model about two in training."""
        return self._costs.get("validate", 0.3 + 2 * self._dev_tokens * self._token_cost)

    def _validation_cost(self) -> float:
        return self._estimate() if self._estimate() < (self._budget.seconds or 0) / 3 else 0.0
