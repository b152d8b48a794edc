"""Termbases: TBX 2 (2008) and TBX 3 (2019). A concept gives a pair of its preferred terms, and one for each synonym."""

from collections.abc import Iterator

from mtkit.formats import inline, markup
from mtkit.formats.document import Document, Skip, Unit
from mtkit.formats.sides import UNKNOWN, Entry, base_language, choose_sides

_STATUS_TYPES = ("administrativeStatus", "normativeAuthorization", "usageStatus")
_REJECTED = ("deprecated", "superseded", "notrecommended", "obsolete", "forbidden")


def read(document: Document) -> Iterator[Unit]:
    return inline.count_repairs(document, choose_sides(document, lambda: _entries(document)))


def _entries(document: Document) -> Iterator[Entry]:
    requested = set(map(base_language, document.choices.langs))
    for concept in markup.elements(document, "termEntry", "conceptEntry"):
        terms: dict[str, list[str]] = {}
        for section in concept.iter("{*}langSet", "{*}langSec"):
            tag = section.get(markup.XML_LANG) or section.get("lang") or UNKNOWN
            terms.setdefault(tag, []).extend(_terms(section))
        source = concept.getroottree().getroot().get(markup.XML_LANG, "")
        if not terms:
            yield Entry((), (), source, Skip.EMPTY)
            continue
        preferred = {tag: own[0] if own else "" for tag, own in terms.items()}
        yield Entry(tuple(terms), list(preferred.values()), source)
        for tag, own in terms.items():
            if not requested or base_language(tag) in requested:
                yield from (Entry(tuple(terms), list((preferred | {tag: term}).values()), source) for term in own[1:])


def _terms(section: markup.Element) -> list[str]:
    """The preferred terms first, and without those that must not be used."""
    preferred, others = [], []
    for term in section.iter("{*}term"):
        status, text = _status(term.getparent()), inline.text(term).strip()
        if status.startswith("preferred"):
            preferred.append(text)
        elif not status.startswith(_REJECTED):
            others.append(text)
    return [text for text in preferred + others if text]


def _status(group: markup.Element) -> str:
    """TBX names a data category either in a `type` attribute or as an element."""
    for element in group.iter("{*}*"):
        if element.get("type", markup.name(element)) in _STATUS_TYPES:
            return "".join((element.text or "").lower().split())
    return ""
