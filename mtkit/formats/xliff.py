"""XLIFF 1.2 and 2, with what Trados and memoQ add: one record a segment."""

from collections.abc import Iterator

from mtkit.formats import markup
from mtkit.formats.document import Document, Skip, Unit
from mtkit.formats.markup import Element
from mtkit.formats.sides import UNKNOWN, Entry, choose_sides

_TRADOS = "{http://sdl.com/FileTypes/SdlXliff/1.0}"
_MEMOQ = "{MQXliff}"
_NOT_BEGUN = {"new", "needs-translation", "initial", "NotStarted"}
_ACCEPTED = {"translated", "signed-off", "final"}
_SUGGESTIONS = {"fuzzy-match", "mt-suggestion", "leveraged-mt"}

# The source, the target, and Trados's note on the state of the two.
Segment = tuple[Element | None, Element | None, Element | None]


def read(document: Document) -> Iterator[Unit]:
    return choose_sides(document, lambda: _entries(document))


def _entries(document: Document) -> Iterator[Entry]:
    for unit in markup.elements(document, "trans-unit", "segment"):
        source, target = unit.find("{*}source"), unit.find("{*}target")
        tags = (
            _language(unit, source, "source-language", "srcLang"),
            _language(unit, target, "target-language", "trgLang"),
        )
        for source_part, target_part, trados in _segments(unit, source, target):
            texts = [markup.text(source_part), markup.text(target_part)]
            yield Entry(tags, texts, tags[0], _verdict(unit, target, trados, texts))


def _segments(unit: Element, source: Element | None, target: Element | None) -> Iterator[Segment]:
    """XLIFF 1.2 marks sentences within a unit, and pairs them by id and not by place."""
    sources, targets = _marked(unit.find("{*}seg-source")), _marked(target)
    states = {state.get("id"): state for state in unit.iterfind(f"{_TRADOS}seg-defs/{_TRADOS}seg")}
    if not sources or (not targets and markup.text(target).strip()):
        yield source, target, None
        return
    for key in sources | targets:
        yield sources.get(key), targets.get(key), states.get(key[0].replace("_x0020_", " "))


def _marked(side: Element | None) -> dict[tuple[str, int], Element]:
    """A side's sentences by id. Ids may be absent or repeated, so each comes with its turn."""
    marks: dict[tuple[str, int], Element] = {}
    turns: dict[str, int] = {}
    for mark in () if side is None else side.iterfind(".//{*}mrk[@mtype='seg']"):
        key = mark.get("mid", "")
        turns[key] = turns.get(key, 0) + 1
        marks[key, turns[key]] = mark
    return marks


def _verdict(unit: Element, target: Element | None, trados: Element | None, texts: list[str]) -> Skip | None:
    if _inherited(unit, "translate") == "no":
        return Skip.NOT_FOR_TRANSLATION
    if not texts[0].strip():
        return None
    marks = {} if target is None else target.attrib
    state = marks.get("state") or unit.get("state") or unit.get(f"{_MEMOQ}status")
    not_begun = state in _NOT_BEGUN or (trados is not None and trados.get("conf", "Draft") == "Draft")
    if not texts[1].strip() or (not_begun and texts[0] == texts[1]):  # tools fill targets with the source
        return Skip.UNTRANSLATED
    suggested = marks.get("state-qualifier") in _SUGGESTIONS and state not in _ACCEPTED
    if (suggested and unit.get("approved") != "yes") or _memoq_doubts(unit) or _trados_doubts(trados):
        return Skip.FUZZY
    return None


def _memoq_doubts(unit: Element) -> bool:
    status = unit.get(f"{_MEMOQ}status")
    if status == "PreTranslated":
        return _is_partial(unit.get(f"{_MEMOQ}percent", ""))
    return status in {"MachineTranslated", "AssembledFromFragments", "Rejected"}


def _trados_doubts(state: Element | None) -> bool:
    if state is None:
        return False
    level, origin = state.get("conf", "Draft"), state.get("origin")
    suggested = origin in {"mt", "nmt"} or (origin == "tm" and _is_partial(state.get("percent", "")))
    return level.startswith("Rejected") or (level == "Draft" and suggested)


def _is_partial(percent: str) -> bool:
    return len(percent) < len("100")


def _language(unit: Element, side: Element | None, *attributes: str) -> str:
    own = None if side is None else side.get(markup.XML_LANG)
    return _inherited(unit, *attributes) or own or UNKNOWN


def _inherited(element: Element, *attributes: str) -> str | None:
    """The nearest value, on the element or above it."""
    while element is not None:
        for attribute in attributes:
            if value := element.get(attribute):
                return value
        element = element.getparent()
    return None
