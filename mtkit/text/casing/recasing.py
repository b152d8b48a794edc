"""Truecasing and detruecasing. Each word type is recased once for each position it can have in a sentence."""

import re
from abc import abstractmethod
from dataclasses import dataclass, field
from functools import cached_property

from mtkit.text.casing.model import CasingModel
from mtkit.text.casing.sentences import SentenceStarts, normalize_spaces, protect_tags, split_off_tags
from mtkit.text.casing.words import TRANSPARENT, RawWord, has_tag, is_protected, token_role
from mtkit.text.languages import known_code
from mtkit.text.tokens.rewriting import Rewriter
from mtkit.text.word_table import Spellings

_BEFORE_APOSTROPHE = re.compile(r"[^'’\s]+['’\s]")  # what a tokeniser would split from L'eau or It's
_TURKIC_LETTERS = "ığə"
_TURKIC_LETTER = re.compile(f"[{_TURKIC_LETTERS}]")


class _Recaser(Rewriter):
    moses: bool

    def __post_init__(self) -> None:
        self._spellings = Spellings()
        self._sentences = SentenceStarts(self._role, self._fill, tokens_only=self.moses)

    def rewrite(self, text: str) -> str:
        numbers, bounds = self._sentences.read(self._as_moses(text) if self.moses else protect_tags(text))
        return b"\n".join([*self._spellings.join(numbers, bounds), b""]).decode(errors="surrogatepass")

    def _fill(self, first: int, words: list[str], raw: list[RawWord | None]) -> None:
        spellings: list[str] = []
        for word, parts in zip(words, raw, strict=True):
            if parts is None:
                token = self._token(word)
                spellings += (*token, *token, word)
                continue
            lead, core, trail = parts[:3]
            protected = is_protected(word)
            spellings += (word, word) if protected else self._token(word)
            inside, starting = (core, core) if protected and is_protected(core) else self._core(core)
            spellings += (lead + inside + trail, lead + starting + trail, word)
        self._spellings.store(first, "\n".join(spellings).encode(errors="surrogatepass").split(b"\n"))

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
        super().__post_init__()
        keep_known = not self.moses if self.keep_known is None else self.keep_known
        self._reversible = keep_known and not self.moses
        self._best = self.model.best
        self._known_forms = self.model.counts if keep_known else {}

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


@dataclass
class Detruecaser(_Recaser):
    """Capitalise the first word of each sentence. With `moses` the result is the same as sacremoses's.

    `language` matters for Turkish and Azerbaijani, where the capital of i is İ. Without it, a line is taken to be in
    one of them if a lower-case word has ı, ğ or ə.
    """

    moses: bool = False
    language: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        # `known_code` is slow on its first call, and `_turkish` does not need it.
        self._has_dotted_i = self.language == "tr" or known_code(self.language or "") in ("tr", "az")

    def rewrite(self, text: str) -> str:
        result = super().rewrite(text)
        if self.moses or self.language or not any(letter in text for letter in _TURKIC_LETTERS):
            return result
        lines, recased = text.split("\n"), result.split("\n")
        turkic = [index for index, line in enumerate(lines) if _is_turkic(line)]
        for index, line in zip(turkic, self._turkish([lines[index] for index in turkic]), strict=True):
            recased[index] = line
        return "\n".join(recased)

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


def _is_turkic(line: str) -> bool:
    """Capitalised words do not count, as names such as Erdoğan occur in every language."""
    if not _TURKIC_LETTER.search(line):
        return False
    return any(word.islower() for word in line.split() if _TURKIC_LETTER.search(word))


def _capitalised(word: str) -> str:
    if word[1:2].isupper():  # iPhone
        return word
    return word[:1].title() + word[1:]  # title(), not upper(): Georgian does not capitalise sentences
