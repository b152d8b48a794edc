"""Cut a line into the sentences that the model sees, and the text around them that is copied."""

import re
from collections.abc import Callable, Iterator
from functools import cache

from mtkit.inference.stages.marking import ACCELERATOR, BREAK, INLINE, WORD, Marked
from mtkit.text.sentence_words import ORDINAL_LANGUAGES

# Alignment takes time in the square of a sentence's length, so longer sentences with spans are cut.
MAX_SENTENCE_CHARACTERS = 1000

# Every sentence that is not the last ends in one of these, so most lines never load the sentence splitter.
_POSSIBLE_END = re.compile(r"[.!?…]\S{0,6}\s|[!?][\u3000-\u9fff]|[^\w\s\0-\u0360\u2010-\u2025\ufdd0-\ufdef].")
_COLON_LANGUAGES = ("el", "hy", "am", "ti")  # these may also end a sentence with a colon or a semicolon
_PADDING = rf"[\s{INLINE}{BREAK}]*+"
_LIST_ITEM = rf"(?:[-*•◦▪●–>#]++(?=\s)|\(?\d{{1,3}}\)|\(?[a-z]\)(?=[\s{INLINE}]))"
_LEADING = re.compile(rf"{_PADDING}(?:{_LIST_ITEM}{_PADDING})?")
_LIST_NUMBER = re.compile(rf"{_PADDING}\d{{1,3}}(?:\.\d{{1,3}})*+\.(?=\s){_PADDING}")
_TRAILING = re.compile(_PADDING)
_HIDDEN = {ord(INLINE): None, ord(ACCELERATOR): None, ord(WORD): "ª"}  # a letter that is neither small nor an initial


def may_have_sentences(text: str, language: str) -> bool:
    return language.partition("-")[0] in _COLON_LANGUAGES or bool(_POSSIBLE_END.search(text))


@cache
def _splitter(language: str) -> Callable[[str], list[str]]:
    from mtkit.text.sentences import SentenceSplitter

    return SentenceSplitter(language or None)


def blocks(marked: Marked) -> list[Marked]:
    """The parts between line breaks and block tags. Each keeps the break that ends it."""
    return marked.cut(match.end() for match in re.finditer(BREAK, marked.text)) if marked.spans else [marked]


def sentences(block: Marked, language: str) -> list[Marked]:
    """The sentences, with nothing lost between them. End tags stay with the sentence that they follow."""
    bare = block.text.translate(_HIDDEN).replace(BREAK, "")
    if not may_have_sentences(bare, language):
        return [block]
    # The splitter relies on capitals, and on the usual case of abbreviations.
    if (bare.isupper() or bare.islower()) and len(bare.title()) == len(bare):
        bare = bare.title()
    starts = list(_starts(bare, _splitter(language)(bare)))[1:]
    if not block.spans:
        return block.cut(starts)
    visible = [index for index, character in enumerate(block.text) if character not in INLINE + ACCELERATOR]
    span_at = dict(zip(block.positions(), block.spans, strict=True))
    offsets = []
    for start in starts:
        offset = visible[start]
        while (span := span_at.get(offset - 1)) or block.text[offset - 1].isspace():
            if span and (span.marker == WORD or span.text.startswith("</")):
                break
            offset -= 1
        offsets.append(offset)
    return block.cut(offsets)


def shortened(sentence: Marked) -> Iterator[Marked]:
    """The sentence, or its parts if it is very long."""
    if len(sentence.text) <= MAX_SENTENCE_CHARACTERS:
        yield sentence
        return
    from mtkit.inference.splitting import split

    texts = split(sentence.text, 2 * (len(sentence.text) // MAX_SENTENCE_CHARACTERS))
    parts = sentence.cut(list(_starts(sentence.text, texts))[1:])
    for part in parts:
        yield from shortened(part) if len(parts) > 1 else parts


def _starts(text: str, parts: list[str]) -> Iterator[int]:
    end = 0
    for part in parts:
        start = text.index(part, end)
        end = start + len(part)
        yield start


def trimmed(sentence: Marked, language: str) -> list[Marked]:
    """What precedes the words, the words, and what follows: spaces, list bullets, emoji and outer tags."""
    text = sentence.text
    first = _LEADING.match(text).end()  # type: ignore[union-attr]
    if (number := _LIST_NUMBER.match(text)) and language.partition("-")[0] not in ORDINAL_LANGUAGES:
        first = number.end()
    last = max(first, len(text) - _TRAILING.match(text[::-1]).end())  # type: ignore[union-attr]
    start, end, positions = first, last, sentence.positions()
    for opening, closing in sentence.tag_pairs().items():
        # A tag whose partner is among the words must be placed with it.
        if positions[opening] < first <= positions[closing] < last:
            start = min(start, positions[opening])
        elif first <= positions[opening] < last <= positions[closing]:
            end = max(end, positions[closing] + 1)
    return sentence.cut([start, end])
