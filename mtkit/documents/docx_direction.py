"""The writing direction of a Word file, for a translation into or out of a right-to-left language."""

import copy

import regex
from lxml import etree

from mtkit.formats import markup
from mtkit.formats.markup import Element

_RIGHT_TO_LEFT_LETTER = regex.compile(r"[\p{Bidi_Class=R}\p{Bidi_Class=AL}]")
# Word requires properties in the order of its schema. For each direction property, those that come after it.
_FOLLOWING = {
    "bidi": "adjustRightInd snapToGrid spacing ind contextualSpacing mirrorIndents suppressOverlap jc textDirection "
    "textAlignment textboxTightWrap outlineLvl divId cnfStyle rPr sectPr pPrChange",
    "rtl": "cs em lang eastAsianLayout specVanish oMath rPrChange",
    "bidiVisual": "tblStyleRowBandSize tblStyleColBandSize tblW jc tblCellSpacing tblInd tblBorders shd tblLayout "
    "tblCellMar tblLook tblCaption tblDescription tblPrChange",
}


def set_direction(root: Element, paragraphs: list[Element], right_to_left: bool) -> None:
    """Turn the translated `paragraphs` of a part, and its tables."""
    namespace = root.tag.removesuffix(markup.name(root))
    for paragraph in paragraphs:
        _set_property(paragraph, "bidi", right_to_left)
        for run in paragraph.iter(f"{namespace}r"):
            if text := run.findtext(f"{namespace}t"):
                _set_property(run, "rtl", right_to_left and bool(_RIGHT_TO_LEFT_LETTER.search(text)))
    for table in root.iter(f"{namespace}tbl"):
        _set_property(table, "bidiVisual", right_to_left)
    # Right-to-left runs have their own properties for bold, italics and size.
    for name in ("b", "i", "sz"):
        for element in root.findall(f".//{namespace}rPr/{namespace}{name}") if right_to_left else ():
            if element.getparent().find(f"{element.tag}Cs") is None:
                twin = copy.deepcopy(element)
                twin.tag += "Cs"
                element.addnext(twin)


def _set_property(owner: Element, name: str, value: bool) -> None:
    """An explicit value overrides that of a style."""
    namespace = owner.tag.removesuffix(markup.name(owner))
    properties = owner.find(f"{owner.tag}Pr")
    if properties is None:
        properties = etree.SubElement(owner, f"{owner.tag}Pr")
        owner.insert(0, properties)
    element = properties.find(namespace + name)
    if element is None:
        element = etree.SubElement(properties, namespace + name)
        following = next(properties.iterchildren(*(namespace + tag for tag in _FOLLOWING[name].split())), None)
        if following is not None:
            following.addprevious(element)
    element.set(f"{namespace}val", "1" if value else "0")
