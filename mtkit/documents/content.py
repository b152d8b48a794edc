"""Text with inline codes, which is what every adapter makes of its format."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import accumulate, groupby
from typing import Any, TypeAlias

import regex

# A line may break after white space, unless closing punctuation follows, and anywhere in Chinese, Japanese or Thai.
_LINE_BREAK = regex.compile(
    r"(?<=[^« \t][ \t]+)(?=[^ \t?!:;»%])|(?<=^[ \t]+)(?=[^ \t?!:;»%])"
    r"|(?<=[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}、。，！？])(?<![เ-ไ])(?=[\p{Han}\p{Hiragana}\p{Katakana}ก-ฮเ-ไ])"
)
_CLAUSE_ENDS = tuple(",.;:?!…、。，！？")
_CLAUSE_BONUS = 8  # characters by which a cut may move, to fall after punctuation
_LETTER = regex.compile(r"\p{L}")
_LINES = regex.compile(r"([ \t]*[\0-\x1f\x85\u2028\u2029][\s\0-\x1f]*|(?<![.?!:;, ])  +)")


class Kind(Enum):
    PAIR = auto()  # wraps text, as bold type or a link does
    WORD = auto()  # stands for a word, as a variable, inline code or an image does
    MARK = auto()  # takes no room in the sentence, and keeps its order among other marks, as a bookmark does
    BREAK = auto()  # a line break, which may be in the middle of a sentence
    BOUNDARY = auto()  # no sentence continues past it


@dataclass(eq=False)
class Code:
    kind: Kind
    original: Any  # whatever the adapter needs to write it again
    children: "list[Inline]" = field(default_factory=list)  # of a pair
    text: str = ""  # of a word, as a reader sees it


Inline: TypeAlias = str | Code


@dataclass(eq=False)
class Segment:
    """A paragraph, a message or a subtitle sentence. Translation replaces the text of `content` in place."""

    content: list[Inline]
    keep_lines: bool = False  # a sentence that is wrapped over lines is wrapped again
    is_copy: bool = False  # the file holds this text twice, so a corpus leaves this one out
    changed: bool = False
    failed: bool = False  # some of it has no usable translation, and is still in the source language
    doubts: list[str] = field(default_factory=list)


class Adapter:
    """A file that has been read. Translate its `segments`, and then call `render` once."""

    def __init__(self) -> None:
        self.segments: list[Segment] = []
        self.skipped: Counter[str] = Counter()  # units that are not to be translated, by reason
        self.warnings: list[str] = []
        self.linked_anchors: set[str] = set()  # that links point to; in a folder, those of all its files

    def add(self, content: list[Inline], keep_lines: bool = False) -> Segment:
        self.segments.append(Segment(content, keep_lines))
        return self.segments[-1]

    def render(self) -> bytes:
        raise NotImplementedError


def walk(content: Sequence[Inline]) -> Iterator[Inline]:
    """All strings and codes, in the order of the text."""
    for item in content:
        yield item
        if isinstance(item, Code):
            yield from walk(item.children)


def plain_text(content: Sequence[Inline]) -> str:
    """What a reader sees, without the formatting."""
    parts = []
    for item in walk(content):
        if isinstance(item, str):
            parts.append(item)
        else:
            parts.append(" " if item.kind in (Kind.BREAK, Kind.BOUNDARY) else item.text)
    return "".join(parts)


def has_letters(content: Sequence[Inline]) -> bool:
    """Is there anything to translate?"""
    return any(isinstance(item, str) and _LETTER.search(item) for item in walk(content))


def merged(content: Sequence[Inline]) -> list[Inline]:
    """With neighbouring strings joined, and empty ones left out."""
    result: list[Inline] = []
    for is_text, group in groupby((item for item in content if item), key=lambda item: isinstance(item, str)):
        items = list(group)
        result += ["".join(map(str, items))] if is_text and len(items) > 1 else items
    return result


def split_lines(text: str) -> list[Inline]:
    """A program's message, with a boundary at each line end and column gap, except where a sentence is wrapped."""
    parts = _LINES.split(text)
    content: list[Inline] = [parts[0]]
    for before, gap, after in zip(parts[::2], parts[1::2], parts[2::2], strict=False):
        is_wrapped = gap.strip(" ") == "\n" and after[:1].islower() and (before[-1:].isalnum() or before[-1:] == ",")
        content += [gap if is_wrapped else Code(Kind.BOUNDARY, gap), after]
    return merged(content)


def share_out(content: Sequence[Inline], weights: Sequence[int]) -> list[list[Inline]]:
    """Cut between words, and never within a code, into parts whose lengths follow the weights.

    If there are fewer words than weights, the last parts are empty. A part keeps the space that follows it.
    """
    words: list[list[Inline]] = [[]]
    for item in merged(content):
        first, *others = _LINE_BREAK.split(item) if isinstance(item, str) else [item]
        words[-1].append(first)
        words += [[word] for word in others]
        if isinstance(item, str) and item.endswith(" "):
            words.append([])
    words = [word for word in words if word]
    texts = [plain_text(word) for word in words]
    ends = [0, *accumulate(map(len, texts))]
    scale = ends[-1] / max(sum(weights), 1)

    def cost(cut: int, wanted: float) -> float:
        return abs(ends[cut] - wanted) - (_CLAUSE_BONUS if texts[cut - 1].rstrip().endswith(_CLAUSE_ENDS) else 0)

    cuts = [0]
    for number, weight in enumerate(accumulate(weights[:-1]), 1):
        wanted, last = weight * scale, len(words) - (len(weights) - number)
        best = cut = min(cuts[-1] + 1, len(words))
        while cut < last and ends[cut] < wanted + _CLAUSE_BONUS:
            cut += 1
            if cost(cut, wanted) < cost(best, wanted):
                best = cut
        cuts.append(best)
    cuts.append(len(words))
    return [merged([item for word in words[cuts[i] : cuts[i + 1]] for item in word]) for i in range(len(weights))]


def stripped(content: Sequence[Inline]) -> list[Inline]:
    """Without spaces at either end."""
    result = merged(content)
    if result and isinstance(result[0], str):
        result[0] = result[0].lstrip(" ")
    if result and isinstance(result[-1], str):
        result[-1] = result[-1].rstrip(" ")
    return merged(result)
