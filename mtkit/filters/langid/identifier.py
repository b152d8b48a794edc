"""The interface of a language identifier, and the mapping from languages to its labels."""

from collections.abc import Sequence
from typing import Protocol

from mtkit.errors import UsageError
from mtkit.filters.langid.predictions import Predictions
from mtkit.streams import Block
from mtkit.text.languages import known_code, language_code


class Identifier(Protocol):
    labels: Sequence[str]

    def guess(self, block: Block, side: int, expected: Sequence[int] = (), likely: Sequence[int] = ()) -> Predictions:
        """Classify one side. `likely` are the labels of wrong languages that need less evidence on a short line."""


def load_identifier(model: str | None = None) -> Identifier:
    """The built-in model, or a fastText model from a file or the Hugging Face hub."""
    if model is None:
        from mtkit.filters.langid.builtin import BuiltInIdentifier

        return BuiltInIdentifier()
    from mtkit.filters.langid.fasttext import FastTextIdentifier

    return FastTextIdentifier(model)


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
