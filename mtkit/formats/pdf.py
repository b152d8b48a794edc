"""The text of a PDF, with one paragraph on each line. Paragraphs are found from the page layout."""

import re
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from itertools import islice, pairwise
from statistics import median_low
from typing import NamedTuple

import pypdfium2

from mtkit.formats.document import Document, Skip, Unit
from mtkit.text.wrapping import BROKEN, BULLETS, hyphen_between, unspaced

# PDFium joins a line that ends in a hyphen to the next, and puts one of these in the hyphen's place.
_HYPHEN = "\x02\ufffe"
_BROKEN_WORD = re.compile(rf"\b(\w{{0,60}})[{_HYPHEN}](\w{{0,60}})")
_LINE = re.compile(rf"[^\s][^\r\n{_HYPHEN}]*[{_HYPHEN}]?")
_NUMBER = re.compile(r"\d+|^[ivxl]+$")
_LEADER = re.compile(r"(?<![.·…_])(?<![.·…_] )(?:[.·…_] ?){4,}+ *(?:\d{1,4}|[ivxlIVXL]{1,7})$")
_NEIGHBOUR_PAGES = 4  # on each side; odd and even pages often differ
_MAX_MARGIN_LINES = 3


class Line(NamedTuple):
    text: str
    left: float
    right: float
    bottom: float
    height: float


def read(document: Document) -> Iterator[Unit]:
    document.sides, document.langs = 1, document.choices.langs
    found = False
    try:
        with closing(pypdfium2.PdfDocument(document.path)) as pdf:
            for lines, neighbours in _with_neighbours(_pages(pdf)):
                found |= bool(lines)
                heads = _running_heads(lines, neighbours)
                yield from [Skip.RUNNING_HEAD] * len(heads) if lines else [Skip.PAGE_WITHOUT_TEXT]
                yield from _without_leaders(document, [line for line in lines if line not in heads])
    except pypdfium2.PdfiumError as error:
        if "password" in str(error):
            raise document.error("is locked by a password; save an unlocked copy") from None
        raise document.error("is damaged, or is not a PDF; get a new copy") from None
    if not found:
        raise document.error("has no text, only pictures; if it is a scan, run OCR on it first")


def _pages(pdf: pypdfium2.PdfDocument) -> Iterator[list[Line]]:
    for page in pdf:
        with closing(page), closing(page.get_textpage()) as characters:
            lines = list(_lines(characters))
        yield lines


def _with_neighbours(pages: Iterator[list[Line]]) -> Iterator[tuple[list[Line], list[list[Line]]]]:
    """Each page, with the margin lines of the pages near it."""
    before: deque[list[Line]] = deque(maxlen=_NEIGHBOUR_PAGES)
    ahead = deque((page, _margin_lines(page)) for page in islice(pages, _NEIGHBOUR_PAGES))
    while ahead:
        ahead.extend((page, _margin_lines(page)) for page in islice(pages, 1))
        page, margins = ahead.popleft()
        yield page, [*before, *(lines for _, lines in ahead)]
        before.append(margins)


def _margin_lines(page: list[Line]) -> list[Line]:
    """The few lines at the top and at the bottom that a gap separates from the rest."""
    ordered = sorted(page, key=lambda line: line.bottom)
    found: list[Line] = []
    for lines in (ordered, ordered[::-1]):
        steps = enumerate(pairwise(lines[: _MAX_MARGIN_LINES + 1]), 1)
        gaps = [count for count, (one, other) in steps if abs(one.bottom - other.bottom) > 1.5 * one.height]
        found += lines[: min(gaps, default=0)]
    return found


def _running_heads(page: list[Line], neighbours: list[list[Line]]) -> set[Line]:
    """Headers, footers and page numbers: margin lines that other pages have at the same height."""
    heads = set()
    for line in _margin_lines(page):
        text = _NUMBER.sub("0", line.text)
        level = [other for lines in neighbours for other in lines if abs(other.bottom - line.bottom) < 2]
        repeats = sum(_NUMBER.sub("0", other.text) == text for other in level)
        is_heading = line.height > 1.2 * median_low(other.height for other in page)  # such as "Chapter 2"
        if repeats >= (2 if len(neighbours) > 2 else 1) and not is_heading:
            heads.add(line)
    return heads


def _without_leaders(document: Document, lines: list[Line]) -> Iterator[Unit]:
    """An entry in a table of contents ends its paragraph, and loses its row of dots and its page number."""
    start = 0
    for index, line in enumerate(lines):
        if leader := _LEADER.search(line.text):
            document.repaired["contents leader"] += 1
            title = line.text[: leader.start()].rstrip()
            entry = [*lines[start:index], line._replace(text=title)] if title else lines[start:index]
            yield from _paragraphs(document, entry) if entry else []
            start = index + 1
    yield from _paragraphs(document, lines[start:]) if lines[start:] else []


def _lines(characters: pypdfium2.PdfTextPage) -> Iterator[Line]:
    text = characters.get_text_range()
    start = offset = 0  # PDFium counts UTF-16 units, Python whole characters
    for found in _LINE.finditer(text):
        start += _utf16_length(text[offset : found.start()])
        offset = found.start()
        words = found[0].rstrip()
        first, last = (_box(characters, position) for position in (start, start + _utf16_length(words) - 1))
        yield Line(words, min(first[0], last[0]), max(first[2], last[2]), first[1], first[3] - first[1])


def _utf16_length(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def _box(characters: pypdfium2.PdfTextPage, position: int) -> tuple[float, float, float, float]:
    index = pypdfium2.raw.FPDFText_GetCharIndexFromTextIndex(characters, position)
    return characters.get_charbox(max(index, 0), loose=True)


def _paragraphs(document: Document, lines: list[Line]) -> Iterator[Unit]:
    page = " ".join(line.text for line in lines).lower()
    steps = [step for one, other in pairwise(lines) if (step := one.bottom - other.bottom) > one.height / 2]
    spacing = median_low(sorted(steps)[: len(steps) // 2 + 1]) if steps else 0.0

    def rejoin(word: re.Match[str]) -> str:
        document.repaired[BROKEN] += 1
        return word[1] + hyphen_between(word[1], word[2], page) + word[2]

    pieces = [lines[0].text]
    for position, (line, following) in enumerate(pairwise(lines)):
        margin = max(near.right for near in lines[max(position - 2, 0) : position + 4] if near.left <= line.right)
        if line.text[-1] not in _HYPHEN:
            if _ends_paragraph(line, following, spacing, margin):
                yield [_BROKEN_WORD.sub(rejoin, "".join(pieces))]
                pieces.clear()
            elif not unspaced(line.text[-1] + following.text[0]):
                pieces.append(" ")
        pieces.append(following.text)
    yield [_BROKEN_WORD.sub(rejoin, "".join(pieces))]


def _ends_paragraph(line: Line, following: Line, spacing: float, margin: float) -> bool:
    """A paragraph ends before a gap, a bullet or a new font size, or if the next word would fit on the line."""
    step = line.bottom - following.bottom
    if step > min(1.25 * spacing, 2.5 * line.height) or following.text[0] in BULLETS:
        return True
    if following.text[0].islower():
        return False
    if step < -line.height or abs(line.height - following.height) > 0.25 * line.height:
        return True  # the top of the next column, or a heading
    letter_width = (following.right - following.left) / len(following.text)
    word = 1 if unspaced(following.text[:2]) else len(following.text.split()[0])
    return margin - line.right > letter_width * (word + 4)
