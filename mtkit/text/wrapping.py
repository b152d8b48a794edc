"""Join lines that were broken only to fit a page."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

import regex

from mtkit.text.scripts import script_of

BROKEN = "word broken over two lines"  # the repair's name
BULLETS = "•◦▪●"
_PAGE_LINES = 500  # lines in which a word's hyphen is looked for
_NEIGHBOUR_LINES = 5  # lines on each side that show the width of the column
_HYPHENS = "-\u2010"
_SOFT_HYPHEN = "\u00ad"
_ITEM = regex.compile(r"[-*–]\s|\(?\d{1,2}[.)]\s+\p{Lu}|\(?[a-z]\)\s")
_WORD_END, _WORD_START = regex.compile(r"(?r)\w{0,60}$"), regex.compile(r"\w{0,60}")
_CJK = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\u3000-\u303f\uff01-\uff65ー]")


def ends_unspaced(text: str) -> bool:
    """Whether it ends in Chinese or Japanese, so that no space comes before the next sentence."""
    return bool(_CJK.match(text[-1:]))


def join(parts: Iterable[str]) -> str:
    """Join sentences with spaces, except after Chinese or Japanese text."""
    return "".join(part if ends_unspaced(part) else part + " " for part in parts if part).rstrip(" ")


def unspaced(text: str) -> bool:
    """Is all of this in a script without spaces, so that a line may break anywhere in it?"""
    return all(_CJK.match(character) or not script_of(character).spaced for character in text)


def hyphen_between(start: str, end: str, page: str) -> str:
    """A broken word keeps its hyphen before a capital or a digit, or if the lower-cased page has it so elsewhere."""
    return "-" if not end[:1].islower() or f"{start}-{end}".lower() in page else ""


def unwrapped(lines: Iterable[str], repaired: Counter[str]) -> Iterator[str]:
    """Paragraphs. One ends at an empty line, before a bullet, or where the next word would have fitted on the line."""
    lines = map(str.strip, lines)
    pieces: list[str] = []
    page: list[str] = []
    while more := list(islice(lines, _PAGE_LINES)):
        done, page = len(page[-_NEIGHBOUR_LINES:]), page[-_NEIGHBOUR_LINES:] + more
        text, widths = " ".join(page).lower(), list(map(len, page))
        for index, line in enumerate(page[done:], done):
            width = max(widths[max(index - _NEIGHBOUR_LINES, 0) : index + _NEIGHBOUR_LINES])
            if pieces and (not line or _ends_paragraph(pieces[-1], line, width)):
                yield "".join(pieces)
                pieces.clear()
            if pieces:
                pieces[-1] = _continued(pieces[-1], line, text, repaired)
            if line:
                pieces.append(line)
    if pieces:
        yield "".join(pieces)


def _is_broken(line: str) -> bool:
    return line[-1] == _SOFT_HYPHEN or (line[-1] in _HYPHENS and _WORD_START.match(line[-2:-1]).end() > 0)


def _ends_paragraph(line: str, following: str, width: int) -> bool:
    if following[0] in BULLETS or (line[-1] in ".:;" and _ITEM.match(following)):
        return True
    if following[0].islower() or _is_broken(line):
        return False
    word = 1 if unspaced(following[0]) else len(following.split(maxsplit=1)[0])
    return len(line) + word < 0.8 * width  # letters differ in width, so full lines differ in length


def _continued(line: str, following: str, page: str, repaired: Counter[str]) -> str:
    """The line, ready to have the following one put straight after it."""
    if not _is_broken(line):
        return line if unspaced(line[-1] + following[0]) else line + " "
    repaired[BROKEN] += 1
    start, end = _WORD_END.search(line[-61:-1])[0], _WORD_START.match(following)[0]
    return line[:-1] + ("" if line[-1] == _SOFT_HYPHEN else hyphen_between(start, end, page))
