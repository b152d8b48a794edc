"""Truecasing and detruecasing. Each word type is recased once for each position it can have in a sentence."""

import re
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain, filterfalse
from typing import NamedTuple

from mtkit.properties import cached_property
from mtkit.text.casing.model import CasingModel
from mtkit.text.casing.spacing import normalize_spaces, protect_tags, restore_tags, single_spaces, split_off_tags
from mtkit.text.casing.words import (
    ANYWHERE,
    AT_LINE_END,
    CONTINUES,
    ENDS,
    STARTING,
    TRANSPARENT,
    RawWord,
    has_tag,
    is_protected,
    next_state,
    parse_raw_word,
    token_role,
    word_roles,
)
from mtkit.text.languages import known_code
from mtkit.text.tokens.rewriting import Rewriter

_MAX_CACHED_WORDS = 200_000
_MARKS = frozenset(".?!:")
_BEFORE_APOSTROPHE = re.compile(r"[^'’\s]+['’\s]")  # what a tokeniser would split from L'eau or It's
_TURKIC_LETTERS = "ığə"
_TURKIC_LETTER = re.compile(f"[{_TURKIC_LETTERS}]")


class _Recaser(Rewriter):
    moses: bool

    def _with_word_spaces(self, text: str) -> str:
        """The text with ASCII white space between words, and nowhere else."""
        return self._as_moses(text) if self.moses else protect_tags(text)

    def _variants(self, word: str, parts: RawWord | None) -> tuple[str, ...]:
        """The word's spelling in each of its `VARIANTS`."""
        if parts is None:
            token = self._token(word)
            return *token, *token, word
        lead, core, trail = parts[:3]
        protected = is_protected(word)
        token = (word, word) if protected else self._token(word)
        inside, starting = (core, core) if protected and is_protected(core) else self._core(core)
        return *token, lead + inside + trail, lead + starting + trail, word

    @abstractmethod
    def _as_moses(self, text: str) -> str:
        """The text with a plain space wherever sacremoses sees the end of a word."""

    @abstractmethod
    def _role(self, word: str) -> int: ...

    @abstractmethod
    def _token(self, word: str) -> tuple[str, str]:
        """The casing of a token inside a sentence, and at the start of one."""

    def _core(self, word: str) -> tuple[str, str]:
        """The same for a word of raw text, without the punctuation around it."""
        return self._token(word)


@dataclass
class Truecaser(_Recaser):
    """Give the first word of each sentence its most frequent casing, and also any word with an unseen casing.

    With `moses` the result is that of the sacremoses command. It treats every line as tokenised, and also recases known
    forms unless `keep_known` is set.
    """

    model: CasingModel = field(repr=False)
    moses: bool = False
    keep_known: bool | None = None

    def __post_init__(self) -> None:
        from mtkit.text.casing.sentences import SentenceStarts  # these load Numba
        from mtkit.text.word_table import Spellings

        self._spellings = Spellings()
        self._sentences = SentenceStarts(self._role, self._fill, tokens_only=self.moses)
        keep_known = not self.moses if self.keep_known is None else self.keep_known
        self._reversible = keep_known and not self.moses
        self._best = self.model.best
        self._known_forms = self.model.counts if keep_known else {}

    def rewrite(self, text: str) -> str:
        numbers, bounds = self._sentences.read(self._with_word_spaces(text))
        return b"\n".join([*self._spellings.join(numbers, bounds), b""]).decode(errors="surrogatepass")

    def _fill(self, first: int, words: list[str], raw: list[RawWord | None]) -> None:
        spellings = chain.from_iterable(map(self._variants, words, raw))
        self._spellings.store(first, "\n".join(spellings).encode(errors="surrogatepass").split(b"\n"))

    def _as_moses(self, text: str) -> str:
        return normalize_spaces(split_off_tags(text))

    def _role(self, word: str) -> int:
        return TRANSPARENT if word[0] == "|" or has_tag(word) else token_role(word, self.moses)

    def _token(self, word: str) -> tuple[str, str]:
        if has_tag(word):
            return word, word
        form, bar, factors = word.partition("|")
        best = self._best.get(form.lower(), form)
        first = self._first_word(form, best) if self._reversible and best != form else best
        inside = word if form in self._known_forms else best + bar + factors
        return inside, first + bar + factors

    def _first_word(self, form: str, best: str) -> str:
        """The start of a sentence explains a capital first letter, but not the capitals of US or McCoy."""
        if form.islower() or _capitalised(best) == form or (form.isupper() and form not in self._known_forms):
            return best
        return form.lower() if form.istitle() and form.lower() in self._known_forms else form

    def _core(self, word: str) -> tuple[str, str]:
        if (head := _BEFORE_APOSTROPHE.match(word)) and word.lower() not in self._best:
            for form in (head[0], head[0][:-1]):
                if best := self._best.get(form.lower()):
                    return word, best + word[len(form) :]
        return self._token(word)


class _Word(NamedTuple):
    """The pairs have the value for a tokenised line, and that for a raw line."""

    roles: tuple[int, int]
    capitalised: tuple[str, str]
    depends_on_line: bool  # the values of a pair differ


@dataclass
class Detruecaser(_Recaser):
    """Capitalise the first word of each sentence. With `moses` the result is the same as sacremoses's.

    `language` matters for Turkish and Azerbaijani, where the capital of i is İ. Without it, a line is taken to be in
    one of them if a lower-case word has ı, ğ or ə.
    """

    moses: bool = False
    language: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        self._words: dict[str, _Word] = {}
        self._first_words: dict[str, str] = {}
        # `known_code` is slow on its first call, and `_turkish` does not need it.
        self._has_dotted_i = self.language == "tr" or known_code(self.language or "") in ("tr", "az")

    def rewrite(self, text: str) -> str:
        if len(self._words) + len(self._first_words) > _MAX_CACHED_WORDS:
            self._words, self._first_words = {}, {}
        lines = single_spaces(self._with_word_spaces(text)).split("\n")
        recased = list(self._recase(lines))
        if "<" in text:
            recased = [restore_tags(line) if "<" in line else line for line in recased]
        if self.moses or self.language or not any(letter in text for letter in _TURKIC_LETTERS):
            return "\n".join(recased)
        lines = text.split("\n")
        turkic = [index for index, line in enumerate(lines) if _is_turkic(line)]
        for index, line in zip(turkic, self._turkish([lines[index] for index in turkic]), strict=True):
            recased[index] = line
        return "\n".join(recased)

    def _recase(self, lines: list[str]) -> Iterator[str]:
        """Most lines are one sentence, and then only the first word is looked at."""
        first_words = self._first_words
        for line in lines:
            first, space, rest = line.partition(" ")
            inner = rest.rpartition(" ")[0]
            has_marks = "." in inner or "?" in inner or "!" in inner or ":" in inner
            if not has_marks and (capitalised := first_words.get(first) or self._first_word(first)):
                yield line if capitalised == first else capitalised + space + rest
            else:
                yield line and " ".join(self._capitalise_starts(line.split(" ")))

    def _first_word(self, word: str) -> str:
        """The word at the start of a line, or "" if that depends on the line or the next word may start a sentence."""
        if word.isalnum():
            result = self._token(word)[1]
        elif word and (found := self._analysed(word)).roles[0] == CONTINUES and not found.depends_on_line:
            result = found.capitalised[0]
        else:
            result = ""
        self._first_words[word] = result
        return result

    def _capitalise_starts(self, words: list[str]) -> list[str]:
        """Inside a sentence, only a word with one of the marks .?!: can lead to the start of another."""
        result = words.copy()
        is_raw = None  # found only if it matters
        state = ENDS
        for index, word in enumerate(words):
            if word.isalnum():
                if state in STARTING:
                    result[index] = self._token(word)[1]
                state = CONTINUES
            elif state != CONTINUES or not _MARKS.isdisjoint(word):
                found = self._analysed(word)
                if is_raw is None and found.depends_on_line:
                    is_raw = _is_raw(words)
                if state in STARTING:
                    result[index] = found.capitalised[bool(is_raw)]
                state = next_state(state, found.roles[bool(is_raw)])
        return result

    def _analysed(self, word: str) -> _Word:
        if found := self._words.get(word):
            return found
        shown = restore_tags(word)
        parts = None if self.moses or word.isalnum() else parse_raw_word(shown)
        as_token, in_raw_text, _ = word_roles(self._role(shown), parts)
        _, token, _, raw, _ = self._variants(shown, parts)
        depends_on_line = parts is not None and (as_token != in_raw_text or token != raw)
        found = self._words[word] = _Word((as_token, in_raw_text), (token, raw), depends_on_line)
        return found

    @cached_property
    def _turkish(self) -> "Detruecaser":
        return Detruecaser(language="tr")

    def _as_moses(self, text: str) -> str:
        return normalize_spaces(text)

    def _role(self, word: str) -> int:
        return TRANSPARENT if has_tag(word) and not self.moses else token_role(word, self.moses)

    def _token(self, word: str) -> tuple[str, str]:
        if self.moses:
            return word, word[:1].upper() + word[1:]
        capitalised = _capitalised(word)
        if self._has_dotted_i and word.startswith("i") and capitalised != word:
            capitalised = "İ" + word[1:]
        return word, capitalised


def _is_raw(words: list[str]) -> bool:
    """Do these words show that their line is not tokenised?"""
    return _shows_raw(words[-1]) == AT_LINE_END or ANYWHERE in map(_shows_raw, filterfalse(str.isalnum, words))


@lru_cache(maxsize=10_000)
def _shows_raw(word: str) -> int:
    return parse_raw_word(restore_tags(word)).shows_raw


def _is_turkic(line: str) -> bool:
    """Capitalised words do not count, as names such as Erdoğan occur in every language."""
    if not _TURKIC_LETTER.search(line):
        return False
    return any(word.islower() for word in line.split() if _TURKIC_LETTER.search(word))


def _capitalised(word: str) -> str:
    if word[1:2].isupper():  # iPhone
        return word
    return word[:1].title() + word[1:]  # title(), not upper(): Georgian does not capitalise sentences
