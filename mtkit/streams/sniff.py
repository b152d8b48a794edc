"""Name what a file is when it is not the text that it was said to be. Nothing is ever read on a guess."""

import codecs
import re

from mtkit.errors import DataError

HEAD_BYTES = 1 << 16

_WIDE = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
_ARCHIVES = {b"\x1f\x8b": "gz", b"\xfd7zXZ\0": "xz", b"BZh91AY&SY": "bz2", b"\x28\xb5\x2f\xfd": "zst"}
_CONTAINERS = {b"%PDF-": "PDF", b"PAR1\x15": "Parquet", b"PK\x03\x04": "XLSX or ZIP"}
_FORMATS = {
    "TMX": r"\A<[?!t][^\t\n]*\n?(?s:.){0,2000}?<tmx\b|\A<tmx\b",
    "XLIFF": r"\A<[?!][^\t\n]*\n?(?s:.){0,2000}?<xliff\b|\A<xliff\b",
    "WMT SGML": r"\A<(?:ref|src|tst)set\b",
    "XML": r"\A<\?xml [^\t\n]*(?:\n|\Z)|\A<dataset\b[^\t\n]*\n",
    "PO": r'(?m)^msgid "[^\n]*\n(?:"[^\n]*\n)*msg(?:str|id_plural) "',
    "SRT": r"\A\d+\s*\n\d\d:\d\d:\d\d[,.]\d+ --> ",
    "JSON Lines": r'\A\{\s*"[^"\t\n]+"\s*:[^\t\n]*\}\s*(?:\n\{|\Z)',
}


def check(name: str, head: bytes, encoding: str | None) -> str:
    """Refuse a file by its first bytes, or give the codec that reads it as the user says."""
    for magic, suffix in _ARCHIVES.items():
        if head.startswith(magic):
            raise DataError(f"{name} is compressed; unpack it, or give it as a file whose name ends in .{suffix}")
    for magic, kind in _CONTAINERS.items():
        if head.startswith(magic):
            raise _needs_convert(name, kind)
    codec = codecs.lookup(encoding or "utf-8").name.removesuffix("-sig")
    wide = wide_codec(head)
    text = head.decode(wide or codec.removesuffix("-32").replace("utf-16", "utf-8"), "replace")
    _check_format(name, text.lstrip("\ufeff \r\n"))
    if wide:
        if not wide.startswith(codec):
            raise DataError(f"{name} looks like {wide[:6].upper()}; add --encoding {wide}")
        return wide
    if codec in ("utf-16", "utf-32") and head:
        raise DataError(f"{name} does not look like {codec.upper()}; change or remove --encoding")
    if b"\0" in head and text.count("\ufffd") > len(text) / 10:
        raise DataError(f"{name} is binary, not text; check the file name, or name its encoding with --encoding")
    if codec != "utf-8" and plainly_utf8(head, codec):
        raise DataError(f"{name} is UTF-8, and reading it as {encoding} would garble it; remove --encoding")
    return codec


def check_only_line(name: str, line: bytes) -> None:
    if b"\r" in line.rstrip(b"\r"):
        raise DataError(_cr_only(name))


def endless_line(name: str, number: int, start: bytes, limit: int) -> str:
    """The message for a line past the limit."""
    problem = f"{name}, line {number}: longer than the limit of {limit >> 20} MB"
    if b"\r" in start:
        return f"{problem}; {_cr_only('it')}"
    if b"\0" in start:
        return f"{problem}; the file is probably binary, so check its name"
    return f"{problem}; line breaks are probably missing, so write one record a line"


def _cr_only(name: str) -> str:
    return f"{name} has CR alone for line ends; turn them into LF with: tr '\\r' '\\n'"


def wide_codec(head: bytes) -> str | None:
    """UTF-16 or UTF-32, by the BOM or by its zero bytes."""
    marked = (codec for codec in _WIDE if head.startswith("\ufeff".encode(codec)))
    unmarked = (codec for codec in _WIDE if b"\0" in head and _explains_zeros(head, codec))
    return next(marked, None) or next(unmarked, None)


def _explains_zeros(head: bytes, codec: str) -> bool:
    """Read this way, is it sound text whose ASCII characters, if only its line ends, account for the zero bytes?"""
    text = head.decode(codec, "replace")
    plain = sum(map(text.count, map(chr, range(9, 128))))
    sound = text.count("\ufffd") + text.count("\0") <= 1 + len(text) // 1000
    lined = plain > len(text) / 2 or text.count("\n") > head.count(b"\n") / 4 > 0
    return sound and lined and plain > 1 and ("32" in codec or plain > 0.8 * head.count(0))


def plainly_utf8(head: bytes, codec: str) -> bool:
    """Other encodings all but never give valid multi-byte UTF-8 by chance."""
    if head.isascii():
        return codec.startswith(("utf-16", "utf-32")) and b"\n" in head and b"\0" not in head
    try:
        return not codecs.getincrementaldecoder("utf-8")().decode(head).isascii()
    except UnicodeDecodeError:
        return False


def _check_format(name: str, text: str) -> None:
    for kind, pattern in _FORMATS.items():
        if re.search(pattern, text[:8000]):
            raise _needs_convert(name, kind)
    if re.search(r"\.csv(\.\w{2,3})?$", name.lower()) and "\t" not in text and re.search("[,;]", text):
        raise _needs_convert(name, "CSV")


def _needs_convert(name: str, kind: str) -> DataError:
    return DataError(f"{name} is {kind}, not lines of text; turn it into records first with `mtkit convert`")
