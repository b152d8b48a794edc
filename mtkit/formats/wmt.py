"""The test sets of the WMT shared tasks, in their old SGML and their newer XML.

A test set is scored line by line, so a side read alone keeps its blank segments.
"""

import html
import re
from collections.abc import Iterator
from html.entities import html5

from mtkit.formats import inline, markup
from mtkit.formats.document import Document, Skip, Unit, cells_or_skip, name_list
from mtkit.formats.markup import Element
from mtkit.formats.sides import UNKNOWN, closest_tag

# These files are not valid SGML: segments hold bare & and <, so a parser would lose text.
_TAG = re.compile(r"<(/?)(srcset|refset|tstset|doc|seg)\b([^<>]{0,2000})>", re.I)
_ATTRIBUTE = re.compile(r"""\b(\w{1,20})\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s"']+))""")
_ENTITY = re.compile(r"&(#\d{1,7}|#x[0-9a-fA-F]{1,6}|[a-zA-Z]\w{1,30});")

SegmentId = tuple[str, str, int]  # document id, segment id, and occurrence number among those with the same ids
Version = tuple[str, str, str]  # kind (src, ref or hyp), language and author


def read_sgml(document: Document, second: Document | None = None) -> Iterator[Unit]:
    """One file's segments, or two files' pairs, matched by document and segment id."""
    requested = document.choices.langs
    files = [document, second] if second else [document]
    if requested and len(requested) != len(files):
        raise document.error("an SGML file holds one language; name as many files as --langs names")
    sides = [_sgml_segments(file, requested[index] if requested else None) for index, file in enumerate(files)]
    document.sides, document.langs = len(files), requested
    if second is None:
        yield from ([text] for text in sides[0].values())
        return
    if not sides[0].keys() & sides[1].keys():
        raise document.error(f"shares no segment id with {second.name}; are they of the same test set?")
    yield from (cells_or_skip([side.get(segment_id, "") for side in sides], 2) for segment_id in sides[0] | sides[1])


def _sgml_segments(document: Document, lang: str | None) -> dict[SegmentId, str]:
    with document.text() as lines:
        text = "".join(lines)
    versions: dict[str, dict[SegmentId, str]] = {}
    occurrences: dict[tuple[str, str, str], int] = {}
    doc: dict[str, str] = {}
    opened = None
    for tag in _TAG.finditer(text):
        kind = tag[1] + tag[2].lower()
        if opened and kind != "/seg":
            break
        if kind == "/seg" and opened:
            system, *ids = key = doc.get("sysid", ""), doc.get("docid", ""), _attributes(opened).get("id", "")
            occurrences[key] = occurrences.get(key, 0) + 1
            words = _ENTITY.sub(_unescape, text[opened.end() : tag.start()]).strip(" \t\n")
            versions.setdefault(system, {})[ids[0], ids[1], occurrences[key]] = words
            opened = None
        elif kind == "seg":
            opened = tag
        elif kind == "doc":
            doc = _attributes(tag)
        elif lang and kind in ("srcset", "refset", "tstset"):
            stated = _attributes(tag).get("srclang" if kind == "srcset" else "trglang", "any")
            if len(stated) == 2 and not closest_tag(lang, [stated]):
                raise document.error(f"has no {lang}; its language is {stated}")
    if opened:
        raise document.error("this <seg> is never closed", text.count("\n", 0, opened.start()) + 1)
    if not versions:
        raise document.error("has no <seg>, so it is not a WMT SGML file")
    return versions[_choose(document, list(versions)) if len(versions) > 1 else next(iter(versions))]


def _attributes(tag: re.Match[str]) -> dict[str, str]:
    return {key.lower(): "".join(values) for key, *values in _ATTRIBUTE.findall(tag[3])}


def _unescape(entity: re.Match[str]) -> str:
    return html.unescape(entity[0]) if entity[1][0] == "#" else html5.get(entity[0][1:], entity[0])


def read_xml(document: Document) -> Iterator[Unit]:
    """The source and one translation: the reference, or the one that the user names."""
    return inline.count_repairs(document, _xml_units(document))


def _xml_units(document: Document) -> Iterator[Unit]:
    """Like sacreBLEU, leaves out test suites and segments with no reference, so that all sides have the same lines."""
    found = _versions_found(document)
    wanted = _versions_wanted(document, found)
    has_references = any(kind == "ref" for kind, _, _ in found)
    document.sides = len(wanted)
    document.langs = document.choices.langs or tuple(lang for _, lang, _ in wanted)
    for doc in markup.elements(document, "doc"):
        versions = {_version(part): _xml_segments(part) for part in _parts(doc)}
        sides = [versions.get(version, {}) for version in wanted]
        references = [segments for (kind, _, _), segments in versions.items() if kind == "ref"]
        has_language = any(lang == wanted[0][1] for _, lang, _ in versions)
        # Follow the source, so that a segment which a translation lacks is counted.
        segment_ids = {segment_id: None for part in (*list(versions.values())[:1], *sides) for segment_id in part}
        for segment_id in segment_ids:
            if "testsuite" in doc.attrib:
                yield Skip.TEST_SUITE
            elif has_references and not any(segments.get(segment_id) for segments in references):
                yield Skip.NO_TARGET
            elif len(sides) == 2:
                yield cells_or_skip([side.get(segment_id, "") for side in sides], 2)
            else:
                yield [sides[0].get(segment_id, "")] if has_language else Skip.NO_TARGET


def _parts(doc: Element) -> list[Element]:
    return [*doc.iterfind("{*}src"), *doc.iterchildren("{*}ref", "{*}hyp")]


def _version(part: Element) -> Version:
    lang = part.get("lang") or part.get("language") or UNKNOWN
    return markup.name(part), lang, part.get("system") or part.get("translator") or ""


def _xml_segments(part: Element) -> dict[tuple[str, int], str]:
    segments: dict[tuple[str, int], str] = {}
    occurrences: dict[str, int] = {}
    for segment in part.iter("{*}seg"):
        key = segment.get("id", "")
        occurrences[key] = occurrences.get(key, 0) + 1
        segments[key, occurrences[key]] = inline.text(segment)
    return segments


def _versions_found(document: Document) -> list[Version]:
    found = dict.fromkeys(_version(part) for doc in markup.elements(document, "doc") for part in _parts(doc))
    if not found:
        raise document.error("has no <doc> with a <src>, so it is not a WMT test set")
    return list(found)


def _versions_wanted(document: Document, found: list[Version]) -> list[Version]:
    tags = list(dict.fromkeys(lang for _, lang, _ in found))
    requested = document.choices.langs
    if not requested and len(tags) > 2:
        raise document.error(f"its languages are {name_list(tags)}; choose two with --langs")
    wanted = []
    for lang in requested or tags:
        tag = closest_tag(lang, tags)
        if tag is None:
            raise document.error(f"has no {lang}; its languages are {name_list(tags)}: choose with --langs")
        versions = {version[2]: version for version in found if version[1] == tag}
        sources = [version for version in found if version[:2] == ("src", tag)]
        references = [name for name, version in versions.items() if version[0] == "ref"]
        wanted.append(sources[0] if sources else versions[_choose(document, list(versions), references)])
    return wanted


def _choose(document: Document, names: list[str], references: list[str] | None = None) -> str:
    """The translation that the user names, or the only reference, or the only one of any kind."""
    requested = document.choices.translation
    candidates = [name for name in names if name == requested] if requested else references or names
    if len(candidates) != 1:
        raise document.error(f"its translations are {name_list(names, 50)}; choose one with --translation")
    return candidates[0]
