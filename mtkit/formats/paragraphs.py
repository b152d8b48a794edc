"""HTML, Markdown, Word and WebVTT files as plain text: the paragraphs that `translate` would translate."""

import re
from collections.abc import Iterator
from functools import partial

from mtkit.documents.content import has_letters, plain_text
from mtkit.documents.languages import Direction
from mtkit.documents.opening import open_document
from mtkit.formats.document import Document, Unit


def _read(kind: str, document: Document) -> Iterator[Unit]:
    document.sides, document.langs = 1, document.choices.langs
    for segment in open_document(document, kind, Direction(*document.langs)).segments:
        if has_letters(segment.content) and not segment.is_copy:
            yield [re.sub(r"[ \t\r\n\f]+", " ", plain_text(segment.content)).strip()]


read_html = partial(_read, "html")
read_markdown = partial(_read, "markdown")
read_docx = partial(_read, "docx")
read_vtt = partial(_read, "vtt")
