"""Refuse pairs whose columns are in the wrong order."""

from collections.abc import Sequence

from mtkit.errors import DataError
from mtkit.filters.langid.column_order import is_swapped
from mtkit.text.languages import language_code

SAMPLE_SIZE = 200  # pairs


def check_column_order(name: str, pairs: Sequence[tuple[str, ...]], languages: Sequence[str]) -> None:
    """`languages` are those that the two columns should have."""
    codes = list(map(language_code, languages))
    sample = [pair[:2] for pair in pairs[:: len(pairs) // SAMPLE_SIZE + 1]]
    if codes[0] != codes[1] and is_swapped(sample, codes):
        raise DataError(
            f"the model translates {' to '.join(languages)}, but {name} is the other way; "
            "swap its columns, or name the languages in the order of the columns"
        )
