"""What one word, as white space delimits it, says about sentences: as a Moses token, and in raw text."""

import re
from functools import cache
from typing import NamedTuple

from mtkit.text.tokens import moses_data
from mtkit.text.tokens.protected import BUILT_IN, TAG

# After a word, the next one is inside a sentence; starts one; or is whatever this one would have been.
CONTINUES, ENDS, DEFERS = range(3)
# Where a word shows that its line has not been tokenised.
NOWHERE, AT_LINE_END, ANYWHERE = range(3)

TOKEN_ROLES = dict.fromkeys(".:?!", ENDS)
TOKEN_ROLES |= dict.fromkeys(["(", "[", '"', "'", "&apos;", "&quot;", "&#91;", "&#93;"], DEFERS)
MOSES_TAG = r"<\S[^>]{0,2000}+>"  # bounded, or a line of stray brackets would take quadratic time

_QUOTES = '"«»“”„‹›'
_OPENERS, _CLOSERS = _QUOTES + "([¿¡", _QUOTES + ")],;:?!…"  # a tokeniser always splits these off
_SOFT = "'‘’‚\u00a0\u202f"
_LEAD = re.compile(rf"(?:{TAG}|[{re.escape(_OPENERS + _SOFT)}–—-])*+")
_TRAIL_REVERSED = re.compile(rf"(?:>[^<>]*+(?<=[A-Za-z/!?])<|[{re.escape(_CLOSERS + _SOFT)}.])*+")
_TAGS = re.compile(TAG)
_SURELY_RAW = re.compile(rf"[{re.escape(_OPENERS + _CLOSERS)}<]|\.\.")
_SENTENCE_END = re.compile(rf"(?:[?!]|(?<!\.)\.[{re.escape(_QUOTES + _SOFT)})\]]*+)\Z")
_INNER_APOSTROPHE = re.compile(r"[^\W\d]['’][^\W\d]")
_SIGNS = re.compile(r"[%{<@$#:/]|www\.", re.IGNORECASE)


class RawWord(NamedTuple):
    """A word of raw text: `("Yes,` has the lead `("`, the core `Yes` and the trail `,`."""

    lead: str
    core: str
    trail: str
    role: int = CONTINUES
    shows_raw: int = NOWHERE


def read_raw(word: str) -> RawWord:
    start = _length(_LEAD, word)
    end = len(word) - _length(_TRAIL_REVERSED, word[start:][::-1])
    ends_entity = word.startswith(";", end) and "&" in word
    lone_dot = word.startswith(".", end) and not word.startswith("..", end)
    if ends_entity or (lone_dot and _is_abbreviation(word[start:end])):
        end += 1
    lead, core, trail = word[:start], word[start:end], word[end:]
    marks = _TAGS.sub("", trail) if "<" in trail else trail
    role = ENDS if _SENTENCE_END.search(marks) else CONTINUES if core or marks.strip(_QUOTES) else DEFERS
    if core and (_SURELY_RAW.search(lead + trail) or _INNER_APOSTROPHE.search(core)):
        return RawWord(lead, core, trail, role, ANYWHERE)
    return RawWord(lead, core, trail, role, AT_LINE_END if core and trail == "." else NOWHERE)


def is_protected(word: str) -> bool:
    """Does it hold an address, a placeholder or a tag? Entities do not count: L&apos; is a word."""
    return bool(_SIGNS.search(word)) and any(match[0][0] != "&" for match in BUILT_IN.finditer(word))


def has_tag(word: str) -> bool:
    return "<" in word and re.search(MOSES_TAG, word) is not None


def _length(pattern: re.Pattern[str], text: str) -> int:
    match = pattern.match(text)
    return match.end() if match else 0


def _is_abbreviation(word: str) -> bool:
    return "." in word or word.lower() in _abbreviations()


@cache
def _abbreviations() -> set[str]:
    """Those of all languages, since a model names none. A missed sentence end only leaves a capital be."""
    always, _ = moses_data.read_prefixes(moses_data.prefix_lines(None))
    return set(map(str.lower, always))
