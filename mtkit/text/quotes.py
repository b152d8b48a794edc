"""Find the style of a text's quotation marks, and rewrite other text in that style."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import regex

MIN_QUOTATIONS = 20  # fewer do not show a style
MIN_STYLE_SHARE = 0.9

_PAIRS = ('""', "''", "“”", "‘’", "„“", "„”", "””", "«»", "»«", "「」")
_APOSTROPHES = "'’"
_MARKS = "".join(sorted(set("".join(_PAIRS) + "『』‹›")))  # the last four are inner marks
_INSIDE_WORD = rf"(?<=\w)[{_APOSTROPHES}](?=\w)"


def _pattern(opening: str, closing: str) -> str:
    """Its groups are the opening mark, the quoted text and the closing mark."""
    quoted = rf"((?!\s)(?:[^{_MARKS}]|{_INSIDE_WORD})+?(?<!\s))"
    if opening == "«":
        return rf"(«\s?){quoted}(\s?»)"
    # Only its position shows what one of the next marks is. A single letter is no quotation, as in rock 'n' roll.
    if closing in _APOSTROPHES:
        return rf"(?<![^\s(\[–—-])({opening})(?!.{closing}){quoted}({closing})(?!\w)"
    if opening == closing:
        return rf"(?<![^\s(\[–—{_APOSTROPHES}-])({opening}){quoted}({closing})"
    return rf"({opening}){quoted}({closing})"


_QUOTATION = regex.compile(f"(?|{'|'.join(_pattern(pair[0], pair[1]) for pair in _PAIRS)})")
# It starts with a character class, which `re` scans for quickly.
_MARK = re.compile(rf"[{_MARKS}](?!(?<=\w[{_APOSTROPHES}])\w)")
_CODE = re.compile(r"[=<>{}`\\]|\w[(\[]['\"]|['\"]\$|»«")  # its quotation marks are syntax


class QuoteStyle(NamedTuple):
    """Each mark includes any space on its inner side, as French has."""

    opening: str
    closing: str

    def apply(self, text: str) -> str:
        if not has_plain_quotations(text):
            return text
        return _QUOTATION.sub(lambda match: self.opening + match[2] + self.closing, text)


def dominant_style(texts: Iterable[str]) -> QuoteStyle | None:
    """The style that nearly all quotations have, if there is one."""
    quotations = (match for text in filter(has_plain_quotations, texts) for match in _QUOTATION.finditer(text))
    counts = Counter(QuoteStyle(match[1], match[3]) for match in quotations)
    if not counts:
        return None
    style = counts.most_common(1)[0][0]
    # Kinds of space look the same, and so are often mixed.
    same_marks = sum(count for other, count in counts.items() if _without_spaces(other) == _without_spaces(style))
    return style if same_marks >= max(MIN_QUOTATIONS, MIN_STYLE_SHARE * counts.total()) else None


def _without_spaces(style: QuoteStyle) -> str:
    return style.opening.strip() + style.closing.strip()


def has_plain_quotations(text: str) -> bool:
    """Are there quotation marks, all in pairs, none nested, and none in code?"""
    return bool(_MARK.search(text)) and not _CODE.search(text) and not _MARK.search(_QUOTATION.sub("x", text))
