"""BLEU's tokens, from sacreBLEU's tokenisers.

The two usual ones are given a line in pieces, cut where none of their rules can look across. Most
pieces are then found in the tokeniser's own cache.
"""

import re
from typing import Any

_HAN_RUN = re.compile("([\u4e00-\u9fa5]+)")
_HAN = "\u4e00"


def split(line: str, tokenizer: Any) -> list[str]:
    """The same as `tokenizer(line).split()`."""
    name = tokenizer.signature()
    if name == "13a":  # it never splits between two letters
        return " ".join([word if word.isalpha() else tokenizer(word) for word in line.split(" ")]).split()
    if name == "zh":
        return _split_chinese(line, tokenizer)
    return tokenizer(line).split()


def _split_chinese(line: str, tokenizer: Any) -> list[str]:
    pieces, tokens = _HAN_RUN.split(line), list[str]()
    for index, piece in enumerate(pieces):
        if index % 2:
            tokens.extend(piece)
        elif piece:
            # A full stop next to a digit is split differently at the ends of a line, so keep a neighbour.
            before = _HAN if index > 0 else ""
            after = _HAN if index < len(pieces) - 1 else ""
            tokens += tokenizer(before + piece + after).strip(_HAN).split()
    return tokens
