"""The built-in identifier: py3langid's scores, taken once for each word type and summed over a line."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numba import njit

from mtkit.filters.langid.confusions import CLOSE_LANGUAGES, OTHER_SPELLINGS, other_alphabet
from mtkit.filters.langid.identifier import Guesses
from mtkit.filters.langid.tables import UNITS, load_tables
from mtkit.streams import Block
from mtkit.text.word_table import WordTable, grown

# Addresses, tags, placeholders, command-line options, the marks of menu accelerators and words with no letter
# belong to no language. One word a line.
_NO_LANGUAGE = re.compile(
    r"^(?:(?:[^\w\n]|[\d_])++$|(?:[!-?A-~]++@\w|[\[(]?--[a-z])[!-~]*)|(?:https?://|www\.)[!-~]*"
    r"|</?\w++>?|\{\w*+\}|%(?:\(\w++\))?[\d$.]*+[a-z]++|[_&~]",
    re.MULTILINE,
)

# A line is foreign when another language leads by more than a margin, in nats of log probability.
EVIDENCE = 13  # the margin for a long line
# One name or loanword can mislead the model, so a short line needs an extra margin, divided by its number of words.
# The margin is a prior: it is smaller for a language that is more likely to be in the corpus.
ONE_WORD_LIKELY = 6
ONE_WORD_COMMON = 12
ONE_WORD_RARE = 40
ONE_WORD_PER_BYTE = 3  # the limit for very short words
BYTES_PER_WORD = 12  # the maximum, which gives text without spaces a number of words
CLOSE_PER_BYTE = 0.5  # the extra margin for a close language

_COMMON = (  # the forty or so languages with the most text on the web
    "ar bg bn ca cs da de el en es et fa fi fr he hi hr hu id it ja ko lt lv ms nl no pl pt ro ru sk sl sr sv th tr uk "
    "ur vi zh"
)


class BuiltIn:
    def __init__(self) -> None:
        self._tables = load_tables()
        self.labels: Sequence[str] = self._tables.labels.tolist()
        self._words = WordTable(capacity=280_000)
        self._costs = np.zeros((1 << 19, self._tables.costs.shape[1]), np.uint16)  # pages are taken as they fill
        self._sizes = np.zeros(1 << 19, np.int32)
        self._one_word = np.where(np.isin(self.labels, _COMMON.split()), ONE_WORD_COMMON, ONE_WORD_RARE)
        self._same = np.array([self.labels.index(label) for label in self.labels], np.int32)

    def __reduce__(self) -> tuple[Any, ...]:
        """Every worker has the model already, as it comes with py3langid."""
        return BuiltIn, ()

    def guess(self, block: Block, side: int, expected: Sequence[int] = (), likely: Sequence[int] = ()) -> Guesses:
        own = self._with(OTHER_SPELLINGS, expected, expected)
        close = self._with(CLOSE_LANGUAGES, expected, own)
        one_word = self._one_word.copy()
        one_word[list(likely)] = ONE_WORD_LIKELY
        words = self._words.look_up(block.array, *block.spans(side), self._fill)
        best, confidence, foreign = _decide(
            words.ids,
            words.bounds,
            self._costs,
            self._sizes,
            self._tables.prior,
            self._same,
            np.array(own, np.int64),
            np.array(close, np.int64),
            one_word,
        )
        if alphabet := other_alphabet(self.labels[label] for label in expected):
            for line in np.flatnonzero(foreign).tolist():
                foreign[line] = not alphabet.search(block.cell_text(line * block.sides + side))
        return Guesses(best, confidence, foreign)

    def _with(self, table: Mapping[str, Sequence[str]], keys: Sequence[int], labels: Sequence[int]) -> list[int]:
        """`labels`, and those that the table lists for any of `keys`."""
        names = {name for key in keys for name in table.get(self.labels[key], ())}
        return [*labels, *(index for index, name in enumerate(self.labels) if name in names)]

    def _fill(self, first: int, words: list[bytes]) -> None:
        text = b"\n".join(words).decode().replace("İ", "i").replace("\xa0", " ").replace("\u202f", " ").lower()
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
    close: np.ndarray,
    one_word: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each line: its best label; and whether it is foreign or, with no expected labels, the confidence."""
    count = len(bounds) - 1
    best, confidence = np.full(count, -1, np.int32), np.zeros(count, np.float32)
    foreign = np.zeros(count, np.bool_)
    total = np.zeros(word_costs.shape[1], np.int32)
    for line in range(count):
        total[:] = 0
        size = words = 0
        for position in range(bounds[line], bounds[line + 1]):
            word = np.uint32(ids[position])
            for label in range(len(total)):
                total[label] += word_costs[word, label]
            size += word_sizes[word]
            words += word_sizes[word] > 0
        if not size:
            continue
        least = np.int32(2**31 - 1)
        for label in range(len(prior)):
            total[label] += prior[label]
            least = min(least, total[label])
        first = 0
        while total[first] != least:
            first += 1
        best[line] = same[first]
        if len(expected):
            own = _lowest(total, expected)
            if own - least > EVIDENCE * UNITS:
                length, rival = max(words, size / BYTES_PER_WORD), float(own)
                for label in range(len(prior)):
                    rival = min(rival, total[label] + UNITS * min(one_word[label] / length, ONE_WORD_PER_BYTE * size))
                cost = max(_lowest(total, close), own - UNITS * CLOSE_PER_BYTE * size)
                foreign[line] = cost - rival > EVIDENCE * UNITS
            continue
        # py3langid's calibration: a softmax at a temperature of the square root of the size.
        scale, ours, everything = 1 / (UNITS * np.sqrt(size)), 0.0, 0.0
        for label in range(len(prior)):
            gap = (total[label] - least) * scale
            if gap < 12:
                everything += np.exp(-gap)
                ours += np.exp(-gap) * (same[label] == best[line])
        confidence[line] = ours / everything
    return best, confidence, foreign


@njit(cache=True)
def _lowest(costs: np.ndarray, labels: np.ndarray) -> int:
    """`costs[labels].min()`, without allocating an array for each line."""
    lowest = costs[labels[0]]
    for label in labels:
        lowest = min(lowest, costs[label])
    return int(lowest)
