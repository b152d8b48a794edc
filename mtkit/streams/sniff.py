"""Detect files that are not plain text, for a clear error. The format is never guessed in order to read it."""

import re

from mtkit.errors import DataError
from mtkit.streams.decoding import decode_head

HEAD_BYTES = 1 << 16
_MAX_STRAY_CRS = 20  # in a first line that other lines follow
_MAX_STRAY_CRS_IN_ONLY_LINE = 2

_ARCHIVES = {b"\x1f\x8b": "gz", b"\xfd7zXZ\0": "xz", b"BZh91AY&SY": "bz2", b"\x28\xb5\x2f\xfd": "zst"}
_CONTAINERS = {b"%PDF-": "PDF", b"PAR1\x15": "Parquet", b"PK\x03\x04": "XLSX or ZIP", b"\xde\x12\x04\x95": "MO"}
_FORMATS = {
    "TMX": r"\A<[?!t][^\t\n]*\n?(?s:.){0,2000}?<tmx\b|\A<tmx\b",
    "XLIFF": r"\A<[?!][^\t\n]*\n?(?s:.){0,2000}?<xliff\b|\A<xliff\b",
    "WMT SGML": r"\A<(?:ref|src|tst)set\b",
    "XML": r"\A<\?xml [^\t\n]*(?:\n|\Z)|\A<dataset\b[^\t\n]*\n",
    "PO": r'(?m)^msgid "[^\n]*\n(?:"[^\n]*\n)*msg(?:str|id_plural) "',
    "SRT": r"\A\d+\s*\n\d\d:\d\d:\d\d[,.]\d+ --> ",
    "JSON Lines": r'\A\{\s*"[^"\t\n]+"\s*:[^\t\n]*\}\s*(?:\n\{|\Z)',
}


class NotTextError(DataError):
    """The file is binary, or in a format that is not lines of text."""


def check(name: str, head: bytes, encoding: str | None) -> str:
    """Check a file's first bytes, and return the name of the codec to read it with."""
    for magic, suffix in _ARCHIVES.items():
        if head.startswith(magic):
            raise NotTextError(f"{name} is compressed; unpack it, or give it as a file whose name ends in .{suffix}")
    for magic, kind in _CONTAINERS.items():
        if head.startswith(magic):
            raise _needs_convert(name, kind)
    text, codec = decode_head(name, head, encoding)
    check_zero_bytes(name, text)
    _check_format(name, text.lstrip("\ufeff \r\n"))
    return codec


def check_zero_bytes(name: str, text: str) -> None:
    """A stray zero byte is only a control character, but many of them mean that this is not text."""
    zeros = text.count("\0")
    if not zeros:
        return
    at_line_ends = text.count("\0\n") + text.count("\n\0")
    throughout = zeros > len(text) / 4 or at_line_ends > text.count("\n") / 4
    if (zeros > 1 and throughout) or text.count("\ufffd") > len(text) / 10:
        raise NotTextError(
            f"{name} has zero bytes, so it is binary, UTF-32, or UTF-16 without a BOM; "
            "check the file name, or give the encoding, as in --encoding utf-16-le"
        )


def has_cr_line_ends(head: bytes) -> bool:
    """Excel for the Mac ends lines with CR alone. An editor may have added an LF at the end of such a file."""
    first_line, line_end, rest = head[:HEAD_BYTES].partition(b"\n")
    count = first_line.rstrip(b"\r").count(b"\r")
    if not line_end:
        return count > 0
    return count > (_MAX_STRAY_CRS if rest else _MAX_STRAY_CRS_IN_ONLY_LINE)


def mixed_line_ends_message(name: str) -> str:
    return f"{name} has both CR alone and LF for line ends; convert CR to LF with: tr '\\r' '\\n'"


def long_line_message(name: str, number: int, start: bytes, limit: int) -> str:
    """The message for a line that is too long."""
    problem = f"{name}, line {number}: longer than the limit of {limit >> 20} MB"
    if b"\r" in start:
        return f"{problem}; {mixed_line_ends_message('it')}"
    if b"\0" in start:
        return f"{problem}; the file is probably binary, so check its name"
    return f"{problem}; line breaks are probably missing, so write one record a line"


def _check_format(name: str, text: str) -> None:
    for kind, pattern in _FORMATS.items():
        if re.search(pattern, text[:8000]):
            raise _needs_convert(name, kind)
    if re.search(r"\.csv(\.\w{2,3})?$", name.lower()) and "\t" not in text and re.search("[,;]", text):
        raise _needs_convert(name, "CSV")


def _needs_convert(name: str, kind: str) -> DataError:
    return NotTextError(f"{name} is {kind}, not lines of text; convert it to TSV first with `mtkit convert`")
