"""The text of a TMX or XLIFF segment. Placeholders such as {0} stay; formatting codes are removed and counted."""

import html
import re
from collections.abc import Iterator, Mapping

from mtkit.formats import xml_repairs
from mtkit.formats.document import Document, Skip, Unit
from mtkit.formats.markup import Element, name

# The type of the TMX placeholder for a character that XML forbids. Its content is U+XXXX.
CHARACTER = "x-character"
MARKUP_REMOVED = "inline markup removed"

# These elements represent native code of the original file. A standalone one may be a variable.
_STANDALONE = {"ph", "x", "ut"}
_PAIRED = {"bpt", "ept", "it", "bx", "ex", "sc", "ec"}
_ANNOTATIONS = {"mrk", "sm", "em"}  # the translation tool's notes, which the original never had

_BREAK_TYPES = {"lb", "pb", "cb", "x-lb", "x-br", "x-tab", "xlf:lb", "xlf:pb"}
_BREAK_CODE = re.compile(
    r"</?(?:\w+:)?(?:br|hr|tab|p|div|li|tr|td|th|h[1-6])(?![\w:-])|\\(?:line|par|tab)\b|\A(?:\s|\\[nrt])+\Z", re.I
)
_TAG = re.compile(r"<[A-Za-z/!?][^<>]*>?")
_FORMATTING = re.compile(r"\A[{}]?\\[A-Za-z*]|\A\[/?(?:[bius]|url|img|color|size)\b|\A[{}*_`]+\Z")  # RTF, BBCode
_MEMOQ_VALUE = re.compile(r'<mq:(?:rxt|ch)\b[^<>]*?\sval="([^"]*)"')
_VARIABLE = re.compile(r"xlf:var|(?:x-)?var(?:iable)?|(?:INTERPOLATION|PH|ICU)(?:_\d+)?")  # a type, or Angular's id
_CODE_POINT = re.compile(r"(?:U\+)?(10[0-9A-F]{4}|0?[0-9A-F]{1,5})", re.I)
_SPACES = re.compile(" {2,}")


class _Repaired(str):
    """Text that carries the names of its repairs, so that only the text that is written is counted."""

    repairs: set[str]


def text(element: Element | None, codes: Mapping[str, str] | None = None) -> str:
    """`codes` holds, by id, the original code that the file stores outside the segment."""
    if element is None:
        return ""
    repairs: set[str] = set()
    words = "".join(_pieces(element, codes or {}, repairs)) if len(element) else element.text or ""
    if repairs:
        words = _SPACES.sub(" ", words).strip(" ")
    words = xml_repairs.resolve(words, repairs)
    if not repairs:
        return words
    repaired = _Repaired(words)
    repaired.repairs = repairs
    return repaired


def count_repairs(document: Document, units: Iterator[Unit]) -> Iterator[Unit]:
    """Count each kind of repair that `text` made, once for each record."""
    for unit in units:
        if not isinstance(unit, Skip) and _Repaired in map(type, unit):
            document.repaired.update({kind for cell in unit if isinstance(cell, _Repaired) for kind in cell.repairs})
            unit = list(map(str, unit))
        yield unit


def _pieces(element: Element, codes: Mapping[str, str], repairs: set[str]) -> Iterator[str]:
    yield element.text or ""
    for child in element:
        kind = name(child)
        if character := _character(child):
            yield character
        elif kind in _STANDALONE or kind in _PAIRED:
            code = original_code(child, codes)
            if is_break(child, code):
                repairs.add(MARKUP_REMOVED)
                yield " "
            elif kind in _STANDALONE and (placeholder := _placeholder(child, code)):
                yield placeholder
            else:
                repairs.add(MARKUP_REMOVED)
        elif is_deleted(child):
            repairs.add(MARKUP_REMOVED)
        else:
            if kind not in _ANNOTATIONS:
                repairs.add(MARKUP_REMOVED)
            edge = " " if _BREAK_CODE.search(codes.get(child.get("dataRefStart", ""), "")) else ""
            yield edge
            yield from _pieces(child, codes, repairs)
            yield edge
        yield child.tail or ""


def _character(element: Element) -> str:
    """The character that XLIFF 2's <cp>, or mtkit's TMX placeholder, represents."""
    code = element.text if element.get("type") == CHARACTER else element.get("hex")
    found = _CODE_POINT.fullmatch(code or "")
    return chr(int(found[1], 16)) if found else ""


def original_code(element: Element, codes: Mapping[str, str]) -> str:
    """The native code of an element, without any sub-flow. It is empty if the file does not store it."""
    code = (element.text or "") + "".join(child.tail or "" for child in element)
    if value := _MEMOQ_VALUE.match(code):
        return html.unescape(value[1])
    stored = codes.get(element.get("dataRef") or element.get("id", ""))
    return code or stored or element.get("equiv-text") or element.get("disp") or element.get("equiv", "")


def is_break(element: Element, code: str) -> bool:
    """Does this code separate two words, as a line break or a tab does?"""
    if any(element.get(key) in _BREAK_TYPES for key in ("type", "ctype", "subType")):
        return True
    return bool(_BREAK_CODE.search(code)) or element.get("equiv", "").isspace()


def _placeholder(element: Element, code: str) -> str:
    """The text of a standalone code. It is empty for formatting."""
    if not code:
        is_variable = any(_VARIABLE.fullmatch(element.get(key, "")) for key in ("subType", "ctype", "type", "id"))
        return "{" + (element.get("id") or element.get("x", "0")) + "}" if is_variable else ""
    if _TAG.match(code):
        inner = _TAG.sub("", code)  # as in Android's <xliff:g>%d</xliff:g>
        return inner if inner.startswith(("%", "{", "$")) else ""
    if _FORMATTING.search(code):
        return ""
    return html.unescape(code) if code.startswith("&") and code.endswith(";") else code


def is_deleted(mark: Element) -> bool:
    """Is this a tracked deletion of Trados or memoQ?"""
    return mark.get("mtype") == "x-sdl-deleted" or mark.get("{MQXliff}tctype") == "del"
