"""Give copied words back the case that they had in the source, for a model that reads its input in lower case."""

import re

_WORD = re.compile(r"[^\W_]+")
_SENTENCE_START = re.compile(r"(?:^|[.!?:]\s)\W*\Z")
MIN_LETTERS = 3  # a shorter word is often also a word of the other language


def with_source_case(source: str, translation: str) -> str:
    forms = {}
    for match in _WORD.finditer(source):
        word = match[0]
        if word[1:] != word[1:].lower() or (word[0].isupper() and _is_name(match)):
            forms[word.lower()] = word
    return _WORD.sub(lambda match: forms.get(match[0].lower(), match[0]), translation) if forms else translation


def _is_name(match: re.Match[str]) -> bool:
    word = match[0]
    if not word.isalpha():  # such as B12
        return True
    before = match.string[max(0, match.start() - 8) : match.start()]
    return len(word) >= MIN_LETTERS and not _SENTENCE_START.search(before)
