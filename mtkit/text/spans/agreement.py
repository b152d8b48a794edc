"""Whether a translation has the placeholders, tags and numbers of its source."""

import re
from collections import Counter
from typing import NamedTuple

from mtkit.text.spans import icu, tags
from mtkit.text.spans.finder import Span, SpanFinder, without_spans
from mtkit.text.spans.numbers import DIGIT, Number, find_numbers, unmatched_numbers

REASONS = ("placeholder", "tag", "number")

# Paths, identifiers and words in angle brackets are left out, as translators often translate them.
_PLACEHOLDER_KINDS = frozenset({"placeholder", "pattern", "url", "address", "code", "emoji"})
_AMOUNT = re.compile(r"\$\d|%\d\d")  # may be a price or a Turkish percentage, so it is compared as a number
_POSITION = re.compile(r"^%\d+\$")  # a translator adds it to reorder the arguments
# Attributes such as alt and title are text, so their values may differ.
_TEXT_ATTRIBUTE = re.compile(r"""\b(alt|title|placeholder|aria-label)\s*=\s*(?:"[^"]*"|'[^']*')|\s+(?=/?>)""")
_MAX_SPELLED = 10  # up to this, a number may be a word in a language whose number words are not listed
_DEFAULT_FINDER = SpanFinder()


class Kept(NamedTuple):
    kept: int  # of the source's, those that the target has
    total: int  # in the source


def disagreements(source: str, target: str, finder: SpanFinder | None = None) -> list[str]:
    """Those of REASONS for which the pair disagrees: either side has something that the other lacks."""
    finder = finder or _DEFAULT_FINDER
    source_spans, target_spans = finder.find(source), finder.find(target)
    reasons = []
    if source_spans or target_spans:
        if _placeholders(source_spans) != _placeholders(target_spans) or _lost_accelerator(source_spans, target):
            reasons.append("placeholder")
        source_tags, target_tags = _tags(source_spans), _tags(target_spans)
        same_nesting = len(tags.partners(source_tags)) == len(tags.partners(target_tags))
        if sorted(source_tags) != sorted(target_tags) or not same_nesting:
            reasons.append("tag")
    if DIGIT.search(source) or DIGIT.search(target):
        lost, added = unmatched_numbers(_words(source, source_spans), _words(target, target_spans))
        if (lost and added) or not all(map(_is_small, lost + added)):
            reasons.append("number")
    return reasons


def kept_counts(source: str, target: str, finder: SpanFinder | None = None) -> dict[str, Kept]:
    """For each of REASONS, how many the source has and how many of them the target keeps."""
    finder = finder or _DEFAULT_FINDER
    source_spans, target_spans = finder.find(source), finder.find(target)
    placeholders = _kept(_placeholders(source_spans), _placeholders(target_spans))
    if any(span.kind == "accelerator" for span in source_spans):
        lost = _lost_accelerator(source_spans, target)
        placeholders = Kept(placeholders.kept + (0 if lost else 1), placeholders.total + 1)
    words = _words(source, source_spans)
    total = len(find_numbers(words))
    lost_numbers = unmatched_numbers(words, _words(target, target_spans))[0] if total else []
    return {
        "placeholder": placeholders,
        "tag": _kept(Counter(_tags(source_spans)), Counter(_tags(target_spans))),
        "number": Kept(total - len(lost_numbers), total),
    }


def _kept(source: Counter[str], target: Counter[str]) -> Kept:
    return Kept((source & target).total(), source.total())


def _placeholders(spans: list[Span]) -> Counter[str]:
    found = [
        _POSITION.sub("%", span.text)
        for span in spans
        if span.kind in _PLACEHOLDER_KINDS and not _AMOUNT.fullmatch(span.text)
    ]
    starts = [icu.START.match(span.text) for span in spans if span.kind == "icu"]
    if not starts:
        return Counter(found)
    # Languages differ in their number of plural branches, so each placeholder counts once.
    return Counter({*found, *(f"{start['name']}, {start['type']}" for start in starts if start)})


def _lost_accelerator(source_spans: list[Span], target: str) -> bool:
    return any(span.kind == "accelerator" and span.text not in target for span in source_spans)


def _tags(spans: list[Span]) -> list[str]:
    return [_TEXT_ATTRIBUTE.sub(r"\1", span.text) for span in spans if span.kind == "tag"]


def _words(text: str, spans: list[Span]) -> str:
    """The text in which numbers are compared."""
    hidden = (span for span in spans if span.kind not in ("identifier", "path") and not _AMOUNT.fullmatch(span.text))
    return without_spans(text, hidden, " | ")


def _is_small(number: Number) -> bool:
    return len(number.value) <= 2 and int(number.value) <= _MAX_SPELLED
