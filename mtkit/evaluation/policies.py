"""Read/write policies. After each source word, a policy asks for a draft translation and commits a prefix of it."""

import math
import sys
from dataclasses import dataclass, field
from itertools import takewhile

from mtkit.errors import UsageError

ALL = sys.maxsize


@dataclass
class State:
    """All that a policy may know of a sentence. In unspaced text, each character counts as a word."""

    source: list[str] = field(default_factory=list)  # the words read so far
    written: list[str] = field(default_factory=list)
    drafts: list[list[str]] = field(default_factory=list)  # oldest first; each starts with what was written by then


class Policy:
    """Waits for the whole sentence. Whatever the policy, the rest is written once the source has ended.

    One object serves many sentences at once, so it keeps no state of its own.
    """

    name = "offline"
    k: int | None = None

    def ask(self, state: State) -> int:
        """How many new words to draft now: 0 reads on, and `ALL` translates to the end. Fewer may come."""
        return 0

    def accept(self, state: State) -> int:
        """How many words of the latest draft, counted from its start, are final."""
        return len(state.drafts[-1])


@dataclass
class WaitK(Policy):
    """Write word i after k + (i - 1) / gamma source words, rounded down."""

    k: int
    gamma: float = 1.0  # target words for each source word
    name = "wait-k"

    def __post_init__(self) -> None:
        if self.k < 1 or not 0.01 <= self.gamma <= 100:
            raise UsageError(f"wait-k needs k of 1 or more and gamma from 0.01 to 100, not {self.k} and {self.gamma}")

    def ask(self, state: State) -> int:
        due = math.ceil((len(state.source) - self.k + 1) * self.gamma - 1e-9)
        return max(0, due - len(state.written))


@dataclass
class LocalAgreement(Policy):
    """Translate after every k words, and write what the last `drafts` translations agree on."""

    k: int
    drafts: int = 2
    name = "local-agreement"

    def __post_init__(self) -> None:
        if min(self.k, self.drafts) < 1:
            raise UsageError(f"local agreement needs k and drafts of 1 or more, not {self.k} and {self.drafts}")

    def ask(self, state: State) -> int:
        return 0 if len(state.source) % self.k else ALL

    def accept(self, state: State) -> int:
        if len(state.drafts) < self.drafts:
            return 0
        positions = zip(*state.drafts[-self.drafts :], strict=False)
        return sum(1 for _ in takewhile(lambda words: len(set(words)) == 1, positions))  # the common prefix


def named_policy(name: str, k: int, gamma: float) -> Policy:
    if name not in (WaitK.name, LocalAgreement.name):
        raise UsageError(f"there is no policy {name!r}; choose {WaitK.name} or {LocalAgreement.name}")
    return WaitK(k, gamma) if name == WaitK.name else LocalAgreement(k)
