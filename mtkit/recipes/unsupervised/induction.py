"""Phrase tables from word vectors alone (after Artetxe, Labaka and Agirre 2018)."""

from typing import NamedTuple

import numpy as np
from numba import njit

from mtkit.lexicon.alignment import RaggedIds
from mtkit.lexicon.neighbours import Nearest, centred, csls, unit_length
from mtkit.lexicon.vectors import Vectors
from mtkit.smt.table import REORDERING, SCORES, PhraseTable, reordering_scores, span_keys

MAX_WORDS = 30_000
MAX_PHRASES = {2: 8000, 3: 4000}  # of each length
MIN_COUNT = 5  # of a phrase of several words
CANDIDATES = 20
SIF_SMOOTHING = 0.01  # smooth inverse frequency: a word with this share of the text counts half in a phrase's vector
CONTEXT_WEIGHT = 0.5  # the weight of the words before a phrase, and of those after it, relative to its own
MIN_LOG_PROB = np.log(1e-3)  # of a word's probability, given the words of a phrase


class FrequentWords(NamedTuple):
    """A language's most frequent words."""

    ids: np.ndarray
    matrix: np.ndarray

    @classmethod
    def of(cls, vectors: Vectors, vocabulary: list[str]) -> "FrequentWords":
        ids = {word: number for number, word in enumerate(vocabulary)}
        rows = [row for row, word in enumerate(vectors.words) if word in ids][:MAX_WORDS]
        return cls(np.array([ids[vectors.words[row]] for row in rows], np.int32), unit_length(vectors.matrix[rows]))

    def phrases(self, size: int) -> RaggedIds:
        return RaggedIds(self.ids, np.arange(len(self.ids) + 1), size)


def word_tables(lexicons: list[FrequentWords], size: int) -> list[PhraseTable]:
    """For each direction, each word's nearest word."""
    words = [lexicon.phrases(size) for lexicon in lexicons]
    return [
        _table(
            words[side], words[1 - side].take(found.rows[:, 0]), np.zeros((len(found.rows), len(SCORES + REORDERING)))
        )
        for side, found in enumerate(csls(lexicons[0].matrix, lexicons[1].matrix))
    ]


def phrase_tables(lexicons: list[FrequentWords], texts: list[RaggedIds]) -> list[PhraseTable]:
    """For each direction, the nearest phrases of each common phrase."""
    phrases, matrices = zip(*map(_embedded, lexicons, texts), strict=True)
    near = _Softmax(csls(matrices[0], matrices[1], CANDIDATES))
    lexical = _LexicalWeights(lexicons, texts[0].size)
    tables = []
    for side, (rows, scores) in enumerate(near.lists):
        source = phrases[side].take(np.repeat(np.arange(len(rows)), rows.shape[1]))
        target = phrases[1 - side].take(rows.ravel())
        columns = [
            near.log_probs(side, np.arange(len(rows))[:, None], scores).ravel(),
            near.log_probs(1 - side, rows, scores).ravel(),
            lexical(side, source, target),
            lexical(1 - side, target, source),
            np.maximum(source.lengths, target.lengths) > 1,  # the count penalty
        ]
        reordering = reordering_scores(np.full(rows.size, 0.5), np.full(rows.size, 0.5))
        tables.append(_table(source, target, np.column_stack([*columns, reordering - np.log(0.5)])))
    return tables


def _table(source: RaggedIds, target: RaggedIds, scores: np.ndarray) -> PhraseTable:
    return PhraseTable.joined([PhraseTable(span_keys(source.ids, source.bounds[:-1], source.lengths), target, scores)])


class _Softmax:
    """Similarities as probabilities. The temperature maximises the likelihood of each entry given its nearest one."""

    def __init__(self, lists: list[Nearest]) -> None:
        self.lists = lists
        self._temperature = max(np.geomspace(0.02, 0.5, 15), key=self._likelihood)
        self._log_totals = [self._log_total(scores, self._temperature) for _, scores in lists]

    def log_probs(self, side: int, given: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return np.minimum(0, scores / self._temperature - self._log_totals[side][given])

    def _likelihood(self, temperature: float) -> float:
        return sum(
            (scores[:, 0] / temperature - self._log_total(other.scores, temperature)[rows[:, 0]]).mean()
            for (rows, scores), other in zip(self.lists, self.lists[::-1], strict=True)
        )

    @staticmethod
    def _log_total(scores: np.ndarray, temperature: float) -> np.ndarray:
        return scores[:, 0] / temperature + np.log(np.exp((scores - scores[:, :1]) / temperature).sum(axis=1))


class _LexicalWeights:
    """The sum, over a phrase's words, of each one's best log-probability given a word of the other phrase."""

    def __init__(self, lexicons: list[FrequentWords], size: int) -> None:
        near = _Softmax(csls(lexicons[0].matrix, lexicons[1].matrix, CANDIDATES))
        self._size = size
        self._entries = []
        for side, (rows, scores) in enumerate(near.lists):
            keys = (lexicons[side].ids[:, None].astype(np.int64) * size + lexicons[1 - side].ids[rows]).ravel()
            log_probs = near.log_probs(side, np.arange(len(rows))[:, None], scores).ravel()
            self._entries.append((np.sort(keys), log_probs[keys.argsort()]))

    def __call__(self, side: int, given: RaggedIds, output: RaggedIds) -> np.ndarray:
        keys, log_probs = self._entries[side]
        rows = np.repeat(np.arange(len(output.lengths)), output.lengths)
        best = np.full(len(output.ids), MIN_LOG_PROB)
        for offset in range(max(MAX_PHRASES)):
            words = given.ids[np.minimum(given.bounds[:-1] + offset, given.bounds[1:] - 1)]
            queries = words[rows].astype(np.int64) * self._size + output.ids
            indices = keys.searchsorted(queries).clip(max=len(keys) - 1)
            best = np.maximum(best, np.where(keys[indices] == queries, log_probs[indices], MIN_LOG_PROB))
        return np.bincount(rows, best)


def _embedded(lexicon: FrequentWords, text: RaggedIds) -> tuple[RaggedIds, np.ndarray]:
    """The words and common phrases. A vector joins those of its words, and of its left and right context."""
    table = np.zeros((text.size + 1, lexicon.matrix.shape[1] + 1), np.float32)
    table[lexicon.ids, :-1] = lexicon.matrix
    table[-1, -1] = 1  # the last row is the sentence boundary
    before, after = np.roll(text.ids, 1), np.roll(text.ids, -1)
    before[text.bounds[:-1]] = after[text.bounds[1:] - 1] = text.size
    known = np.isin(text.ids, lexicon.ids)
    weights = SIF_SMOOTHING / (SIF_SMOOTHING + np.bincount(text.ids, minlength=text.size) / len(text.ids))
    starts = np.flatnonzero(known)
    parts, views = [], []
    for length in range(1, max(MAX_PHRASES) + 1):
        keys = span_keys(text.ids, starts, np.full(len(starts), length))
        _, first_index, inverse, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
        chosen = np.argsort(-counts, kind="stable")[: MAX_PHRASES.get(length)]
        chosen = chosen[counts[chosen] >= (MIN_COUNT if length > 1 else 1)]
        parts.append(text.spans(starts[first_index[chosen]], np.full(len(chosen), length)))
        rows = np.full(len(counts), -1)
        rows[chosen] = np.arange(len(chosen))
        starts, rows = starts[rows[inverse] >= 0], rows[inverse][rows[inverse] >= 0]
        own = _weighted_sums(
            np.repeat(np.arange(len(chosen)), length), parts[-1].ids, weights[parts[-1].ids], table, len(chosen)
        )
        contexts = [
            _context_vectors(rows, words, table, len(chosen)) for words in (before[starts], after[starts + length - 1])
        ]
        views.append([own, *contexts])
        starts = starts[after[starts + length - 1] < text.size]
        starts = starts[known[starts + length]]
    own, left, right = map(np.vstack, zip(*views, strict=True))
    return RaggedIds.joined(parts), np.hstack(
        [unit_length(own), CONTEXT_WEIGHT * centred(left), CONTEXT_WEIGHT * centred(right)]
    )


def _context_vectors(rows: np.ndarray, words: np.ndarray, table: np.ndarray, size: int) -> np.ndarray:
    keys, counts = np.unique(rows * len(table) + words, return_counts=True)
    return _weighted_sums(keys // len(table), (keys % len(table)).astype(np.int32), np.sqrt(counts), table, size)


@njit(cache=True)
def _weighted_sums(
    rows: np.ndarray, words: np.ndarray, weights: np.ndarray, table: np.ndarray, size: int
) -> np.ndarray:
    sums = np.zeros((size, table.shape[1]), np.float32)
    for index in range(len(rows)):
        for column in range(table.shape[1]):
            sums[rows[index], column] += weights[index] * table[words[index], column]
    return sums
