"""What a language identifier offers, and which of its labels answer to a language."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from mtkit.errors import UsageError
from mtkit.streams import Block
from mtkit.text.languages import known_code, language_code


class Guesses(NamedTuple):
    """Arrays with one item for each cell."""

    best: np.ndarray  # index into the identifier's labels, or -1 where there is nothing to go on
    confidence: np.ndarray  # in the best label, from 0 to 1
    foreign: np.ndarray  # is there real evidence against all the expected labels?


class Identifier(Protocol):
    labels: Sequence[str]

    def guess(self, block: Block, side: int, expected: Sequence[int] = (), likely: Sequence[int] = ()) -> Guesses:
        """Judge one side. `likely` are the labels of wrong languages that need less evidence on a short line."""


def load_identifier(model: str | None = None) -> Identifier:
    """The built-in model, or a fastText model from a file or the Hugging Face hub."""
    if model is None:
        from mtkit.filters.langid.builtin import BuiltIn

        return BuiltIn()
    from mtkit.filters.langid.fasttext import FastText

    return FastText(model)


def labels_for(identifier: Identifier, language: str) -> list[int]:
    """The labels of a language and of its varieties: `ar` takes Egyptian Arabic too, and `nb` takes `no`."""
    from langcodes.data_dicts import MACROLANGUAGES

    code = language_code(language)
    codes = [known_code(label) or label for label in identifier.labels]
    found = [index for index, label in enumerate(codes) if code in (label, MACROLANGUAGES.get(label))]
    found = found or [index for index, label in enumerate(codes) if label == MACROLANGUAGES.get(code)]
    if not found:
        raise UsageError(
            f"this model does not know the language {language!r}; check the code, "
            "or name a model that does with --model, such as cis-lmu/glotlid"
        )
    return found
