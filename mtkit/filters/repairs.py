"""The repairs of `clean`. Each has a cheap test over a block, and a fix for the few cells that it finds."""

import html
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from html.entities import html5

import numpy as np

from mtkit.filters import mojibake
from mtkit.filters.measure import CharacterTable, Measures
from mtkit.text.scripts import script_of

# A tag has no attribute without a value, so that <file name> and <a@b.org> are text.
TAG = re.compile(
    r"""</?[A-Za-z][\w:-]*+(?:\s++[\w:-]++\s*+=\s*+(?:"[^"<]*+"|'[^'<]*+'|[^\s<>"']++))*+\s*+/?>|<![-A-Z][^<>]*+>"""
)
_BLOCK_TAG = re.compile(r"</?(?:br|p|div|li|[uo]l|t[dhr]|table|h[1-6r]|d[dt]|option|title|section)\b", re.I)


@dataclass(frozen=True)
class Repair:
    name: str
    summary: str
    fix: Callable[[str], str]
    suspects: Callable[[Measures], np.ndarray]  # byte offsets; any cell that needs the fix holds one


def offsets_of(byte: str, measures: Measures) -> np.ndarray:
    return np.flatnonzero(measures.array == ord(byte))


def _everywhere(measures: Measures) -> np.ndarray:
    return measures.starts


_ENTITY = re.compile(
    r"&((?:amp;|#0*38;|#[xX]0*26;)*+)(#[0-9]{1,7};|#[xX][0-9a-fA-F]{1,6};|[A-Za-z][A-Za-z0-9]{1,31};)?"
)


def _entity(match: re.Match[str]) -> str:
    name = match[2] or ""
    # Only whole names count: html.unescape alone would find &copy in &copyright;
    decoded = html.unescape("&" + name) if name.startswith("#") else html5.get(name, "\ufffd") if name else "&"
    return "&" + name if decoded == "\ufffd" else re.sub(r"[\t\n\r]", " ", decoded)


_SEPARATORS = "\n\v\f\r\x1c\x1d\x1e\x1f\x85\u2028\u2029"
_JOINERS = "\u200c\u200d"
_DIRECTION_MARKS = "\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"
_INVISIBLE = re.compile(
    f"[\0-\b\x0e-\x1b\x7f-\x9f\xad\ufeff\u2060\u200b\ufffe\uffff{_SEPARATORS}{_JOINERS}{_DIRECTION_MARKS}]"
)
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")  # a terminal's; without its escape, the rest would stay as text
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
_JOINING = re.compile("[\u0590-\u1cff\u2190-\u2bff\ua800-\uabff\ufb1d-\ufefc\U00010000-\U0001ffff]")  # emoji too
_IS_INVISIBLE = CharacterTable(lambda character: bool(_INVISIBLE.match(character)))


def _controls(text: str) -> str:
    right_to_left = bool(_RIGHT_TO_LEFT.search(text))

    def replacement(match: re.Match[str]) -> str:
        character, around = match[0], text[max(0, match.start() - 1) : match.end() + 1]
        needed = (
            (character in _JOINERS and _JOINING.search(around))
            or (character in _DIRECTION_MARKS and right_to_left)
            or (character == "\u200b" and any(c < "\u2000" and not script_of(c).spaced for c in around))
        )
        return " " if character in _SEPARATORS else character if needed else ""

    return _INVISIBLE.sub(replacement, _COLOUR.sub("", text))


def _control_suspects(measures: Measures) -> np.ndarray:
    array = measures.array
    plain = np.flatnonzero((array < 9) | (array - np.uint8(11) < 21) | (array == 127))
    return np.concatenate((plain, measures.offsets[_IS_INVISIBLE(measures.points) > 0]))


_MAY_COMPOSE = CharacterTable(
    lambda c: unicodedata.category(c)[0] == "M" or "\u1160" <= c <= "\u11ff" or not unicodedata.is_normalized("NFC", c)
)
_ODD_SPACE = re.compile("[\t\xa0\u1680\u2000-\u200a\u202f\u205f\u3000]")


def _spaces(text: str) -> str:
    return " ".join(filter(None, _ODD_SPACE.sub(" ", text).split(" ")))


def _space_suspects(measures: Measures) -> np.ndarray:
    space = measures.array == 32
    edges = np.concatenate((measures.starts, np.maximum(measures.ends - 1, 0)))
    found = [np.flatnonzero(space[1:] & space[:-1]), edges[space[edges]], measures.wide_spaces]
    return np.concatenate([*found, offsets_of("\t", measures)])


_ELISION = re.compile(
    r"(?<![\w'’‘`-])(?i:[cdjlmnst]|(?:jus|lors|puis|quoi|pres|quel)?qu|aujourd)['’] (?=(?i:[aeiouyhàâäéèêëîïôöùûüœæ]))"
)
_OPEN_QUOTE = re.compile(r"(?<!\w)['‘`]\w")


def _elisions(text: str) -> str:
    quote = _OPEN_QUOTE.search(text)

    def replacement(match: re.Match[str]) -> str:
        # In "the 'Plan D' approach" and "a 'capital l' is", the apostrophe closes a quotation.
        closes_quote = quote and quote.start() < match.start() and len(match[0]) == 3
        return match[0] if closes_quote else match[0][:-1]

    return _ELISION.sub(replacement, text)


def _elision_suspects(measures: Measures) -> np.ndarray:
    array = measures.array
    ends = np.concatenate((offsets_of("'", measures), measures.offsets[measures.points == ord("’")] + 2))
    return ends[array[ends + 1] == 32]


def _strip_tags(text: str) -> str:
    return TAG.sub(lambda tag: " " if _BLOCK_TAG.match(tag[0]) else "", text)


@cache
def _moses_normalizer(language: str | None) -> Callable[[str], str]:
    from sacremoses import MosesPunctNormalizer

    # The rules for quotes beside commas and for digit groups depend on the language.
    known = language is not None
    return MosesPunctNormalizer(language or "en", norm_quote_commas=known, norm_numbers=known).normalize


def repairs(language: str | None = None) -> Sequence[Repair]:
    """Every repair, in the order of application."""
    return (
        Repair("mojibake", "undo UTF-8 read in another encoding: NoÃ«l", mojibake.repair, mojibake.suspects),
        Repair("entities", "decode HTML entities: &amp;", partial(_ENTITY.sub, _entity), partial(offsets_of, "&")),
        Repair("tags", "remove HTML and XML tags", _strip_tags, partial(offsets_of, "<")),
        Repair("control", "remove control characters; stray separators become spaces", _controls, _control_suspects),
        Repair(
            "punctuation", "normalise punctuation as Moses does", lambda t: _moses_normalizer(language)(t), _everywhere
        ),
        Repair("lowercase", "write in lower case", str.lower, _everywhere),
        Repair(
            "nfc",
            "compose accents (Unicode NFC)",
            partial(unicodedata.normalize, "NFC"),
            lambda measures: measures.offsets[_MAY_COMPOSE(measures.points) > 0],
        ),
        Repair("whitespace", "one plain space between words, none at the ends", _spaces, _space_suspects),
        Repair("elision", "close the space after a French elision: l' homme", _elisions, _elision_suspects),
    )
