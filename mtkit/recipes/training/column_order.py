"""Refuse pairs whose columns are in the wrong order."""

from collections.abc import Sequence
from contextlib import suppress

from mtkit.errors import DataError, UsageError
from mtkit.evaluation.language import wrong_language
from mtkit.filters.langid import LanguageFilter
from mtkit.streams import Report, Source
from mtkit.streams.runner import outcomes
from mtkit.text.languages import language_code

SAMPLE_SIZE = 200  # pairs
MIN_PAIRS = 10  # needed to decide when only one of the languages can be identified


def check_column_order(name: str, pairs: Sequence[tuple[str, ...]], languages: Sequence[str]) -> None:
    """`languages` are those that the two columns should have."""
    codes = list(map(language_code, languages))
    sample = [pair[:2] for pair in pairs[:: len(pairs) // SAMPLE_SIZE + 1]]
    if codes[0] != codes[1] and _is_swapped(sample, codes):
        raise DataError(
            f"the model translates {' to '.join(languages)}, but {name} is the other way; "
            "swap its columns, or name the languages in the order of the columns"
        )


def _is_swapped(pairs: Sequence[tuple[str, ...]], codes: Sequence[str]) -> bool:
    with suppress(UsageError):  # the identifier does not know one of the languages
        check = LanguageFilter(codes)
        for _ in outcomes(check, Source.of(pairs), Report(), 1):
            pass
        return check.swapped
    if len(pairs) < MIN_PAIRS:
        return False
    columns = list(zip(*pairs, strict=True))
    for side, code in enumerate(codes):
        wrong_here, wrong_there = (wrong_language(columns[column], code) for column in (side, 1 - side))
        if wrong_here is not None and wrong_there is not None:
            return wrong_here > 0.5 and wrong_there < 0.1
    return False
