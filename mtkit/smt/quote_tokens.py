"""Quotation marks as tokens of a phrase-based model.

A straight mark has separate tokens for its opening and its closing use. Without them, the model cannot tell
whether " translates as « or as », nor on which side its space belongs.
"""

import re
from collections.abc import Iterable, Sequence

_MARKS = "\"'"
_OPENS, _CLOSES = "\ufdd1", "\ufdd2"  # suffixes of a mark; Unicode keeps these codes for internal use
_BRACKETS = {_OPENS: "(", _CLOSES: ")"}
# For each opening mark, those that can close it, the usual one first.
_CLOSED_BY = {mark + _OPENS: [mark + _CLOSES] for mark in _MARKS}
_CLOSED_BY |= {"«": ["»"], "“": ["”"], "‘": ["’"], "„": ["“", "”"], "「": ["」"]}
_CLOSING_TOKENS = {token for tokens in _CLOSED_BY.values() for token in tokens} - _CLOSED_BY.keys()

_MARK = re.compile(f"[{_MARKS}]")
_OPENING = rf"(?<![^\s(\[{{«“‘=])[{_MARKS}](?=\S)|(?<!\w)[{_MARKS}](?=\w)"
_CLOSING = rf"(?<=\S)[{_MARKS}](?![\"«“]?\w)"  # not the apostrophe of l'"eau"
_MARK_IN_CONTEXT = re.compile(f"(?=[{_MARKS}])(?:({_OPENING})|({_CLOSING})|.)")
_SUFFIX = re.compile(f"(?<=[{_MARKS}])[{_OPENS}{_CLOSES}]")
_MARK_OR_BRACKET = re.compile(f"([{_MARKS}()])([{_OPENS}{_CLOSES}]?)")


def with_end_marks_split(text: str) -> str:
    """The Moses rules leave a single quotation mark on the first and the last word of a line."""
    text = f"' {text[1:]}" if text.startswith("'") else text
    return f"{text[:-1]} '" if text.endswith("'") else text


def with_suffixes(tokens: list[str], text: str) -> list[str]:
    """The tokens of a text. Each that is one mark gets the suffix for its position in the text."""
    if not _MARK.search(text):
        return tokens
    suffixes = (_OPENS if opens else _CLOSES if closes else "" for opens, closes in _MARK_IN_CONTEXT.findall(text))
    result = []
    for token in tokens:
        own = [next(suffixes, "") for character in token if character in _MARKS]
        result.append(token + own[0] if own and len(token) == 1 else token)
    return result


def has_quotations(tokens: Sequence[str]) -> bool:
    """Are there quotation marks, all in pairs?"""
    return not _CLOSED_BY.keys().isdisjoint(tokens) and with_matching_marks(tokens) is not None


def with_matching_marks(tokens: Sequence[str]) -> list[str] | None:
    """The tokens, with each closing mark in the style of its opening mark. None if a mark has no partner."""
    result, expected = list(tokens), list[list[str]]()
    for index, token in enumerate(tokens):
        if expected and token in expected[-1]:
            expected.pop()
        elif token in _CLOSED_BY:
            expected.append(_CLOSED_BY[token])
        elif token in _CLOSING_TOKENS:
            if not expected:
                return None
            result[index] = expected.pop()[0]
    return None if expected else result


def without_suffixes(text: str) -> str:
    return _SUFFIX.sub("", text)


def as_brackets(text: str, suffixed: str) -> str:
    """The text with a bracket for each mark that has a suffix in `suffixed`. A detokeniser spaces those correctly."""
    return _replace(text, (_BRACKETS.get(suffix, mark) for mark, suffix in _MARK_OR_BRACKET.findall(suffixed)))


def as_marks(text: str, suffixed: str) -> str:
    """Undo `as_brackets`."""
    return _replace(text, (mark for mark, _ in _MARK_OR_BRACKET.findall(suffixed)))


def _replace(text: str, marks: Iterable[str]) -> str:
    replacements = iter(marks)
    return _MARK_OR_BRACKET.sub(lambda _: next(replacements), text)
