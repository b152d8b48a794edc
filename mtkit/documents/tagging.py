"""Segments go to a translator as text with tags, such as `Click <g1>Save</g1><x2/>`, and come back as codes.

A code that stands for a word goes as a placeholder, such as `{x3}`, so that the model builds the sentence around it.
A translation is never trusted: whatever it holds, each of the source's codes is written once, and validly nested.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple
from xml.sax.saxutils import escape, unescape

import regex

from mtkit.documents.content import (
    Code,
    Inline,
    Kind,
    Segment,
    has_letters,
    merged,
    plain_text,
    share_out,
    stripped,
    walk,
)

CODES_GUESSED = "inline codes placed by position"
NO_TRANSLATION = "empty translation"

_TAG = re.compile(r"(</?g\d{1,9}>|<x\d{1,9} ?/>)")
_FREE_TAG = regex.compile(r"(?<!\p{Cased})<x(\d+)/>(?!\p{Cased})")  # not attached to a word
_PLACEHOLDER = re.compile(r"\{x(\d{1,9})\}")
_SPACE = " \t\r\n\f"
_WRAPPING = re.compile(r"(?<! ) *[\t\r\n\f][ \t\r\n\f]*")
_CONTROLS = re.compile(r"[\0-\x1f\x7f\x85\u2028\u2029\ud800-\udfff\ufdd0\ufffe\uffff]+")


class Translation(NamedTuple):
    text: str
    doubts: Sequence[str] = ()  # why a reviewer should look at it


Translate = Callable[[list[str]], Sequence[str | Translation]]


def translate_segments(segments: Sequence[Segment], translate: Translate) -> None:
    """Translate all the segments in place, with one call in which no text is repeated."""
    passages = [passage for segment in segments for passage in _passages(segment, segment.content)]
    texts = list(dict.fromkeys(passage.text for passage in passages))
    translations = dict(zip(texts, translate(texts) if texts else [], strict=True))
    for passage in reversed(passages):  # so that the indexes of earlier passages stay valid
        translation = translations[passage.text]
        passage.replace(Translation(translation) if isinstance(translation, str) else translation)


@dataclass
class _Passage:
    """`content[start:end]`, which is translated as one text."""

    segment: Segment
    content: list[Inline]
    start: int
    end: int

    def __post_init__(self) -> None:
        self.source = self.content[self.start : self.end]
        codes = [item for item in walk(self.source) if isinstance(item, Code)]
        self.numbers = {code: number for number, code in enumerate(codes, 1)}
        # Text without codes is sent as it is, so that a memory or a glossary finds "R&D" and "&Open".
        text = self._tagged(self.source) if codes else plain_text(self.source)
        self.has_placeholders = bool(codes) and "{" not in text
        if self.has_placeholders:
            words = {str(number) for code, number in self.numbers.items() if code.kind is Kind.WORD}
            text = _FREE_TAG.sub(lambda tag: f"{{x{tag[1]}}}" if tag[1] in words else tag[0], text)
        self.text = _WRAPPING.sub(" ", text).strip(_SPACE)

    def replace(self, translation: Translation) -> None:
        doubts = list(translation.doubts)
        text = _CONTROLS.sub(" ", translation.text).strip(" ")
        if self.has_placeholders:
            text = _PLACEHOLDER.sub(r"<x\1/>", text)
        if not _TAG.sub("", text).strip():
            self.segment.failed = True
            doubts = [NO_TRANSLATION]
        elif translation.text != self.text:
            result: list[Inline] | None = self._parsed(text) if self.numbers else [text]
            if result is None:
                doubts.append(CODES_GUESSED)
                result = self._guessed(unescape(re.sub("  +", " ", _TAG.sub("", text))).strip(" "))
            self.content[self.start : self.end] = self._with_source_spacing(result)
            self.segment.changed = True
        self.segment.doubts += [doubt for doubt in doubts if doubt not in self.segment.doubts]

    def _tagged(self, content: list[Inline]) -> str:
        parts = []
        for item in content:
            if isinstance(item, str):
                parts.append(escape(item))
            elif item.kind is Kind.PAIR:
                parts.append(f"<g{self.numbers[item]}>{self._tagged(item.children)}</g{self.numbers[item]}>")
            elif item.kind in (Kind.BREAK, Kind.BOUNDARY):
                parts.append(f"\n<x{self.numbers[item]}/>\n")  # it separates two words
            else:
                parts.append(f"<x{self.numbers[item]}/>")
        return "".join(parts)

    def _parsed(self, text: str) -> list[Inline] | None:
        """The translation's content, or None unless it has each code once, and within the same code as before."""
        unused = {f"<g{n}>" if code.kind is Kind.PAIR else f"<x{n}/>": code for code, n in self.numbers.items()}
        stack: list[tuple[str, Code]] = [("", Code(Kind.PAIR, None))]  # each open pair, after its closing tag
        for index, part in enumerate(_TAG.split(text)):
            closing_tag, parent = stack[-1]
            if index % 2 == 0:
                parent.children.append(unescape(part))
            elif part == closing_tag:
                stack.pop()
            elif code := unused.pop(part.replace(" ", ""), None):
                if code.kind is Kind.PAIR:
                    stack.append((part.replace("<", "</"), Code(Kind.PAIR, code)))
                parent.children.append(stack[-1][1] if code.kind is Kind.PAIR else code)
            else:
                return None
        return None if unused or len(stack) > 1 else _checked(stack[0][1].children, self.source)

    def _guessed(self, text: str) -> list[Inline]:
        """The source's codes, with the translation shared out among the places where the source has text."""
        lengths = [len(item) for item in walk(self.source) if isinstance(item, str) and item.strip()]
        shares = iter(share_out([text], lengths))

        def filled(content: list[Inline]) -> list[Inline]:
            result: list[Inline] = []
            for item in content:
                if isinstance(item, Code):
                    result.append(Code(item.kind, item.original, filled(item.children), item.text))
                elif item.strip():
                    follows_word = result and isinstance(result[-1], Code) and result[-1].kind is Kind.WORD
                    result += [" " if follows_word else "", *next(shares)]
                else:
                    result.append(item)
            return _tidied(result)

        return filled(self.source)

    def _with_source_spacing(self, result: list[Inline]) -> list[Inline]:
        first, last = self.source[0], self.source[-1]
        before = first[: len(first) - len(first.lstrip(_SPACE))] if isinstance(first, str) else ""
        after = last[len(last.rstrip(_SPACE)) :] if isinstance(last, str) else ""
        if self.segment.keep_lines:
            source = plain_text(self.source).strip(_SPACE)
            first_line, *lines = share_out(result, list(map(len, _WRAPPING.split(source))))
            result = stripped(first_line)
            for line_end, line in zip(_WRAPPING.findall(source), lines, strict=True):
                result += [line_end, *stripped(line)] if line else []
        return merged([before, *stripped(result), after])


def _checked(parsed: list[Inline], source: list[Inline]) -> list[Inline] | None:
    """In `parsed`, a pair's `original` is the source's pair. The result has the adapter's originals again."""
    found = [item.original if item.kind is Kind.PAIR else item for item in parsed if isinstance(item, Code)]
    expected = [item for item in source if isinstance(item, Code)]
    if set(found) != set(expected) or _ordered(found) != _ordered(expected):
        return None
    result: list[Inline] = []
    for item in parsed:
        if isinstance(item, Code) and item.kind is Kind.PAIR:
            children = _checked(item.children, item.original.children)
            if children is None:
                return None
            item = Code(Kind.PAIR, item.original.original, children)
        result.append(item)
    return _tidied(result)


def _ordered(codes: list[Code]) -> list[Code]:
    return [code for code in codes if code.kind in (Kind.MARK, Kind.BOUNDARY)]


def _tidied(content: list[Inline]) -> list[Inline]:
    """Without the spaces that were put around breaks for the translator."""
    result = merged(content)
    for index, item in enumerate(result):
        if isinstance(item, Code) and item.kind in (Kind.BREAK, Kind.BOUNDARY):
            for near, strip in ((index - 1, str.rstrip), (index + 1, str.lstrip)):
                if 0 <= near < len(result) and isinstance(text := result[near], str):
                    result[near] = strip(text, " ")
    return merged(result)


def _passages(segment: Segment, content: list[Inline]) -> Iterator[_Passage]:
    """Split at boundaries, and at line breaks unless a small letter follows."""
    start = 0
    for index, item in enumerate(content):
        is_line_end = isinstance(item, Code) and item.kind is Kind.BREAK and not _continues(content, index + 1)
        if is_line_end or (isinstance(item, Code) and item.kind is Kind.BOUNDARY):
            yield from _trimmed(segment, content, start, index)
            start = index + 1
    yield from _trimmed(segment, content, start, len(content))


def _continues(content: list[Inline], index: int) -> bool:
    return plain_text(content[index : index + 2]).lstrip()[:1].islower()


def _trimmed(segment: Segment, content: list[Inline], start: int, end: int) -> Iterator[_Passage]:
    """The translator need not see marks at either end, or a pair that wraps all of the text."""
    while start < end and _is_blank(content[start]):
        start += 1
    while start < end and _is_blank(content[end - 1]):
        end -= 1
    worded = [item for item in content[start:end] if has_letters([item])]
    if not worded:
        return
    if all(isinstance(item, Code) for item in worded) and (end - start == 1 or _is_list(content[start:end])):
        for pair in worded:
            assert isinstance(pair, Code)
            yield from _passages(segment, pair.children)
    else:
        yield _Passage(segment, content, start, end)


def _is_blank(item: Inline) -> bool:
    if isinstance(item, str):
        return not item.strip(_SPACE)
    return item.kind is not Kind.WORD and not plain_text([item]).strip()


def _is_list(content: list[Inline]) -> bool:
    """Pairs with no words between them, each of which begins with a capital, are a menu and not a sentence."""
    if any(isinstance(item, Code) and item.kind is Kind.WORD and item.text for item in content):
        return False
    return all(plain_text([item]).lstrip()[:1].isupper() for item in content if has_letters([item]))
