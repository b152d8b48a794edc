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
    ENDS,
    MOSES_TAG,
    QUESTION,
    QUOTE,
    SYMBOL,
    TRANSPARENT,
    UNCERTAIN,
    RawWord,
    parse_raw_word,
)
from mtkit.text.tokens.protected import TAG
from mtkit.text.word_table import WordTable, grown

# A word type has five variants: inside a sentence (0) or at its start (1) in a tokenised line, the same in a raw
# line (2 and 3), and at a position that may or may not start a sentence (4).
VARIANTS = 5
_UNCERTAIN_VARIANT = 4

_SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))
_UNICODE_SPACES = [space for space in _SPACES if not space.encode().isspace()]
# White space inside a tag is replaced by surrogates, which valid text never has, so that the tag is one word.
_PLACEHOLDERS = "".join(chr(0xD800 + index) for index in range(len(_SPACES)))
_HIDE, _SHOW = str.maketrans(_SPACES, _PLACEHOLDERS), str.maketrans(_PLACEHOLDERS, _SPACES)
_MOSES_WORD = re.compile(rf"(?:{MOSES_TAG}|[^\s<>]++|\S++)(?:(?<=\|){MOSES_TAG}\|*+)*+")


def protect_tags(text: str) -> str:
    return re.sub(TAG, lambda tag: tag[0].translate(_HIDE), text) if "<" in text else text


def split_off_tags(text: str) -> str:
    """Make each tag a separate word, as Moses does, even where it touches another word."""
    if "<" not in text and ">" not in text:
        return text
    return "\n".join(
        " ".join(word.translate(_HIDE) for word in _MOSES_WORD.findall(line)) if "<" in line or ">" in line else line
        for line in text.split("\n")
    )


def normalize_spaces(text: str) -> str:
    for space in _UNICODE_SPACES:
        text = text.replace(space, " ")
    return text


class SentenceStarts:
    """Gives each word an id, `VARIANTS * type + variant`.

    `role(word)` is a token's role. `fill(first, words, raw)` is called with new word types, and with how each is parsed
    in a raw line (None if it is the same as in a tokenised line).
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
        self._roles = np.zeros((0, 3), np.uint8)  # columns: role as a token, role in raw text, `shows_raw`

    def read(self, text: str) -> tuple[np.ndarray, np.ndarray]:
        """The ids of the words in LF-ended lines, and the bounds of each line among them."""
        data = np.frombuffer(text.encode(errors="surrogatepass"), np.uint8)
        ends = np.flatnonzero(data == ord("\n"))
        words = self._table.look_up(data, np.append(0, ends + 1)[:-1], ends, self._add_types)
        return _variant_ids(words.ids, words.bounds, self._roles, self._ends_alternate), words.bounds

    def _add_types(self, first: int, types: list[bytes]) -> None:
        words = b"\n".join(types).decode(errors="surrogatepass").split("\n")
        raw: list[RawWord | None] = [None] * len(words)
        with_punctuation = np.flatnonzero(~np.fromiter(map(str.isalnum, words), bool))
        rows = []
        for index in with_punctuation.tolist():  # the other words have no role
            if not words[index].isprintable():
                words[index] = words[index].translate(_SHOW)
            word = words[index]
            parts = raw[index] = None if self._tokens_only else parse_raw_word(word)
            rows.append((self._role(word), parts.role, parts.shows_raw) if parts else (self._role(word), 0, 0))
        self._roles = grown(self._roles, first + len(words))
        self._roles[first : first + len(words)] = 0
        self._roles[first + with_punctuation] = np.reshape(rows, (-1, 3))
        self._fill(VARIANTS * first, words, raw)


@njit(cache=True)
def _variant_ids(ids: np.ndarray, bounds: np.ndarray, roles: np.ndarray, ends_alternate: bool) -> np.ndarray:
    numbers = np.empty_like(ids)
    for line in range(len(bounds) - 1):
        start, end = bounds[line], bounds[line + 1]
        raw = int(end > start and roles[ids[end - 1], 2] == AT_LINE_END)
        for position in range(start, end):
            raw |= roles[ids[position], 2] == ANYWHERE
        state = ENDS  # the combined role of the words so far
        for position in range(start, end):
            starting = state in (ENDS, QUESTION)
            variant = _UNCERTAIN_VARIANT if state in (UNCERTAIN, COLON) else 2 * raw + starting
            numbers[position] = VARIANTS * ids[position] + variant
            role = roles[ids[position], raw]
            if role == QUOTE:
                if state == COLON:
                    state = ENDS
                elif state == QUESTION:
                    state = UNCERTAIN
            elif role == SYMBOL:
                state = CONTINUES if state == CONTINUES else UNCERTAIN
            elif role == ENDS and ends_alternate and starting:
                state = CONTINUES  # in Moses's training, a mark that starts a sentence does not also end it
            elif role != TRANSPARENT:
                state = role
    return numbers
