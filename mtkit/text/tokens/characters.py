"""Text as an array of code points, and a table of flags for each code point.

A rule then costs a few array operations for thousands of lines, in any script.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from mtkit.text.points import code_points
from mtkit.text.tokens import moses_data

Codes = NDArray[np.uint32]
Flags = NDArray[np.uint16]
Positions = NDArray[np.intp]
Mask = NDArray[np.bool_]

LINE_END, SPACE = ord("\n"), ord(" ")

WHITESPACE = 1  # white space, line ends included
OTHER_WHITESPACE = 2  # white space other than a space or a line end
ALPHA = 4
FIRST_FREE_FLAG = 8  # the tokeniser and the detokeniser each define the rest

_CODE_POINTS = 0x110000
_CHUNK = 1 << 18  # characters processed at once; small enough for the CPU cache


def to_text(codes: Codes) -> str:
    return codes.view(f"U{len(codes)}").item()


def is_in(codes: NDArray[np.unsignedinteger], members: str) -> Mask:
    found = codes == ord(members[0])
    for member in members[1:]:
        found |= codes == ord(member)
    return found


@cache
def unicode_class(pattern: str) -> Positions:
    """The code points in a character class of the regex library, such as \\p{L}."""
    import regex

    assigned = to_text(np.arange(0x33000, dtype=np.uint32))  # planes 0 to 3 hold every script
    return np.concatenate([np.arange(*run.span()) for run in regex.finditer(pattern + "+", assigned)])


def new_table() -> Flags:
    """A table with white space and Moses's letters flagged."""
    table = np.zeros(_CODE_POINTS, np.uint16)
    table[[code for code in range(0x3001) if chr(code).isspace()]] = WHITESPACE | OTHER_WHITESPACE
    table[[LINE_END, SPACE]] = WHITESPACE
    table[code_points(moses_data.characters("IsAlpha"))] = ALPHA
    return table


def normalize_spaces(codes: Codes, flags: Flags) -> None:
    """Turn tabs, no-break spaces and the like into spaces, in place."""
    odd = np.flatnonzero(flags & OTHER_WHITESPACE != 0)
    codes[odd], flags[odd] = SPACE, WHITESPACE


def doubled_spaces(codes: Codes) -> Positions:
    """The positions of the spaces that are followed by another space."""
    space = codes == SPACE
    return np.flatnonzero(space[:-1] & space[1:])


def delete_at(positions: Positions, codes: Codes, flags: Flags) -> tuple[Codes, Flags]:
    return (np.delete(codes, positions), np.delete(flags, positions)) if len(positions) else (codes, flags)


def in_chunks(rewrite: Callable[[str], str], text: str) -> str:
    """Rewrite LF-terminated lines in chunks. `rewrite` gets an extra LF before the first line, and must keep it."""
    parts = []
    start = 0
    while start < len(text):
        end = text.find("\n", start + _CHUNK) + 1 or len(text)
        parts.append(rewrite("\n" + text[start:end])[1:])
        start = end
    return "".join(parts)
