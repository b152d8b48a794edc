"""What is wrong with a model's output, before its spans are restored."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from mtkit.inference.decoder import Hypothesis
from mtkit.inference.stages.marking import MARKERS, Marked
from mtkit.inference.stages.masking import Masked, Sentence
from mtkit.inference.stages.number_checks import has_extra_numbers, lost_numbers
from mtkit.text.degenerate import is_cut_short, is_looping
from mtkit.text.spans import SpanFinder, tags
from mtkit.text.spans.finder import without_spans
from mtkit.text.spans.numbers import Number

BARE_AMPERSAND = re.compile(r"&(?!#?\w+;)")

_FINDER = SpanFinder()
_TEXT_KINDS = ("identifier", "path", "entity")  # a model may rightly write something that looks like these
# Mask tokens that the source lacks, characters that would break a message or a document, and broken bytes.
_STRAY = re.compile(rf"X(?<![A-Za-z]X)\d+|[{{}}<>`\ufffd{MARKERS}]")
_MASK_TOKEN = re.compile(r"(?<![A-Za-z])x\d+|X\d+|\d+")
# %s and {} take their arguments in order, so a translation must not reorder them.
_UNNUMBERED = re.compile(r"%(?<!%%)[-+#'\d.*]*+[A-Za-z@](?![A-Z])|\{(?<!\{\{)(?:[:!][^{}]*)?\}")
_SYNTAX = "{}<>`%\\\ufffd" + MARKERS  # one more of these could break a message or a document
_MIN_LONG_SENTENCE = 200  # characters
_CLOSERS = "\"'”’»)] \xa0\u202f"
_OPEN_END = re.compile(r"[A-Za-z0-9À-ÿа-я,]")


class Faults(NamedTuple):
    lost_spans: list[int]  # those whose mask token is not in the output exactly once, or is out of order
    lost_numbers: list[Number]  # with their offsets in the sentence's marked text
    invented: bool  # it has placeholders or tags of its own
    looping: bool
    unfinished: bool
    cut_short: bool
    extra_numbers: bool

    @property
    def breaks_guarantee(self) -> bool:
        return bool(self.lost_spans or self.lost_numbers)


def check(masked: Masked, output: Hypothesis) -> Faults:
    text, source = output.text, masked.sentence.marked.text
    lost_spans: list[int] = []
    if masked.mask_tokens:
        found = find_mask_tokens(masked, text)
        counts = Counter(match[0].upper() for match in found)
        lost_spans = [span for name, span in masked.mask_tokens.items() if counts[name] != 1]
        ordered = unnumbered_spans(masked.sentence.marked)
        written = [span for match in found if (span := masked.mask_tokens[match[0].upper()]) in ordered]
        if written != sorted(written):
            lost_spans = sorted({*lost_spans, *written})
        text = _without(text, (match.span() for match in found), " | ")
    return Faults(
        lost_spans=lost_spans,
        lost_numbers=lost_numbers(source, text),
        invented=bool(_invented(masked.text, output.text)),
        looping=is_looping(masked.text, output.text),
        unfinished="unfinished" in output.notes,
        cut_short=not output.text or is_cut_short(masked.text, output.text) or _stops_early(masked.text, output.text),
        extra_numbers=has_extra_numbers(source, _STRAY.sub("", text)),
    )


def keeps_spans(sentence: Sentence, output: str, finder: SpanFinder) -> bool:
    """Whether a translation that was made without mask tokens has the sentence's spans and numbers, and no others."""
    marked, source = sentence.marked, sentence.marked.restored()
    if any(output.count(span.text) != source.count(span.text) for span in marked.spans):
        return False
    if any(output.count(character) > source.count(character) for character in _SYNTAX):
        return False
    if sentence.in_markup and len(BARE_AMPERSAND.findall(output)) > len(BARE_AMPERSAND.findall(source)):
        return False
    old, new = finder.find(source), finder.find(output)
    kinds = {span.kind for span in old}
    new = [span for span in new if span.kind in kinds or span.kind not in _TEXT_KINDS]
    old_texts, new_texts = ([span.text for span in spans] for spans in (old, new))
    if sorted(old_texts) != sorted(new_texts):
        return False
    if list(filter(_UNNUMBERED.search, old_texts)) != list(filter(_UNNUMBERED.search, new_texts)):
        return False
    old_tags, new_tags = ([span.text for span in spans if span.kind == "tag"] for spans in (old, new))
    if _nesting(old_tags) != _nesting(new_tags):
        return False
    source, output = without_spans(source, old, " | "), without_spans(output, new, " | ")
    return not lost_numbers(source, output) and not has_extra_numbers(source, output)


def _nesting(texts: list[str]) -> list[list[str]]:
    """Each tag, after the start tags of the elements that hold it."""
    pairs = sorted(tags.partners(texts).items())
    return sorted(
        [*(texts[start] for start, end in pairs if start < index <= end), text] for index, text in enumerate(texts)
    )


def _stops_early(source: str, output: str) -> bool:
    """A model that was trained on short sentences leaves a long one unfinished, with no final stop."""
    if len(source) < _MIN_LONG_SENTENCE:
        return False
    return source.rstrip(_CLOSERS).endswith((".", "!", "?")) and bool(_OPEN_END.match(output.rstrip(_CLOSERS)[-1:]))


def unnumbered_spans(marked: Marked) -> set[int]:
    kinds = ("placeholder", "joined", "element")
    return {index for index, span in enumerate(marked.spans) if span.kind in kinds and _UNNUMBERED.search(span.text)}


def find_mask_tokens(masked: Masked, output: str) -> list[re.Match[str]]:
    """A model or its truecaser may have changed their case."""
    return [match for match in _MASK_TOKEN.finditer(output) if match[0].upper() in masked.mask_tokens]


def without_invented(source: str, output: str) -> str:
    while ranges := _invented(source, output):
        output = " ".join(_without(output, ranges, "").split())
    return output


def _invented(source: str, output: str) -> list[tuple[int, int]]:
    spans = [span for span in _FINDER.find(output) if span.kind not in _TEXT_KINDS and span.text not in source]
    if spans:
        return [(span.start, span.end) for span in spans]
    return [match.span() for match in _STRAY.finditer(output) if match[0] not in source.upper()]


def _without(text: str, ranges: Iterable[tuple[int, int]], filler: str) -> str:
    parts, position = [], 0
    for start, end in ranges:
        parts.append(text[position:start])
        position = end
    return filler.join([*parts, text[position:]])
