"""Features of each word of a pair: its dictionary counts, and its best match on the other side."""

import numpy as np
from numba import njit

from mtkit.filters.pairs.dictionary import Counts
from mtkit.filters.pairs.words import CAPITAL, NUMBER, SYMBOL, Words

MAX_WORDS = 300  # on a side; `PairModel` cuts a longer pair into chunks

# The columns of `match`. Those marked 2 are for the long prefix and then for the short one.
LOG_COUNT = 0  # 2: log of the word's count in this language
ALIGNED_RATE = 2  # 2: the fraction of its occurrences that were aligned
PROB_GIVEN_OTHER = 4  # 2: square root of the best p(this word | a word of the other side)
PROB_OF_OTHER = 6  # 2: square root of the best p(a word of the other side | this word)
PMI = 8  # log of how much more probable the other side makes this word
LOG_FREQUENCY = 9  # log of its frequency
FREQUENCY_RATIO = 10  # log of its frequency in the other language over that in this one
SIMILARITY, IS_COPY = 11, 12  # its best spelling similarity to the other side, and whether it is there unchanged
LINK_STRENGTH = 13  # the strength of its link in a one-to-one alignment
DIAGONAL_DISTANCE, JUMP = 14, 15  # that link's distance from the diagonal, and from its neighbours' links
WORD_LENGTH, OTHER_LENGTH, IS_TARGET, IS_CAPITAL, IS_NUMBER, IS_SIGN = range(16, 22)
COLUMNS = 22


@njit(cache=True, error_model="numpy")
def match(
    words: Words, ids: np.ndarray, masked: np.ndarray, folds: np.ndarray, counts: Counts, sizes: np.ndarray
) -> np.ndarray:
    """A row for each word of sentences 0 and 1, 2 and 3 and so on. The entries of `masked` words are ignored."""
    rows = np.zeros((len(ids), COLUMNS), np.float32)
    strengths = np.empty(MAX_WORDS * MAX_WORDS, np.float32)
    partners = np.full(len(ids), -1, np.int32)
    heads, chain = np.full(counts.seen.shape[1], -1, np.int16), np.empty(MAX_WORDS, np.int16)
    order = np.empty(MAX_WORDS * MAX_WORDS, np.int64)
    for pair, fold in enumerate(folds):
        first, second, end = words.bounds[2 * pair], words.bounds[2 * pair + 1], words.bounds[2 * pair + 2]
        n, m = capped_lengths(second - first, end - second)
        seen = counts.seen[fold]
        grid = strengths[: n * m].reshape((n, m))
        _match_spellings(words, first, second, grid, rows)
        _match_translations(counts, fold, sizes, ids, masked, first, second, heads, chain, grid, rows)
        _link(grid, first, second, order, partners, rows)
        _add_word_features(words, ids, seen, sizes, 0, first, n, m, partners, rows)
        _add_word_features(words, ids, seen, sizes, 1, second, m, n, partners, rows)
    return rows


@njit(cache=True)
def capped_lengths(n: int, m: int) -> tuple[int, int]:
    """Both lengths, scaled down to fit MAX_WORDS. Only synthetic training examples can be longer."""
    longest = max(n, m, MAX_WORDS)
    return (n * MAX_WORDS + longest - 1) // longest, (m * MAX_WORDS + longest - 1) // longest


@njit(cache=True)
def _popcount(x: np.uint64) -> np.float32:
    """The number of set bits. The compiler turns this pattern into one instruction."""
    x -= x >> np.uint64(1) & np.uint64(0x5555555555555555)
    x = (x & np.uint64(0x3333333333333333)) + (x >> np.uint64(2) & np.uint64(0x3333333333333333))
    x = (x + (x >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return np.float32(np.int32(x * np.uint64(0x0101010101010101) >> np.uint64(56)))


@njit(cache=True, error_model="numpy")
def _match_spellings(words: Words, first: int, second: int, grid: np.ndarray, rows: np.ndarray) -> None:
    grid[:] = 0
    bigrams, wholes = words.bigrams[second : second + grid.shape[1]], words.whole[second : second + grid.shape[1]]
    for i in range(grid.shape[0]):
        bits = words.bigrams[first + i]
        whole = words.whole[first + i]
        is_alphabetic = words.kinds[first + i] < NUMBER
        for j in range(len(bigrams)):
            shared = _popcount(bits & bigrams[j])
            if wholes[j] == whole:
                similarity = rows[first + i, IS_COPY] = rows[second + j, IS_COPY] = 1.0
                grid[i, j] = 0.9 if shared > 3 or not is_alphabetic else 0.1
            elif shared > 3 and is_alphabetic:
                similarity = float((2 * shared - 1) / (_popcount(bits) + _popcount(bigrams[j])))
                grid[i, j] = max(0, 1.5 * (similarity - 0.45))
            else:
                continue
            for word in (first + i, second + j):
                rows[word, SIMILARITY] = max(rows[word, SIMILARITY], similarity)


@njit(cache=True, error_model="numpy")
def _match_translations(
    counts: Counts,
    fold: int,
    sizes: np.ndarray,
    ids: np.ndarray,
    masked: np.ndarray,
    first: int,
    second: int,
    heads: np.ndarray,
    chain: np.ndarray,
    grid: np.ndarray,
    rows: np.ndarray,
) -> None:
    """Look up each source word's translations. `heads` and `chain` are linked lists of target word positions."""
    n, m = grid.shape
    seen, links, targets = counts.seen[fold], counts.links[fold], counts.targets
    for prefix in range(2):
        for j in range(m):
            target = ids[second + j, prefix]
            if target >= 0 and not masked[second + j]:
                chain[j], heads[target] = heads[target], j
        for i in range(n):
            source = ids[first + i, prefix]
            if source < 0 or masked[first + i]:
                continue
            for entry in range(np.uint64(counts.starts[source]), np.uint64(counts.starts[source + 1])):
                position = np.int64(heads[np.uint32(targets[entry])])
                if position < 0 or not links[entry]:
                    continue
                forward = np.sqrt(links[entry] / (seen[source, 0] + 1))
                backward = np.sqrt(links[entry] / (seen[targets[entry], 1] + 1))
                while position >= 0:
                    grid[i, position] = max(grid[i, position], forward * backward)
                    for word, prob, other_prob in (
                        (first + i, backward, forward),
                        (second + position, forward, backward),
                    ):
                        rows[word, PROB_GIVEN_OTHER + prefix] = max(rows[word, PROB_GIVEN_OTHER + prefix], prob)
                        rows[word, PROB_OF_OTHER + prefix] = max(rows[word, PROB_OF_OTHER + prefix], other_prob)
                        rows[word, PMI] += (forward * backward) ** 2 * sizes[0] / links[entry]
                    position = np.int64(chain[position])
        for j in range(m):
            heads[max(ids[second + j, prefix], 0)] = -1


@njit(cache=True, error_model="numpy")
def _link(grid: np.ndarray, first: int, second: int, order: np.ndarray, partners: np.ndarray, rows: np.ndarray) -> None:
    """Competitive linking: the strongest link first, with a preference for links near the diagonal."""
    n, m = grid.shape
    count = 0
    for i in range(n):
        for j in range(m):
            if grid[i, j] > 0.02:
                distance = abs((i + 0.5) / n - (j + 0.5) / m)
                priority = int(1e6 * grid[i, j] * (1 - 0.9 * distance))
                order[count] = priority << 32 | i << 16 | j
                count += 1
    order[:count].sort()
    for key in order[:count][::-1]:
        i, j = key >> 16 & 0xFFFF, key & 0xFFFF
        if partners[first + i] < 0 and partners[second + j] < 0:
            partners[first + i], partners[second + j] = j, i
            rows[first + i, LINK_STRENGTH] = rows[second + j, LINK_STRENGTH] = np.sqrt(grid[i, j])
            rows[first + i, DIAGONAL_DISTANCE] = rows[second + j, DIAGONAL_DISTANCE] = abs(
                (i + 0.5) / n - (j + 0.5) / m
            )


@njit(cache=True, error_model="numpy")
def _add_word_features(
    words: Words,
    ids: np.ndarray,
    seen: np.ndarray,
    sizes: np.ndarray,
    side: int,
    first: int,
    count: int,
    other_length: int,
    partners: np.ndarray,
    rows: np.ndarray,
) -> None:
    log_other_length = np.log(other_length + 1)
    for word in range(first, first + count):
        own = other = np.float32(0)
        for prefix in (1, 0):
            known = ids[word, prefix]
            if known >= 0:
                own, other = seen[known, side], seen[known, 1 - side]
                rows[word, LOG_COUNT + prefix] = np.log(np.float32(1) + own)
                rows[word, ALIGNED_RATE + prefix] = seen[known, 2 + side] / (own + 1)
        rows[word, LOG_FREQUENCY] = np.log(np.float32(1 + 2e4 * own / sizes[side]))
        rows[word, FREQUENCY_RATIO] = np.log(np.float32((other / sizes[1 - side] + 1e-4) / (own / sizes[side] + 1e-4)))
        rows[word, PMI] = np.log(np.float32(1 + rows[word, PMI] / (other_length + 1)))
        if partners[word] >= 0:
            jump = 8
            for near in range(max(first, word - 3), min(first + count, word + 4)):
                if near != word and partners[near] >= 0:
                    jump = min(jump, abs(partners[near] - partners[word]))
            rows[word, JUMP] = jump / 8
        kind = words.kinds[word]
        rows[word, WORD_LENGTH] = min(words.sizes[word], 12)
        rows[word, OTHER_LENGTH] = log_other_length
        rows[word, IS_TARGET] = side
        rows[word, IS_CAPITAL] = kind == CAPITAL and word > first and words.kinds[word - 1] != SYMBOL
        rows[word, IS_NUMBER], rows[word, IS_SIGN] = kind == NUMBER, kind == SYMBOL
