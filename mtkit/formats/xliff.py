"""XLIFF 1.2 and 2, with the extensions of Trados and memoQ. Each segment gives one record."""

from collections.abc import Iterator

from mtkit.formats import inline, markup
from mtkit.formats.document import Document, Skip, Unit
from mtkit.formats.markup import Element
from mtkit.formats.sides import UNKNOWN, Entry, choose_sides

_TRADOS = "{http://sdl.com/FileTypes/SdlXliff/1.0}"
MEMOQ = "{MQXliff}"
NEEDS_REVIEW = "mtkit:needs-review"  # the subState of a machine translation in XLIFF 2
_NEEDS_TRANSLATION = {"new", "needs-translation"}  # any target is left over from an earlier source
_NOT_STARTED = {"initial", "NotStarted"}
_ACCEPTED = {"translated", "signed-off", "final"}
_SUGGESTIONS = {"fuzzy-match", "mt-suggestion", "leveraged-mt"}

# The source, the target, and Trados's note on the state of the two.
Segment = tuple[Element | None, Element | None, Element | None]


def read(document: Document) -> Iterator[Unit]:
    return inline.count_repairs(document, choose_sides(document, lambda: _entries(document)))


def _entries(document: Document) -> Iterator[Entry]:
    trados_codes: dict[str, str] = {}
    for element in markup.elements(document, "trans-unit", "unit", "tag"):
        kind = markup.name(element)
        if kind == "trans-unit":
            yield from _unit_entries(element, trados_codes)
        elif kind == "unit":
            codes = {data.get("id", ""): inline.text(data) for data in element.iterfind("{*}originalData/{*}data")}
            for segment in element.iterfind("{*}segment"):
                yield from _unit_entries(segment, codes)
        elif element.tag == f"{_TRADOS}tag":  # Trados lists a file's codes in its header
            trados_codes[element.get("id", "")] = element.findtext(f"{_TRADOS}ph") or ""


def _unit_entries(unit: Element, codes: dict[str, str]) -> Iterator[Entry]:
    """The entries of a <trans-unit> of XLIFF 1.2, or of a <segment> of XLIFF 2."""
    source, target = unit.find("{*}source"), unit.find("{*}target")
    tags = (
        language(unit, source, "source-language", "srcLang"),
        language(unit, target, "target-language", "trgLang"),
    )
    is_header = unit.get("restype") == "x-gettext-domain-header"
    for source_part, target_part, trados in segments(unit, source, target):
        texts = [inline.text(source_part, codes), inline.text(target_part, codes)]
        if is_header or inherited(unit, "translate") == "no" or is_protected(source_part):
            yield Entry(tags, texts, tags[0], Skip.NOT_FOR_TRANSLATION)
        else:
            yield Entry(tags, texts, tags[0], skip_reason(unit, target, trados, texts))


def is_protected(source: Element | None) -> bool:
    """Is all of its text marked as not to be translated?"""
    if source is None or not len(source) or (source.text or "").strip():
        return False
    protected = False
    for child in source:
        if child.get("mtype") == "protected" or child.get("translate") == "no" or is_protected(child):
            protected = True
        elif inline.text(child).strip() and markup.name(child) in ("mrk", "g", "pc"):
            return False
        if (child.tail or "").strip():
            return False
    return protected


def segments(unit: Element, source: Element | None, target: Element | None) -> Iterator[Segment]:
    """XLIFF 1.2 marks sentences within a unit, and pairs them by id and not by position."""
    sources, targets = marked_sentences(unit.find("{*}seg-source")), marked_sentences(target)
    states = {state.get("id"): state for state in unit.iterfind(f"{_TRADOS}seg-defs/{_TRADOS}seg")}
    if not sources or (not targets and inline.text(target).strip()):
        yield source, target, None
        return
    for key in sources | targets:
        yield sources.get(key), targets.get(key), states.get(key[0].replace("_x0020_", " "))


def marked_sentences(side: Element | None) -> dict[tuple[str, int], Element]:
    """A side's sentences by id and occurrence number, because ids may be absent or repeated."""
    marks: dict[tuple[str, int], Element] = {}
    occurrences: dict[str, int] = {}
    for mark in () if side is None else side.iterfind(".//{*}mrk[@mtype='seg']"):
        key = mark.get("mid", "")
        occurrences[key] = occurrences.get(key, 0) + 1
        marks[key, occurrences[key]] = mark
    return marks


def skip_reason(unit: Element, target: Element | None, trados: Element | None, texts: list[str]) -> Skip | None:
    if not texts[0].strip():
        return None
    marks = {} if target is None else target.attrib
    default_state = "initial" if markup.name(unit) == "segment" else None
    state = marks.get("state") or unit.get("state") or unit.get(f"{MEMOQ}status") or default_state
    approved = unit.get("approved") == "yes"
    if not texts[1].strip() or (state in _NEEDS_TRANSLATION and not approved):
        return Skip.UNTRANSLATED
    not_started = state in _NOT_STARTED or (trados is not None and trados.get("conf", "Draft") == "Draft")
    if not_started and texts[0] == texts[1]:  # tools fill targets with the source
        return Skip.UNTRANSLATED
    qualifier = marks.get("state-qualifier", "")
    unconfirmed = (qualifier in _SUGGESTIONS and state not in _ACCEPTED) or state == "needs-l10n"
    unconfirmed |= state == "translated" and unit.get("subState") == NEEDS_REVIEW
    if qualifier.startswith("rejected-") or (unconfirmed and not approved):
        return Skip.FUZZY
    return Skip.FUZZY if _is_unconfirmed_in_memoq(unit) or _is_unconfirmed_in_trados(trados) else None


def _is_unconfirmed_in_memoq(unit: Element) -> bool:
    status = unit.get(f"{MEMOQ}status")
    if status == "PreTranslated":
        return _is_partial(unit.get(f"{MEMOQ}percent", ""))
    return status in {"MachineTranslated", "AssembledFromFragments", "Rejected"}


def _is_unconfirmed_in_trados(state: Element | None) -> bool:
    if state is None:
        return False
    level, origin = state.get("conf", "Draft"), state.get("origin")
    suggested = origin in {"mt", "nmt"} or (origin == "tm" and _is_partial(state.get("percent", "")))
    return level.startswith("Rejected") or (level == "Draft" and suggested)


def _is_partial(percent: str) -> bool:
    """Is this match percentage below 100?"""
    return len(percent) < len("100")


def language(unit: Element, side: Element | None, *attributes: str) -> str:
    own = None if side is None else side.get(markup.XML_LANG)
    return inherited(unit, *attributes) or own or UNKNOWN


def inherited(element: Element, *attributes: str) -> str | None:
    """The value of an attribute on the element or its nearest ancestor that has it."""
    while element is not None:
        for attribute in attributes:
            if value := element.get(attribute):
                return value
        element = element.getparent()
    return None
