"""XLIFF 1.2 and 2, with the states and locks of Trados and memoQ."""

import copy
import re
from dataclasses import dataclass

from lxml import etree

from mtkit.documents import xml
from mtkit.documents.content import Adapter, Code, Inline, Kind, Segment, merged, plain_text, split_lines
from mtkit.documents.files import MAX_XML_BYTES, check_size
from mtkit.documents.languages import Direction
from mtkit.formats import inline, markup, xliff, xml_repairs
from mtkit.formats.document import Document, Skip
from mtkit.formats.markup import Element

_WRAPPERS = {"g", "pc", "mrk"}
_CLOSED_BY = {"bpt": "ept", "bx": "ex", "sc": "ec", "sm": "em"}
_INDENTATION = re.compile(r"(?<=\S) *\n[ \t]+(?=\S)")


@dataclass
class _Slot:
    """A source that needs a translation."""

    unit: Element  # a <trans-unit> of XLIFF 1.2, or a <segment> of XLIFF 2
    source: Element  # its <source>, or a sentence of its <seg-source>
    trados_state: Element | None
    segment: Segment


class XliffFile(Adapter):
    def __init__(self, document: Document, direction: Direction) -> None:
        super().__init__()
        check_size(document, MAX_XML_BYTES)
        self._tree = markup.parse(document)
        self._has_bom = document.head().startswith("\ufeff".encode())
        self._target = direction.target
        root = self._tree.getroot()
        if markup.name(root) != "xliff":
            raise document.error(f"is XML with the root <{markup.name(root)[:40]}>, not XLIFF")
        namespace = root.tag.removesuffix("xliff")
        self._slots: list[_Slot] = []
        for unit in root.iter(f"{namespace}trans-unit", f"{namespace}segment"):
            source, target = unit.find("{*}source"), unit.find("{*}target")
            direction.check(
                document,
                xliff.language(unit, source, "source-language", "srcLang"),
                xliff.language(unit, target, "target-language", "trgLang"),
            )
            for source_part, target_part, trados_state in xliff.segments(unit, source, target):
                content = [] if source_part is None else _content(source_part)
                if reason := _reason_to_skip(unit, source_part, target_part, trados_state):
                    self.skipped[reason] += 1
                else:
                    self._slots.append(_Slot(unit, source_part, trados_state, self.add(content, keep_lines=True)))

    def render(self) -> bytes:
        for slot in self._slots:
            notes = list(slot.segment.doubts)
            if not slot.segment.failed:
                target = _target_for(slot)
                if inline.text(target).strip() not in ("", inline.text(slot.source).strip()):
                    notes.append(f"the earlier target was: {inline.text(target)}")
                target.text = None
                del target[:]
                _write(target, slot.segment.content)
                self._mark_for_review(slot)
            if notes:
                _add_note(slot.unit, "mtkit: " + ", ".join(notes))
        data = xml_repairs.unmark(xml.serialize(self._tree))
        return "\ufeff".encode() + data if self._has_bom else data

    def _mark_for_review(self, slot: _Slot) -> None:
        unit = slot.unit
        if markup.name(unit) == "segment":
            unit.attrib.update({"state": "translated", "subState": xliff.NEEDS_REVIEW})
            stating, attribute = self._tree.getroot(), "trgLang"
        else:
            states = {"state": "needs-review-translation", "state-qualifier": "mt-suggestion"}
            unit.find("{*}target").attrib.update(states)
            stating, attribute = next(unit.iterancestors("{*}file"), unit), "target-language"
        if self._target and not stating.get(attribute):
            stating.set(attribute, self._target)
        if unit.get(f"{xliff.MEMOQ}status"):
            unit.set(f"{xliff.MEMOQ}status", "MachineTranslated")
        if slot.trados_state is not None:
            slot.trados_state.attrib.update({"conf": "Draft", "origin": "mt", "origin-system": "mtkit"})
            slot.trados_state.attrib.pop("percent", None)


def _reason_to_skip(unit: Element, source: Element | None, target: Element | None, trados: Element | None) -> str:
    texts = [inline.text(source), inline.text(target)]
    whole_target = unit.find("{*}target")
    is_header = unit.get("restype") == "x-gettext-domain-header"
    if is_header or xliff.inherited(unit, "translate") == "no" or xliff.is_protected(source):
        return Skip.NOT_FOR_TRANSLATION.value
    if not texts[0].strip():
        return Skip.EMPTY.value
    # The state of a target says nothing of each of its sentences.
    is_own_sentence = target is not whole_target and texts[1].strip() and texts[0] != texts[1]
    if is_own_sentence or xliff.skip_reason(unit, target, trados, texts) != Skip.UNTRANSLATED:
        return "already-translated"
    state = unit.get("state") if whole_target is None else whole_target.get("state", unit.get("state"))
    is_locked = (
        state in ("final", "signed-off")
        or unit.get("approved") == "yes"
        or unit.get(f"{xliff.MEMOQ}locked", "false") != "false"
        or unit.get("{http://www.memsource.com/mxlf/2.0}locked") == "true"
        or (trados is not None and trados.get("locked") == "true")
    )
    return "locked" if is_locked else ""


def _content(element: Element) -> list[Inline]:
    """A code's `original` is the element that wraps its text, or the elements that stand before and after it."""
    stack: list[tuple[Element | None, list[Inline]]] = [(None, _text(element, element.text))]
    for child in element:
        start, content = stack[-1]
        kind = markup.name(child) if isinstance(child.tag, str) else "comment"
        if kind in _CLOSED_BY:
            stack.append((child, []))
        elif start is not None and _closes(child, kind, start):
            stack.pop()
            is_protected = start.get("translate") == "no"
            whole = Code(Kind.PAIR, (start, child), content)
            stack[-1][1].append(Code(Kind.WORD, whole, text=plain_text(content)) if is_protected else whole)
        else:
            content.append(_code(child, kind))
        stack[-1][1].extend(_text(element, child.tail))
    result = stack[0][1]
    for start, content in stack[1:]:  # these end in another segment, or overlap
        result += [Code(Kind.MARK, start), *content]
    return merged(result)


def _text(parent: Element, text: str | None) -> list[Inline]:
    text = xml_repairs.resolve(text or "", set())
    if xliff.inherited(parent, xml.SPACE) != "preserve":
        text = _INDENTATION.sub(" ", text)
    return split_lines(text)


def _closes(element: Element, kind: str, start: Element) -> bool:
    if kind != _CLOSED_BY[markup.name(start)]:
        return False
    return (element.get("startRef") or element.get("rid") or element.get("id")) in (start.get("rid"), start.get("id"))


def _code(element: Element, kind: str) -> Code:
    if kind in _WRAPPERS and not inline.is_deleted(element):
        if element.get("mtype") == "protected" or element.get("translate") == "no":
            return Code(Kind.WORD, element, text=inline.text(element))
        return Code(Kind.PAIR, element, _content(element))
    if kind not in ("x", "ph"):
        return Code(Kind.MARK, element)
    is_break = inline.is_break(element, inline.original_code(element, {}))
    return Code(Kind.BREAK if is_break else Kind.WORD, element)


def _write(parent: Element, content: list[Inline]) -> None:
    for item in content:
        if isinstance(item, str):
            xml.append_text(parent, item)
        elif isinstance(item.original, str):
            xml.append_text(parent, item.original)
        elif isinstance(item.original, Code):
            _write(parent, [item.original])
        elif isinstance(item.original, tuple):
            start, end = item.original
            _write(parent, [Code(Kind.MARK, start), *item.children, Code(Kind.MARK, end)])
        elif item.kind is Kind.PAIR:
            _write(etree.SubElement(parent, item.original.tag, item.original.attrib), item.children)
        else:
            parent.append(copy.deepcopy(item.original))
            parent[-1].tail = None


def _target_for(slot: _Slot) -> Element:
    """The element that takes the translation. It is made if the file has none."""
    unit = slot.unit
    source, segmented, target = unit.find("{*}source"), unit.find("{*}seg-source"), unit.find("{*}target")
    if target is None:
        target = etree.Element(source.tag.removesuffix("source") + "target")
        if source.get(xml.SPACE):
            target.set(xml.SPACE, source.get(xml.SPACE))
        xml.insert_after(source if segmented is None else segmented, target)
    if slot.source is source:
        return target
    if not xliff.marked_sentences(target):  # it gets the segmented source's structure, with empty sentences
        skeleton = copy.deepcopy(segmented)
        target.text, target[:] = skeleton.text, list(skeleton)
        for mark in xliff.marked_sentences(target).values():
            mark.text, mark[:] = None, []
    key = next(key for key, mark in xliff.marked_sentences(segmented).items() if mark is slot.source)
    mark = xliff.marked_sentences(target).get(key)
    return etree.SubElement(target, slot.source.tag, slot.source.attrib) if mark is None else mark


def _add_note(unit: Element, text: str) -> None:
    """In the position that the schema allows."""
    namespace = unit.tag.removesuffix(markup.name(unit))
    note = etree.Element(f"{namespace}note")
    xml.append_text(note, text)
    if markup.name(unit) == "trans-unit":
        note.set("from", "mtkit")
        xml.insert_after(list(unit.iterchildren("{*}source", "{*}seg-source", "{*}target"))[-1], note)
        return
    parent = unit.getparent()
    notes = parent.find(f"{namespace}notes")
    if notes is None:
        notes = etree.Element(f"{namespace}notes")
        next(parent.iterchildren(f"{namespace}*")).addprevious(notes)
    notes.append(note)
