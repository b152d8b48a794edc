"""SRT subtitles as plain text, with one cue on each line."""

import re
from collections.abc import Iterator

import srt

from mtkit.formats.document import Document, Unit, cells_or_skip

MAX_LINE_LENGTH = 1000  # far more than a screen shows; the parser's time is quadratic in the line length
_STYLE = re.compile(r"</?(?:[bius]|font)(?:\s[^<>]*)?>|\{\\[^{}]*\}|\{/?[biu]\}", re.I)
_BREAK = re.compile(r"<br ?/?>|\\N", re.I)


def read(document: Document) -> Iterator[Unit]:
    document.sides, document.langs = 1, document.choices.langs
    with document.text() as lines:
        text = "".join(_normalize_lines(document, lines))
    try:
        for cue in srt.parse(text):
            words = _STYLE.sub("", _BREAK.sub("\n", cue.content))
            if "-->" in words and re.search(r"\d:\d\d\S{0,9} ?-->", words):
                raise document.error(f"the cue after number {cue.index} has an invalid timestamp line; correct it")
            yield cells_or_skip([" ".join(filter(None, map(str.strip, words.split("\n"))))], 1)
    except OverflowError:
        raise document.error("a timestamp is out of range; correct it") from None
    except srt.SRTParseError as error:
        found = error.unmatched_content.strip().partition("\n")[0][:40]
        raise document.error(f"{found!r} is not part of an SRT cue; remove or correct it") from None


def _normalize_lines(document: Document, lines: Iterator[str]) -> Iterator[str]:
    """The lines without their padding, and with one blank line where there were several."""
    previous = ""
    for number, line in enumerate(map(str.strip, lines), 1):
        if len(line) > MAX_LINE_LENGTH:
            raise document.error(f"over {MAX_LINE_LENGTH:,} characters, so this is not a subtitle", number)
        if line or previous:
            yield line + "\n"
        previous = line
