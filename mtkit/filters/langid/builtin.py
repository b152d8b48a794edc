"""The built-in language identifier: py3langid's scores, cached for each word type and summed over a line."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numba import njit

from mtkit.filters.langid.confusions import CLOSE_LANGUAGES, OTHER_SPELLINGS, other_alphabet
from mtkit.filters.langid.predictions import Predictions
from mtkit.filters.langid.tables import UNITS_PER_NAT, load_tables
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
MARGIN = 13  # the margin for a long line
# One name or loanword can mislead the model, so a short line needs an extra margin, divided by its number of words.
# The margin is a prior: it is smaller for a language that is more likely to be in the corpus.
SHORT_MARGIN_LIKELY = 6
SHORT_MARGIN_COMMON = 12
SHORT_MARGIN_RARE = 40
MAX_MARGIN_PER_BYTE = 3  # the limit for very short words
BYTES_PER_WORD = 12  # estimates the number of words in text without spaces
CLOSE_MARGIN_PER_BYTE = 0.5  # the extra margin for a close language

_IMPOSSIBLE = 1 << 30  # the prior cost of a label that must not be chosen
_COMMON = (  # the forty or so languages with the most text on the web
    "ar bg bn ca cs da de el en es et fa fi fr he hi hr hu id it ja ko lt lv ms nl no pl pt ro ru sk sl sr sv th tr uk "
    "ur vi zh"
)


class BuiltInIdentifier:
    def __init__(self) -> None:
        self._tables = load_tables()
        self.labels: Sequence[str] = self._tables.labels.tolist()
        self._words = WordTable(capacity=280_000)
        self._costs = np.zeros((1 << 19, self._tables.costs.shape[1]), np.uint16)  # memory is committed only when used
        self._sizes = np.zeros(1 << 19, np.int32)
        self._short_margins = np.where(np.isin(self.labels, _COMMON.split()), SHORT_MARGIN_COMMON, SHORT_MARGIN_RARE)
        self._canonical_labels = np.array([self.labels.index(label) for label in self.labels], np.int32)

    def __reduce__(self) -> tuple[Any, ...]:
        """The model is not pickled, because py3langid installs it on every worker."""
        return BuiltInIdentifier, ()

    def guess(self, block: Block, side: int, expected: Sequence[int] = (), likely: Sequence[int] = ()) -> Predictions:
        return self._predict(block, side, expected, likely, self._tables.prior)

    def choose(self, block: Block, side: int, labels: Sequence[int]) -> Predictions:
        """The best of these labels for each line, and its probability among them."""
        prior = np.where(np.isin(self._canonical_labels, labels), self._tables.prior, _IMPOSSIBLE).astype(np.int32)
        prior.flags.writeable = False  # like the model's own, so that Numba compiles only once
        return self._predict(block, side, (), (), prior)

    def _predict(
        self, block: Block, side: int, expected: Sequence[int], likely: Sequence[int], prior: np.ndarray
    ) -> Predictions:
        own = self._with_related(OTHER_SPELLINGS, expected, expected)
        close = self._with_related(CLOSE_LANGUAGES, expected, own)
        short_margins = self._short_margins.copy()
        short_margins[list(likely)] = SHORT_MARGIN_LIKELY
        words = self._words.look_up(block.array, *block.spans(side), self._cache_words)
        best, confidence, foreign = _classify(
            ids=words.ids,
            bounds=words.bounds,
            word_costs=self._costs,
            word_sizes=self._sizes,
            prior=prior,
            canonical_labels=self._canonical_labels,
            expected=np.array(own, np.int64),
            close=np.array(close, np.int64),
            short_margins=short_margins,
        )
        if alphabet := other_alphabet(self.labels[label] for label in expected):
            for line in np.flatnonzero(foreign).tolist():
                foreign[line] = not alphabet.search(block.cell_text(line * block.sides + side))
        return Predictions(best, confidence, foreign)

    def _with_related(
        self, table: Mapping[str, Sequence[str]], keys: Sequence[int], labels: Sequence[int]
    ) -> list[int]:
        """`labels`, and those that the table lists for any of `keys`."""
        names = {name for key in keys for name in table.get(self.labels[key], ())}
        return [*labels, *(index for index, name in enumerate(self.labels) if name in names)]

    def _cache_words(self, first: int, words: list[bytes]) -> None:
        text = b"\n".join(words).decode().replace("İ", "i").replace("\xa0", " ").replace("\u202f", " ").lower()
        text = _NO_LANGUAGE.sub("", unicodedata.normalize("NFC", text))
        self._costs = grown(self._costs, first + len(words))
        self._sizes = grown(self._sizes, first + len(words))
        tables = self._tables
        data = np.frombuffer(f"{text}\n".encode(), np.uint8)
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
    state = after_space
    word = size = 0
    for byte in data:
        if byte != 10:
            size += 1
        state = moves[rows[state], 32 if byte == 10 else byte]
        if features[state] >= 0 and size:
            row = costs[features[state]]
            for label in range(len(total)):
                total[label] += row[label]
        if byte == 10:
            min_cost = total.min()
            out = word_costs[word]
            for label in range(len(total)):
                out[label] = min(total[label] - min_cost, 65535)
                total[label] = 0
            word_sizes[word] = size
            state = after_space
            word += 1
            size = 0


@njit(cache=True, fastmath=True)
def _classify(
    ids: np.ndarray,
    bounds: np.ndarray,
    word_costs: np.ndarray,
    word_sizes: np.ndarray,
    prior: np.ndarray,
    canonical_labels: np.ndarray,
    expected: np.ndarray,
    close: np.ndarray,
    short_margins: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each line's best label, and whether it is foreign. With no expected labels, its confidence instead."""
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
        min_cost = np.int32(2**31 - 1)
        for label in range(len(prior)):
            total[label] += prior[label]
            min_cost = min(min_cost, total[label])
        first = 0
        while total[first] != min_cost:
            first += 1
        best[line] = canonical_labels[first]
        if len(expected):
            own = _min_cost(total, expected)
            if own - min_cost > MARGIN * UNITS_PER_NAT:
                length = max(words, size / BYTES_PER_WORD)
                other_cost = float(own)
                for label in range(len(prior)):
                    other_cost = min(
                        other_cost,
                        total[label] + UNITS_PER_NAT * min(short_margins[label] / length, MAX_MARGIN_PER_BYTE * size),
                    )
                cost = max(_min_cost(total, close), own - UNITS_PER_NAT * CLOSE_MARGIN_PER_BYTE * size)
                foreign[line] = cost - other_cost > MARGIN * UNITS_PER_NAT
            continue
        # py3langid's calibration: a softmax at a temperature of the square root of the size.
        scale = 1 / (UNITS_PER_NAT * np.sqrt(size))
        best_mass = total_mass = 0.0
        for label in range(len(prior)):
            gap = (total[label] - min_cost) * scale
            if gap < 12:
                total_mass += np.exp(-gap)
                if canonical_labels[label] == best[line]:
                    best_mass += np.exp(-gap)
        confidence[line] = best_mass / total_mass
    return best, confidence, foreign


@njit(cache=True)
def _min_cost(costs: np.ndarray, labels: np.ndarray) -> int:
    """`costs[labels].min()`, without allocating an array for each line."""
    lowest = costs[labels[0]]
    for label in labels:
        lowest = min(lowest, costs[label])
    return int(lowest)
