"""Find the spans of a text that a translation must keep."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from mtkit.errors import UsageError
from mtkit.text.spans import icu, tags

# Every built-in span has one of these, so most lines need no other test.
SIGN = re.compile(
    r"[<`@\\{$#&_~\x1b\u20e3\u231a-\u2bff\ufe0f\U0001f000-\U0001faff]|\.[A-Za-z]{2}|--[a-z]|\(\)|::\w|\]\]>"
    r"|/(?<!\w/)|%(?![\s,;)]|\.?$|\.\s)"  # but not 95/46/EC or 50%
)
_ACCELERATOR = re.compile(
    r"""(?<![^\s("'>-])[&_~](?=[^\W\d_])(?!\w*_|\w+;)"""  # &Help
    r"|(?<=[^\W\d_])(?:~|&(?=\w\w|(?<=\w\w&)))(?=[a-zß-ÿа-я])(?!\w+[;=])"  # E&xit, but not R&D or b&w
)
_INNER_ACCELERATOR = re.compile(r"[A-Z][a-z]*_[a-z]+")  # Sa_ve
_MAX_LABEL_WORDS = 12  # only labels have accelerators


class Span(NamedTuple):
    """`kind` is one of these:

    - tag; bracketed, for a word such as `<file>` that may be no tag;
    - placeholder; icu, for the syntax around plural and select branches; accelerator, for the `&` of `&Help`;
    - url, address, path, code, identifier, emoji, entity; colour, for a terminal's escape sequence;
    - pattern, for a match of one of the user's patterns.
    """

    start: int
    end: int
    kind: str
    text: str


class SpanFinder:
    """`patterns` are regular expressions for further spans. They take precedence over the built-in ones."""

    def __init__(self, patterns: Iterable[str] = ()) -> None:
        self.patterns = tuple(patterns)
        try:
            self._patterns = [re.compile(pattern) for pattern in self.patterns]
        except re.error as error:
            raise UsageError(f"the pattern {error.pattern!r} is not a regular expression ({error.msg})") from None

    def find(self, text: str) -> list[Span]:
        """The spans in order. No two overlap."""
        own = [
            Span(*match.span(), "pattern", match[0])
            for pattern in self._patterns
            for match in pattern.finditer(text)
            if match[0].strip()
        ]
        if not own and not SIGN.search(text):
            return []
        syntax = [Span(start, end, kind, text[start:end]) for start, end, kind in icu.syntax_spans(text)]
        found = _with_tags_resolved(text, list(_built_in(text, syntax)))
        if own:
            found = _merged(text, own + found)
        return _with_accelerator(text, found)


def _built_in(text: str, syntax: list[Span]) -> Iterator[Span]:
    from mtkit.text.spans.patterns import SPAN  # slow to compile, and most input never needs it

    start = 0
    for following in [*syntax, None]:
        for match in SPAN.finditer(text, start, following.start if following else len(text)):
            yield Span(*match.span(), str(match.lastgroup), match[0])
        if following:
            yield following
            start = following.end


def _with_tags_resolved(text: str, spans: list[Span]) -> list[Span]:
    """Tell tags from words in angle brackets, and make the content of a code element one span."""
    tag_indices = [index for index, span in enumerate(spans) if span.kind == "tag"]
    pairs = tags.partners([spans[index].text for index in tag_indices])
    end_tags = {tag_indices[start]: tag_indices[end] for start, end in pairs.items()}
    resolved: list[Span] = []
    index = 0
    while index < len(spans):
        span = spans[index]
        if index in end_tags and tags.holds_code(span.text):
            index = end_tags[index]
            content = Span(span.end, spans[index].start, "code", text[span.end : spans[index].start])
            resolved += [span, content] if content.text else [span]
            continue
        if span.kind != "tag" or index in end_tags or tags.is_markup(span.text):
            resolved.append(span)
        elif " " not in span.text:
            resolved.append(span._replace(kind="bracketed"))
        index += 1
    return resolved


def _merged(text: str, spans: list[Span]) -> list[Span]:
    """Spans that overlap become one, so that both are kept whole."""
    merged: list[Span] = []
    for span in sorted(spans, key=lambda span: (span.start, -span.end)):
        if not merged or span.start >= merged[-1].end:
            merged.append(span)
        elif span.end > merged[-1].end:
            merged[-1] = merged[-1]._replace(end=span.end, kind="pattern")
    return [span._replace(text=text[span.start : span.end]) for span in merged]


def _with_accelerator(text: str, spans: list[Span]) -> list[Span]:
    """A label has one accelerator at most, so a text with two candidates has none."""
    if len(text.split(maxsplit=_MAX_LABEL_WORDS)) > _MAX_LABEL_WORDS or len(text) > 40 * _MAX_LABEL_WORDS:
        return spans
    words = [span for span in spans if span.kind == "identifier" and _INNER_ACCELERATOR.fullmatch(span.text)]
    positions = [word.start + word.text.index("_") for word in words]
    for match in _ACCELERATOR.finditer(text):
        if not any(span.start <= match.start() < span.end for span in spans):
            positions.append(match.start())
    if len(positions) != 1 or text.count(text[positions[0]]) - _count_within(spans, text[positions[0]]) > 1:
        return spans
    accelerator = Span(positions[0], positions[0] + 1, "accelerator", text[positions[0]])
    return sorted([accelerator, *(span for span in spans if span not in words)])


def _count_within(spans: list[Span], character: str) -> int:
    return sum(span.text.count(character) for span in spans)


def without_spans(text: str, spans: Iterable[Span], filler: str = " ") -> str:
    parts, start = [], 0
    for span in spans:
        parts.append(text[start : span.start])
        start = span.end
    return filler.join([*parts, text[start:]])
