"""The state of detokenisation: the tokens, and which spaces between them are to be removed."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from mtkit.text.points import code_points
from mtkit.text.tokens import moses_data
from mtkit.text.tokens.characters import (
    ALPHA,
    FIRST_FREE_FLAG,
    LINE_END,
    SPACE,
    WHITESPACE,
    Codes,
    Flags,
    Mask,
    Positions,
    new_table,
    to_text,
    unicode_class,
)
from mtkit.text.tokens.protected import Span

CJK, OPENS, CLOSES, QUOTE, DIGIT, CURRENCY, LINKS, UPPER, LOWER = (FIRST_FREE_FLAG << shift for shift in range(9))

# The blocks that Moses writes without spaces, first and last code point.
_CJK_BLOCKS = [(0x1100, 0x11FF), (0x2E80, 0xA4CF), (0xA840, 0xA87F), (0xAC00, 0xD7AF), (0xF900, 0xFAFF)]
_CJK_BLOCKS += [(0xFE30, 0xFE4F), (0xFF65, 0xFFDC), (0x17000, 0x18AFF), (0x1B000, 0x1B12F)]
_CJK_BLOCKS += [(0x1B170, 0x1B2FF), (0x20000, 0x2FFFF)]


@cache
def flag_table(moses: bool) -> Flags:
    table = new_table()
    for first, last in _CJK_BLOCKS:
        table[first : last + 1] |= CJK
    members = {OPENS: "([{¿¡", CLOSES: ",.?!:;%}])", QUOTE: "'\"„“`", DIGIT: "0123456789"}
    members[CURRENCY] = moses_data.characters("IsSc")
    if moses:
        members[OPENS] += members[CURRENCY]
        members[CLOSES] += "\\"
    else:
        members[CLOSES] += "…‰²³™®،؛؟۔।॥։።\u037e"
        members[QUOTE] = "'\"„“”‚‘’«»‹›"
        members[LINKS] = "/\\_·־״，。、；：？！（）［］｛｝「」『』《》〈〉【】〔〕・～／％＆＝＋－．"
        table[unicode_class(r"[\p{L}\p{M}]")] |= ALPHA
        table[unicode_class(r"\p{Lu}")] |= UPPER
        table[unicode_class(r"\p{Ll}")] |= LOWER
    for flag, characters in members.items():
        table[code_points(characters)] |= flag
    return table


class Joins:
    """Lines of tokens with single spaces between them. Rules set `left` and `right` for each token."""

    def __init__(self, codes: Codes, flags: Flags, hidden: list[Span]) -> None:
        self.codes, self.flags = codes, flags
        for start, end in hidden:
            flags[start:end] = ALPHA
        separators = np.flatnonzero(flags & WHITESPACE != 0)
        self.starts, self.ends = separators[:-1] + 1, separators[1:]  # an empty line counts as an empty token
        self.lengths = self.ends - self.starts
        self.first, self.last = flags.take(self.starts), flags.take(self.ends - 1)
        self.initial = codes.take(self.starts)
        line_ends = codes.take(separators) == LINE_END
        self.opens_line, self.ends_line = line_ends[:-1], line_ends[1:]
        self.left = np.zeros(len(self.starts), np.bool_)  # no space before this token
        self.right = np.zeros(len(self.starts), np.bool_)  # none after it
        self.keep_space = np.zeros(len(self.starts), np.bool_)  # keep the space before it; overrides `left` and `right`

    def made_of(self, flag: int) -> Mask:
        """The tokens in which every character has this flag."""
        found = self.first & self.last & flag != 0
        for token in np.flatnonzero(found & (self.lengths > 2)).tolist():
            found[token] = (self.flags[self.starts[token] : self.ends[token]] & flag).all()
        return found

    def single(self, characters: str) -> Mask:
        """The tokens that are one of these characters."""
        found = np.zeros(len(self.starts), np.bool_)
        for character in characters:
            found |= self.initial == ord(character)
        return found & (self.lengths == 1)

    def after(self, mask: Mask) -> Mask:
        """The tokens that follow one of these in the same line."""
        return np.append(False, mask[:-1]) & ~self.opens_line

    def before(self, mask: Mask) -> Mask:
        return np.append(mask[1:], False) & ~self.ends_line

    def lines_of(self, tokens: Positions) -> Positions:
        return np.searchsorted(np.flatnonzero(self.ends_line), tokens)

    def by_line(self, mask: Mask) -> Iterator[list[tuple[int, str]]]:
        """The index and text of some tokens, a line at a time."""
        tokens = np.flatnonzero(mask)
        if not len(tokens):
            return
        text = to_text(self.codes)
        spans = zip(tokens.tolist(), self.starts[tokens].tolist(), self.ends[tokens].tolist(), strict=True)
        found = [(token, text[start:end]) for token, start, end in spans]
        bounds = (np.flatnonzero(np.diff(self.lines_of(tokens))) + 1).tolist()
        for first, last in zip([0, *bounds], [*bounds, len(found)], strict=True):
            yield found[first:last]

    def word_before(self, token: int) -> str:
        """The text of the previous token in the same line, if any."""
        return "" if self.opens_line[token] else self._word(token - 1)

    def word_after(self, token: int) -> str:
        return "" if self.ends_line[token] else self._word(token + 1)

    def _word(self, token: int) -> str:
        return to_text(self.codes[self.starts[token] : self.ends[token]])

    def follows_s(self, token: int) -> bool:
        """Could an apostrophe here be that of an English plural?"""
        return not self.opens_line[token] and self.codes[self.starts[token] - 2] == ord("s")

    def joined(self) -> Codes:
        spaces = self.starts[np.flatnonzero((self.left | self.after(self.right)) & ~self.keep_space)] - 1
        return np.delete(self.codes, spaces[self.codes[spaces] == SPACE])
