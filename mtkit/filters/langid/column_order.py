"""Detect pairs whose two columns are in the wrong order."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from mtkit.errors import UsageError
from mtkit.filters.langid.identifier import labels_for, load_identifier
from mtkit.filters.langid.steps import LanguageFilter
from mtkit.streams import Report, Source
from mtkit.streams.runner import outcomes

MIN_PAIRS = 10  # for a decision that rests on only one of the languages


def is_swapped(pairs: Sequence[tuple[str, ...]], languages: Sequence[str]) -> bool:
    """Is column 1 in the second language and column 2 in the first? The identifier must know at least one of them."""
    with suppress(UsageError):  # it does not know one of the languages
        check = LanguageFilter(languages)
        for _ in outcomes(check, Source.of(pairs), Report(), 1):
            pass
        return check.swapped
    if len(pairs) < MIN_PAIRS:
        return False
    for side, language in enumerate(languages):
        with suppress(UsageError):
            foreign = _foreign_fractions(pairs, language)
            return bool(foreign[side] > 0.5 and foreign[1 - side] < 0.1)
    return False


def _foreign_fractions(pairs: Sequence[tuple[str, ...]], language: str) -> np.ndarray:
    """For each column, the fraction of its lines that are in another language."""
    identifier = load_identifier()
    labels = labels_for(identifier, language)
    counts = np.zeros(2)
    for block in Source.of(pairs).blocks():
        counts += [identifier.guess(block, side, labels).foreign.sum() for side in range(2)]
    return counts / len(pairs)
