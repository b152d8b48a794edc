"""Casing, punctuation and typos, as people type them."""

import re
import unicodedata
from random import Random

from mtkit.training.augmentation.abbreviations import abbreviate
from mtkit.training.augmentation.lexicon import Pair

MIN_SENTENCE_WORDS = 4  # shorter texts are often labels, whose case and punctuation must be kept as they are
TYPO_RATE = 0.12  # of the words of a noisy source; it has at least one typo

_FINAL_STOP = re.compile(r"(?<![.…])[.。।۔։።]\Z")
_FINAL_MARK = re.compile(r"\s*[.!?…。！？।؟۔։።]+\Z")
_COMMA = re.compile(r"[,，、،](?!\d)")
_APOSTROPHE = re.compile(r"(?<=\w)['’](?=\w)")
_KEYBOARD_ROWS = ("qwertyuiop", "asdfghjkl", "zxcvbnm", "йцукенгшщзх", "фывапролджэ", "ячсмитьбю")
_NEIGHBOURS = {
    key: row[max(0, index - 1) : index] + row[index + 1 : index + 2]
    for row in _KEYBOARD_ROWS
    for index, key in enumerate(row)
}


def uppercase(pair: Pair, random: Random) -> Pair:
    return Pair(pair.source.upper(), pair.target.upper())


def recase_word(pair: Pair, random: Random) -> Pair:
    """One source word is written in capitals, or with one, as for emphasis."""
    words = pair.source.split(" ")
    candidates = [index for index, word in enumerate(words) if word.isalpha() and word.islower()]
    if len(words) < MIN_SENTENCE_WORDS or not candidates:
        return pair
    index = random.choice(candidates)
    words[index] = random.choice((str.upper, str.capitalize))(words[index])
    return Pair(" ".join(words), pair.target)


def drop_final_stop(pair: Pair, random: Random) -> Pair:
    """As in a heading or a caption, whose translation should have no full stop either."""
    source, target = (_FINAL_STOP.sub("", text) for text in pair)
    if source and target and source != pair.source and target != pair.target:
        return Pair(source, target)
    return pair


def chat_style(pair: Pair, random: Random) -> Pair:
    """A sentence in lower case, with abbreviations and little punctuation. Its translation stays well written."""
    source = pair.source
    if not _FINAL_MARK.search(source) or source.count(" ") + 1 < MIN_SENTENCE_WORDS:
        return pair
    source = source.lower() if random.random() < 0.7 else source[0].lower() + source[1:]
    if random.random() < 0.6:
        source = abbreviate(source, random)
    for pattern in (_FINAL_MARK, _COMMA, _APOSTROPHE):
        if random.random() < 0.6:
            source = pattern.sub("", source)
    return Pair(source or pair.source, pair.target)


def typos(pair: Pair, random: Random) -> Pair:
    """Only lower-case words get typos, because names and numbers must be copied as they are."""
    words = pair.source.split(" ")
    candidates = [index for index, word in enumerate(words) if len(word) > 2 and word.islower() and word[:-1].isalpha()]
    candidates = [index for index in candidates if words[index] not in pair.target]
    if not candidates:
        return pair
    count = 1 + sum(random.random() < TYPO_RATE for _ in candidates[1:])
    for index in sorted(random.sample(candidates, count), reverse=True):
        if index and words[index - 1].isalpha() and random.random() < 0.05:
            words[index - 1] += words.pop(index)
        else:
            words[index] = _misspell(words[index], random)
    return Pair(" ".join(words), pair.target)


def _misspell(word: str, random: Random) -> str:
    """The first letter is seldom wrong, so it is kept, and so is any punctuation mark after the word."""
    if (plain := _without_accents(word)) != word and random.random() < 0.5:
        return plain
    length = len(word) if word[-1].isalpha() else len(word) - 1
    index = random.randrange(1, length)
    before, letter, after = word[:index], word[index], word[index + 1 :]
    other = random.choice(_NEIGHBOURS.get(letter) or word[:length])
    match random.choice(("delete", "delete", "swap", "swap", "repeat", "replace", "insert", "vowel", "abbreviate")):
        case "swap" if index > 1:
            return before[:-1] + letter + before[-1] + after
        case "repeat":
            return before + letter * random.choice((2, 2, 3)) + after
        case "replace":
            return before + other + after
        case "insert":
            return before + letter + other + after
        case "vowel" if letter in "aeiou":
            return before + random.choice("aeiou") + after
        case "abbreviate" if length > 4:
            return word[0] + re.sub("[aeiou]", "", word[1:])
    return before + after


def _without_accents(word: str) -> str:
    return unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", word)))
