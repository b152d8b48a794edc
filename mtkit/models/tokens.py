"""Special tokens: the ids of those in mtkit's own vocabularies, and those that tell a model its task."""

from collections.abc import Sequence
from typing import NamedTuple

UNK, BOS, EOS, PAD = range(4)


class Prompt(NamedTuple):
    """The input of a runtime for one sentence."""

    source: tuple[str, ...]
    target_prefix: tuple[str, ...] = ()  # the output is forced to start with it; it is not part of the result


class PromptTemplate(NamedTuple):
    """The task prefix, language tags and EOS token that a pretrained model expects."""

    source_prefix: tuple[str, ...] = ()
    source_suffix: tuple[str, ...] = ()
    target_prefix: tuple[str, ...] = ()

    def prompt(self, pieces: Sequence[str]) -> Prompt:
        return Prompt((*self.source_prefix, *pieces, *self.source_suffix), self.target_prefix)
