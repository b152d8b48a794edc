"""Which of a unit's languages are the source and the target."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

import langcodes

from mtkit.formats.document import Document, Skip, Unit, cells_or_skip, name_list
from mtkit.text.languages import known_code

UNKNOWN = "und"  # the tag of a side whose language the file does not state
SAMPLE_UNITS = 1000  # units that determine the languages if the user names none
_OTHER_SCRIPT = 25  # langcodes' distance is below this between regions, and above it between scripts


class Entry(NamedTuple):
    """A unit in all its languages."""

    tags: tuple[str, ...]
    texts: Sequence[str]
    source: str = ""  # the tag that the file gives as the original's
    skip: Skip | None = None
    extras: Sequence[str] = ()


def choose_sides(document: Document, entries: Callable[[], Iterator[Entry]]) -> Iterator[Unit]:
    """Each entry's text in the requested languages, or else in the file's own. `entries` rereads the file."""
    requested = document.choices.langs
    wanted = _requested_languages(document, entries(), requested) if requested else _own_languages(document, entries())
    document.sides = sides = len(wanted)
    document.langs = requested or (() if UNKNOWN in wanted else wanted)
    for tags, texts, source, skip, extras in entries():
        indices, has_variants, has_other_languages = _side_indices(tags, wanted, source)
        if has_other_languages and not requested:
            raise _too_many_languages(document, dict.fromkeys(wanted + tags))
        if has_variants:
            document.repaired["one of several variants taken"] += 1
        if indices == (None,) * sides and tags:
            yield Skip.OTHER_LANGUAGES
        elif skip and not (sides == 1 and indices == (0,) and skip in (Skip.UNTRANSLATED, Skip.FUZZY)):
            yield skip
        else:
            cells = ["" if index is None else texts[index] for index in indices]
            yield cells_or_skip([*cells, *extras] if sides == 2 else cells, sides)


@lru_cache(maxsize=4096)
def standard_tag(tag: str) -> str:
    """One spelling for FR_ca, fra-CA and fr-CA. A tag that is not valid stays as it is."""
    try:
        return langcodes.standardize_tag(tag.partition("@")[0].partition(".")[0].strip())
    except ValueError:
        return tag.lower()


@lru_cache(maxsize=4096)
def base_language(tag: str) -> str:
    """The language alone. Files use no and nb for the same Norwegian."""
    code = known_code(standard_tag(tag)) or standard_tag(tag)
    return "no" if code == "nb" else code


def closest_tag(lang: str, tags: Collection[str]) -> str | None:
    """The tag that best matches `lang`: the same one, or else the same language in the same script."""
    same_language = [tag for tag in tags if base_language(tag) == base_language(lang)]
    best = min(same_language, key=lambda tag: _distance(lang, tag), default=None)
    return best if best and _distance(lang, best) < _OTHER_SCRIPT else None


def _distance(lang: str, tag: str) -> float:
    lang, tag = standard_tag(lang), standard_tag(tag)
    if lang == tag:
        return 0
    if "-" not in lang or "-" not in tag:
        return 1
    try:
        # langcodes puts the two scripts of Serbian as near as two regions, since its speakers read both.
        if langcodes.get(lang).maximize().script != langcodes.get(tag).maximize().script:
            return _OTHER_SCRIPT
        return 0.5 + langcodes.tag_distance(lang, tag)
    except ValueError:
        return _OTHER_SCRIPT


def _requested_languages(document: Document, entries: Iterator[Entry], requested: tuple[str, ...]) -> tuple[str, ...]:
    """The tags to look for. Reads until it finds the requested ones, as fr-CA may come after fr-FR."""
    seen: dict[str, None] = {}
    for entry in entries:
        if any(tag not in seen for tag in entry.tags):
            seen.update(dict.fromkeys(entry.tags))
            if {standard_tag(lang) for lang in requested} <= {
                form(tag) for tag in seen for form in (standard_tag, base_language)
            }:
                break
            if len(seen) > 1000:
                break
    if not seen:
        return requested
    found = [closest_tag(lang, seen) for lang in requested]
    missing = [lang for lang, tag in zip(requested, found, strict=True) if tag is None]
    max_missing = 1 if UNKNOWN in seen else 0  # a side with no stated language can be any one
    if len(missing) > max_missing:
        raise document.error(f"has no {missing[0]}; its languages are {_tag_list(seen)}: choose with --langs")
    wanted = tuple(map(_tag_to_match, requested, found))
    if len(set(wanted)) < len(wanted) or len(requested) > len(seen):
        raise document.error(f"lacks one of {name_list(requested)}; its languages are {_tag_list(seen)}")
    return wanted


def _tag_to_match(lang: str, tag: str | None) -> str:
    """The file's full tag if a region or script was requested, and otherwise only the language."""
    if not tag:
        return UNKNOWN
    return standard_tag(tag) if "-" in standard_tag(lang) else base_language(lang)


def _own_languages(document: Document, entries: Iterator[Entry]) -> tuple[str, ...]:
    seen: dict[str, None] = {}
    source = ""
    for entry in islice(entries, SAMPLE_UNITS):
        seen.update(dict.fromkeys(map(standard_tag, entry.tags)))
        source = source or entry.source
    tags = list(seen)
    if len(tags) > 2:
        tags = list(dict.fromkeys(map(base_language, tags)))
    if len(tags) > 2:
        raise _too_many_languages(document, seen)
    first = closest_tag(source, tags)
    return tuple(sorted(tags, key=lambda tag: tag != first)) or (UNKNOWN, UNKNOWN)


@lru_cache(maxsize=4096)
def _side_indices(
    tags: tuple[str, ...], wanted: tuple[str, ...], source: str
) -> tuple[tuple[int | None, ...], bool, bool]:
    """The index of each wanted side, whether a side had several variants, and whether other languages are present."""
    indices: list[int | None] = []
    has_variants = False
    for lang in wanted:
        taken = set(wanted) - {lang}
        candidates = [
            index
            for index, tag in enumerate(tags)
            if (lang in (standard_tag(tag), base_language(tag)) or standard_tag(tag) == base_language(lang))
            and standard_tag(tag) not in taken
            and index not in indices
        ]
        candidates.sort(
            key=lambda index: (standard_tag(tags[index]) != lang, standard_tag(tags[index]) != standard_tag(source))
        )
        indices.append(candidates[0] if candidates else None)
        has_variants |= len(candidates) > 1
    return tuple(indices), has_variants, not set(map(base_language, tags)) <= set(map(base_language, wanted))


def _tag_list(tags: Collection[str]) -> str:
    return name_list(dict.fromkeys("one unnamed" if tag == UNKNOWN else standard_tag(tag) for tag in tags), 50)


def _too_many_languages(document: Document, tags: Collection[str]) -> Exception:
    return document.error(f"its languages are {_tag_list(tags)}; choose two with --langs")
