"""The Moses tokeniser's rules, applied to many lines at once. sacremoses is the oracle in the tests."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from mtkit.properties import cached_property
from mtkit.text.languages import language_code
from mtkit.text.points import code_points
from mtkit.text.tokens import moses_data, rules
from mtkit.text.tokens.characters import (
    ALPHA,
    SPACE,
    WHITESPACE,
    Flags,
    in_chunks,
    is_in,
    new_table,
    to_text,
    unicode_class,
)
from mtkit.text.tokens.cuts import ALNUM, ATTACHED, CONTROL, LOWER, NUMBER, PUNCTUATION, Cuts
from mtkit.text.tokens.protected import ProtectedMatches, compile_patterns, pattern_spans
from mtkit.text.tokens.rewriting import Rewriter

ESCAPES = {"&": "&amp;", "|": "&#124;", "<": "&lt;", ">": "&gt;"}
ESCAPES |= {"'": "&apos;", '"': "&quot;", "[": "&#91;", "]": "&#93;"}
ELIDING = ("fr", "it", "ca", "ga")  # l' eau; Moses does this for the first two only

# Marks that belong to a word when letters touch both sides: ד"ר, EU:n, O‘Neill.
_INSIDE_WORDS = {"he": '"“”‘', "ko": '"”()', "fi": ":‘", "sv": ":‘", "zh": "", "ja": "", "yue": ""}

_MOSES_DOTS = re.compile("(?<!DOT)((?:DOT)++)MULTI")


@dataclass(frozen=True)
class Tokenizer(Rewriter):
    """Split lines into tokens: `Tokenizer("fr")(["L'eau, enfin."])` gives `["L' eau , enfin ."]`.

    With `moses` the result is the same as sacremoses's, and `escape` is on by default. `protected` holds regular
    expressions. `prefixes` holds the lines of a non-breaking prefix file, which replaces the language's own.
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
        custom = self.prefixes
        return moses_data.read_prefixes(moses_data.prefix_lines(self.language) if custom is None else custom)

    def _tokenize(self, text: str) -> str:
        cuts = Cuts(text, _table(self.language, self.moses))
        if self._patterns:
            cuts.protect(pattern_spans(self._patterns, cuts.codes))
        escape = self.moses if self.escape is None else self.escape
        if escape:
            cuts.escape(ESCAPES)
        if not self.moses:
            self._cut_default(cuts)
            return to_text(cuts.output())
        self._cut(cuts)
        stops = rules.quoted_stops(cuts)  # Moses leaves extra spaces around these
        cuts.replace_at(stops, " . ")
        cuts.replace_at(stops + 2 + (cuts.codes[stops + 2] == SPACE), " \n")
        text = to_text(cuts.output())
        if "DOTMULTI" in text:  # Moses confuses this with its own placeholder for dots
            return _MOSES_DOTS.sub(lambda match: "." * (len(match[1]) // 3), text)
        return text

    def _cut_default(self, cuts: Cuts) -> None:
        protected = ProtectedMatches(cuts.codes)
        cuts.protect(protected.spans)
        cuts.read_as("’", "'")
        self._cut(cuts)
        cuts.cut(rules.quoted_stops(cuts))
        rules.rejoin_attached(cuts)
        rules.rejoin_inside_words(cuts, _INSIDE_WORDS.get(self.language, "‘"))
        rules.cut_tags(cuts, protected)

    def _cut(self, cuts: Cuts) -> None:
        cuts.strip()
        marks = cuts.visible[cuts.marks]
        cuts.cut(cuts.marks[~is_in(marks, ".'`,-") & (cuts.flags[cuts.marks] & ALNUM == 0)])
        if self.aggressive_hyphens:
            rules.cut_hyphens(cuts)
        rules.cut_dot_runs(cuts)
        rules.cut_commas(cuts)
        self._cut_apostrophes(cuts)
        rules.cut_full_stops(cuts, *self._prefixes)

    def _cut_apostrophes(self, cuts: Cuts) -> None:
        positions = cuts.find("'")
        if self.language == "en":
            rules.cut_quotes(cuts, positions, opening_after=ALPHA | NUMBER)
            cuts.cut(rules.inside_words(cuts, positions), after=False, reach=2)
            decades = cuts.has(cuts.left(positions), NUMBER) & (cuts.right(positions) == ord("s"))
            cuts.cut(positions[decades], after=False, reach=2)
        elif self.language in (ELIDING[:2] if self.moses else ELIDING):
            rules.cut_quotes(cuts, positions, opening_after=ALPHA)
            inside = rules.inside_words(cuts, positions)
            cuts.cut(inside if self.moses else rules.except_aujourdhui(cuts, inside), before=False, reach=2)
        elif self.moses:
            cuts.cut(positions)
        else:  # if it were split off, the apostrophe of "geht's" would look like a quotation mark
            inside_word = cuts.has(cuts.left(positions), ALNUM) & cuts.has(cuts.right(positions), ALNUM)
            cuts.cut(positions[~inside_word])


@cache
def _table(language: str, moses: bool) -> Flags:
    table = new_table()
    for name, flag in [("IsAlnum", ALNUM), ("IsN", NUMBER), ("IsLower", LOWER)]:
        table[code_points(moses_data.characters(name))] |= flag
    table[code_points(moses_data.extra_letters(language))] |= ALPHA | ALNUM
    if not moses:
        # Moses takes combining accents, Thai tone marks and soft hyphens for punctuation, and breaks words.
        emoji_parts = unicode_class(r"[\ufe0e\ufe0f\u20e3\p{Emoji_Modifier}]")
        table[np.setdiff1d(unicode_class(r"[\p{L}\p{M}\p{Cf}]"), emoji_parts, True)] |= ALPHA | ALNUM
        table[emoji_parts] |= ATTACHED
        table[ord(rules.ZERO_WIDTH_JOINER)] |= ATTACHED | PUNCTUATION
    table[table & (ALNUM | WHITESPACE) == 0] |= PUNCTUATION
    table[[code for code in range(SPACE) if not chr(code).isspace()]] = CONTROL
    return table
