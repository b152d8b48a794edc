"""What a table's column heading names: a language, the source or the target."""

import re
from functools import cache, lru_cache

import langcodes
from babel import Locale, UnknownLocaleError

from mtkit.formats.sides import base_language, standard_tag
from mtkit.streams.header import FILLERS, ROLES, WORDS

TEXT = "<text>"
_NAMING_LOCALES = ("pl", "nl", "pt", "it", "ru", "ja", "zh", "es", "de", "fr", "en")
_TAG = re.compile(r"[a-z]{2,3}(?:[-_][a-z]{4})?(?:[-_](?:[a-z]{2}|\d{3}))?")


@lru_cache(maxsize=4096)
def heading_meaning(heading: str, requested: tuple[str, ...] = ()) -> str | None:
    """The tag for `fr_FR`, `French`, `text_fr` or `Source (fr)`; or else a role such as SOURCE; or else None."""
    heading = heading.strip().casefold()
    if len(heading) > 60 or heading == "no.":  # a row's number, not Norwegian
        return None
    parts = WORDS.findall(heading)
    words = [part for part in parts if part not in FILLERS and part not in ROLES]
    if not words:
        return next((ROLES[part] for part in parts if part in ROLES), TEXT if parts else None)
    if tag := _tag("-".join(words), requested):
        return tag
    names = _language_names(requested)
    if name := names.get(" ".join(words)):
        return name
    if "(" in heading and (name := names.get(" ".join(WORDS.findall(heading.partition("(")[0])))):
        detail = "-".join(WORDS.findall(heading.partition("(")[2]))  # French (fr-CA), French (Canada)
        tag = _tag(detail, requested)
        return tag if tag and base_language(tag) == base_language(name) else _with_region_or_script(name, detail)
    return None


def is_code(heading: str) -> bool:
    """Codes are also words (no, it, cat), so one alone does not make a header."""
    return bool(_TAG.fullmatch(heading.strip(" .:").casefold()))


def is_usual_tag(heading: str) -> bool:
    """Is this the tag of a well-known language, in its standard spelling?"""
    return is_code(heading) and heading == standard_tag(heading) and base_language(heading) in Locale("en").languages


def _tag(text: str, requested: tuple[str, ...]) -> str | None:
    if not _TAG.fullmatch(text) or not langcodes.tag_is_valid(text):
        return None
    # Thousands of three-letter words are codes of rare languages, and `id` is seldom Indonesian.
    usual = len(base_language(text)) == 2 and text != "id"
    return standard_tag(text) if usual or base_language(text) in map(base_language, requested) else None


def _with_region_or_script(language: str, detail: str) -> str:
    english = Locale("en")
    for code, name in (*english.territories.items(), *english.scripts.items()):
        if detail in (code.casefold(), "-".join(WORDS.findall(name.casefold()))):
            return standard_tag(f"{language}-{code}")
    return language


@cache
def _language_names(requested: tuple[str, ...]) -> dict[str, str]:
    """Languages by their names, in some widely used languages and in those asked for."""
    names = {}
    for locale in (*map(base_language, requested), *_NAMING_LOCALES):
        try:
            languages = Locale(locale).languages
        except (UnknownLocaleError, ValueError):
            continue
        for code, name in languages.items():
            if len(base_language(code)) == 2 or base_language(code) in map(base_language, requested):
                names[" ".join(WORDS.findall(name.casefold()))] = standard_tag(code)
    return names
