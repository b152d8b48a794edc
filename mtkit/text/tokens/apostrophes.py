"""Rejoin apostrophes that the tokeniser split from their word, so that they are not taken for quotation marks."""

import re
from collections.abc import Sequence

from mtkit.text.tokens.joins import Joins

APOSTROPHES = "'’"
_OPENING_MARKS = ('"', "«", "“", "(")

# Words that always end in an apostrophe, and those that may. The second kind needs an unpaired mark.
_ALWAYS_FINAL = {
    "it": re.compile(r"po|mo|be|ca|de|perche|poiche|cosi|piu|gia|puo|citta|cioe"),
    "el": re.compile(r"[σμτν]|απ|γι|καθ|κατ|παρ|μετ|επ|υπ|εξ|αφ|εφ|αλλ"),
    "en": re.compile(r"ol|(?:noth|someth|go|do|com|gett|look|talk|runn|say)in"),
}
_MAYBE_FINAL = {
    "it": re.compile(r".*[aeiou]"),
    "el": re.compile(r".+"),
    "en": re.compile(r"(?!(?:as|has|his|is|its|says|this|was)$).*s|.{2,}in"),
    **dict.fromkeys(["de", "nl", "da", "nb", "no", "sv"], re.compile(r"(?!(?:das|als|des|es|is|was|aus)$).*[sßxz]")),
}
# Two of these in a line are not a quotation, since a quotation rarely ends with such a word.
_FINAL_IN_PAIRS = {"it": re.compile(r"da|di|fa|sta|va|e")}
# Words that start with one.
_INITIAL = {
    "en": re.compile(r"em|til|tis|twas|\d0s"),
    "it": re.compile(r"\d\d|ndrangheta"),
    "nl": re.compile(r"[stnk]"),
    "af": re.compile(r"n"),
}
# Elided words. Our tokeniser splits their apostrophe off before a number or a quotation mark, and others always do.
_ELIDED = {
    "fr": re.compile(r"[cdjlmnst]|\w*qu"),
    "it": re.compile(r"[cdl]|(?:a|da|de|ne|su|que)ll|un|quest"),
    "ca": re.compile(r"[dlmnst]"),
    "ga": re.compile(r"[bdm]"),
}
_MAX_QUOTE_TOKENS = 8  # two marks with more tokens between them are two possessives, not one quotation


def join_apostrophes(tokens: Joins, marks: Sequence[tuple[int, str]], language: str) -> list[tuple[int, str]]:
    """Join those of one line's marks that are apostrophes, and return the quotation marks."""
    quotes = []
    for number, (token, mark) in enumerate(marks, 1):
        if mark not in APOSTROPHES:
            quotes.append((token, mark))
            continue
        before, after = tokens.word_before(token), tokens.word_after(token)
        # As in: the letter 's'. The later marks are in pairs, so this one must close the quotation.
        is_quoted_word = quotes[-1:] in ([(token - 2, "'")], [(token - 2, "‘")]) and (len(marks) - number) % 2 == 0
        goes_on = after[:1].isdigit() or after in _OPENING_MARKS or (after[:1].isalpha() and not is_quoted_word)
        if _matches(_ELIDED, language, before) and goes_on:
            tokens.left[token] = tokens.right[token] = True
        elif _matches(_ALWAYS_FINAL, language, before) and not _is_open(quotes):
            tokens.left[token] = True
        elif _matches(_INITIAL, language, after) and tokens.word_after(token + 1) != mark:
            tokens.right[token] = True
        else:
            quotes.append((token, mark))
    return _without_final_apostrophes(tokens, quotes, language)


def _without_final_apostrophes(tokens: Joins, quotes: list[tuple[int, str]], language: str) -> list[tuple[int, str]]:
    """As in "the players' union": the mark closes no quotation, and no later one could close it."""
    marks = [token for token, mark in quotes if mark == "'"]
    possible = {token for token in marks if _matches(_MAYBE_FINAL, language, tokens.word_before(token))}
    final = set()
    for first, second in zip(marks[::2], marks[1::2], strict=False):
        if {first, second} <= possible and _are_both_final(tokens, first, second, language):
            final |= {first, second}
    if len(marks) % 2:  # the unpaired mark has only complete pairs before it
        final.update([token for token in marks[::2] if token in possible - final][-1:])
    for token in final:
        tokens.left[token] = True
    return [(token, mark) for token, mark in quotes if token not in final]


def _are_both_final(tokens: Joins, first: int, second: int, language: str) -> bool:
    if all(_matches(_FINAL_IN_PAIRS, language, tokens.word_before(token)) for token in (first, second)):
        return True
    return tokens.word_after(first) in ("and", "or", ",") or (language == "en" and second - first > _MAX_QUOTE_TOKENS)


def _is_open(quotes: list[tuple[int, str]]) -> bool:
    return bool(quotes) and quotes[-1][1] in "‘‚"


def _matches(patterns: dict[str, re.Pattern[str]], language: str, word: str) -> bool:
    return language in patterns and patterns[language].fullmatch(word.lower()) is not None
