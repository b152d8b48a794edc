"""The Moses tokeniser's rules, applied to many lines at once. sacremoses is the oracle in the tests."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from mtkit.text.languages import language_code
from mtkit.text.tokens import moses_data
from mtkit.text.tokens.characters import (
    ALPHA,
    BLANK,
    LINE_END,
    SPACE,
    Flags,
    Places,
    among,
    in_chunks,
    new_table,
    to_codes,
    to_text,
    unicode_class,
)
from mtkit.text.tokens.cuts import ALNUM, ATTACHED, CONTROL, LOWER, NUMBER, PUNCTUATION, Cuts
from mtkit.text.tokens.protected import Protected, compile_patterns, pattern_spans
from mtkit.text.tokens.rewriting import Rewriter

ESCAPES = {"&": "&amp;", "|": "&#124;", "<": "&lt;", ">": "&gt;"}
ESCAPES |= {"'": "&apos;", '"': "&quot;", "[": "&#91;", "]": "&#93;"}
ELIDING = ("fr", "it", "ca", "ga")  # l' eau; Moses does this for the first two only

_HYPHEN, _QUOTED_STOP = "\2", "\3"  # stand-ins for what is written as several characters
_ZERO_WIDTH_JOINER = "\u200d"
_MOSES_DOTS = re.compile("(?<!DOT)((?:DOT)++)MULTI")


@dataclass(frozen=True)
class Tokenizer(Rewriter):
    """Split lines into tokens: `Tokenizer("fr")(["L'eau, enfin."])` gives `["L' eau , enfin ."]`.

    With `moses` the result is sacremoses's, and `escape` is on unless set. `protected` holds regular
    expressions; `prefixes` holds the lines of a non-breaking prefix file, in place of the language's.
    """

    language: str
    moses: bool = False
    escape: bool | None = None
    aggressive_hyphens: bool = False
    protected: Sequence[str] = ()
    prefixes: Sequence[str] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "language", language_code(self.language))
        _ = self._patterns  # a bad pattern fails now, not at the first line

    def rewrite(self, text: str) -> str:
        return in_chunks(self._tokenize, text)

    @cached_property
    def _patterns(self) -> list[re.Pattern[str]]:
        return compile_patterns(self.protected)

    @cached_property
    def _prefixes(self) -> tuple[set[str], set[str]]:
        own = self.prefixes
        return moses_data.read_prefixes(moses_data.prefix_lines(self.language) if own is None else own)

    def _tokenize(self, text: str) -> str:
        cuts = Cuts(text, _table(self.language, self.moses))
        if self._patterns:
            cuts.hide(pattern_spans(self._patterns, cuts.codes))
        if self.moses:
            self._cut(cuts)
            cuts.codes[_quoted_stops(cuts)] = ord(_QUOTED_STOP)
        else:
            protected = Protected(cuts.codes)
            cuts.hide(protected.spans)
            cuts.seen[cuts.find("’")] = ord("'")
            self._cut(cuts)
            cuts.cut(_quoted_stops(cuts))
            _rejoin_attached(cuts)
            _free_tags(cuts, protected)
        return self._spell(to_text(cuts.spaced()))

    def _cut(self, cuts: Cuts) -> None:
        cuts.strip()
        marks = cuts.seen[cuts.marks]
        cuts.cut(cuts.marks[~among(marks, ".'`,-") & (cuts.flags[cuts.marks] & ALNUM == 0)])
        if self.aggressive_hyphens:
            _cut_hyphens(cuts)
        _cut_dot_runs(cuts)
        _cut_commas(cuts)
        self._cut_apostrophes(cuts)
        _cut_full_stops(cuts, *self._prefixes)

    def _cut_apostrophes(self, cuts: Cuts) -> None:
        places = cuts.find("'")
        if self.language == "en":
            _cut_quotes(cuts, places, opening_after=ALPHA | NUMBER)
            cuts.cut(_inside_words(cuts, places), after=False, reach=2)
            decades = cuts.has(cuts.left(places), NUMBER) & (cuts.right(places) == ord("s"))
            cuts.cut(places[decades], after=False, reach=2)
        elif self.language in (ELIDING[:2] if self.moses else ELIDING):
            _cut_quotes(cuts, places, opening_after=ALPHA)
            inside = _inside_words(cuts, places)
            cuts.cut(inside if self.moses else _except_aujourdhui(cuts, inside), before=False, reach=2)
        elif self.moses:
            cuts.cut(places)
        else:  # cut on both sides, the apostrophe of "geht's" could not be told from a quotation mark
            inside_word = cuts.has(cuts.left(places), ALNUM) & cuts.has(cuts.right(places), ALNUM)
            cuts.cut(places[~inside_word])

    def _spell(self, text: str) -> str:
        text = text.replace(_HYPHEN, "@-@")
        if _QUOTED_STOP in text:
            text = text.replace(_QUOTED_STOP + "'", " . ' ")  # Moses leaves the last space in
        if self.moses and "DOTMULTI" in text:  # Moses takes this for its own stand-in for dots
            text = _MOSES_DOTS.sub(lambda match: "." * (len(match[1]) // 3), text)
        if self.moses if self.escape is None else self.escape:
            for character, entity in ESCAPES.items():
                text = text.replace(character, entity)
        return text


@cache
def _table(language: str, moses: bool) -> Flags:
    table = new_table()
    for name, flag in [("IsAlnum", ALNUM), ("IsN", NUMBER), ("IsLower", LOWER)]:
        table[to_codes(moses_data.characters(name))] |= flag
    table[to_codes(moses_data.extra_letters(language))] |= ALPHA | ALNUM
    if not moses:
        # Moses takes combining accents, Thai tone marks and soft hyphens for punctuation, and breaks words.
        emoji_parts = unicode_class(r"[\ufe0e\ufe0f\u20e3\p{Emoji_Modifier}]")
        table[np.setdiff1d(unicode_class(r"[\p{L}\p{M}\p{Cf}]"), emoji_parts, True)] |= ALPHA | ALNUM
        table[emoji_parts] |= ATTACHED
        table[ord(_ZERO_WIDTH_JOINER)] |= ATTACHED | PUNCTUATION
    table[table & (ALNUM | BLANK) == 0] |= PUNCTUATION
    table[[code for code in range(SPACE) if not chr(code).isspace()]] = CONTROL
    return table


def _cut_hyphens(cuts: Cuts) -> None:
    places = cuts.find("-")
    places = places[cuts.has(cuts.left(places), ALNUM) & cuts.has(cuts.right(places), ALNUM)]
    cuts.cut(places)
    cuts.codes[places] = ord(_HYPHEN)


def _cut_dot_runs(cuts: Cuts) -> None:
    """Make a token of each run of dots, which later rules take for a word in capitals."""
    dots = cuts.find(".")
    follows, leads = cuts.seen[dots - 1] == ord("."), cuts.seen[dots + 1] == ord(".")
    cuts.cut(dots[leads & ~follows], after=False)
    last = dots[follows & ~leads]
    cuts.cut(last[cuts.right(last) != LINE_END], before=False)
    cuts.seen[dots[leads | follows]] = ord("X")


def _cut_commas(cuts: Cuts) -> None:
    """Only a comma between digits stays."""
    places = cuts.find(",")
    cuts.cut(places[cuts.lacks(cuts.left(places), NUMBER)], reach=1)
    cuts.cut(places[cuts.lacks(cuts.right(places), NUMBER)], reach=1)
    cuts.cut(places[cuts.has(cuts.left(places), NUMBER) & (cuts.right(places) == LINE_END)])


def _cut_quotes(cuts: Cuts, places: Places, opening_after: int) -> None:
    """Free the apostrophes with a letter on neither side, then on the right only, then on the left only."""
    left, right, has, lacks = cuts.left, cuts.right, cuts.has, cuts.lacks
    cuts.cut(places[lacks(left(places), ALPHA) & lacks(right(places), ALPHA)], reach=2)
    cuts.cut(places[lacks(left(places), opening_after) & has(right(places), ALPHA)], reach=2)
    cuts.cut(places[has(left(places), ALPHA) & lacks(right(places), ALPHA)], reach=2)


def _inside_words(cuts: Cuts, places: Places) -> Places:
    return places[cuts.has(cuts.left(places), ALPHA) & cuts.has(cuts.right(places), ALPHA)]


def _except_aujourdhui(cuts: Cuts, places: Places) -> Places:
    likely = np.flatnonzero(cuts.seen[places + 1] | 32 == ord("h"))
    around = cuts.seen.take(places[likely, None] + np.arange(-7, 4), mode="clip") | 32  # in lower case
    return np.delete(places, likely[(around == to_codes("aujourd'hui")).all(axis=1)])


def _cut_full_stops(cuts: Cuts, always: set[str], before_numbers: set[str]) -> None:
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


def _quoted_stops(cuts: Cuts) -> Places:
    """The dots of a `.'` that ends its line and is still in one piece."""
    dots = cuts.find(".")
    dots = dots[cuts.right(dots) == ord("'")]
    return dots[cuts.seen[dots + 2] == LINE_END]


def _rejoin_attached(cuts: Cuts) -> None:
    """Keep an emoji in one piece with its modifiers and with those that it is joined to."""
    cuts.gaps[cuts.marks[cuts.flags[cuts.marks] & ATTACHED != 0]] = 0
    cuts.gaps[cuts.find(_ZERO_WIDTH_JOINER) + 1] = 0


def _free_tags(cuts: Cuts, protected: Protected) -> None:
    """Cut paired tags from the text they enclose, where that makes them tokens: those are put back."""
    for start, end in protected.opening:
        cuts.gaps[end] |= cuts.gaps[start] or cuts.flags[start - 1] & BLANK
    for start, end in protected.closing:
        cuts.gaps[start] |= cuts.gaps[end] or cuts.flags[end] & BLANK
