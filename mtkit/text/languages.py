"""Parse and normalise language codes."""

import re
from collections.abc import Iterable

from mtkit.errors import UsageError

_TAG_PATTERN = re.compile(r"[A-Za-z]{2,3}([-_][A-Za-z0-9]{2,8})*")


def known_code(name: str) -> str | None:
    """The shortest code for the language `name`, or None if `name` is not a language code."""
    if not _TAG_PATTERN.fullmatch(name):
        return None
    import langcodes

    try:
        language = langcodes.Language.get(name)
    except ValueError:
        return None
    code = language.prefer_macrolanguage().language
    return code if code and langcodes.tag_is_valid(code) else None


def language_code(name: str) -> str:
    """`fr` for `fr`, `fra`, `FR` and `fr-CA`."""
    code = known_code(name)
    if code is None:
        raise UsageError(f"{name!r} is not a language code; use one such as fr, fra or fr-CA, before any file")
    return code


def normalized_tag(name: str) -> str:
    """A normalised tag that keeps the script and the region: `pt-BR` for `pt_br`, and `zh-Hant` for `zho_Hant`.

    The language's default script is left out, so `fra_Latn` gives `fr`.
    """
    import langcodes

    code, given = language_code(name), langcodes.Language.get(name)
    return langcodes.Language.make(code, script=given.script, territory=given.territory).simplify_script().to_tag()


def script_code(tag: str) -> str | None:
    """The script that a tag names, or else its most likely one: `Hant` for `zh-TW`."""
    import langcodes

    return langcodes.Language.get(tag).maximize().script


def matching_tags(name: str, tags: Iterable[str]) -> list[str]:
    """The tags that `name` can mean: an exact match if there is one, and otherwise all compatible tags.

    So `pt` can mean `pt-BR`, `pt-BR` can mean `pt`, and `zh-TW` can mean `zh-Hant`, but `pt-BR` never means `pt-PT`.
    """
    import langcodes

    wanted, tags = normalized_tag(name), list(tags)
    if wanted in tags:
        return [wanted]

    def is_compatible(tag: str) -> bool:
        both = langcodes.Language.get(wanted), langcodes.Language.get(tag)
        if not all(one.script or one.territory for one in both):
            return True
        regions = {one.territory for one in both if one.territory}
        return len(regions) < 2 and script_code(wanted) == script_code(tag)

    return [tag for tag in tags if known_code(tag) == language_code(name) and is_compatible(tag)]
