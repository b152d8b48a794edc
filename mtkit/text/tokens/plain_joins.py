"""The default detokenisation rules, which restore each language's usual spacing."""

import numpy as np

from mtkit.text.tokens.apostrophes import join_apostrophes
from mtkit.text.tokens.characters import ALPHA, Mask
from mtkit.text.tokens.joins import CJK, CLOSES, CURRENCY, DIGIT, LINKS, LOWER, OPENS, QUOTE, UPPER, Joins
from mtkit.text.tokens.moses_joins import clitics, elisions
from mtkit.text.tokens.protected import ProtectedMatches
from mtkit.text.tokens.tokenizer import ELIDING

_UNSPACED = ("zh", "ja", "yue")
_SPACE_BEFORE_PERCENT = ("fr", "de", "es", "cs", "sk", "sv", "fi", "nb", "no", "da")
_OPENING_RIGHT_MARKS = {"sv": "”»", "fi": "”»", "da": "»›", "de": "»›", "hu": "»", "sl": "»", "hr": "»"}
_CLOSED_BY = {"„": '“”"', "“": '”“"', "”": "”", '"': '"”', "«": "»", "»": "«»", "‹": "›", "›": "‹"}
_CLOSED_BY |= {"‚": "‘’'", "‘": "’'", "'": "'’", "’": "’'"}


def join_default(tokens: Joins, language: str, protected: ProtectedMatches) -> None:
    tokens.right |= tokens.made_of(OPENS)
    tokens.left |= tokens.made_of(CLOSES)
    links = tokens.made_of(LINKS) | _links_in_context(tokens)
    if language in _UNSPACED:
        links |= tokens.single("“”‘’—…")
        tokens.left |= (tokens.first & CJK != 0) & tokens.after(tokens.last & CJK != 0)
    _join_numbers(tokens, language)
    _join_name_suffixes(tokens)
    if language == "en":
        tokens.left |= clitics(tokens, "'’")
    if language in ELIDING:
        tokens.right |= elisions(tokens, "'’")
    if language == "fr":
        tokens.keep_space |= tokens.single("?!:;") & ~links & ~tokens.after(tokens.single("?!(["))
    tokens.left |= links
    tokens.right |= links
    _join_quotes(tokens, language)
    _join_tags(tokens, protected)
    # (EU)-Staaten, "Brexit"-Deal
    suffixes = (tokens.initial == ord("-")) & (tokens.last & ALPHA != 0)
    tokens.left |= suffixes & tokens.after(tokens.left & (tokens.single(")%") | (tokens.last & QUOTE != 0)))


def _links_in_context(tokens: Joins) -> Mask:
    """Marks that are joined on both sides only between certain tokens: 10:30, 1914–18, R&D."""
    numbers = tokens.first & tokens.last & DIGIT != 0
    between_numbers = tokens.after(numbers) & tokens.before(numbers)
    # The minutes may have a suffix, as in 2:0-Sieg or 10:30am.
    third = tokens.flags.take(tokens.starts + 2, mode="clip")
    minutes = (tokens.first & DIGIT != 0) & ((tokens.lengths <= 2) | (third & (DIGIT | CLOSES) == 0))
    times = tokens.single(":") & tokens.after(numbers & (tokens.lengths <= 2)) & tokens.before(minutes)
    initials = (tokens.first & tokens.last & UPPER != 0) & (tokens.lengths <= 2)
    names = tokens.single("&") & tokens.after(initials) & tokens.before(initials)
    return names | times | (between_numbers & tokens.single("–"))


def _join_name_suffixes(tokens: Joins) -> None:
    """C++ and C#."""
    plus = tokens.single("+")
    tokens.left |= (plus & tokens.before(plus) & tokens.after(tokens.last & ALPHA != 0)) | (plus & tokens.after(plus))
    tokens.left |= tokens.single("#") & tokens.after(tokens.single("CF"))


def _join_numbers(tokens: Joins, language: str) -> None:
    after_number, before_number = tokens.after(tokens.last & DIGIT != 0), tokens.before(tokens.first & DIGIT != 0)
    currency = tokens.made_of(CURRENCY)
    tokens.right |= currency & before_number & (~after_number | (language == "en"))
    tokens.left |= tokens.single("°") & tokens.after(tokens.single("nN") | (tokens.last & DIGIT != 0))
    tokens.left |= tokens.single("½¼¾") & after_number
    if language in _SPACE_BEFORE_PERCENT:
        tokens.keep_space |= tokens.single("%") & after_number


def _join_quotes(tokens: Joins, language: str) -> None:
    marks = (tokens.first & QUOTE != 0) & (tokens.lengths == 1)
    if language == "fr":
        marks &= ~tokens.single("«»‹›")  # these keep their spaces
    if not marks.any():
        return
    closers = "".join(set("”»›’") - set(_OPENING_RIGHT_MARKS.get(language, "")))
    if language in ("de", "cs", "sk"):
        closers += "‘"
    # A quotation may have begun in an earlier line. Its closing mark has no word after it, or a lower-case one.
    ending = tokens.ends_line | tokens.before(tokens.single(",.;:?!)"))
    lower = tokens.first & LOWER != 0
    likely_end = tokens.after(tokens.single(",.?!")) & tokens.before(lower)
    for line_marks in tokens.by_line(marks):
        quotes = join_apostrophes(tokens, line_marks, language)
        expected = ["", ""]  # two sentinels, then the closing marks of each open quotation
        for token, mark in quotes:
            if mark in expected[-1]:
                depth = 1
            elif mark in expected[-2]:
                depth = 2
            else:
                depth = 0
            if depth:
                del expected[-depth:]
            closes = depth or mark in closers or ending[token]
            if not closes and len(quotes) % 2:  # one mark in this line is unpaired
                closes = token == quotes[0][0] and mark in "\"'“”" and likely_end[token]
            if closes and not tokens.opens_line[token]:
                tokens.left[token] = True
            else:
                tokens.right[token] = True
                expected.append(_CLOSED_BY[mark])


def _join_tags(tokens: Joins, protected: ProtectedMatches) -> None:
    """Join a paired tag that is a separate token to the text that it encloses."""
    for spans, side in [(protected.opening, tokens.right), (protected.closing, tokens.left)]:
        if spans:
            starts, ends = np.array(spans)[:, 0], np.array(spans)[:, 1]
            found = np.searchsorted(tokens.starts, starts, "right") - 1
            side[found[(tokens.starts[found] == starts) & (tokens.ends[found] == ends)]] = True
