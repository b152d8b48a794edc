"""Text in which each protected span is one marker character, so that no later stage can damage it."""

import html
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice, pairwise
from typing import NamedTuple

from mtkit.text.spans import Span, tags

# Unicode keeps these code points for internal use. Any that the input holds are protected like other spans.
WORD = "\ufdd1"  # part of the sentence, such as a placeholder: the model sees a mask token
INLINE = "\ufdd2"  # not part of it, such as a tag: the model sees nothing, and it is placed afterwards
BREAK = "\ufdd3"  # no sentence continues across it
ACCELERATOR = "\ufdd4"
MARKERS = WORD + INLINE + BREAK + ACCELERATOR
MARKER = re.compile(f"[{MARKERS}]")

_LETTER = re.compile(r"[^\W\d_]")
_LINE_BREAKS = re.compile(r"[\t-\r\x1c-\x1e\x85\u2028\u2029]+")
_JOINED_WORDS = re.compile(rf"{WORD}(?:[^\w\s{MARKERS}]{{0,2}}{WORD})+")  # as in %Y-%m-%d
_NATIVE_CODE = ("bpt", "ept", "it", "ph")  # XLIFF elements whose content is the formatting of the original file


class Protected(NamedTuple):
    marker: str
    kind: str  # that of a Span, or break, unknown, symbol or number
    text: str


@dataclass(frozen=True)
class Marked:
    text: str
    spans: list[Protected] = field(default_factory=list)  # one for each marker, in order

    def positions(self) -> list[int]:
        return [match.start() for match in MARKER.finditer(self.text)] if self.spans else []

    def restored(self) -> str:
        spans = iter(self.spans)
        return MARKER.sub(lambda _: next(spans).text, self.text) if self.spans else self.text

    def has_letters(self) -> bool:
        return bool(_LETTER.search(self.text))

    def with_text(self, text: str) -> "Marked":
        """`text` must have the same markers."""
        return Marked(text, self.spans)

    def cut(self, offsets: Iterable[int]) -> list["Marked"]:
        spans = iter(self.spans)
        texts = [self.text[start:end] for start, end in pairwise([0, *offsets, len(self.text)])]
        return [Marked(text, list(islice(spans, len(MARKER.findall(text))))) for text in texts]

    def protect(self, ranges: Iterable[tuple[int, int, str, str]]) -> "Marked":
        """Make one span of each (start, end, marker, kind). The ranges are in order, and may hold spans."""
        ranges = list(ranges)
        if not ranges:
            return self
        parts = self.cut(offset for start, end, _, _ in ranges for offset in (start, end))
        parts[1::2] = [
            Marked(marker, [Protected(marker, kind, part.restored())])
            for part, (_, _, marker, kind) in zip(parts[1::2], ranges, strict=True)
        ]
        return Marked("".join(part.text for part in parts), [span for part in parts for span in part.spans])

    def tag_pairs(self) -> dict[int, int]:
        """For each start tag that is closed, the index of its end tag in `spans`."""
        indices = [index for index, span in enumerate(self.spans) if span.kind == "tag"]
        pairs = tags.partners([self.spans[index].text for index in indices])
        return {indices[start]: indices[end] for start, end in pairs.items()}


def mark(line: str, spans: Iterable[Span]) -> Marked:
    """The line with these spans and its line breaks protected."""
    parts: list[str] = []
    protected: list[Protected] = []
    position = 0
    for span in [*spans, None]:
        between = line[position : span.start if span else None]
        protected += [Protected(INLINE, "symbol", marker) for marker in MARKER.findall(between)]
        parts.append(MARKER.sub(INLINE, between))
        if span is None:
            break
        position = span.end
        if span.kind == "entity" and _is_text(character := html.unescape(span.text)):
            parts.append(character)
        else:
            protected.append(Protected(_marker_of(span), span.kind, span.text))
            parts.append(protected[-1].marker)
    marked = Marked("".join(parts), protected)
    marked = marked.protect((*match.span(), BREAK, "break") for match in _LINE_BREAKS.finditer(marked.text))
    marked = marked.protect(_elements_of_one_span(marked))
    return marked.protect((*match.span(), WORD, "joined") for match in _JOINED_WORDS.finditer(marked.text))


def _is_text(character: str) -> bool:
    """An entity such as `&eacute;` or `&#39;` is part of a word, so the model must read it."""
    return len(character) == 1 and (character.isalpha() or character in "'’")


def _marker_of(span: Span) -> str:
    if span.kind == "icu" or span.text in ("\\n", "\\r", "\\t") or (span.kind == "tag" and tags.is_block(span.text)):
        return BREAK
    if span.kind == "accelerator":
        return ACCELERATOR
    return INLINE if span.kind in ("tag", "emoji", "colour") else WORD


def _elements_of_one_span(marked: Marked) -> list[tuple[int, int, str, str]]:
    """Elements such as `<b>{name}</b>` and `<code>x</code>` move as a whole, so their tags need no placing."""
    positions, found = marked.positions(), []
    for start, end in sorted(marked.tag_pairs().items()):
        if end == start + 2 and marked.text[positions[start] : positions[end] + 1] == INLINE + WORD + INLINE:
            tag = marked.spans[start].text
            is_formatting = tags.holds_code(tag) and tags.tag_name(tag) in _NATIVE_CODE
            found.append((positions[start], positions[end] + 1, INLINE if is_formatting else WORD, "element"))
    return found
