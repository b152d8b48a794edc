"""A streaming XML reader that loads no external entities."""

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from lxml import etree

from mtkit.errors import DataError
from mtkit.formats.document import Document
from mtkit.formats.xml_repairs import MarkingReader

Element: TypeAlias = etree._Element
XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
_DECLARED = re.compile(rb"""<\?xml[^>]{0,40} encoding=["']([\w.:-]+)""")
# XML 1.0, appendix F: the first bytes show an encoding in which the declaration itself is not ASCII.
_WIDE = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")


def root_name(document: Document) -> str:
    with _parsing(document, events=("start",)) as events:
        return name(next(events)[1])


def elements(document: Document, *names: str) -> Iterator[Element]:
    """Yield each complete element with one of these names, in any namespace. Earlier elements are then freed."""
    with _parsing(document, tag=[f"{{*}}{wanted}" for wanted in names]) as events:
        for _, element in events:
            yield element
            element.clear()
            while (parent := element.getparent()) is not None:
                while element.getprevious() is not None:
                    del parent[0]
                element = parent


def parse(document: Document) -> etree._ElementTree:
    """The whole file, with its comments and CDATA sections, so that it can be written again."""
    with _parsing(document, keep_all=True, events=()) as events:
        for _ in events:
            pass
        return events.root.getroottree()


def name(element: Element) -> str:
    return element.tag.rpartition("}")[2]


@contextmanager
def _parsing(document: Document, keep_all: bool = False, **wanted: object) -> Iterator[etree.iterparse]:
    with _utf8_stream(document) as stream:
        events = etree.iterparse(
            stream,
            encoding="utf-8",
            resolve_entities="internal",
            load_dtd=False,
            no_network=True,
            huge_tree=True,  # Trados embeds the original file as one text; entity growth is still limited
            remove_comments=not keep_all,
            remove_pis=not keep_all,
            strip_cdata=not keep_all,
            **wanted,
        )
        try:
            yield events
        except etree.XMLSyntaxError as error:
            raise _syntax_error(document, error, events.error_log.filter_from_errors()) from None


@contextmanager
def _utf8_stream(document: Document) -> Iterator[Any]:
    """The file as UTF-8. XML names its own encoding, unless the user names another."""
    head = document.head()
    codec = document.codec(document.choices.encoding or _declared_encoding(head))
    declares_entities = "<!ENTITY" in head.decode(codec, "replace")
    with document.binary() as stream:
        try:
            data: Any = stream if codec.startswith("utf-8") else codecs.EncodedFile(stream, "utf-8", codec)
            yield MarkingReader(data, declares_entities)
        except UnicodeError:
            raise document.error(f"is not {codec}; name its true encoding with --encoding") from None


def _declared_encoding(head: bytes) -> str:
    for codec in _WIDE:
        if head.startswith(("\ufeff".encode(codec), "<".encode(codec))):
            return codec
    declared = _DECLARED.match(head)
    return declared[1].decode() if declared else "utf-8"


def _syntax_error(document: Document, error: etree.XMLSyntaxError, log: etree._ListErrorLog) -> DataError:
    line, cause = (log[0].line, log[0].message) if log else (error.lineno, error.msg)
    cause = " ".join(cause.split()).rstrip(".")
    if "amplification" in cause or "loop" in cause:
        return document.error("its entities expand without bound, so it is refused; export it again", line)
    if "not defined" in cause and "Entity" in cause:
        return document.error(f"{cause}, and external entities are never read; replace it with its text", line)
    if "encoding" in cause.lower():
        return document.error(f"{cause}; name the file's true encoding with --encoding", line)
    return document.error(f"not well-formed XML ({cause}); correct this line or export the file again", line)
