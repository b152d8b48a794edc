"""The built-in identifier: py3langid's scores, taken once for each word type and summed over a line."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import njit

from mtkit.filters.langid.identifier import Guesses
from mtkit.filters.langid.tables import UNITS, load_tables
from mtkit.streams import Block
from mtkit.text.word_table import WordTable, grown

# Addresses, tags, placeholders and words with no letter belong to no language. One word a line.
_NO_LANGUAGE = re.compile(
    r"^(?:[^\w\n]|[\d_])++$|(?:https?://|www\.|^[!-?A-~]++@\w)[!-~]*|</?\w++>?|\{\w*+\}|%[\d$.]*+[a-z]", re.MULTILINE
)
EVIDENCE = 13  # nats: the lead that another language needs before a line is foreign


class BuiltIn:
    def __init__(self) -> None:
        self._tables = load_tables()
        self.labels: Sequence[str] = self._tables.labels.tolist()
        self._words = WordTable(capacity=280_000)
        self._costs = np.zeros((1 << 19, self._tables.costs.shape[1]), np.uint16)  # pages are taken as they fill
        self._sizes = np.zeros(1 << 19, np.int32)
        self._same = np.array([self.labels.index(label) for label in self.labels], np.int32)

    def __reduce__(self) -> tuple[Any, ...]:
        """Every worker has the model already, as it comes with py3langid."""
        return BuiltIn, ()

    def guess(self, block: Block, side: int, expected: Sequence[int] = ()) -> Guesses:
        words = self._words.look_up(block.array, *block.spans(side), self._fill)
        best, confidence, lead = _decide(
            words.ids,
            words.bounds,
            self._costs,
            self._sizes,
            self._tables.prior,
            self._same,
            np.array(expected, np.int64),
        )
        return Guesses(best, confidence, lead > EVIDENCE * UNITS)

    def _fill(self, first: int, words: list[bytes]) -> None:
        text = b"\n".join(words).decode().replace("İ", "i").lower()
        text = _NO_LANGUAGE.sub("", unicodedata.normalize("NFC", text))
        self._costs = grown(self._costs, first + len(words))
        self._sizes = grown(self._sizes, first + len(words))
        tables, data = self._tables, np.frombuffer(f"{text}\n".encode(), np.uint8)
        _score_words(
            data, tables.costs, tables.moves, tables.rows, tables.features, self._costs[first:], self._sizes[first:]
        )


@njit(cache=True)
def _score_words(
    data: np.ndarray,
    costs: np.ndarray,
    moves: np.ndarray,
    rows: np.ndarray,
    features: np.ndarray,
    word_costs: np.ndarray,
    word_sizes: np.ndarray,
) -> None:
    """Run each line of `data`, as a word between two spaces, through the automaton."""
    total = np.zeros(costs.shape[1], np.int32)
    after_space = moves[rows[0], 32]
    state, word, size = after_space, 0, 0
    for byte in data:
        if byte != 10:
            size += 1
        state = moves[rows[state], 32 if byte == 10 else byte]
        if features[state] >= 0 and size:
            row = costs[features[state]]
            for label in range(len(total)):
                total[label] += row[label]
        if byte == 10:
            least, out = total.min(), word_costs[word]
            for label in range(len(total)):
                out[label] = min(total[label] - least, 65535)
                total[label] = 0
            word_sizes[word] = size
            state, word, size = after_space, word + 1, 0


@njit(cache=True, fastmath=True)
def _decide(
    ids: np.ndarray,
    bounds: np.ndarray,
    word_costs: np.ndarray,
    word_sizes: np.ndarray,
    prior: np.ndarray,
    same: np.ndarray,
    expected: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each line: its best label; and its lead over the expected labels or, with none, the confidence in it."""
    count = len(bounds) - 1
    best, confidence = np.full(count, -1, np.int32), np.zeros(count, np.float32)
    lead = np.zeros(count, np.int32)
    total = np.zeros(word_costs.shape[1], np.int32)
    for line in range(count):
        total[:] = 0
        size = 0
        for position in range(bounds[line], bounds[line + 1]):
            word = np.uint32(ids[position])
            for label in range(len(total)):
                total[label] += word_costs[word, label]
            size += word_sizes[word]
        if not size:
            continue
        # With the label in the low bits, one minimum gives both the cost and its label.
        least = np.int64(1) << 62
        for label in range(len(prior)):
            total[label] += prior[label]
            least = min(least, np.int64(total[label]) << 8 | label)
        best[line] = same[least & 255]
        least >>= 8
        if len(expected):
            lead[line] = total[expected].min() - least
            continue
        # py3langid's calibration: a softmax at a temperature of the square root of the size.
        scale, ours, everything = 1 / (UNITS * np.sqrt(size)), 0.0, 0.0
        for label in range(len(prior)):
            gap = (total[label] - least) * scale
            if gap < 12:
                everything += np.exp(-gap)
                ours += np.exp(-gap) * (same[label] == best[line])
        confidence[line] = ours / everything
    return best, confidence, lead
