"""Find pairs whose target is the source again, untranslated."""

import numpy as np
import regex

from mtkit.filters import junk
from mtkit.filters.measure import Measures
from mtkit.streams import Block

_MIN_COPY_WORDS = 2  # as in `clean`: a single word is often a name
_MIN_NEAR_COPY_WORDS = 4
_MIN_OVERLAP = 0.8
# Capitalised words are left out, because names are rightly the same in a translation.
_COMMON_WORD = regex.compile(r"(?<!\S)[\p{Ll}\p{Lo}][\p{L}\p{M}]*+(?=\p{P}*+(?!\S))")


def is_copy(block: Block) -> np.ndarray:
    """For each record: do its sides have the same letters, or nearly all of the same words apart from names?"""
    copied = np.array(list(map(_is_near_copy, block.texts(0), block.texts(1))), bool)
    copied[[cell // 2 for cell in junk.copies(Measures(block), _MIN_COPY_WORDS)]] = True
    return copied


def _is_near_copy(source: str, target: str) -> bool:
    source_words, target_words = set(_COMMON_WORD.findall(source)), set(_COMMON_WORD.findall(target))
    shared = len(source_words & target_words)
    return shared >= _MIN_NEAR_COPY_WORDS and shared >= _MIN_OVERLAP * len(target_words)
