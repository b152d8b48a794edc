"""What every runtime offers: it runs one artifact of a model, from tokens to tokens."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

from mtkit.inference.options import RuntimeOptions, SearchOptions
from mtkit.models.config import Settings
from mtkit.models.tokenizer import Tokenizer
from mtkit.models.tokens import Prompt

OnProgress = Callable[[float], None]  # receives the share of the prompts that is done


class Feature(StrEnum):
    """What not every runtime has. Each value names it in error messages."""

    SAMPLING = "--sample"
    LENGTH_PENALTY = "--length-penalty"
    SHORTLIST = "--shortlist"
    SCORING = "scoring given translations"
    ATTENTION = "attention weights"
    REMOTE = "a server"  # each prompt is a request, which may cost money


NETWORK_FEATURES = frozenset({Feature.SAMPLING, Feature.LENGTH_PENALTY, Feature.SCORING})  # of every neural runtime


class Output(NamedTuple):
    pieces: list[str]
    log_probability: float
    length: int = 1  # as the length penalty counts it, with the EOS token
    finished: bool = True  # False if it was stopped at the length limit
    notes: tuple[str, ...] = ()  # they become notes of its hypothesis


@dataclass(frozen=True)
class RuntimeSpec:
    """All that a runtime is opened with."""

    path: Path  # of the artifact
    config: Settings
    tokenizer: Tokenizer
    options: RuntimeOptions
    shortlist: Path | None = None


class Runtime(Protocol):
    """Several threads may use one runtime at once."""

    features: frozenset[Feature]
    device: str  # the one in use: "cpu" or "cuda"
    precision: str

    def generate(
        self, prompts: Sequence[Prompt], options: SearchOptions, on_progress: OnProgress | None = None
    ) -> list[list[Output]]:
        """For each prompt, its `options.nbest` best outputs, the best first."""


class ScoringRuntime(Runtime, Protocol):
    """A runtime with Feature.SCORING."""

    def score(self, prompts: Sequence[Prompt], targets: Sequence[Sequence[str]]) -> list[list[float]]:
        """The log-probability of each piece of each target, and of its EOS token."""


class AttentionRuntime(Runtime, Protocol):
    """A runtime with Feature.ATTENTION, which makes the placement of tags more exact."""

    def attention(self, prompts: Sequence[Prompt], targets: Sequence[Sequence[str]]) -> list[list[list[float]]]:
        """For each piece of each target, its cross-attention to the tokens of `prompt.source`."""


def batch_options(batch: Sequence[Prompt], options: SearchOptions) -> SearchOptions:
    """The options with the length limit that the batch's longest source needs."""
    longest = max(len(prompt.source) + len(prompt.target_prefix) for prompt in batch)
    return replace(options, max_length=options.max_length_for(longest))


def batches_by_length(
    prompts: Sequence[Prompt], options: SearchOptions, max_tokens: int, extra_tokens: int = 0
) -> Iterator[list[int]]:
    """Indices of prompts of similar length. The longest come first, so that all cores finish together.

    Each prompt counts as `extra_tokens` longer than it is, for the memory that does not depend on its length.
    """
    order = sorted(range(len(prompts)), key=lambda index: -len(prompts[index].source))
    start = 0
    while start < len(order):
        tokens = len(prompts[order[start]].source) + extra_tokens
        size = options.batch_size or max(1, max_tokens // options.width // tokens)
        yield order[start : start + size]
        start += size


class _Scored(Protocol):
    @property
    def log_probability(self) -> float: ...

    @property
    def length(self) -> int: ...


Scored = TypeVar("Scored", bound=_Scored)


def ranked(outputs: list[Scored], options: SearchOptions) -> list[Scored]:
    """The n-best list, by log-probability with the length penalty."""
    outputs.sort(key=lambda output: -output.log_probability / output.length**options.length_penalty)
    return outputs[: options.nbest * options.patience]
