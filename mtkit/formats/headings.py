"""What a table's column heading names: a language, the source or the target."""

import re
from functools import cache, lru_cache

import langcodes
from babel import Locale, UnknownLocaleError

from mtkit.formats.sides import base, standard
from mtkit.streams.header import FILLERS, ROLES, WORDS

TEXT = "<text>"
_NAMING_LOCALES = ("pl", "nl", "pt", "it", "ru", "ja", "zh", "es", "de", "fr", "en")
_TAG = re.compile(r"[a-z]{2,3}(?:[-_][a-z]{4})?(?:[-_](?:[a-z]{2}|\d{3}))?")


@lru_cache(maxsize=4096)
def meaning(heading: str, asked: tuple[str, ...] = ()) -> str | None:
    """A language tag for `fr_FR`, `French`, `text_fr` or `Source (fr)`; else a role; else nothing."""
    heading = heading.strip().casefold()
    if len(heading) > 60 or heading == "no.":  # a row's number, not Norwegian
        return None
    parts = WORDS.findall(heading)
    rest = [part for part in parts if part not in FILLERS and part not in ROLES]
    if not rest:
        return next((ROLES[part] for part in parts if part in ROLES), TEXT if parts else None)
    if tag := _tag("-".join(rest), asked):
        return tag
    names = _names(asked)
    if name := names.get(" ".join(rest)):
        return name
    if "(" in heading and (name := names.get(" ".join(WORDS.findall(heading.partition("(")[0])))):
        detail = "-".join(WORDS.findall(heading.partition("(")[2]))  # French (fr-CA), French (Canada)
        tag = _tag(detail, asked)
        return tag if tag and base(tag) == base(name) else _regional(name, detail)
    return None


def is_code(heading: str) -> bool:
    """Codes are also words (no, it, cat), so one alone does not make a header."""
    return bool(_TAG.fullmatch(heading.strip(" .:").casefold()))


def is_usual_tag(heading: str) -> bool:
    """Is this a well-known language's tag, spelt as a program would write it?"""
    return is_code(heading) and heading == standard(heading) and base(heading) in Locale("en").languages


def _tag(text: str, asked: tuple[str, ...]) -> str | None:
    if not _TAG.fullmatch(text) or not langcodes.tag_is_valid(text):
        return None
    # Thousands of three-letter words are codes of rare languages, and `id` is seldom Indonesian.
    usual = len(base(text)) == 2 and text != "id"
    return standard(text) if usual or base(text) in map(base, asked) else None


def _regional(language: str, detail: str) -> str:
    english = Locale("en")
    for code, name in (*english.territories.items(), *english.scripts.items()):
        if detail in (code.casefold(), "-".join(WORDS.findall(name.casefold()))):
            return standard(f"{language}-{code}")
    return language


@cache
def _names(asked: tuple[str, ...]) -> dict[str, str]:
    """Languages by their names, in some widely used languages and in those asked for."""
    names = {}
    for locale in (*map(base, asked), *_NAMING_LOCALES):
        try:
            languages = Locale(locale).languages
        except (UnknownLocaleError, ValueError):
            continue
        for code, name in languages.items():
            if len(base(code)) == 2 or base(code) in map(base, asked):
                names[" ".join(WORDS.findall(name.casefold()))] = standard(code)
    return names
