"""The tokeniser's rules, one function each. `Tokenizer` chooses among them and gives their order."""

import numpy as np

from mtkit.text.points import code_points
from mtkit.text.tokens.characters import (
    ALPHA,
    LINE_END,
    SPACE,
    WHITESPACE,
    Positions,
    to_text,
)
from mtkit.text.tokens.cuts import ALNUM, ATTACHED, LOWER, NUMBER, Cuts
from mtkit.text.tokens.protected import ProtectedMatches

ZERO_WIDTH_JOINER = "\u200d"


def cut_hyphens(cuts: Cuts) -> None:
    positions = cuts.find("-")
    positions = positions[cuts.has(cuts.left(positions), ALNUM) & cuts.has(cuts.right(positions), ALNUM)]
    cuts.cut(positions)
    cuts.replace_at(positions, "@-@")


def cut_dot_runs(cuts: Cuts) -> None:
    """Make a token of each run of dots, which later rules treat as a word in capitals."""
    dots = cuts.find(".")
    follows, leads = cuts.visible[dots - 1] == ord("."), cuts.visible[dots + 1] == ord(".")
    cuts.cut(dots[leads & ~follows], after=False)
    last = dots[follows & ~leads]
    cuts.cut(last[cuts.right(last) != LINE_END], before=False)
    cuts.visible[dots[leads | follows]] = ord("X")


def cut_commas(cuts: Cuts) -> None:
    """Split off commas, except between digits."""
    positions = cuts.find(",")
    cuts.cut(positions[cuts.lacks(cuts.left(positions), NUMBER)], reach=1)
    cuts.cut(positions[cuts.lacks(cuts.right(positions), NUMBER)], reach=1)
    cuts.cut(positions[cuts.has(cuts.left(positions), NUMBER) & (cuts.right(positions) == LINE_END)])


def cut_quotes(cuts: Cuts, positions: Positions, opening_after: int) -> None:
    """Split off apostrophes with no letter on either side, then with one only on the right, then only on the left."""
    left, right, has, lacks = cuts.left, cuts.right, cuts.has, cuts.lacks
    cuts.cut(positions[lacks(left(positions), ALPHA) & lacks(right(positions), ALPHA)], reach=2)
    cuts.cut(positions[lacks(left(positions), opening_after) & has(right(positions), ALPHA)], reach=2)
    cuts.cut(positions[has(left(positions), ALPHA) & lacks(right(positions), ALPHA)], reach=2)


def inside_words(cuts: Cuts, positions: Positions) -> Positions:
    return positions[cuts.has(cuts.left(positions), ALPHA) & cuts.has(cuts.right(positions), ALPHA)]


def except_aujourdhui(cuts: Cuts, positions: Positions) -> Positions:
    likely = np.flatnonzero(cuts.visible[positions + 1] | 32 == ord("h"))
    around = cuts.visible.take(positions[likely, None] + np.arange(-7, 4), mode="clip") | 32  # in lower case
    return np.delete(positions, likely[(around == code_points("aujourd'hui")).all(axis=1)])


def cut_full_stops(cuts: Cuts, always: set[str], before_numbers: set[str]) -> None:
    """Split off the dot that ends a token, unless the token is an abbreviation or lower case follows."""
    dots = cuts.find(".")
    following = cuts.visible[dots + 1 + (cuts.visible[dots + 1] == SPACE)]
    final = (
        cuts.has(cuts.right(dots), WHITESPACE) & ~cuts.has(cuts.left(dots), WHITESPACE) & ~cuts.has(following, LOWER)
    )
    ends = dots[final]
    starts = cuts.token_starts(ends)
    text = to_text(cuts.visible)
    words = [text[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]
    kept = np.fromiter(map(always.__contains__, words), np.bool_, len(words))
    for index in np.flatnonzero(following[final] - ord("0") < 10).tolist():
        kept[index] |= words[index] in before_numbers
    for index in np.flatnonzero(np.append(0, dots)[:-1][final] >= starts).tolist():  # U.S., but not 1.5.
        kept[index] |= cuts.has(cuts.visible[starts[index] : ends[index]], ALPHA).any() or "\1" in words[index]
    cuts.cut(ends[~kept], after=False)


def quoted_stops(cuts: Cuts) -> Positions:
    """The dot of each `.'` that ends its line and has not been split yet."""
    dots = cuts.find(".")
    dots = dots[cuts.right(dots) == ord("'")]
    return dots[cuts.visible[dots + 2] == LINE_END]


def rejoin_attached(cuts: Cuts) -> None:
    """Keep an emoji in one piece with its modifiers and with those that it is joined to."""
    cuts.gaps[cuts.marks[cuts.flags[cuts.marks] & ATTACHED != 0]] = 0
    cuts.gaps[cuts.find(ZERO_WIDTH_JOINER) + 1] = 0


def rejoin_inside_words(cuts: Cuts, marks: str) -> None:
    for mark in marks:
        positions = cuts.find(mark)
        positions = positions[cuts.flags[positions - 1] & cuts.flags[positions + 1] & ALPHA != 0]
        cuts.gaps[positions] = cuts.gaps[positions + 1] = 0


def cut_tags(cuts: Cuts, protected: ProtectedMatches) -> None:
    """Split paired tags from the text that they enclose, but only where the detokeniser will join them again."""
    for start, end in protected.opening:
        cuts.gaps[end] |= cuts.gaps[start] or cuts.flags[start - 1] & WHITESPACE
    for start, end in protected.closing:
        cuts.gaps[start] |= cuts.gaps[end] or cuts.flags[end] & WHITESPACE
