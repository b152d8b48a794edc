"""Bring text into the form of a model's training data, and protect the characters that the model lacks."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import cache

from mtkit.inference.stages.marking import INLINE, MARKERS, WORD, Marked
from mtkit.properties import cached_property

_SUBWORD_SYNTAX = re.compile(r"^<.+>$|@@$|</w>$", re.MULTILINE)  # special tokens, bytes, and the marks of BPE
_NO_BREAK_SPACES = "\xa0\u2007\u202f"
# A no-break space is typography only beside French punctuation and within a number.
_STRAY_NO_BREAK = re.compile(rf"(?<!«)[{_NO_BREAK_SPACES}](?![:;!?»%])(?!(?<=\d.)\d)")
_CURLY_QUOTES = {"‘": "'", "’": "'", "“": '"', "”": '"'}
_PLAIN_FORMS = {
    **_CURLY_QUOTES,
    **dict.fromkeys("‚ʼ´′‹›", "'"),
    **dict.fromkeys("„«»″", '"'),
    **dict.fromkeys("‐‑‒–—−", "-"),
    **dict.fromkeys(_NO_BREAK_SPACES, " "),
}
_REVERSE_FORMS = {"'": "’"}
_TYPOGRAPHIC_VARIANT = re.compile("[…\ufb00-\ufb06\uff01-\uff9f]")  # ligatures, and full-width and half-width forms
_TOKEN = re.compile(rf"[\w\u0300-\u036f]+(?:[.,]\d+|(?<=\d)[ {_NO_BREAK_SPACES}]\d{{3}}(?!\d)\w*)*|\S")
# R&D, km/h and 5 < 6 make no sense without their symbol.
_COMPOUND = re.compile(r"(?:[A-Z]+|[a-z]{1,2})[&/+<>=](?:[A-Z]+|[a-z]{1,2})|[\d.,]+ [+<>=×÷≤≥≠±*/] [\d.,]+")
_VISIBLE = dict.fromkeys(map(ord, MARKERS + _NO_BREAK_SPACES))  # these are not printable, but need no repair


@cache
def _repair(name: str) -> Callable[[str], str]:
    from mtkit.filters.repairs import repairs

    return next(repair.fix for repair in repairs() if repair.name == name)


def normalize_characters(text: str) -> str:
    """Remove invisible characters and compose accents, as `clean` does."""
    if not text.translate(_VISIBLE).isprintable():
        text = _repair("control")(text)
    return unicodedata.normalize("NFC", text)


def normalize_spaces(text: str) -> str:
    text = _STRAY_NO_BREAK.sub(" ", text)
    return re.sub(rf"\s{{2,}}|[^\S {_NO_BREAK_SPACES}]", " ", text)


class Alphabet:
    """The characters of a model's vocabulary. Any other could reach it only as bytes or as the unknown token."""

    def __init__(
        self, vocabulary: Sequence[str], language: str, pretrained: bool = False, lowercase: bool = False
    ) -> None:
        """A model that puts its input into `lowercase` can read the capital of each letter that it knows."""
        text = _SUBWORD_SYNTAX.sub("", "\n".join(vocabulary))
        text += text.upper() if lowercase else ""
        self.known = frozenset(text) - frozenset("\n▁") | {" "}
        # A pretrained model has seen both kinds of quotes. Ours may have seen curly ones only in its targets.
        self._straightened = {
            curly: straight
            for curly, straight in _CURLY_QUOTES.items()
            if not pretrained
            and straight in self.known
            and (language.startswith("en") or text.find(straight) < text.find(curly))  # frequent pieces come first
        }
        self._lowercase_only = not any(map(str.isupper, self.known))

    @cached_property
    def plain(self) -> frozenset[str]:
        """The characters that need no normalising."""
        needs_work = {character for character in self.known if not character.isprintable()}
        return self.known - needs_work - self._straightened.keys()

    def with_known_forms(self, text: str) -> str:
        """Quotes, dashes and the like in a form that the model knows; and lower case for a capital that it lacks."""
        if self._lowercase_only:
            text = text.lower()
        elif text[:1] not in self.known and text[:1].lower() in self.known:
            text = text[:1].lower() + text[1:]
        return text.translate({ord(character): self._known_form(character) for character in set(text) - self.plain})

    def protect_unknown(self, marked: Marked, ignore_case: bool = False) -> Marked:
        """Protect each word that has an unknown letter, and each unknown symbol."""
        unknown = {character for character in set(marked.text) - self.known if self._lacks(character, ignore_case)}
        return marked.protect(_unknown_ranges(marked.text, unknown)) if unknown else marked

    def _lacks(self, character: str, ignore_case: bool) -> bool:
        if character in MARKERS or character.isspace() or (ignore_case and character.lower() in self.known):
            return False
        return not self.known.issuperset(self._known_form(character))

    def _known_form(self, character: str) -> str:
        if character in self.known:
            return self._straightened.get(character, character)
        form = _PLAIN_FORMS.get(character) or _REVERSE_FORMS.get(character, character)
        if _TYPOGRAPHIC_VARIANT.match(character):
            form = unicodedata.normalize("NFKC", character)
        return form if self.known.issuperset(form) else character


def _unknown_ranges(text: str, unknown: set[str]) -> Iterator[tuple[int, int, str, str]]:
    """Unknown words that follow each other are one span. So is a number with its unknown symbol, such as 5€."""
    tokens = list(_tokens(text))
    ranges: list[tuple[int, int, str]] = []
    for index, (start, end) in enumerate(tokens):
        if unknown.isdisjoint(text[start:end]):
            continue
        marker = WORD if text[start].isalnum() else INLINE
        if marker == INLINE and unicodedata.category(text[start])[0] == "M" and ranges and ranges[-1][1] == start:
            marker = ranges[-1][2]  # a vowel sign or an accent belongs to its letter
        elif marker == INLINE and 0 < index < len(tokens) - 1 and _is_compound(text, tokens[index - 1 : index + 2]):
            start, end, marker = tokens[index - 1][0], tokens[index + 1][1], WORD
        elif marker == INLINE:
            if index and text[start - 1].isdigit():
                start, marker = tokens[index - 1][0], WORD
            if text[end : end + 1].isdigit():
                end, marker = tokens[index + 1][1], WORD
        if ranges and (start < ranges[-1][1] or (ranges[-1][2] == marker and text[ranges[-1][1] : start] in ("", " "))):
            start = ranges.pop()[0]
        ranges.append((start, end, marker))
    for start, end, marker in ranges:
        yield start, end, marker, "unknown" if marker == WORD else "symbol"


def _is_compound(text: str, tokens: list[tuple[int, int]]) -> bool:
    return bool(_COMPOUND.fullmatch(text, tokens[0][0], tokens[-1][1]))


def _tokens(text: str) -> Iterator[tuple[int, int]]:
    """Words and single symbols. In a script without spaces, each character is a word."""
    from mtkit.text.scripts import script_of

    for token in _TOKEN.finditer(text):
        start = token.start()
        for position, character in enumerate(token[0], start):
            if not character.isascii() and not script_of(character).spaced:
                if start < position:
                    yield start, position
                yield position, position + 1
                start = position + 1
        if start < token.end():
            yield start, token.end()
