"""The tokeniser's rules, one function each. `Tokenizer` chooses among them and gives their order."""

import numpy as np

from mtkit.text.points import code_points
from mtkit.text.tokens.characters import (
    ALPHA,
    BLANK,
    LINE_END,
    SPACE,
    Places,
    to_text,
)
from mtkit.text.tokens.cuts import ALNUM, ATTACHED, LOWER, NUMBER, Cuts
from mtkit.text.tokens.protected import Protected

ZERO_WIDTH_JOINER = "\u200d"


def cut_hyphens(cuts: Cuts) -> None:
    places = cuts.find("-")
    places = places[cuts.has(cuts.left(places), ALNUM) & cuts.has(cuts.right(places), ALNUM)]
    cuts.cut(places)
    cuts.respell(places, "@-@")


def cut_dot_runs(cuts: Cuts) -> None:
    """Make a token of each run of dots, which later rules take for a word in capitals."""
    dots = cuts.find(".")
    follows, leads = cuts.seen[dots - 1] == ord("."), cuts.seen[dots + 1] == ord(".")
    cuts.cut(dots[leads & ~follows], after=False)
    last = dots[follows & ~leads]
    cuts.cut(last[cuts.right(last) != LINE_END], before=False)
    cuts.seen[dots[leads | follows]] = ord("X")


def cut_commas(cuts: Cuts) -> None:
    """Only a comma between digits stays."""
    places = cuts.find(",")
    cuts.cut(places[cuts.lacks(cuts.left(places), NUMBER)], reach=1)
    cuts.cut(places[cuts.lacks(cuts.right(places), NUMBER)], reach=1)
    cuts.cut(places[cuts.has(cuts.left(places), NUMBER) & (cuts.right(places) == LINE_END)])


def cut_quotes(cuts: Cuts, places: Places, opening_after: int) -> None:
    """Free the apostrophes with a letter on neither side, then on the right only, then on the left only."""
    left, right, has, lacks = cuts.left, cuts.right, cuts.has, cuts.lacks
    cuts.cut(places[lacks(left(places), ALPHA) & lacks(right(places), ALPHA)], reach=2)
    cuts.cut(places[lacks(left(places), opening_after) & has(right(places), ALPHA)], reach=2)
    cuts.cut(places[has(left(places), ALPHA) & lacks(right(places), ALPHA)], reach=2)


def inside_words(cuts: Cuts, places: Places) -> Places:
    return places[cuts.has(cuts.left(places), ALPHA) & cuts.has(cuts.right(places), ALPHA)]


def except_aujourdhui(cuts: Cuts, places: Places) -> Places:
    likely = np.flatnonzero(cuts.seen[places + 1] | 32 == ord("h"))
    around = cuts.seen.take(places[likely, None] + np.arange(-7, 4), mode="clip") | 32  # in lower case
    return np.delete(places, likely[(around == code_points("aujourd'hui")).all(axis=1)])


def cut_full_stops(cuts: Cuts, always: set[str], before_numbers: set[str]) -> None:
    """Free the dot that ends a token, unless the token is an abbreviation or lower case follows."""
    dots = cuts.find(".")
    following = cuts.seen[dots + 1 + (cuts.seen[dots + 1] == SPACE)]
    final = cuts.has(cuts.right(dots), BLANK) & ~cuts.has(cuts.left(dots), BLANK) & ~cuts.has(following, LOWER)
    ends = dots[final]
    starts = cuts.token_starts(ends)
    text = to_text(cuts.seen)
    words = [text[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]
    kept = np.fromiter(map(always.__contains__, words), np.bool_, len(words))
    for index in np.flatnonzero(following[final] - ord("0") < 10).tolist():
        kept[index] |= words[index] in before_numbers
    for index in np.flatnonzero(np.append(0, dots)[:-1][final] >= starts).tolist():  # U.S., but not 1.5.
        kept[index] |= cuts.has(cuts.seen[starts[index] : ends[index]], ALPHA).any() or "\1" in words[index]
    cuts.cut(ends[~kept], after=False)


def quoted_stops(cuts: Cuts) -> Places:
    """The dots of a `.'` that ends its line and is still in one piece."""
    dots = cuts.find(".")
    dots = dots[cuts.right(dots) == ord("'")]
    return dots[cuts.seen[dots + 2] == LINE_END]


def rejoin_attached(cuts: Cuts) -> None:
    """Keep an emoji in one piece with its modifiers and with those that it is joined to."""
    cuts.gaps[cuts.marks[cuts.flags[cuts.marks] & ATTACHED != 0]] = 0
    cuts.gaps[cuts.find(ZERO_WIDTH_JOINER) + 1] = 0


def rejoin_inside_words(cuts: Cuts, marks: str) -> None:
    for mark in marks:
        places = cuts.find(mark)
        places = places[cuts.flags[places - 1] & cuts.flags[places + 1] & ALPHA != 0]
        cuts.gaps[places] = cuts.gaps[places + 1] = 0


def free_tags(cuts: Cuts, protected: Protected) -> None:
    """Cut paired tags from the text they enclose, where that makes them tokens: those are put back."""
    for start, end in protected.opening:
        cuts.gaps[end] |= cuts.gaps[start] or cuts.flags[start - 1] & BLANK
    for start, end in protected.closing:
        cuts.gaps[start] |= cuts.gaps[end] or cuts.flags[end] & BLANK
