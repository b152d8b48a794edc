"""The detokenisation rules of sacremoses, including its quirks."""

import numpy as np

from mtkit.text.tokens.characters import ALPHA, Mask, is_in
from mtkit.text.tokens.joins import CJK, CLOSES, DIGIT, OPENS, QUOTE, Joins


def join_as_moses(tokens: Joins, language: str) -> None:
    cjk = (tokens.first & CJK != 0) & (language != "ko")
    tokens.left |= cjk & tokens.after(tokens.last & CJK != 0)
    tokens.right |= tokens.made_of(OPENS)
    tokens.left |= tokens.made_of(CLOSES)
    if language == "en":
        tokens.left |= clitics(tokens, "'")
    if language in ("fr", "it", "ga"):
        tokens.right |= elisions(tokens, "'") & ~cjk
    if language == "fr":
        tokens.keep_space |= tokens.single("?!:;\\%")
    if language == "cs":
        tokens.left |= _czech_numbers(tokens)
    for quotes in tokens.by_line(tokens.made_of(QUOTE)):
        _alternate(tokens, quotes, language)


def clitics(tokens: Joins, apostrophes: str) -> Mask:
    """Tokens like 's."""
    found = is_in(tokens.initial, apostrophes)
    found[found] = tokens.flags[tokens.starts[found] + 1] & ALPHA != 0
    return found


def elisions(tokens: Joins, apostrophes: str) -> Mask:
    """Tokens like l', before a word."""
    found = is_in(tokens.codes.take(tokens.ends - 1), apostrophes) & tokens.before(tokens.first & ALPHA != 0)
    positions = np.flatnonzero(found)
    found[positions] = tokens.flags[tokens.ends[positions] - 2] & ALPHA != 0
    return found


def _czech_numbers(tokens: Joins) -> Mask:
    """Meant for decimals, this rule looks at the last two tokens of the line instead of the two before."""
    numbers = tokens.made_of(DIGIT)
    line_qualifies = (tokens.single(".,") & tokens.after(numbers))[tokens.ends_line]
    candidates = np.flatnonzero(numbers & tokens.after(~tokens.opens_line))
    found = np.zeros_like(numbers)
    found[candidates] = line_qualifies[tokens.lines_of(candidates)]
    return found


def _alternate(tokens: Joins, quotes: list[tuple[int, str]], language: str) -> None:
    """Each kind of quotation mark opens and closes in turn."""
    counts: dict[str, int] = {}
    for token, text in quotes:
        kind = text if text.strip("„“") else '"'
        if language == "cs" and text in ("„", "“"):
            counts[kind] = int(text == "“")
        opens = counts.setdefault(kind, 0) % 2 == 0
        if opens and language == "en" and text == "'" and tokens.follows_s(token):
            tokens.left[token] = True
        else:
            side = tokens.right if opens else tokens.left
            side[token] = True
            counts[kind] += 1
