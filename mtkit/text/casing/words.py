"""The role of a space-delimited word at sentence boundaries, as a Moses token and in raw text."""

import re
from functools import cache
from typing import NamedTuple

from mtkit.text.tokens import moses_data
from mtkit.text.tokens.protected import BUILT_IN, TAG

# Roles. Each comment describes the next word.
CONTINUES = 0  # it is inside a sentence
ENDS = 1  # it starts a sentence
TRANSPARENT = 2  # it has the position that this word would have had
UNCERTAIN = 3  # it may start a sentence or not, so it keeps its casing
QUESTION = 4  # it starts a sentence, unless it follows a quotation mark: "Why?" she asked
COLON = 5  # it is uncertain, unless it follows a quotation mark
QUOTE = 6  # like TRANSPARENT, except after those two
SYMBOL = 7  # it is uncertain after a bullet at the start of a sentence, and otherwise inside one
ROLES = range(8)
STARTING = (ENDS, QUESTION)  # the states in which the next word starts a sentence
# Where in a line a word is evidence that the line is not tokenised.
NOWHERE, AT_LINE_END, ANYWHERE = range(3)
# A word type has five variants: inside a sentence (0) or at its start (1) in a tokenised line, the same in a raw
# line (2 and 3), and at a position that may or may not start a sentence (4).
VARIANTS = 5

MOSES_ROLES = dict.fromkeys(".:?!", ENDS)
MOSES_ROLES |= dict.fromkeys(["(", "[", '"', "'", "&apos;", "&quot;", "&#91;", "&#93;"], TRANSPARENT)
_TOKEN_ROLES = MOSES_ROLES | {"?": QUESTION, "!": QUESTION, ":": COLON, "¿": TRANSPARENT, "¡": TRANSPARENT}
_TOKEN_ROLES |= dict.fromkeys([*"\"'“”„‘’‚«»‹›-–—", "&apos;", "&quot;"], QUOTE)
_TOKEN_ROLES |= dict.fromkeys(["...", "…", "։", "。", "؟", "\u037e"], UNCERTAIN)
MOSES_TAG = r"<\S[^>]{0,2000}+>"  # bounded, or a line of stray brackets would take quadratic time

_QUOTES = '"«»“”„‹›'
_OPENERS, _CLOSERS = _QUOTES + "([¿¡", _QUOTES + ")],;:?!…"  # a tokeniser always splits these off
_AMBIGUOUS_MARKS = "'‘’‚\u00a0\u202f"
_LEAD = re.compile(rf"(?:{TAG}|[{re.escape(_OPENERS + _AMBIGUOUS_MARKS)}–—-])*+")
_TRAIL_REVERSED = re.compile(rf"(?:>[^<>]*+(?<=[A-Za-z/!?])<|[{re.escape(_CLOSERS + _AMBIGUOUS_MARKS)}.])*+")
_TAGS = re.compile(TAG)
_SURELY_RAW = re.compile(rf"[{re.escape(_OPENERS + _CLOSERS)}<]|\.\.")
_SENTENCE_END = re.compile(rf"(?<!\.)\.[{re.escape(_QUOTES + _AMBIGUOUS_MARKS)})\]]*+\Z")
_ORDINAL = re.compile(r"\d{1,3}")
_INNER_APOSTROPHE = re.compile(r"[^\W\d]['’][^\W\d]")
_PROTECTED_HINT = re.compile(r"[%{<@$#:/]|www\.", re.IGNORECASE)


class RawWord(NamedTuple):
    """A word of raw text: `("Yes,` has the lead `("`, the core `Yes` and the trail `,`."""

    lead: str
    core: str
    trail: str
    role: int = CONTINUES
    shows_raw: int = NOWHERE


def parse_raw_word(word: str) -> RawWord:
    if word[:1].isalnum() and word[-1].isalnum():  # there is no punctuation around it
        return RawWord("", word, "", CONTINUES, ANYWHERE if _INNER_APOSTROPHE.search(word) else NOWHERE)
    start = _length(_LEAD, word)
    end = len(word) - _length(_TRAIL_REVERSED, word[start:][::-1])
    ends_entity = word.startswith(";", end) and "&" in word
    lone_dot = word.startswith(".", end) and not word.startswith("..", end)
    if ends_entity or (lone_dot and _is_abbreviation(word[start:end])):
        end += 1
    lead, core, trail = word[:start], word[start:end], word[end:]
    marks = _TAGS.sub("", trail) if "<" in trail else trail
    role = _raw_role(word, core, marks)
    if core and (_SURELY_RAW.search(lead + trail) or _INNER_APOSTROPHE.search(core)):
        return RawWord(lead, core, trail, role, ANYWHERE)
    return RawWord(lead, core, trail, role, AT_LINE_END if core and trail == "." else NOWHERE)


def token_role(word: str, moses: bool) -> int:
    if moses:
        return MOSES_ROLES.get(word, CONTINUES)
    return _TOKEN_ROLES.get(word, CONTINUES if any(map(str.isalnum, word)) else SYMBOL)


def word_roles(role: int, parts: RawWord | None) -> tuple[int, int, int]:
    """A word's role as a token, its role in raw text, and where it shows that a line is raw."""
    return (role, parts.role, parts.shows_raw) if parts else (role, CONTINUES, NOWHERE)


def next_state(state: int, role: int) -> int:
    """The combined role of a line's words, after one more word. A line begins in the state ENDS."""
    if role == QUOTE:
        return {COLON: ENDS, QUESTION: UNCERTAIN}.get(state, state)
    if role == SYMBOL:
        return CONTINUES if state == CONTINUES else UNCERTAIN
    return state if role == TRANSPARENT else role


def _raw_role(word: str, core: str, marks: str) -> int:
    """The role of a raw word, by the punctuation that follows it."""
    if marks.endswith(("?", "!")):
        return QUESTION
    if _SENTENCE_END.search(marks):
        return UNCERTAIN if marks == "." and _ORDINAL.fullmatch(core) else ENDS
    if any(mark in marks for mark in "?!:….") or core.endswith("."):
        return UNCERTAIN
    if not core and not marks.strip(_QUOTES):
        return TRANSPARENT if word in ("-", "«") else QUOTE  # as separate words, these two open what follows
    return CONTINUES if any(map(str.isalnum, core)) else SYMBOL


def is_protected(word: str) -> bool:
    """Does it hold an address, a placeholder or a tag? Entities do not count: L&apos; is a word."""
    return bool(_PROTECTED_HINT.search(word)) and any(match[0][0] != "&" for match in BUILT_IN.finditer(word))


def has_tag(word: str) -> bool:
    return "<" in word and re.search(MOSES_TAG, word) is not None


def _length(pattern: re.Pattern[str], text: str) -> int:
    match = pattern.match(text)
    return match.end() if match else 0


def _is_abbreviation(word: str) -> bool:
    return "." in word or word.lower() in _abbreviations()


@cache
def _abbreviations() -> set[str]:
    """The abbreviations of all languages, since a model has no language. A missed sentence end changes nothing."""
    always, _ = moses_data.read_prefixes(moses_data.prefix_lines(None))
    return set(map(str.lower, always))
