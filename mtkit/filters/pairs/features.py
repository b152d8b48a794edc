"""A pair's features: summaries of the evidence that each of its words is translated. Higher is better in each."""

import numpy as np
from numba import njit

from mtkit.filters.pairs.matching import AWAY, COMMON, FOREIGN, IS_CAPITAL, JUMP, LINKED, SAME, SEEN, matched
from mtkit.filters.pairs.words import NUMBER, SIGN, SMALL, Words

_PER_SIDE = 26
FEATURES = 2 * _PER_SIDE + 2


@njit(cache=True, error_model="numpy")
def summarise(words: Words, rows: np.ndarray, evidence: np.ndarray, fluency: np.ndarray, ratio: float) -> np.ndarray:
    """`rows` are those of `match`; `evidence` is log odds for each word; `ratio` is target over source length."""
    features = np.zeros((len(words.bounds) // 2, FEATURES), np.float32)
    for pair, row in enumerate(features):
        first, second, end = words.bounds[2 * pair], words.bounds[2 * pair + 1], words.bounds[2 * pair + 2]
        n, m = matched(second - first, end - second)
        for side, (start, stop) in enumerate(((first, first + n), (second, second + m))):
            own = row[side * _PER_SIDE :]
            _evidence(evidence[start:stop], own)
            _cover(words.sizes[start:stop], rows[start:stop], own[8:])
            _kinds(words.kinds[start:stop], rows[start:stop], own[12:])
            _order(rows[start:stop], own[23:])
            own[25] = fluency[pair, side]
        source, target = ratio * words.sizes[first:second].sum() + 3, words.sizes[second:end].sum() + 3
        row[-2], row[-1] = -abs(np.log(target / source)), -np.log1p(abs(target - source) / np.sqrt(target + source))
    return features


@njit(cache=True)
def _squashed(value: float) -> float:
    return np.sign(value) * np.log1p(abs(value))


@njit(cache=True, error_model="numpy")
def _evidence(evidence: np.ndarray, out: np.ndarray) -> None:
    """All of it, that for and against, and the worst word, stretch, start and end."""
    total = against = word = ending = stretch = start = 0.0
    for odds in evidence:
        total, against, word, ending = total + odds, against + min(odds, 0), min(word, odds), min(ending + odds, 0)
        stretch, start = min(stretch, ending), min(start, total)
    count = len(evidence) + 1
    out[0], out[1], out[2], out[3] = _squashed(total), total / count, against / count, word
    out[4], out[5], out[6], out[7] = _squashed(stretch), _squashed(start), _squashed(ending), _squashed(against)


@njit(cache=True, error_model="numpy")
def _cover(sizes: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """The share of letters in linked words, and the longest run of others, known or not."""
    total = linked = run = longest = 0.0
    for word, size in enumerate(sizes):
        link = min(1.0, 2 * rows[word, LINKED])
        total, linked, run = total + size, linked + size * link, max(0, run + size * (1 - link) - (size + 2) * link)
        longest = max(longest, run)
    out[0], out[1] = linked / (total + 1), -longest / (total + 5)
    out[2], out[3] = -np.sqrt(longest), -np.sqrt(total - linked)


@njit(cache=True, error_model="numpy")
def _kinds(kinds: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """Numbers, names and signs left without an answer; and signs of a copy, or of another language."""
    numbers = lone_numbers = lone_names = lone_signs = words = small = 0.0
    copied = copied_small = unknown = foreign = native = common = 0.0
    for word, kind in enumerate(kinds):
        lone, same = rows[word, LINKED] < 0.3, rows[word, SAME]
        if kind == NUMBER:
            numbers, lone_numbers = numbers + 1, lone_numbers + lone
        elif kind == SIGN:
            lone_signs += lone
        else:
            words, small, lone_names = words + 1, small + (kind == SMALL), lone_names + lone * rows[word, IS_CAPITAL]
            copied, copied_small = copied + same, copied_small + same * (kind == SMALL)
            foreign, native = foreign + max(0, rows[word, FOREIGN] - 1), native + max(0, -rows[word, FOREIGN] - 1)
            unknown, common = unknown + (rows[word, SEEN] == 0), common + rows[word, COMMON]
    out[0], out[1] = -np.log1p(lone_numbers), -lone_numbers / (numbers + 0.5)
    out[2], out[3], out[4] = np.log1p(numbers - lone_numbers), -np.log1p(lone_names), -np.log1p(lone_signs)
    out[5], out[6] = -copied / (words + 0.5), -copied_small / (small + 2)
    out[7], out[8] = -unknown / (words + 1), -foreign / (foreign + native + 3)
    out[9], out[10] = common / (words + 1), native / (words + 1)


@njit(cache=True, error_model="numpy")
def _order(rows: np.ndarray, out: np.ndarray) -> None:
    """How far the links stray from the diagonal, and from each other."""
    links = away = jumps = 0.0
    for word in range(len(rows)):
        link = rows[word, LINKED]
        links, away, jumps = links + link, away + link * rows[word, AWAY], jumps + link * rows[word, JUMP]
    out[0], out[1] = -(away + 0.15) / (links + 1), -(jumps + 0.25) / (links + 1)
