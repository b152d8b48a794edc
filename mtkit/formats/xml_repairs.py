"""Characters and references that XML forbids but that tools export, such as &#xB;, &nbsp; or a bare ampersand.

One of them would make the parser refuse the whole file. So each is escaped with a marker before parsing, and
`resolve` turns it into text afterwards.
"""

import re
from html.entities import html5
from typing import IO

REPAIRED = "invalid XML character or reference"

_MARKER = "\ufdd0"  # a noncharacter, which Unicode sets aside for use inside programs
_MARKER_REFERENCE = "&#xFDD0;"
_MAX_REFERENCE_LENGTH = 64
_REFERENCE = r"#[0-9]{1,10};|#[xX][0-9a-fA-F]{1,8};|[A-Za-z_:][A-Za-z0-9_:.-]{0,60};"
_AMPERSAND = re.compile(rf"&(?!(?:lt|gt|amp|quot|apos);)({_REFERENCE})?".encode())
_CONTROLS = bytes([*range(1, 9), 11, 12, *range(14, 32)])  # a zero byte means a damaged file, and stays an error
_FORBIDDEN = re.compile(b"[" + _CONTROLS + rb"]|\xef\xbf[\xbe\xbf]|" + _MARKER.encode())
_MARKED = re.compile(f"{_MARKER}({_REFERENCE})?")


class MarkingReader:
    """A UTF-8 stream for the parser, with invalid input escaped. If a file declares entities, named references stay."""

    def __init__(self, stream: IO[bytes], declares_entities: bool) -> None:
        self._stream, self._declares_entities = stream, declares_entities
        self._pending = b""

    def read(self, size: int) -> bytes:
        data = self._pending + self._stream.read(size)
        self._pending = b""
        # A reference or a character may continue in the next block.
        while (start := max(data.rfind(first, -_MAX_REFERENCE_LENGTH) for first in (b"&", b"\xef"))) >= 0:
            if start > 0:
                data, self._pending = data[:start], data[start:]
                break
            if not (more := self._stream.read(size)):
                break
            data += more
        data = _AMPERSAND.sub(self._mark_reference, data)
        if len(data.translate(None, _CONTROLS)) < len(data) or b"\xef" in data:
            data = _FORBIDDEN.sub(lambda found: f"{_MARKER}#{ord(found[0].decode())};".encode(), data)
        return data

    def _mark_reference(self, found: re.Match[bytes]) -> bytes:
        reference = (found[1] or b"").decode(errors="replace")
        if reference.startswith("#"):
            point = _code_point(reference)
            valid = _is_allowed(point) and point != ord(_MARKER) and reference[1] != "X"
        else:  # an unknown name is left for the parser to report
            valid = self._declares_entities or (bool(reference) and reference not in html5)
        return found[0] if valid else _MARKER_REFERENCE.encode() + found[0][1:]


def resolve(text: str, repairs: set[str]) -> str:
    """The parsed text without markers. Half of a surrogate pair stays, so that its record is dropped."""
    text = text.replace(_MARKER_REFERENCE, "&")  # within CDATA, the ampersand was already plain text
    if _MARKER not in text:
        return text
    repairs.add(REPAIRED)
    text = _MARKED.sub(_replacement, text)
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")  # joins surrogate pairs


def unmark(data: bytes) -> bytes:
    """A parsed and serialised file, with the references that it had at first."""
    return data.replace(_MARKER_REFERENCE.encode(), b"&").replace(_MARKER.encode(), b"&")


def _replacement(found: re.Match[str]) -> str:
    reference = found[1] or ""
    if not reference.startswith("#"):
        return html5.get(reference, "&" + reference)
    point = _code_point(reference)
    if point > 0x10FFFF:
        return "\ud800"
    if _is_allowed(point) or 0xD800 <= point <= 0xDFFF:
        return chr(point)
    if point == 0x1E:  # Word's non-breaking hyphen; U+001F is its optional one
        return "-"
    return " " if chr(point).isspace() and point != 0x1F else ""


def _code_point(reference: str) -> int:
    return int(reference[2:-1], 16) if reference[1] in "xX" else int(reference[1:-1])


def _is_allowed(point: int) -> bool:
    return point in (9, 10, 13) or 0x20 <= point < 0xD800 or 0xE000 <= point < 0xFFFE or 0xFFFF < point <= 0x10FFFF
