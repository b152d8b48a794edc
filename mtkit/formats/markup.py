"""XML read safely in bounded memory, and the text of a segment without its inline codes."""

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from lxml import etree

from mtkit.errors import DataError
from mtkit.formats.document import Document

Element: TypeAlias = etree._Element
XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
# The type of the TMX placeholder that stands for a character which XML forbids; its content is U+XXXX.
CHARACTER = "x-character"

# What these elements hold is the original file's own code, such as <b> or {\i, and not text.
_CODES = {"bpt", "ept", "it", "ph", "ut", "x", "bx", "ex", "sc", "ec"}
_BREAK_TYPES = {"lb", "pb", "cb", "x-lb", "x-br", "x-tab", "xlf:lb", "xlf:pb"}
_BREAK_CODE = re.compile(r'<(?:\w+:)?(?:br|tab)\b|\\(?:line|par|tab|n|t)\b|<mq:ch val="\s|\s+$', re.I)
_CODE_POINT = re.compile(r"(?:U\+)?(10[0-9A-F]{4}|0?[0-9A-F]{1,5})", re.I)
_DECLARED = re.compile(rb"""<\?xml[^>]{0,40} encoding=["']([\w.:-]+)""")
_SPACES = re.compile(" {2,}")


def root_name(document: Document) -> str:
    with _parsing(document, events=("start",)) as events:
        return name(next(events)[1])


def elements(document: Document, *names: str) -> Iterator[Element]:
    """Each element so named, in any namespace, once complete. What came before it is then forgotten."""
    with _parsing(document, tag=[f"{{*}}{wanted}" for wanted in names]) as events:
        for _, element in events:
            yield element
            element.clear()
            while (parent := element.getparent()) is not None:
                while element.getprevious() is not None:
                    del parent[0]
                element = parent


def name(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def text(element: Element | None) -> str:
    """The words of a segment. The spaces left around a dropped code close up."""
    if element is None:
        return ""
    if not len(element):
        return element.text or ""
    words = "".join(_pieces(element))
    if all(_character(child) for child in element):
        return words
    return _SPACES.sub(" ", words).strip(" ")


def _pieces(element: Element) -> Iterator[str]:
    yield element.text or ""
    for child in element:
        if character := _character(child):
            yield character
        elif name(child) in _CODES:
            yield " " if _is_break(child) else ""
        elif not _is_deleted(child):
            yield from _pieces(child)
        yield child.tail or ""


def _character(element: Element) -> str:
    """The character that XLIFF 2's <cp>, or mtkit's TMX placeholder, stands for."""
    code = element.text if element.get("type") == CHARACTER else element.get("hex")
    found = _CODE_POINT.fullmatch(code or "")
    return chr(int(found[1], 16)) if found else ""


def _is_break(code: Element) -> bool:
    """Does this code part two words, as a line break or a tab does?"""
    if any(code.get(key) in _BREAK_TYPES for key in ("type", "ctype", "subType")):
        return True
    return any(_BREAK_CODE.match(form or "") for form in (code.text, code.get("equiv-text"), code.get("equiv")))


def _is_deleted(mark: Element) -> bool:
    """Is this a tracked deletion of Trados or memoQ?"""
    return mark.get("mtype") == "x-sdl-deleted" or mark.get("{MQXliff}tctype") == "del"


@contextmanager
def _parsing(document: Document, **wanted: object) -> Iterator[Iterator[tuple[str, Element]]]:
    with _bytes(document) as stream:
        events = etree.iterparse(
            stream,
            encoding="utf-8" if document.choices.encoding else None,
            resolve_entities="internal",
            load_dtd=False,
            no_network=True,
            huge_tree=True,  # Trados embeds the original file as one text; entity growth is still limited
            remove_comments=True,
            remove_pis=True,
            **wanted,
        )
        try:
            yield events
        except etree.XMLSyntaxError as error:
            raise _explain(document, error, events.error_log.filter_from_errors()) from None


@contextmanager
def _bytes(document: Document) -> Iterator[Any]:
    """XML names its own encoding. If the user names another, Python decodes it, as for every other format."""
    encoding = document.choices.encoding
    if not encoding and (declared := _DECLARED.match(document.head())):
        document.codec(declared[1].decode())
    with document.binary() as stream:
        try:
            yield codecs.EncodedFile(stream, "utf-8", document.codec(encoding)) if encoding else stream
        except UnicodeError:
            raise document.error(f"is not {encoding}; name its true encoding with --encoding") from None


def _explain(document: Document, error: etree.XMLSyntaxError, log: etree._ListErrorLog) -> DataError:
    line, cause = (log[0].line, log[0].message) if log else (error.lineno, error.msg)
    cause = " ".join(cause.split()).rstrip(".")
    if "amplification" in cause or "loop" in cause:
        return document.error("its entities expand without bound, so it is refused; export it again", line)
    if "not defined" in cause and "Entity" in cause:
        return document.error(f"{cause}, and outside entities are never read; put its text in its place", line)
    if "encoding" in cause.lower():
        return document.error(f"{cause}; name the file's true encoding with --encoding", line)
    return document.error(f"not well-formed XML ({cause}); mend it there or export it again", line)
