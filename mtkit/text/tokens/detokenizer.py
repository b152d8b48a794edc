"""Tokens back to text."""

import re
from dataclasses import dataclass

import numpy as np

from mtkit.text.languages import language_code
from mtkit.text.points import code_points
from mtkit.text.tokens.characters import (
    LINE_END,
    SPACE,
    Codes,
    Flags,
    doubled_spaces,
    in_chunks,
    plain_spaces,
    to_text,
    without,
)
from mtkit.text.tokens.joins import Joins, flag_table
from mtkit.text.tokens.moses_joins import join_as_moses
from mtkit.text.tokens.plain_joins import join_plainly
from mtkit.text.tokens.protected import Protected
from mtkit.text.tokens.rewriting import Rewriter
from mtkit.text.tokens.tokenizer import ESCAPES

_CHARACTERS = {entity: character for character, entity in ESCAPES.items()}
_CHARACTERS |= {"&bar;": "|", "&bra;": "[", "&ket;": "]"}  # from early versions of Moses
_ENTITY = re.compile(f"({'|'.join(_CHARACTERS)})")


@dataclass(frozen=True)
class Detokenizer(Rewriter):
    """Undo a `Tokenizer`: `Detokenizer("fr")(["L' eau , enfin ."])` gives `["L'eau, enfin."]`.

    With `moses` the result is sacremoses's, and `unescape` is on unless set.
    """

    language: str
    moses: bool = False
    unescape: bool | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "language", language_code(self.language))

    def rewrite(self, text: str) -> str:
        return in_chunks(self._detokenize, text)

    def _detokenize(self, text: str) -> str:
        if "@" in text and "@-@" in text:
            tidy = to_text(self._tidy(text)[0])
            text = "\n" + tidy[1:].replace("\n", " \n ").join("  ").replace(" @-@ ", "-").rstrip(" ")
        if (self.moses if self.unescape is None else self.unescape) and "&" in text:
            text = _unescape(text)
        codes, flags = self._tidy(text)
        if self.moses:
            tokens = Joins(codes, flags, [])
            join_as_moses(tokens, self.language)
        else:
            protected = Protected(codes)
            tokens = Joins(codes, flags, protected.spans)
            join_plainly(tokens, self.language, protected)
        return to_text(tokens.joined())

    def _tidy(self, text: str) -> tuple[Codes, Flags]:
        """The text with one space between tokens and none at the ends of lines."""
        codes = code_points(text)
        flags = flag_table(self.moses).take(codes)
        plain_spaces(codes, flags)
        codes, flags = without(doubled_spaces(codes), codes, flags)
        ends = np.flatnonzero(codes == LINE_END)
        beside = np.concatenate([ends[1:] - 1, ends[:-1] + 1])
        return without(beside[codes[beside] == SPACE], codes, flags)


def _unescape(text: str) -> str:
    parts = _ENTITY.split(text)
    parts[1::2] = map(_CHARACTERS.__getitem__, parts[1::2])
    return "".join(parts)
