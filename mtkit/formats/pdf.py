"""The text of a PDF, with one paragraph on each line. Paragraphs are found from the page layout."""

import re
from collections.abc import Iterator
from contextlib import closing
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

import pypdfium2

from mtkit.formats.document import Document, Skip, Unit
from mtkit.text.wrapping import BROKEN, BULLETS, hyphen_between, unspaced

# PDFium joins a line that ends in a hyphen to the next, and puts one of these in the hyphen's place.
_HYPHEN = "\x02\ufffe"
_BROKEN_WORD = re.compile(rf"\b(\w{{0,60}})[{_HYPHEN}](\w{{0,60}})")
_LINE = re.compile(rf"[^\s][^\r\n{_HYPHEN}]*[{_HYPHEN}]?")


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
            for page in pdf:
                with closing(page), closing(page.get_textpage()) as characters:
                    lines = list(_lines(characters))
                found |= bool(lines)
                yield from _paragraphs(document, lines) if lines else [Skip.PAGE_WITHOUT_TEXT]
    except pypdfium2.PdfiumError as error:
        if "password" in str(error):
            raise document.error("is locked by a password; save an unlocked copy") from None
        raise document.error("is damaged, or is not a PDF; get a new copy") from None
    if not found:
        raise document.error("has no text, only pictures; if it is a scan, run OCR on it first")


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
