"""Known confusions of the built-in model: text that gets the label of another language."""

import re
from collections.abc import Callable, Iterable

# The model often confuses each key with these languages, so they need a larger margin to count as foreign.
CLOSE_LANGUAGES = {
    "sr": ("bs", "hr"),
    "bs": ("hr", "sr"),
    "hr": ("bs", "sr"),
    "ms": ("id",),
    "id": ("ms",),
    "zh": ("wuu", "yue"),
    "wuu": ("yue", "zh"),
    "yue": ("wuu", "zh"),
    "oc": ("lij",),
}

# The model learned most languages in one spelling. Another spelling gets the label of a relative that uses it.
_CYRILLIC_TURKIC = ("ba", "kk", "ky", "tt")
_LATIN_TURKIC = ("az", "crh", "tk", "uz")
OTHER_SPELLINGS = {
    "el": ("grc",),  # polytonic accents
    "he": ("hbo",),  # vowel points
    "bs": ("sr",),  # Cyrillic
    "az": _CYRILLIC_TURKIC,
    "crh": _CYRILLIC_TURKIC,
    "tk": _CYRILLIC_TURKIC,
    "kk": (*_LATIN_TURKIC, "ug"),  # Latin and Arabic
    "ky": ("ug",),  # Arabic
    "tt": _LATIN_TURKIC,
    "ug": (*_LATIN_TURKIC, *_CYRILLIC_TURKIC),
}

# Scripts in which the model knows no related language. Each is recognised by its own letters.
_OTHER_ALPHABETS = {
    "ms": "\u06a0\u06a4\u06ac\u06bd\u06cf\u0762",  # the letters that Jawi adds to Arabic
    "vi": "\u3400-\u4dbf\U00020000-\U0003ffff",  # Chữ Nôm, whose characters are rare in Chinese and Japanese
    "mn": "\u1820-\u18aa",  # Mongolian
    "tl": "\u1700-\u171f",  # Baybayin
    "jv": "\ua980-\ua9df",  # Javanese
    "kab": "\u2d30-\u2d7f",  # Tifinagh
    "fuv": "\U0001e900-\U0001e95f",  # Adlam
    "sa": "\U00011180-\U000111df\U00011300-\U0001137f\U00011580-\U000115ff",  # Sharada, Grantha, Siddham
}
# Besides each language's usual script, the model supports these, directly or through OTHER_SPELLINGS.
_FURTHER_SCRIPTS = {
    "Arab": ("kk", "ky"),
    "Cyrl": ("az", "bs", "tk", "ug", "uz"),
    "Latn": ("crh", "kk", "sr", "tt", "ug"),
    "Hani": ("ja", "wuu", "yue", "zh"),
    "Hang": ("ko",),
}


def other_alphabet(labels: Iterable[str]) -> re.Pattern[str] | None:
    """A pattern for the letters that these languages use in scripts that the model does not support."""
    letters = "".join(_OTHER_ALPHABETS.get(label, "") for label in labels)
    return re.compile(f"[{letters}]") if letters else None


def unsupported_script(tag: str) -> Callable[[str], bool] | None:
    """For a tag with an unsupported script, such as `hi-Latn`: a test of whether a line is mostly in that script."""
    if not re.search("[-_]", tag):
        return None
    import langcodes
    import regex

    language = langcodes.Language.get(tag).prefer_macrolanguage()
    usual = langcodes.Language.make(language.language).maximize().script
    if language.script in (None, usual) or language.language in _FURTHER_SCRIPTS.get(language.script, ()):
        return None
    try:
        letters = regex.compile(rf"\p{{Script={language.script}}}")
    except regex.error:  # a variant or mixture of scripts, such as Hant
        return None
    return lambda text: 2 * len(letters.findall(text)) > sum(map(str.isalpha, text))
