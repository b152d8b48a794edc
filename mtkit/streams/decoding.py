"""Bytes to text by the WHATWG Encoding Standard: a BOM names the encoding, and Latin-1 means Windows-1252."""

import codecs
from typing import NamedTuple

import webencodings

from mtkit.errors import DataError, UsageError


class Decoded(NamedTuple):
    text: str  # without the BOM; bytes that cannot be decoded are U+FFFD
    codec: str  # Python's name for the encoding of the whole file


def check_encoding(label: str) -> None:
    _lookup(label)


def decode_head(name: str, head: bytes, label: str | None) -> Decoded:
    """Decode a file's first bytes. A BOM takes precedence over `label`, and the default is UTF-8."""
    requested = _lookup(label or "utf-8")
    if requested.name.startswith("utf-32"):  # the standard has no UTF-32, and would read its BOM as UTF-16
        decoded = Decoded(head.decode(requested.name, "replace"), requested.name)
    else:
        text, encoding = webencodings.decode(head, requested)
        decoded = Decoded(text, encoding.codec_info.name)
    if decoded.codec != "utf-8" and _is_utf8(head, decoded.codec):
        raise DataError(
            f"{name} is UTF-8, and reading it as {label} would garble it; "
            "use --encoding utf-8, and save any other input as UTF-8 too"
        )
    if decoded.codec.startswith("utf-16") and "\u0a00" in decoded.text:  # an LF with its bytes swapped
        raise DataError(f"{name} has the other byte order; name it as --encoding utf-16-be or utf-16-le")
    return decoded


def incremental_decoder(label: str | None) -> codecs.IncrementalDecoder:
    """For text that must be decoded as it arrives."""
    requested = _lookup(label or "utf-8")
    if requested.name.startswith("utf-32"):
        return requested.codec_info.incrementaldecoder()
    return webencodings.IncrementalDecoder(requested, "strict")


def _lookup(label: str) -> webencodings.Encoding:
    """The standard's encoding for this label. Python knows further names, such as latin-1, and further encodings."""
    try:
        encoding = webencodings.lookup(label)
        # These two entries of the standard are for browsers, and decode no real text.
        unusable = ("replacement", "x-user-defined")
        if encoding is None or encoding.name in unusable:
            codec = codecs.lookup(codecs.lookup(label).name.removesuffix("-sig"))
            b"\n\n\n\n".decode(codec.name, "replace")  # refuses codecs that are not for text, such as base64
            encoding = webencodings.lookup(codec.name)
            if encoding is None or encoding.name in unusable:
                encoding = webencodings.Encoding(codec.name, codec)
    except (LookupError, ValueError):
        raise UsageError(f"unknown encoding {label!r}; examples are windows-1252, utf-16, gb18030") from None
    return encoding


def _is_utf8(head: bytes, codec: str) -> bool:
    """Text in another encoding is almost never valid multi-byte UTF-8 by chance."""
    if codec.startswith(("utf-16", "utf-32")):
        if b"\0" in head:
            return False
        if head.isascii():
            return b"\n" in head
    try:
        return not codecs.getincrementaldecoder("utf-8")().decode(head).isascii()
    except UnicodeDecodeError:
        return False
