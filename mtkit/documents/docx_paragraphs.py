"""A Word paragraph as a segment. Word cuts text into runs at every edit, so runs that look alike are joined."""

import copy
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from lxml import etree

from mtkit.documents import xml
from mtkit.documents.content import Code, Inline, Kind, Segment, merged
from mtkit.formats import markup
from mtkit.formats.markup import Element

_CONTAINERS = {"hyperlink", "smartTag", "customXml", "ins", "moveTo", "sdt", "dir", "bdo"}
_PROPERTIES = {"pPr", "smartTagPr", "customXmlPr"}  # these stay where they are
_DROPPED = {"rPr", "proofErr", "lastRenderedPageBreak"}  # Word makes the last two again
_INVISIBLE_FORMATTING = {"lang", "noProof", "webHidden"}
_CHARACTERS = {"noBreakHyphen": "\u2011", "softHyphen": ""}
_KINDS = {
    **dict.fromkeys(["br", "cr"], Kind.BREAK),
    **dict.fromkeys(["tab", "ptab", "fldChar", "instrText"], Kind.BOUNDARY),
    **dict.fromkeys(["sym", "drawing", "object", "pict", "fldSimple", "oMath", "ruby"], Kind.WORD),
}
_MONOSPACE = re.compile(r"courier|consolas|menlo|monaco|lucida console|\bmono\b", re.I)

Style = tuple[str, ...]


@dataclass
class _Atom:
    """A child of a run, or another child of the paragraph."""

    element: Element
    run: Element | None = None
    text: str | None = None

    @property
    def name(self) -> str:
        return markup.name(self.element)


@dataclass
class _Span:
    """The `original` of a code: atoms that are written as they were, around any text of the code."""

    before: list[_Atom]
    after: list[_Atom]
    style: Style = ()  # of that text
    container: Element | None = None  # such as a link, which holds that text


class Paragraph:
    def __init__(self, element: Element, code_styles: set[str]) -> None:
        self.element = element
        self._code_styles = code_styles
        self._namespace = element.tag.removesuffix("p")
        self._runs: dict[Style, Element] = {}  # a run of each style
        is_code = self._value(element.find("{*}pPr/{*}pStyle")) in code_styles
        self.segment = Segment([] if is_code else [self._pair(_Span([], []), list(self._atoms(element)))])

    def write(self) -> None:
        self._refill(self.element, self.segment.content, ())

    def _value(self, element: Element | None, attribute: str = "val") -> str:
        return "" if element is None else element.get(self._namespace + attribute, "")

    def _atoms(self, parent: Element) -> Iterator[_Atom]:
        for child in parent.iterchildren("*"):
            if child.tag == f"{self._namespace}r":
                for part in child.iterchildren("*"):
                    name = markup.name(part)
                    if name not in _DROPPED:
                        yield _Atom(part, child, (part.text or "") if name == "t" else _CHARACTERS.get(name))
            elif markup.name(child) not in _PROPERTIES | _DROPPED:
                yield _Atom(child)

    def _style(self, atom: _Atom) -> Style:
        """What makes the text look different."""
        properties = []
        for element in () if atom.run is None else atom.run.iterfind("{*}rPr/*"):
            values = sorted(f"{key}={value}" for key, value in element.items() if not key.endswith("}hint"))
            name = markup.name(element)
            if name not in _INVISIBLE_FORMATTING and (values or name != "rFonts"):
                properties.append(" ".join([name, *values]))
        self._runs.setdefault(tuple(properties), atom.run)
        return tuple(properties)

    def _pair(self, span: _Span, atoms: list[_Atom]) -> Code:
        """The span takes the plainest style of the atoms. Text in any other style is a pair within it."""
        items = list(self._with_codes(atoms))
        styled = [(self._style(item) if isinstance(item, _Atom) else None, item) for item in items]
        lengths: Counter[Style] = Counter()
        for style, item in styled:
            if style is not None and isinstance(item, _Atom) and item.text and item.text.strip():
                lengths[style] += len(item.text)
        # A fixed-width font marks code, unless all of the text has one.
        is_typed = all(_MONOSPACE.search(" ".join(style)) for style in lengths)
        code = {style for style in lengths if self._is_code(style, is_typed)}
        base = min(lengths.keys() - code, key=lambda style: (len(style), -lengths[style], style), default=())
        content: list[Inline] = []
        for style, group in groupby(styled, key=lambda pair: pair[0]):
            members = [item for _, item in group]
            texts = [item for item in members if isinstance(item, _Atom)]
            text = "".join(atom.text or "" for atom in texts)
            if style is None:
                content += [item for item in members if isinstance(item, Code)]
            elif style in code:
                content.append(Code(Kind.WORD, _Span(texts, []), text=text))
            else:
                content.append(
                    text if style == base or not text.strip() else Code(Kind.PAIR, _Span([], [], style), [text])
                )
        span.style = base
        return Code(Kind.PAIR, span, merged(content))

    def _is_code(self, style: Style, is_typed: bool) -> bool:
        if self._value(self._runs[style].find("{*}rPr/{*}rStyle")) in self._code_styles:
            return True
        return not is_typed and bool(
            _MONOSPACE.search(self._value(self._runs[style].find("{*}rPr/{*}rFonts"), "ascii"))
        )

    def _with_codes(self, atoms: list[_Atom]) -> Iterator[_Atom | Code]:
        """The atoms of text, and a code for everything else."""
        fields = self._fields(atoms)
        index = 0
        while index < len(atoms):
            atom = atoms[index]
            if index in fields:
                separator, end = fields[index]
                yield self._field(atoms[index : separator + 1], atoms[separator + 1 : end], atoms[end : end + 1])
                index = end
            elif atom.text is not None:
                yield atom
            elif atom.run is None and atom.name in _CONTAINERS:
                yield self._pair(_Span([], [], container=atom.element), list(self._atoms(_inner(atom.element))))
            else:
                is_floating = atom.element.find("{*}anchor") is not None  # a picture outside the flow of text
                kind = Kind.MARK if is_floating else _KINDS.get(atom.name, Kind.MARK)
                shown = "".join(atom.element.itertext("{*}t")) if atom.name in ("fldSimple", "oMath") else ""
                yield Code(kind, _Span([atom], []), text=shown)
            index += 1

    def _fields(self, atoms: list[_Atom]) -> dict[int, tuple[int, int]]:
        """For each field that begins and ends here, the indexes of its separator and of its end."""
        fields, stack = {}, []
        for index, atom in enumerate(atoms):
            mark = self._value(atom.element, "fldCharType")
            if mark == "begin":
                stack.append([index, index])
            elif mark == "separate" and stack:
                stack[-1][1] = index
            elif mark == "end" and stack:
                begin, separator = stack.pop()
                fields[begin] = (separator if separator > begin else index - 1, index)
        return fields

    def _field(self, start: list[_Atom], result: list[_Atom], end: list[_Atom]) -> Code:
        """The text of a link is translated. Word computes that of other fields, such as page numbers."""
        instruction = "".join(atom.element.text or "" for atom in start if atom.name == "instrText")
        if instruction.strip().upper().startswith("HYPERLINK"):
            return self._pair(_Span(start, end), result)
        text = "".join(atom.text or "" for atom in result)
        return Code(Kind.WORD if result else Kind.MARK, _Span(start + result, end), text=text)

    def _refill(self, parent: Element, content: list[Inline], style: Style) -> None:
        old = [child for child in parent.iterchildren("*") if markup.name(child) not in _PROPERTIES]
        holder = etree.SubElement(parent, "new")  # within the tree, so that namespace prefixes stay
        self._write(holder, content, style)
        for child in old:
            if child.getparent() is parent:
                parent.remove(child)
        parent.extend(list(holder))
        parent.remove(holder)

    def _write(self, parent: Element, content: list[Inline], style: Style) -> None:
        for item in content:
            if isinstance(item, str):
                text = etree.SubElement(self._new_run(parent, self._runs.get(style)), f"{self._namespace}t")
                text.set(xml.SPACE, "preserve")
                xml.append_text(text, item)
            elif item.original.container is None:
                self._move(parent, item.original.before)
                self._write(parent, item.children, item.original.style)
                self._move(parent, item.original.after)
            else:
                parent.append(item.original.container)
                self._refill(_inner(item.original.container), item.children, item.original.style)

    def _move(self, parent: Element, atoms: list[_Atom]) -> None:
        """Not a copy, since a text box holds paragraphs that are translated too."""
        for atom in atoms:
            (parent if atom.run is None else self._new_run(parent, atom.run)).append(atom.element)

    def _new_run(self, parent: Element, model: Element | None) -> Element:
        run = etree.SubElement(parent, f"{self._namespace}r")
        if model is not None and (properties := model.find("{*}rPr")) is not None:
            run.append(copy.deepcopy(properties))
        return run


def _inner(container: Element) -> Element:
    content = container.find("{*}sdtContent")
    return container if content is None else content
