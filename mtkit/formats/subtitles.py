"""SRT subtitles as plain text: one line a cue."""

import re
from collections.abc import Iterator

import srt

from mtkit.formats.document import Document, Unit, complete

LONGEST_LINE = 1000  # no screen shows more, and the parser's time grows with the square of a line
_STYLE = re.compile(r"</?(?:[bius]|font)(?:\s[^<>]*)?>|\{\\[^{}]*\}|\{/?[biu]\}", re.I)
_BREAK = re.compile(r"<br ?/?>|\\N", re.I)


def read(document: Document) -> Iterator[Unit]:
    document.sides, document.langs = 1, document.choices.langs
    with document.text() as lines:
        text = "".join(_tidy(document, lines))
    try:
        for cue in srt.parse(text):
            words = _STYLE.sub("", _BREAK.sub("\n", cue.content))
            if "-->" in words and re.search(r"\d:\d\d\S{0,9} ?-->", words):
                raise document.error(f"the cue after number {cue.index} has a broken time line; mend it")
            yield complete([" ".join(filter(None, map(str.strip, words.split("\n"))))], 1)
    except OverflowError:
        raise document.error("a cue's time is beyond any calendar; mend it") from None
    except srt.SRTParseError as error:
        found = error.unmatched_content.strip().partition("\n")[0][:40]
        raise document.error(f"{found!r} is not part of an SRT cue; remove or mend it") from None


def _tidy(document: Document, lines: Iterator[str]) -> Iterator[str]:
    """The lines without their padding, and with one blank line where there were several."""
    before = ""
    for number, line in enumerate(map(str.strip, lines), 1):
        if len(line) > LONGEST_LINE:
            raise document.error(f"over {LONGEST_LINE:,} characters, so this is not a subtitle", number)
        if line or before:
            yield line + "\n"
        before = line
