"""Find the words of many lines, and the ones that start a sentence."""

import re
from collections.abc import Callable

import numpy as np
from numba import njit

from mtkit.text.casing.words import (
    ANYWHERE,
    AT_LINE_END,
    COLON,
    CONTINUES,
    DEFERS,
    ENDS,
    MOSES_TAG,
    QUESTION,
    QUOTE,
    SYMBOL,
    UNCERTAIN,
    RawWord,
    read_raw,
)
from mtkit.text.tokens.protected import TAG
from mtkit.text.word_table import WordTable, grown

# A word type has five readings: inside or starting a sentence, in a tokenised line and then in a raw one; and
# in a place that may or may not start a sentence.
READINGS = 5
_UNCERTAIN_READING = 4

_BLANKS = "".join(filter(str.isspace, map(chr, range(0x3001))))
_ODD_BLANKS = [blank for blank in _BLANKS if not blank.encode().isspace()]
# Surrogates, which no text holds, stand for the blanks inside a tag, so that the tag is one word.
_STAND_INS = "".join(chr(0xD800 + index) for index in range(len(_BLANKS)))
_HIDE, _SHOW = str.maketrans(_BLANKS, _STAND_INS), str.maketrans(_STAND_INS, _BLANKS)
_MOSES_WORD = re.compile(rf"(?:{MOSES_TAG}|[^\s<>]++|\S++)(?:(?<=\|){MOSES_TAG}\|*+)*+")


def with_whole_tags(text: str) -> str:
    return re.sub(TAG, lambda tag: tag[0].translate(_HIDE), text) if "<" in text else text


def with_tags_apart(text: str) -> str:
    """As Moses reads a line: each tag is a word, even where it touches another."""
    if "<" not in text and ">" not in text:
        return text
    return "\n".join(
        " ".join(word.translate(_HIDE) for word in _MOSES_WORD.findall(line)) if "<" in line or ">" in line else line
        for line in text.split("\n")
    )


def with_plain_blanks(text: str) -> str:
    for blank in _ODD_BLANKS:
        text = text.replace(blank, " ")
    return text


class Sentences:
    """Gives each word a number, `READINGS * type + reading`.

    `role(word)` is a token's role. `fill(first, words, raw)` is told new types as the word table
    finds them, and how each is read in a raw line: None if just as in a tokenised one.
    """

    def __init__(
        self,
        role: Callable[[str], int],
        fill: Callable[[int, list[str], list[RawWord | None]], None],
        *,
        tokens_only: bool,
        ends_alternate: bool = False,
    ) -> None:
        self._role, self._fill = role, fill
        self._tokens_only, self._ends_alternate = tokens_only, ends_alternate
        self._table = WordTable()
        self._facts = np.zeros((0, 3), np.uint8)  # role as a token, role when raw, where it shows rawness

    def read(self, text: str) -> tuple[np.ndarray, np.ndarray]:
        """The numbers of the words in LF-ended lines, and the bounds of each line among them."""
        data = np.frombuffer(text.encode(errors="surrogatepass"), np.uint8)
        ends = np.flatnonzero(data == ord("\n"))
        words = self._table.look_up(data, np.append(0, ends + 1)[:-1], ends, self._learn)
        return _readings(words.ids, words.bounds, self._facts, self._ends_alternate), words.bounds

    def _learn(self, first: int, types: list[bytes]) -> None:
        words = b"\n".join(types).decode(errors="surrogatepass").split("\n")
        raw: list[RawWord | None] = [None] * len(words)
        marked, rows = np.flatnonzero(~np.fromiter(map(str.isalnum, words), bool)), []
        for index in marked.tolist():  # the other words have no role
            word = words[index] = words[index] if words[index].isprintable() else words[index].translate(_SHOW)
            parts = raw[index] = None if self._tokens_only else read_raw(word)
            rows.append((self._role(word), parts.role, parts.shows_raw) if parts else (self._role(word), 0, 0))
        self._facts = grown(self._facts, first + len(words))
        self._facts[first : first + len(words)] = 0
        self._facts[first + marked] = np.reshape(rows, (-1, 3))
        self._fill(READINGS * first, words, raw)


@njit(cache=True)
def _readings(ids: np.ndarray, bounds: np.ndarray, facts: np.ndarray, ends_alternate: bool) -> np.ndarray:
    numbers = np.empty_like(ids)
    for line in range(len(bounds) - 1):
        start, end = bounds[line], bounds[line + 1]
        raw = int(end > start and facts[ids[end - 1], 2] == AT_LINE_END)
        for position in range(start, end):
            raw |= facts[ids[position], 2] == ANYWHERE
        state = ENDS  # the role that the words so far add up to
        for position in range(start, end):
            starting = state in (ENDS, QUESTION)
            reading = _UNCERTAIN_READING if state in (UNCERTAIN, COLON) else 2 * raw + starting
            numbers[position] = READINGS * ids[position] + reading
            role = facts[ids[position], raw]
            if role == QUOTE:
                state = ENDS if state == COLON else UNCERTAIN if state == QUESTION else state
            elif role == SYMBOL:
                state = CONTINUES if state == CONTINUES else UNCERTAIN
            elif role == ENDS and ends_alternate and starting:
                state = CONTINUES  # in training, Moses does not let a mark that starts a sentence end it too
            elif role != DEFERS:
                state = role
    return numbers
