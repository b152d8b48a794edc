"""Language codes, however they are written."""

import re

from mtkit.errors import UsageError

_SHAPE = re.compile(r"[A-Za-z]{2,3}([-_][A-Za-z0-9]{2,8})*")


def known_code(name: str) -> str | None:
    """The shortest code of the language that `name` stands for, if it is a language code."""
    if not _SHAPE.fullmatch(name):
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
