"""The features of a pair, which summarise the evidence that its words are translated. Higher is always better."""

import numpy as np
from numba import njit

from mtkit.filters.pairs.matching import (
    DIAGONAL_DISTANCE,
    FREQUENCY_RATIO,
    IS_CAPITAL,
    IS_COPY,
    JUMP,
    LINK_STRENGTH,
    LOG_COUNT,
    LOG_FREQUENCY,
    capped_lengths,
)
from mtkit.filters.pairs.words import LOWERCASE, NUMBER, SYMBOL, Words

_PER_SIDE = 26
FEATURES = 2 * _PER_SIDE + 2


@njit(cache=True, error_model="numpy")
def summarise(words: Words, rows: np.ndarray, evidence: np.ndarray, fluency: np.ndarray, ratio: float) -> np.ndarray:
    """`rows` come from `match`. `evidence` has the log odds of each word. `ratio` is target over source length."""
    features = np.zeros((len(words.bounds) // 2, FEATURES), np.float32)
    for pair, row in enumerate(features):
        first, second, end = words.bounds[2 * pair], words.bounds[2 * pair + 1], words.bounds[2 * pair + 2]
        n, m = capped_lengths(second - first, end - second)
        for side, (start, stop) in enumerate(((first, first + n), (second, second + m))):
            side_features = row[side * _PER_SIDE :]
            _log_odds_features(evidence[start:stop], side_features)
            _coverage_features(words.sizes[start:stop], rows[start:stop], side_features[8:])
            _word_kind_features(words.kinds[start:stop], rows[start:stop], side_features[12:])
            _distortion_features(rows[start:stop], side_features[23:])
            side_features[25] = fluency[pair, side]
        source, target = ratio * words.sizes[first:second].sum() + 3, words.sizes[second:end].sum() + 3
        row[-2] = -abs(np.log(target / source))
        row[-1] = -np.log1p(abs(target - source) / np.sqrt(target + source))
    return features


@njit(cache=True)
def _signed_log(value: float) -> float:
    return np.sign(value) * np.log1p(abs(value))


@njit(cache=True, error_model="numpy")
def _log_odds_features(evidence: np.ndarray, out: np.ndarray) -> None:
    """The total and the negative log odds, and those of the worst word, span, prefix and suffix."""
    total = negative = worst_word = worst_suffix = worst_span = worst_prefix = 0.0
    for odds in evidence:
        total += odds
        negative += min(odds, 0)
        worst_word = min(worst_word, odds)
        worst_suffix = min(worst_suffix + odds, 0)
        worst_span = min(worst_span, worst_suffix)
        worst_prefix = min(worst_prefix, total)
    count = len(evidence) + 1
    out[0] = _signed_log(total)
    out[1] = total / count
    out[2] = negative / count
    out[3] = worst_word
    out[4] = _signed_log(worst_span)
    out[5] = _signed_log(worst_prefix)
    out[6] = _signed_log(worst_suffix)
    out[7] = _signed_log(negative)


@njit(cache=True, error_model="numpy")
def _coverage_features(sizes: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """The fraction of letters in aligned words, and the longest run of unaligned words."""
    total = linked = run = longest = 0.0
    for word, size in enumerate(sizes):
        link = min(1.0, 2 * rows[word, LINK_STRENGTH])
        total += size
        linked += size * link
        run = max(0, run + size * (1 - link) - (size + 2) * link)
        longest = max(longest, run)
    out[0] = linked / (total + 1)
    out[1] = -longest / (total + 5)
    out[2] = -np.sqrt(longest)
    out[3] = -np.sqrt(total - linked)


@njit(cache=True, error_model="numpy")
def _word_kind_features(kinds: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """Unaligned numbers, names and symbols, and evidence of copied text or of another language."""
    numbers = unaligned_numbers = unaligned_names = unaligned_symbols = words = lowercase = 0.0
    copied = copied_lowercase = unknown = foreign = native = common = 0.0
    for word, kind in enumerate(kinds):
        unaligned = rows[word, LINK_STRENGTH] < 0.3
        if kind == NUMBER:
            numbers += 1
            unaligned_numbers += unaligned
        elif kind == SYMBOL:
            unaligned_symbols += unaligned
        else:
            words += 1
            if unaligned:
                unaligned_names += rows[word, IS_CAPITAL]
            copied += rows[word, IS_COPY]
            if kind == LOWERCASE:
                lowercase += 1
                copied_lowercase += rows[word, IS_COPY]
            foreign += max(0, rows[word, FREQUENCY_RATIO] - 1)
            native += max(0, -rows[word, FREQUENCY_RATIO] - 1)
            unknown += rows[word, LOG_COUNT] == 0
            common += rows[word, LOG_FREQUENCY]
    out[0] = -np.log1p(unaligned_numbers)
    out[1] = -unaligned_numbers / (numbers + 0.5)
    out[2] = np.log1p(numbers - unaligned_numbers)
    out[3] = -np.log1p(unaligned_names)
    out[4] = -np.log1p(unaligned_symbols)
    out[5] = -copied / (words + 0.5)
    out[6] = -copied_lowercase / (lowercase + 2)
    out[7] = -unknown / (words + 1)
    out[8] = -foreign / (foreign + native + 3)
    out[9] = common / (words + 1)
    out[10] = native / (words + 1)


@njit(cache=True, error_model="numpy")
def _distortion_features(rows: np.ndarray, out: np.ndarray) -> None:
    """The distortion of the links: their distance from the diagonal and from neighbouring links."""
    links = distance = jumps = 0.0
    for word in range(len(rows)):
        link = rows[word, LINK_STRENGTH]
        links += link
        distance += link * rows[word, DIAGONAL_DISTANCE]
        jumps += link * rows[word, JUMP]
    out[0] = -(distance + 0.15) / (links + 1)
    out[1] = -(jumps + 0.25) / (links + 1)
