"""Adapt a memory's translation to a source that differs from its own only in numbers, placeholders or tags."""

import re
import unicodedata
from collections import defaultdict
from typing import NamedTuple

from mtkit.terminology.words import words
from mtkit.text.spans import Span, SpanFinder, disagreements
from mtkit.text.spans.numbers import DIGIT, find_numbers

SPAN_WORD, NUMBER_WORD = "x0", "0"

_FINDER = SpanFinder()
_NOT_WORDS = ("tag", "accelerator", "icu", "emoji")
_FIXED = ("accelerator", "icu", "entity", "bracketed")  # these are part of the wording
_NUMBER = re.compile(r"(?<![A-Za-z\d])\d++(?:[.,]\d++)*+(?![A-Za-z])")  # not that of MP3 or 1st
_UNNUMBERED = re.compile(r"%[-+#'\d.*]*+(?:hh?|ll?|z)?[A-Za-z@]\Z")
_DATE_CONVERSIONS = "bBHmMyY"  # strftime has these and printf does not; its conversions may move
_SEPARATOR = re.compile(r"(?<=\d)\D(?=\d)")


class Variable(NamedTuple):
    start: int
    end: int
    kind: str  # that of a Span, or number
    text: str


class _FormatFinder(SpanFinder):
    """Finds only what would break a program or a document. Translators rightly change URLs and code samples."""

    def find(self, text: str) -> list[Span]:
        return [span for span in super().find(text) if span.kind in ("placeholder", "pattern", "icu", "tag")]


def keeps_format(source: str, target: str, patterns: tuple[str, ...] = ()) -> bool:
    """Whether the target has the placeholders and the tags of the source, and no others."""
    finder = _FormatFinder(patterns)
    if set(disagreements(source, target, finder)) - {"number"}:
        return False
    # Arguments without a name or a number are filled in order.
    wanted, found = (
        [span.text for span in finder.find(text) if _UNNUMBERED.match(span.text)] for text in (source, target)
    )
    is_date = any(conversion[-1] in _DATE_CONVERSIONS for conversion in wanted)
    return is_date or len(found) != len(wanted) or found == wanted


def normalized(text: str) -> str:
    """Two sources match exactly if they are equal in this form."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def template_and_words(text: str) -> tuple[str, list[str]]:
    """The text without its variables, and its words. Among those, all numbers are one word, as are all other spans."""
    spans = _FINDER.find(text)
    if not spans and not DIGIT.search(text):
        return text, words(text)
    template = _replaced(text, [(one, f"\0{_class_of(one)}\0") for one in _variables(text, spans)])
    bare = _replaced(text, [(span, "" if span.kind in _NOT_WORDS else f" {SPAN_WORD} ") for span in spans])
    return template, words(_NUMBER.sub(NUMBER_WORD, bare))


def adapted(old_source: str, old_target: str, source: str) -> str | None:
    """The sources have one template. None if it is unclear where a changed variable is in the target."""
    old, new = (_variables(text, _FINDER.find(text)) for text in (old_source, source))
    in_source: dict[str, list[tuple[Variable, Variable]]] = defaultdict(list)
    for before, after in zip(old, new, strict=True):
        in_source[_identity(before)].append((before, after))
    in_target: dict[str, list[Variable]] = defaultdict(list)
    for variable in _target_variables(old_target):
        in_target[_identity(variable)].append(variable)
    changes = []
    for identity, pairs in in_source.items():
        if all(before.text == after.text for before, after in pairs):
            continue
        # Equal placeholders are filled in order, but equal numbers may have changed places.
        is_unclear = pairs[0][0].kind == "number" and len({after.text for _, after in pairs}) > 1
        if is_unclear or len(in_target[identity]) != len(pairs):
            return None
        for (before, after), written in zip(pairs, in_target[identity], strict=True):
            is_number = before.kind == "number"
            changes.append((written, _localized(before.text, written.text, after.text) if is_number else after.text))
    return _replaced(old_target, sorted(changes))


def _variables(text: str, spans: list[Span]) -> list[Variable]:
    numbers = [Variable(*match.span(), "number", match[0]) for match in _NUMBER.finditer(_blanked(text, spans))]
    return sorted([Variable(*span) for span in spans if span.kind not in _FIXED] + numbers)


def _target_variables(text: str) -> list[Variable]:
    """A target's numbers may be written in any locale. An ordinal such as 1er would need another ending."""
    spans = _FINDER.find(text)
    numbers = [
        Variable(number.start, number.end, "number", text[number.start : number.end])
        for number in find_numbers(_blanked(text, spans))
        if not re.match(r"[A-Za-zèºª]{2}|[eºª]", text[number.end : number.end + 2])
    ]
    return [Variable(*span) for span in spans] + numbers


def _class_of(variable: Variable) -> str:
    if variable.kind == "tag":
        return re.sub("[^</>]+", "t", variable.text[:2] + variable.text[-2:])  # a start, end or empty tag
    return "number" if variable.kind == "number" else "span"


def _identity(variable: Variable) -> str:
    numbers = find_numbers(variable.text) if variable.kind == "number" else []
    return numbers[0].value if numbers else variable.text


def _localized(old_source: str, old_target: str, number: str) -> str:
    """The number with the separators that the translator chose for the old one."""
    separators = dict(zip(_SEPARATOR.findall(old_source)[::-1], _SEPARATOR.findall(old_target)[::-1], strict=False))
    if not separators.keys() >= set(_SEPARATOR.findall(number)):
        return number
    return _SEPARATOR.sub(lambda separator: separators[separator[0]], number)


def _blanked(text: str, spans: list[Span]) -> str:
    return _replaced(text, [(span, "|" * len(span.text)) for span in spans])


def _replaced(text: str, changes: list[tuple[Variable, str]] | list[tuple[Span, str]]) -> str:
    parts, position = [], 0
    for old, new in changes:
        parts += [text[position : old.start], new]
        position = old.end
    return "".join(parts) + text[position:]
