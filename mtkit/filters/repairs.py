"""The repairs of `clean`. Each has a fast search for candidates in a block, and a fix for the cells that it finds."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from mtkit.filters import elision, markup, mojibake
from mtkit.filters.measure import CharacterTable, Measures
from mtkit.text.scripts import script_of


@dataclass(frozen=True)
class Repair:
    name: str
    summary: str
    fix: Callable[[str], str]
    candidates: Callable[[Measures], np.ndarray]  # byte offsets; at least one in each cell that needs the fix


def offsets_of(byte: str, measures: Measures) -> np.ndarray:
    return np.flatnonzero(measures.array == ord(byte))


def _all_cells(measures: Measures) -> np.ndarray:
    return measures.starts


_SEPARATORS = "\n\v\f\r\x1c\x1d\x1e\x1f\x85\u2028\u2029"
_JOINERS = "\u200c\u200d"
_DIRECTION_MARKS = "\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"
_INVISIBLE = re.compile(
    f"[\0-\b\x0e-\x1b\x7f-\x9f\xad\ufeff\u2060\u200b\ufffe\uffff{_SEPARATORS}{_JOINERS}{_DIRECTION_MARKS}]"
)
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")  # an ANSI colour code, which must be removed whole
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff]")
_JOINING = re.compile("[\u0590-\u1cff\u2190-\u2bff\ua800-\uabff\ufb1d-\ufefc\U00010000-\U0001ffff]")  # emoji too
_IS_INVISIBLE = CharacterTable(lambda character: bool(_INVISIBLE.match(character)))


def _needs_word_breaks(character: str) -> bool:
    """Thai, Khmer and the like mark words with zero-width spaces. Chinese and Japanese do not."""
    script = script_of(character)
    return not script.spaced and script.weight < 1.5


def _remove_controls(text: str) -> str:
    right_to_left = bool(_RIGHT_TO_LEFT.search(text))

    def replacement(match: re.Match[str]) -> str:
        character, around = match[0], text[max(0, match.start() - 1) : match.end() + 1]
        needed = (
            (character in _JOINERS and _JOINING.search(around))
            or (character in _DIRECTION_MARKS and right_to_left)
            or (character == "\u200b" and any(map(_needs_word_breaks, around)))
        )
        if character in _SEPARATORS:
            return " "
        return character if needed else ""

    return _INVISIBLE.sub(replacement, _COLOUR.sub("", text))


def _control_candidates(measures: Measures) -> np.ndarray:
    array = measures.array
    plain = np.flatnonzero((array < 9) | (array - np.uint8(11) < 21) | (array == 127))
    return np.concatenate((plain, measures.offsets[_IS_INVISIBLE(measures.points) > 0]))


_MAY_COMPOSE = CharacterTable(
    lambda c: unicodedata.category(c)[0] == "M" or "\u1160" <= c <= "\u11ff" or not unicodedata.is_normalized("NFC", c)
)
_NO_BREAK = "\xa0\u2007\u202f"
_IS_NO_BREAK = CharacterTable(lambda character: character in _NO_BREAK)
_SPACES = " \t\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u202f\u205f\u3000"
_ODD_SPACING = re.compile(f"[{_SPACES}]{{2,}}|[\t\u1680\u2000-\u2006\u2008-\u200a\u205f\u3000]")


def _normalize_spaces(text: str) -> str:
    """A single no-break space stays. So does one in a run of spaces next to French punctuation."""

    def replacement(run: re.Match[str]) -> str:
        if run.string[run.end()] in ":;!?»%" or run.string[run.start() - 1] == "«":
            return next((space for space in run[0] if space in _NO_BREAK), " ")
        return " "

    return _ODD_SPACING.sub(replacement, text.strip(_SPACES))


def _space_candidates(measures: Measures) -> np.ndarray:
    array, wide = measures.array, measures.wide_spaces
    space = array == 32
    edges = np.concatenate((measures.starts, np.maximum(measures.ends - 1, 0)))
    ends = wide + np.where(array[wide] == 0xC2, 2, 3)
    no_break = _IS_NO_BREAK(measures.points[np.searchsorted(measures.offsets, wide)]) > 0
    alone = (array[wide - 1] > 32) & (array[ends] > 32) & (ends != np.roll(wide, -1))
    found = [np.flatnonzero(space[1:] & space[:-1]), edges[space[edges]], wide[~(no_break & alone)]]
    return np.concatenate([*found, offsets_of("\t", measures)])


@cache
def _moses_normalizer(language: str | None) -> Callable[[str], str]:
    from sacremoses import MosesPunctNormalizer

    # The rules for quotes beside commas and for digit groups depend on the language.
    known = language is not None
    return MosesPunctNormalizer(language or "en", norm_quote_commas=known, norm_numbers=known).normalize


def repairs(language: str | None = None) -> Sequence[Repair]:
    """Every repair, in the order of application."""
    return (
        Repair("mojibake", "undo UTF-8 read in another encoding: NoÃ«l", mojibake.repair, mojibake.candidates),
        Repair("entities", "decode HTML entities: &amp;", markup.decode_entities, partial(offsets_of, "&")),
        Repair("tags", "remove HTML and XML tags", markup.strip_tags, partial(offsets_of, "<")),
        Repair(
            "control",
            "remove control characters; stray separators become spaces",
            _remove_controls,
            _control_candidates,
        ),
        Repair(
            "punctuation", "normalise punctuation as Moses does", lambda t: _moses_normalizer(language)(t), _all_cells
        ),
        Repair("lowercase", "write in lower case", str.lower, _all_cells),
        Repair(
            "nfc",
            "compose accents (Unicode NFC)",
            partial(unicodedata.normalize, "NFC"),
            lambda measures: measures.offsets[_MAY_COMPOSE(measures.points) > 0],
        ),
        Repair("whitespace", "one space between words, none at the ends", _normalize_spaces, _space_candidates),
        Repair("elision", "close the space after a French elision: l' homme", elision.repair, elision.candidates),
    )
