"""Find the words of many lines, and the ones that start a sentence."""

from collections.abc import Callable

import numpy as np
from numba import njit

from mtkit.text.casing.spacing import restore_tags
from mtkit.text.casing.words import (
    ANYWHERE,
    AT_LINE_END,
    COLON,
    CONTINUES,
    ENDS,
    ROLES,
    STARTING,
    UNCERTAIN,
    VARIANTS,
    RawWord,
    next_state,
    parse_raw_word,
    word_roles,
)
from mtkit.text.word_table import WordTable, grown

_UNCERTAIN_VARIANT = 4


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
        self._tokens_only = tokens_only
        self._next_states = np.array([[next_state(state, role) for role in ROLES] for state in ROLES])
        if ends_alternate:  # in Moses's training, a mark that starts a sentence does not also end it
            self._next_states[STARTING, ENDS] = CONTINUES
        self._table = WordTable()
        self._roles = np.zeros((0, 3), np.uint8)  # columns: role as a token, role in raw text, `shows_raw`

    def read(self, text: str) -> tuple[np.ndarray, np.ndarray]:
        """The ids of the words in LF-ended lines, and the bounds of each line among them."""
        data = np.frombuffer(text.encode(errors="surrogatepass"), np.uint8)
        ends = np.flatnonzero(data == ord("\n"))
        words = self._table.look_up(data, np.append(0, ends + 1)[:-1], ends, self._add_types)
        return _variant_ids(words.ids, words.bounds, self._roles, self._next_states), words.bounds

    def _add_types(self, first: int, types: list[bytes]) -> None:
        words = b"\n".join(types).decode(errors="surrogatepass").split("\n")
        raw: list[RawWord | None] = [None] * len(words)
        with_punctuation = np.flatnonzero(~np.fromiter(map(str.isalnum, words), bool))
        rows = []
        for index in with_punctuation.tolist():  # the other words have no role
            word = words[index] = restore_tags(words[index])
            parts = raw[index] = None if self._tokens_only else parse_raw_word(word)
            rows.append(word_roles(self._role(word), parts))
        self._roles = grown(self._roles, first + len(words))
        self._roles[first : first + len(words)] = 0
        self._roles[first + with_punctuation] = np.reshape(rows, (-1, 3))
        self._fill(VARIANTS * first, words, raw)


@njit(cache=True)
def _variant_ids(ids: np.ndarray, bounds: np.ndarray, roles: np.ndarray, next_states: np.ndarray) -> np.ndarray:
    numbers = np.empty_like(ids)
    for line in range(len(bounds) - 1):
        start, end = bounds[line], bounds[line + 1]
        raw = int(end > start and roles[ids[end - 1], 2] == AT_LINE_END)
        for position in range(start, end):
            raw |= roles[ids[position], 2] == ANYWHERE
        state = ENDS  # the combined role of the words so far
        for position in range(start, end):
            starting = state in STARTING
            variant = _UNCERTAIN_VARIANT if state in (UNCERTAIN, COLON) else 2 * raw + starting
            numbers[position] = VARIANTS * ids[position] + variant
            state = next_states[state, roles[ids[position], raw]]
    return numbers
