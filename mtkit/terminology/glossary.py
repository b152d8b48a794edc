"""Find a glossary's terms in a source, and tell whether a translation uses them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from mtkit.errors import DataError
from mtkit.terminology.inflection import base_forms, may_be_verb, plural
from mtkit.terminology.words import WORD, folded, words
from mtkit.text.spans import SpanFinder

MAX_ACRONYM = 3  # letters; such a term in capitals, as IT or WHO, matches only capitals
MIN_REVERSED_PAIRS = 3
MIN_COMPOUND_PART = 4  # letters

_JOINERS = re.compile(r"[\s'’‐‑-]+")  # "e-mail" and "e mail" are one term
_COMPOUNDING = ("da", "de", "et", "fi", "hu", "is", "nb", "nl", "nn", "no", "sv")
_FINDER = SpanFinder()


class Term(NamedTuple):
    """A term as it occurs in a text."""

    start: int
    end: int
    source: str  # as the glossary has it
    targets: tuple[str, ...]  # the first is the preferred one


class Glossary:
    """Matching ignores case and simple inflection, and prefers the longest term."""

    def __init__(self, pairs: Iterable[Sequence[str]], languages: Sequence[str] = ("", "")) -> None:
        self.languages = tuple(languages)
        self._source, self._target = (language.partition("-")[0] for language in languages)
        self._entries: dict[str, dict[str, tuple[str, ...]]] = {}  # by the source's words, and then by its spelling
        self._prefixes: set[str] = set()
        for source, target, *_ in pairs:
            self._add(" ".join(source.split()), " ".join(target.replace("\t", " ").split(" ")).strip())

    def __len__(self) -> int:
        return sum(map(len, self._entries.values()))

    def __iter__(self) -> Iterator[tuple[str, str]]:
        for spellings in self._entries.values():
            yield from ((source, target) for source, targets in spellings.items() for target in targets)

    def __reduce__(self) -> tuple[Any, ...]:
        return Glossary, (list(self), self.languages)

    def towards(self, language: str | None) -> "Glossary":
        """The glossary in the direction that has this target language."""
        if not language or self._target in ("", language):
            return self
        if self._source != language:
            raise DataError(f"the glossary is {self._source} to {self._target}, and has no {language}; name another")
        return Glossary([(target, source) for source, target in self], self.languages[::-1])

    def find(self, text: str) -> list[Term]:
        """The terms in order. No two overlap."""
        found = list(WORD.finditer(text))
        tokens = [folded(word[0]) for word in found]
        candidates = []
        for first in range(len(found)):
            keys = [("", False)]  # the words so far, and whether any of them is an inflected verb
            for last in range(first, len(found)):
                keys = self._extended(keys, tokens[last])
                if not keys:
                    break
                terms = (self._term(text, found[first].start(), found[last].end(), *key) for key in keys)
                if term := next(filter(None, terms), None):
                    candidates.append(term)
        return _longest(candidates, len(text))

    def is_used(self, term: Term, translation: str) -> bool:
        tokens = words(translation)
        return any(self._has_term(tokens, target, translation) for target in term.targets)

    def inflected(self, term: Term, written: str) -> str:
        """The preferred target term, in the plural if the source term is `written` in it."""
        is_plural = words(written) != words(term.source) and words(written) == words(plural(term.source, self._source))
        return plural(term.targets[0], self._target) if is_plural else term.targets[0]

    def check(self, source: str, translation: str) -> list[tuple[Term, bool]]:
        """Each term of the source, and whether it is used. Those within code, URLs and the like do not count."""
        terms = self.find(without_markup(source))
        translation = without_markup(translation) if terms else ""
        return [(term, self.is_used(term, translation)) for term in terms]

    def check_direction(self, pairs: Sequence[Sequence[str]]) -> None:
        """Refuse pairs that use the terms from the target language to the source language."""
        forward = sum(any(used for _, used in self.check(source, target)) for source, target in pairs)
        backward = sum(any(used for _, used in self.check(target, source)) for source, target in pairs)
        if backward >= max(MIN_REVERSED_PAIRS, 3 * forward):
            raise DataError(
                "the glossary's source terms are in the translations, and its target terms in the sources; "
                "swap its columns, or name the languages (--langs in check, --lang in score)"
            )

    def _add(self, source: str, target: str) -> None:
        key = ""
        for word in words(source):
            key += f" {word}"
            self._prefixes.add(key)
        if key and target:
            spellings = self._entries.setdefault(key, {})
            if target not in spellings.get(source, ()):
                spellings[source] = (*spellings.get(source, ()), target)

    def _extended(self, keys: list[tuple[str, bool]], word: str) -> list[tuple[str, bool]]:
        nouns = base_forms(word, self._source)
        return [
            (longer, is_verb or form not in nouns)
            for key, is_verb in keys
            for form in base_forms(word, self._source, True)
            if (longer := f"{key} {form}") in self._prefixes
        ]

    def _term(self, text: str, start: int, end: int, key: str, is_verb: bool) -> Term | None:
        """The entry for these words, if its punctuation agrees too. One in the same case is preferred."""
        spellings = self._entries.get(key, {})
        written = text[start:end]
        for source in sorted(spellings, key=lambda source: not written.startswith(source)):
            targets = spellings[source]
            before, *between, after = WORD.split(source)
            if not (text.endswith(before, 0, start) and text.startswith(after, end)):
                continue
            if list(map(_gap, between)) != list(map(_gap, WORD.split(written)[1:-1])):
                continue
            if 1 < len(source) <= MAX_ACRONYM and source.isalpha() and source.isupper() and written != source:
                continue
            # "ordered" is no use of the noun "order".
            if is_verb and not any(may_be_verb(target.split()[0].lower(), self._target) for target in targets):
                continue
            return Term(start - len(before), end + len(after), source, targets)
        return None

    def _has_term(self, tokens: list[str], target: str, translation: str) -> bool:
        wanted = words(target)
        if not wanted:
            return target in translation
        may_compound = self._target in _COMPOUNDING and len(wanted) == 1 and len(wanted[0]) >= MIN_COMPOUND_PART
        if may_compound and any(wanted[0] in token for token in tokens):
            return True
        forms = partial(base_forms, language=self._target, verbs=True)
        return any(
            all(word in forms(tokens[start + offset]) for offset, word in enumerate(wanted))
            for start in range(len(tokens) - len(wanted) + 1)
        )


def without_markup(text: str) -> str:
    """The text that is translated: without tags and accelerators, and with a bar for each other span."""
    for span in reversed(_FINDER.find(text)):
        text = text[: span.start] + ("" if span.kind in ("tag", "accelerator") else " | ") + text[span.end :]
    return text


def _gap(between_words: str) -> str:
    return _JOINERS.sub("", between_words)


def _longest(terms: list[Term], length: int) -> list[Term]:
    taken, chosen = bytearray(length), []
    for term in sorted(terms, key=lambda term: term.start - term.end):
        if not any(taken[term.start : term.end]):
            taken[term.start : term.end] = b"\1" * (term.end - term.start)
            chosen.append(term)
    return sorted(chosen)
