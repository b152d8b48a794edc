"""Match the language codes that clients send with the tags of the loaded models."""

import re
from collections.abc import Iterable
from functools import cache

from babel import Locale
from langcodes import Language
from langcodes.data_dicts import ALL_SCRIPTS

from mtkit.text.languages import known_code, matching_tags, script_code

_CODE = re.compile(r"(?P<language>[a-z]{2,3})(?:-(?P<script>[a-z]{4}))?(?:-(?:[a-z]{2}|[0-9]{3}))?")
_LIBRETRANSLATE_CODES = {"zt": "zh-hant", "pb": "pt-br"}


def tags_for(code: str, tags: Iterable[str], *, writing: bool) -> list[str]:
    """The tags that a client's code can mean, the best first.

    A model may read any variety of its language. It writes only its own, so `pt-BR` is never given `pt-PT`.
    """
    code = code.strip().lower().replace("_", "-")
    code = _LIBRETRANSLATE_CODES.get(code, code)
    # langcodes remembers every code that it parses, so it must not see arbitrary text.
    parts = _CODE.fullmatch(code)
    if not parts or (parts["script"] and parts["script"].title() not in ALL_SCRIPTS):
        return []
    language = known_code(parts["language"])
    found = [tag for tag in tags if base_language(tag) == language]
    if not found:
        return []
    script = script_code(code)
    if writing and code != parts["language"]:
        found = [tag for tag in found if matching_tags(code, [tag]) and script_code(tag) == script]
    best = matching_tags(code, found)
    return sorted(found, key=lambda tag: (script_code(tag) != script, tag not in best))


def base_language(tag: str) -> str:
    """`pt` for `pt-BR`."""
    return tag.partition("-")[0]


@cache
def language_name(tag: str) -> str:
    """The English name, such as "Portuguese (Brazil)"."""
    english, language = Locale("en"), Language.get(tag)
    name = english.languages.get(base_language(tag), tag)
    details = [english.scripts.get(language.script or ""), english.territories.get(language.territory or "")]
    return f"{name} ({', '.join(filter(None, details))})" if any(details) else name
