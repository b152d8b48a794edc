"""Translation memories: TMX 1.1 to 1.4 in, TMX 1.4 out."""

import html
import re
from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import quote, unquote

from mtkit.formats import inline, markup
from mtkit.formats.document import Document, Unit
from mtkit.formats.sides import UNKNOWN, Entry, choose_sides, standard_tag
from mtkit.version import __version__

# Extra columns are stored as properties. These cannot hold elements, so forbidden characters are percent-encoded.
_COLUMN = "x-mtkit-column"
_ESCAPED_COLUMN = "x-mtkit-escaped-column"
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def read(document: Document) -> Iterator[Unit]:
    return inline.count_repairs(document, choose_sides(document, lambda: _entries(document)))


def _entries(document: Document) -> Iterator[Entry]:
    default_source = ""
    for unit in markup.elements(document, "header", "tu"):
        if unit.tag.endswith("header"):
            default_source = unit.get("srclang", "")
            continue
        tags, texts, extras = [], [], []
        for child in unit[:]:  # in lxml, a slice is quicker than an iterator
            if child.tag.endswith("tuv"):
                tags.append(child.get(markup.XML_LANG) or child.get("lang") or UNKNOWN)
                texts.append(_segment(child))
            elif child.get("type") == _COLUMN:
                extras.append(inline.text(child))
            elif child.get("type") == _ESCAPED_COLUMN:
                extras.append(unquote(child.text or ""))
        source = unit.get("srclang", default_source)
        yield Entry(tuple(tags), texts, "" if source == "*all*" else source, extras=extras)


def _segment(variant: markup.Element) -> str:
    for child in variant[:]:
        if child.tag.endswith("seg"):
            return inline.text(child)
    return ""


def write(batches: Iterable[Sequence[Sequence[str]]], langs: Sequence[str]) -> Iterator[str]:
    """Yield the text of a TMX file in pieces."""
    from xml.sax.saxutils import quoteattr  # slow to import, and reading does not need it

    yield (
        '<?xml version="1.0" encoding="UTF-8"?>\n<tmx version="1.4">\n'
        f'<header creationtool="mtkit" creationtoolversion="{__version__}" segtype="sentence" o-tmf="mtkit" '
        f'adminlang="en" srclang={quoteattr(standard_tag(langs[0]))} datatype="plaintext"/>\n<body>\n'
    )
    openings = [f"  <tuv xml:lang={quoteattr(standard_tag(lang))}><seg>" for lang in langs]
    for batch in batches:
        yield "".join(piece for record in batch for piece in _unit(record, openings))
    yield "</body>\n</tmx>\n"


def _unit(record: Sequence[str], openings: list[str]) -> Iterator[str]:
    yield "<tu>\n"
    yield from map(_property, record[len(openings) :])
    for opening, side in zip(openings, record, strict=False):
        yield f"{opening}{_FORBIDDEN.sub(_placeholder, _escape(side))}</seg></tuv>\n"
    yield "</tu>\n"


def _escape(text: str) -> str:
    return html.escape(text, quote=False).replace("\r", "&#13;")  # a parser would turn a literal CR into LF


def _placeholder(found: re.Match[str]) -> str:
    return f'<ph type="{inline.CHARACTER}">U+{ord(found[0]):04X}</ph>'


def _property(text: str) -> str:
    if _FORBIDDEN.search(text):
        return f'  <prop type="{_ESCAPED_COLUMN}">{quote(text)}</prop>\n'
    return f'  <prop type="{_COLUMN}">{_escape(text)}</prop>\n'
