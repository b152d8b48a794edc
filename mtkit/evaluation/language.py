"""How often a system writes the wrong language, as multilingual ones do."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache

import numpy as np

from mtkit.errors import UsageError
from mtkit.filters.langid.identifier import labels_for, load_identifier
from mtkit.streams import Source

_identifier = cache(load_identifier)


def wrong_language(lines: Sequence[str], language: str, other_languages: Sequence[str] = ()) -> float | None:
    """The share of lines that `langid` would drop, or that are likelier in one of the model's other languages.

    None if the identifier does not know the language.
    """
    labels = {}
    for name in (language, *other_languages):
        with suppress(UsageError):
            labels[name] = labels_for(_identifier(), name)
    if language not in labels:
        return None
    others = list(set().union(*labels.values()) - set(labels[language]))
    blocks = Source.of([line.replace("\t", " ") for line in lines]).blocks()
    guesses = (_identifier().guess(block, 0, labels[language]) for block in blocks)
    return sum(int((guess.foreign | np.isin(guess.best, others)).sum()) for guess in guesses) / max(1, len(lines))
