"""Which adapter reads a file."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

from mtkit.documents.content import Adapter
from mtkit.documents.languages import Direction
from mtkit.errors import DataError
from mtkit.formats.document import Document

# By format, the class in this package, which is imported only when needed.
_ADAPTERS = {
    "po": "po.Catalogue",
    "xliff": "xliff.XliffFile",
    "srt": "subtitles.SrtFile",
    "vtt": "subtitles.WebVttFile",
    "html": "html.HtmlFile",
    "markdown": "markdown.MarkdownFile",
    "docx": "docx.WordFile",
}


def open_document(document: Document, kind: str, direction: Direction) -> Adapter:
    module, name = _ADAPTERS[kind].split(".")
    with limited_depth(document.name):
        return getattr(import_module(f"mtkit.documents.{module}"), name)(document, direction)


@contextmanager
def limited_depth(name: str) -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise DataError(f"{name}: its markup is nested hundreds deep; check it for unclosed tags") from None
