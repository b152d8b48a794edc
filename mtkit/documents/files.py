"""The size limits of documents, and their text, with what is needed to write it as it was stored."""

import re
from dataclasses import dataclass

from mtkit.formats.document import Document

MAX_TEXT_BYTES = 32 << 20  # of a PO, subtitle, HTML or Markdown file
MAX_XML_BYTES = 128 << 20  # of an XLIFF file, or of all the XML that is read from a Word file

_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


def check_size(document: Document, limit: int) -> None:
    size = 0
    with document.binary() as stream:  # it may be compressed
        while block := stream.read(1 << 20):
            size += len(block)
            if size > limit:
                raise document.error(f"is larger than the limit of {limit >> 20} MB; split it into several files")


@dataclass(frozen=True)
class TextFile:
    text: str  # with its own line ends, and without a BOM
    codec: str
    has_bom: bool

    @classmethod
    def read(cls, document: Document, declared_encoding: str | None = None) -> "TextFile":
        check_size(document, MAX_TEXT_BYTES)
        codec = document.codec(document.choices.encoding or declared_encoding or "utf-8")
        with document.text(declared_encoding, newline="") as lines:
            text = "".join(lines)
        return cls(text, codec, document.head().decode(codec, "replace").startswith("\ufeff"))

    @property
    def lines(self) -> list[str]:
        """With their line ends. Unlike `str.splitlines`, only CR and LF end a line."""
        return _LINE.findall(self.text)

    @property
    def newline(self) -> str:
        found = re.search(r"\r\n?|\n", self.text)
        return found[0] if found else "\n"

    @property
    def is_unicode(self) -> bool:
        return self.codec.startswith("utf")

    def encode(self, text: str) -> bytes:
        """In the file's own encoding if that is Unicode. A code page may lack the target's letters, so it is UTF-8."""
        return (("\ufeff" if self.has_bom else "") + text).encode(self.codec if self.is_unicode else "utf-8")
