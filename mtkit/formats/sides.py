"""Which of a unit's languages are the source and the target."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

import langcodes

from mtkit.formats.document import Document, Skip, Unit, complete, listing
from mtkit.text.languages import known_code

UNKNOWN = "und"  # the tag of a side whose language the file does not state
SURVEY = 1000  # units that settle the languages when the user names none
_OTHER_SCRIPT = 25  # langcodes puts regions of one language nearer than this, and its scripts further


class Entry(NamedTuple):
    """A unit in all its languages."""

    tags: tuple[str, ...]
    texts: Sequence[str]
    source: str = ""  # the tag that the file gives as the original's
    skip: Skip | None = None
    extras: Sequence[str] = ()


def choose_sides(document: Document, entries: Callable[[], Iterator[Entry]]) -> Iterator[Unit]:
    """Each entry's text in the languages asked for, or in the file's own. `entries` starts a new reading."""
    asked = document.choices.langs
    wanted = _survey(document, entries(), asked) if asked else _own_languages(document, entries())
    document.sides = sides = len(wanted)
    document.langs = asked or (() if UNKNOWN in wanted else wanted)
    for tags, texts, source, skip, extras in entries():
        places, rivals, others = _places(tags, wanted, source)
        if others and not asked:
            raise _too_many(document, dict.fromkeys(wanted + tags))
        if rivals:
            document.repaired["one of several variants taken"] += 1
        if places == (None,) * sides and tags:
            yield Skip.OTHER_LANGUAGES
        elif skip and not (sides == 1 and places == (0,) and skip in (Skip.UNTRANSLATED, Skip.FUZZY)):
            yield skip
        else:
            cells = ["" if place is None else texts[place] for place in places]
            yield complete([*cells, *extras] if sides == 2 else cells, sides)


@lru_cache(maxsize=4096)
def standard(tag: str) -> str:
    """One spelling for FR_ca, fra-CA and fr-CA. A tag that is not valid stays as it is."""
    try:
        return langcodes.standardize_tag(tag.partition("@")[0].partition(".")[0].strip())
    except ValueError:
        return tag.lower()


@lru_cache(maxsize=4096)
def base(tag: str) -> str:
    """The language alone. Files use no and nb for the same Norwegian."""
    code = known_code(standard(tag)) or standard(tag)
    return "no" if code == "nb" else code


def closest(lang: str, tags: Collection[str]) -> str | None:
    """The tag that best answers to `lang`: the same one, or else the same language in the same script."""
    kin = [tag for tag in tags if base(tag) == base(lang)]
    best = min(kin, key=lambda tag: _distance(lang, tag), default=None)
    return best if best and _distance(lang, best) < _OTHER_SCRIPT else None


def _distance(lang: str, tag: str) -> float:
    lang, tag = standard(lang), standard(tag)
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


def _survey(document: Document, entries: Iterator[Entry], asked: tuple[str, ...]) -> tuple[str, ...]:
    """The tags to look for. Reads on until it meets those asked for, so that fr-CA never settles for fr-FR."""
    seen: dict[str, None] = {}
    for entry in entries:
        if any(tag not in seen for tag in entry.tags):
            seen.update(dict.fromkeys(entry.tags))
            if {standard(lang) for lang in asked} <= {form(tag) for tag in seen for form in (standard, base)}:
                break
            if len(seen) > 1000:
                break
    if not seen:
        return asked
    found = [closest(lang, seen) for lang in asked]
    missing = [lang for lang, tag in zip(asked, found, strict=True) if tag is None]
    if len(missing) > (UNKNOWN in seen):
        raise document.error(f"has no {missing[0]}; its languages are {_named(seen)}: choose with --langs")
    wanted = tuple(
        (standard(tag) if "-" in standard(lang) else base(lang)) if tag else UNKNOWN
        for lang, tag in zip(asked, found, strict=True)
    )
    if len(set(wanted)) < len(wanted) or len(asked) > len(seen):
        raise document.error(f"lacks one of {listing(asked)}; its languages are {_named(seen)}")
    return wanted


def _own_languages(document: Document, entries: Iterator[Entry]) -> tuple[str, ...]:
    seen: dict[str, None] = {}
    source = ""
    for entry in islice(entries, SURVEY):
        seen.update(dict.fromkeys(map(standard, entry.tags)))
        source = source or entry.source
    tags = list(seen)
    if len(tags) > 2:
        tags = list(dict.fromkeys(map(base, tags)))
    if len(tags) > 2:
        raise _too_many(document, seen)
    first = closest(source, tags)
    return tuple(sorted(tags, key=lambda tag: tag != first)) or (UNKNOWN, UNKNOWN)


@lru_cache(maxsize=4096)
def _places(tags: tuple[str, ...], wanted: tuple[str, ...], source: str) -> tuple[tuple[int | None, ...], bool, bool]:
    """Where each wanted side is; whether one had a rival; and whether another language is there too."""
    places: list[int | None] = []
    rivals = False
    for lang in wanted:
        taken = set(wanted) - {lang}
        fits = [
            place
            for place, tag in enumerate(tags)
            if (lang in (standard(tag), base(tag)) or standard(tag) == base(lang))
            and standard(tag) not in taken
            and place not in places
        ]
        fits.sort(key=lambda place: (standard(tags[place]) != lang, standard(tags[place]) != standard(source)))
        places.append(fits[0] if fits else None)
        rivals |= len(fits) > 1
    return tuple(places), rivals, not set(map(base, tags)) <= set(map(base, wanted))


def _named(tags: Collection[str]) -> str:
    return listing(dict.fromkeys("one unnamed" if tag == UNKNOWN else standard(tag) for tag in tags), 50)


def _too_many(document: Document, tags: Collection[str]) -> Exception:
    return document.error(f"its languages are {_named(tags)}; choose two with --langs")
