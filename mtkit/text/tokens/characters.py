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
Places = NDArray[np.intp]
Mask = NDArray[np.bool_]

LINE_END, SPACE = ord("\n"), ord(" ")

BLANK = 1  # white space, line ends included
ODD_BLANK = 2  # white space other than a space or a line end
ALPHA = 4
FIRST_FREE_FLAG = 8  # the tokeniser and the detokeniser each define the rest

_CODE_POINTS = 0x110000
_CHUNK = 1 << 18  # characters handled at once: the arrays stay in the processor's cache


def to_text(codes: Codes) -> str:
    return codes.view(f"U{len(codes)}").item()


def among(codes: NDArray[np.unsignedinteger], members: str) -> Mask:
    found = codes == ord(members[0])
    for member in members[1:]:
        found |= codes == ord(member)
    return found


@cache
def unicode_class(pattern: str) -> Places:
    """The code points in a character class of the regex library, such as \\p{L}."""
    import regex

    assigned = to_text(np.arange(0x33000, dtype=np.uint32))  # planes 0 to 3 hold every script
    return np.concatenate([np.arange(*run.span()) for run in regex.finditer(pattern + "+", assigned)])


def new_table() -> Flags:
    """A table with white space and Moses's letters flagged."""
    table = np.zeros(_CODE_POINTS, np.uint16)
    table[[code for code in range(0x3001) if chr(code).isspace()]] = BLANK | ODD_BLANK
    table[[LINE_END, SPACE]] = BLANK
    table[code_points(moses_data.characters("IsAlpha"))] = ALPHA
    return table


def plain_spaces(codes: Codes, flags: Flags) -> None:
    """Turn tabs, no-break spaces and the like into spaces, in place."""
    odd = np.flatnonzero(flags & ODD_BLANK != 0)
    codes[odd], flags[odd] = SPACE, BLANK


def doubled_spaces(codes: Codes) -> Places:
    """Every space that another follows."""
    space = codes == SPACE
    return np.flatnonzero(space[:-1] & space[1:])


def without(places: Places, codes: Codes, flags: Flags) -> tuple[Codes, Flags]:
    return (np.delete(codes, places), np.delete(flags, places)) if len(places) else (codes, flags)


def in_chunks(rewrite: Callable[[str], str], text: str) -> str:
    """Rewrite lines that each end in LF. `rewrite` sees, and keeps, an LF before the first line too."""
    parts, start = [], 0
    while start < len(text):
        end = text.find("\n", start + _CHUNK) + 1 or len(text)
        parts.append(rewrite("\n" + text[start:end])[1:])
        start = end
    return "".join(parts)
