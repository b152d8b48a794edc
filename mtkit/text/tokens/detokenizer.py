"""The detokeniser."""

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
    delete_at,
    doubled_spaces,
    in_chunks,
    normalize_spaces,
    to_text,
)
from mtkit.text.tokens.joins import Joins, flag_table
from mtkit.text.tokens.moses_joins import join_as_moses
from mtkit.text.tokens.plain_joins import join_default
from mtkit.text.tokens.protected import ProtectedMatches
from mtkit.text.tokens.rewriting import Rewriter
from mtkit.text.tokens.tokenizer import ESCAPES

_CHARACTERS = {entity: character for character, entity in ESCAPES.items()}
_CHARACTERS |= {"&bar;": "|", "&bra;": "[", "&ket;": "]"}  # from early versions of Moses
_ENTITY = re.compile(f"({'|'.join(_CHARACTERS)})")


@dataclass(frozen=True)
class Detokenizer(Rewriter):
    """Undo a `Tokenizer`: `Detokenizer("fr")(["L' eau , enfin ."])` gives `["L'eau, enfin."]`.

    With `moses` the result is the same as sacremoses's, and `unescape` is on by default.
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
            normalized = to_text(self._normalize_spaces(text)[0])
            padded = " " + normalized[1:].replace("\n", " \n ") + " "  # so that the marker also matches at line ends
            text = "\n" + padded.replace(" @-@ ", "-").rstrip(" ")
        unescape = self.moses if self.unescape is None else self.unescape
        if unescape and "&" in text:
            text = _unescape(text)
        codes, flags = self._normalize_spaces(text)
        if self.moses:
            tokens = Joins(codes, flags, [])
            join_as_moses(tokens, self.language)
        else:
            protected = ProtectedMatches(codes)
            tokens = Joins(codes, flags, protected.spans)
            join_default(tokens, self.language, protected)
        return to_text(tokens.joined())

    def _normalize_spaces(self, text: str) -> tuple[Codes, Flags]:
        """The text with one space between tokens and none at the ends of lines."""
        codes = code_points(text)
        flags = flag_table(self.moses).take(codes)
        normalize_spaces(codes, flags)
        codes, flags = delete_at(doubled_spaces(codes), codes, flags)
        ends = np.flatnonzero(codes == LINE_END)
        neighbours = np.concatenate([ends[1:] - 1, ends[:-1] + 1])
        return delete_at(neighbours[codes[neighbours] == SPACE], codes, flags)


def _unescape(text: str) -> str:
    parts = _ENTITY.split(text)
    parts[1::2] = map(_CHARACTERS.__getitem__, parts[1::2])
    return "".join(parts)
