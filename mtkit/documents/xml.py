"""Small changes to an XML tree."""

import re

from lxml import etree

from mtkit.formats.markup import Element

SPACE = "{http://www.w3.org/XML/1998/namespace}space"
_FORBIDDEN = re.compile(r"[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def append_text(parent: Element, text: str) -> None:
    text = _FORBIDDEN.sub("", text)
    last = next(parent.iterchildren(reversed=True), None)
    if last is None:
        parent.text = (parent.text or "") + text
    else:
        last.tail = (last.tail or "") + text


def insert_after(sibling: Element, new: Element) -> None:
    """With the same indentation."""
    previous = sibling.getprevious()
    indentation = sibling.getparent().text if previous is None else previous.tail
    sibling.addnext(new)
    new.tail, sibling.tail = sibling.tail, indentation if indentation and indentation.isspace() else None


def serialize(tree: etree._ElementTree) -> bytes:
    standalone = ' standalone="yes"' if tree.docinfo.standalone else ""
    return f'<?xml version="1.0" encoding="UTF-8"{standalone}?>\n'.encode() + etree.tostring(tree, encoding="utf-8")
