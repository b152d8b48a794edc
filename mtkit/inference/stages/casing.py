"""Fold text in capitals or in Title Case to the case that a model was trained on."""

import re
from collections.abc import Sequence

from mtkit.models.tokenizer import SOURCE, Tokenizer

_WORD = re.compile(r"[^\W\d_]+")
_WHOLE_WORD = re.compile(r"(?<![\w'’])[^\W\d_]+(?!\w)")  # not the S of IT'S, nor the MP of MP3
_ORDINARY = re.compile(r" [a-zß-öø-ÿа-я]{5}")
_MIN_UPPERCASE_SHARE = 0.8
_MIN_FOLDED_LETTERS = 4
_MAX_FOLDED_COST = 0.8  # a label is folded only if that leaves this share of its subwords, or less
_MAX_MINOR_WORD = 4  # letters; words such as "of" and "with" stay small in a title
_MIN_TITLE_WORDS = 4  # fewer capitalised words are likely a name
_RARE_COST = 3  # subwords; a word that the vocabulary lacks counts as this many
_DOTTED_I_LANGUAGES = ("tr", "az")


def has_ordinary_case(text: str) -> bool:
    """A quick test. If it fails, the text may still need no folding."""
    return bool(_ORDINARY.search(text)) or text[1:] == text[1:].lower()


def is_uppercase(text: str) -> bool:
    capitals = sum(map(str.isupper, text))
    return capitals > 1 and capitals >= _MIN_UPPERCASE_SHARE * sum(map(str.isalpha, text))


def is_title_case(text: str) -> bool:
    words = _WHOLE_WORD.findall(re.sub(r"(?<=\w)-\w+", "", text))  # a title may have "Long-haired"
    small = [word for word in words if not word[0].isupper()]
    if small and small[-1] == words[-1]:  # the last word of a title has a capital
        return False
    capitalized = len(words) - len(small)
    return capitalized > max(1, len(small)) and all(len(word) <= _MAX_MINOR_WORD for word in small)


def uppercased(text: str, language: str) -> str:
    return (text.replace("i", "İ") if language[:2] in _DOTTED_I_LANGUAGES else text).upper()


class CaseFolder:
    """A word gets the case in which it has the fewest subwords, as that is its usual case in the training data."""

    def __init__(self, tokenizer: Tokenizer, language: str, pretrained: bool) -> None:
        self._tokenizer, self._language, self._pretrained = tokenizer, language, pretrained
        self._vocabulary = frozenset(tokenizer.vocabulary)

    def fold(self, text: str) -> str:
        if is_uppercase(text):
            return self._from_uppercase(text)
        return self._from_title_case(text) if is_title_case(text) else text

    def _from_uppercase(self, text: str) -> str:
        """A lone word that is short, or rare in lower case, is likely an acronym."""
        if " " not in text:
            longest = max(_WHOLE_WORD.findall(text), key=len, default="")
            if len(longest) < _MIN_FOLDED_LETTERS or self._costs([self._lower(longest)])[0] > _RARE_COST:
                return text
        text = re.sub(r"(?<=\w['’])[^\W\d_]+", lambda word: self._lower(word[0]), text)
        return _capitalized(self._recased(text, prefer_lower=True))

    def _from_title_case(self, text: str) -> str:
        """A model that was trained on labels or headings knows Title Case, and then folding would only do harm."""
        is_long = sum(word[0].isupper() for word in _WHOLE_WORD.findall(text)) >= _MIN_TITLE_WORDS
        folded = _capitalized(self._recased(text, prefer_lower=is_long))
        if is_long and (self._pretrained or text.endswith((".", "!", "?"))):
            return folded
        before, after = self._costs([text, folded])
        return folded if after <= _MAX_FOLDED_COST * before else text

    def _recased(self, text: str, prefer_lower: bool) -> str:
        forms = {word: self._forms(word, prefer_lower) for word in _WHOLE_WORD.findall(text)}
        candidates = [form for own in forms.values() for form in own]
        costs = dict(zip(candidates, self._costs(candidates), strict=True))
        chosen = {word: min(own, key=costs.__getitem__) for word, own in forms.items()}
        for word, form in chosen.items():
            if word.istitle() and _RARE_COST <= costs[form] == costs.get(
                word
            ):  # rare in either case, so perhaps a name
                chosen[word] = word
        return _WHOLE_WORD.sub(lambda word: chosen[word[0]], text)

    def _forms(self, word: str, prefer_lower: bool) -> list[str]:
        """In order of preference."""
        lower = self._lower(word)
        if len(word) == 1 and prefer_lower:
            return [word] if word == "I" and self._language.startswith("en") else [lower]
        if word.isupper() and prefer_lower:
            return [lower, word[0] + lower[1:], word]
        if not word.istitle():  # such as "of" and "McDonald"
            return [word]
        return [lower, word] if prefer_lower else [word, lower]

    def _costs(self, texts: Sequence[str]) -> list[int]:
        """The number of subwords of each text, not counting SentencePiece's piece for a lone space."""
        # After another word, so that a truecaser does not take the text for the start of a sentence.
        rows = self._tokenizer.pieces([f"a {text}" for text in texts], SOURCE)
        own = ([piece for piece in row if piece != "▁"][1:] for row in rows)
        return [sum(1 if piece in self._vocabulary else _RARE_COST for piece in pieces) for pieces in own]

    def _lower(self, word: str) -> str:
        if self._language[:2] in _DOTTED_I_LANGUAGES:
            word = word.replace("I", "ı")
        return word.replace("İ", "i").lower()


def _capitalized(text: str) -> str:
    first = _WORD.search(text)
    if not first or re.search(r"[\w\ufdd1]", text[: first.start()]):
        return text
    return text[: first.start()] + first[0][0].upper() + text[first.start() + 1 :]
