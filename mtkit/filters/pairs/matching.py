"""For each word of a pair: what the dictionary knows of it, and what answers to it on the other side."""

import numpy as np
from numba import njit

from mtkit.filters.pairs.dictionary import Counts
from mtkit.filters.pairs.words import CAPITAL, NUMBER, SIGN, Words

LONGEST = 300  # words; of a longer pair, the same leading share of both sides is matched

# The columns of `match`. Those marked 2 are for the long prefix and then for the short one.
SEEN = 0  # 2: log of the word's count in this language
LINKABLE = 2  # 2: the share of its occurrences that had a translation
GIVEN = 4  # 2: root of the best p(this word | a word of the other side)
GIVES = 6  # 2: root of the best p(a word of the other side | this word)
LIFT = 8  # log of how much likelier the other side makes this word
COMMON = 9  # log of its frequency
FOREIGN = 10  # log of how much commoner it is in the other language
ALIKE, SAME = 11, 12  # the closest spelling on the other side
LINKED = 13  # the strength of its link, when each word may have only one
AWAY, JUMP = 14, 15  # that link's distance from the diagonal, and from its neighbours' links
SIZE, RIVALS, IS_TARGET, IS_CAPITAL, IS_NUMBER, IS_SIGN = range(16, 22)
COLUMNS = 22


@njit(cache=True, error_model="numpy")
def match(
    words: Words, ids: np.ndarray, muted: np.ndarray, folds: np.ndarray, counts: Counts, sizes: np.ndarray
) -> np.ndarray:
    """A row for each word of sentences 0 and 1, 2 and 3 and so on. The dictionary is not asked about `muted` words."""
    rows = np.zeros((len(ids), COLUMNS), np.float32)
    strengths, partners = np.empty(LONGEST * LONGEST, np.float32), np.full(len(ids), -1, np.int32)
    heads, chain = np.full(counts.seen.shape[1], -1, np.int16), np.empty(LONGEST, np.int16)
    order = np.empty(LONGEST * LONGEST, np.int64)
    for pair, fold in enumerate(folds):
        first, second, end = words.bounds[2 * pair], words.bounds[2 * pair + 1], words.bounds[2 * pair + 2]
        (n, m), seen = matched(second - first, end - second), counts.seen[fold]
        grid = strengths[: n * m].reshape((n, m))
        _spellings(words, first, second, grid, rows)
        _entries(counts, fold, sizes, ids, muted, first, second, heads, chain, grid, rows)
        _link(grid, first, second, order, partners, rows)
        _describe(words, ids, seen, sizes, 0, first, n, m, partners, rows)
        _describe(words, ids, seen, sizes, 1, second, m, n, partners, rows)
    return rows


@njit(cache=True)
def matched(n: int, m: int) -> tuple[int, int]:
    """How many words of each side are matched."""
    longest = max(n, m, LONGEST)
    return (n * LONGEST + longest - 1) // longest, (m * LONGEST + longest - 1) // longest


@njit(cache=True)
def _bits(x: np.uint64) -> np.float32:
    """The compiler knows this for the instruction that counts set bits."""
    x -= x >> np.uint64(1) & np.uint64(0x5555555555555555)
    x = (x & np.uint64(0x3333333333333333)) + (x >> np.uint64(2) & np.uint64(0x3333333333333333))
    x = (x + (x >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return np.float32(np.int32(x * np.uint64(0x0101010101010101) >> np.uint64(56)))


@njit(cache=True, error_model="numpy")
def _spellings(words: Words, first: int, second: int, grid: np.ndarray, rows: np.ndarray) -> None:
    grid[:] = 0
    pairs, wholes = words.pairs[second : second + grid.shape[1]], words.whole[second : second + grid.shape[1]]
    for i in range(grid.shape[0]):
        bits, whole, letters = words.pairs[first + i], words.whole[first + i], words.kinds[first + i] < NUMBER
        for j in range(len(pairs)):
            shared = _bits(bits & pairs[j])
            if wholes[j] == whole:
                alike = rows[first + i, SAME] = rows[second + j, SAME] = 1.0
                grid[i, j] = 0.9 if shared > 3 or not letters else 0.1
            elif shared > 3 and letters:
                alike = float((2 * shared - 1) / (_bits(bits) + _bits(pairs[j])))
                grid[i, j] = max(0, 1.5 * (alike - 0.45))
            else:
                continue
            for word in (first + i, second + j):
                rows[word, ALIKE] = max(rows[word, ALIKE], alike)


@njit(cache=True, error_model="numpy")
def _entries(
    counts: Counts,
    fold: int,
    sizes: np.ndarray,
    ids: np.ndarray,
    muted: np.ndarray,
    first: int,
    second: int,
    heads: np.ndarray,
    chain: np.ndarray,
    grid: np.ndarray,
    rows: np.ndarray,
) -> None:
    """Walk each source word's entries; `heads` and `chain` list the places of each target word."""
    (n, m), seen, links, targets = grid.shape, counts.seen[fold], counts.links[fold], counts.targets
    for level in range(2):
        for j in range(m):
            target = ids[second + j, level]
            if target >= 0 and not muted[second + j]:
                chain[j], heads[target] = heads[target], j
        for i in range(n):
            source = ids[first + i, level]
            if source < 0 or muted[first + i]:
                continue
            for entry in range(np.uint64(counts.starts[source]), np.uint64(counts.starts[source + 1])):
                at = np.int64(heads[np.uint32(targets[entry])])
                if at < 0 or not links[entry]:
                    continue
                forward = np.sqrt(links[entry] / (seen[source, 0] + 1))
                backward = np.sqrt(links[entry] / (seen[targets[entry], 1] + 1))
                while at >= 0:
                    grid[i, at] = max(grid[i, at], forward * backward)
                    for word, given, gives in ((first + i, backward, forward), (second + at, forward, backward)):
                        rows[word, GIVEN + level] = max(rows[word, GIVEN + level], given)
                        rows[word, GIVES + level] = max(rows[word, GIVES + level], gives)
                        rows[word, LIFT] += (forward * backward) ** 2 * sizes[0] / links[entry]
                    at = np.int64(chain[at])
        for j in range(m):
            heads[max(ids[second + j, level], 0)] = -1


@njit(cache=True, error_model="numpy")
def _link(grid: np.ndarray, first: int, second: int, order: np.ndarray, partners: np.ndarray, rows: np.ndarray) -> None:
    """Competitive linking: the strongest first, and of equals the one nearest the diagonal."""
    (n, m), count = grid.shape, 0
    for i in range(n):
        for j in range(m):
            if grid[i, j] > 0.02:
                order[count] = (
                    int(1e6 * grid[i, j] * (1 - 0.9 * abs((i + 0.5) / n - (j + 0.5) / m))) << 32 | i << 16 | j
                )
                count += 1
    order[:count].sort()
    for key in order[:count][::-1]:
        i, j = key >> 16 & 0xFFFF, key & 0xFFFF
        if partners[first + i] < 0 and partners[second + j] < 0:
            partners[first + i], partners[second + j] = j, i
            rows[first + i, LINKED] = rows[second + j, LINKED] = np.sqrt(grid[i, j])
            rows[first + i, AWAY] = rows[second + j, AWAY] = abs((i + 0.5) / n - (j + 0.5) / m)


@njit(cache=True, error_model="numpy")
def _describe(
    words: Words,
    ids: np.ndarray,
    seen: np.ndarray,
    sizes: np.ndarray,
    side: int,
    first: int,
    count: int,
    rivals: int,
    partners: np.ndarray,
    rows: np.ndarray,
) -> None:
    single, crowd = np.float32, np.log(rivals + 1)
    for word in range(first, first + count):
        own = other = single(0)
        for level in (1, 0):
            known = ids[word, level]
            if known >= 0:
                own, other = seen[known, side], seen[known, 1 - side]
                rows[word, SEEN + level] = np.log(single(1) + own)
                rows[word, LINKABLE + level] = seen[known, 2 + side] / (own + 1)
        rows[word, COMMON] = np.log(single(1 + 2e4 * own / sizes[side]))
        rows[word, FOREIGN] = np.log(single((other / sizes[1 - side] + 1e-4) / (own / sizes[side] + 1e-4)))
        rows[word, LIFT] = np.log(single(1 + rows[word, LIFT] / (rivals + 1)))
        if partners[word] >= 0:
            jump = 8
            for near in range(max(first, word - 3), min(first + count, word + 4)):
                if near != word and partners[near] >= 0:
                    jump = min(jump, abs(partners[near] - partners[word]))
            rows[word, JUMP] = jump / 8
        kind = words.kinds[word]
        rows[word, SIZE], rows[word, RIVALS], rows[word, IS_TARGET] = min(words.sizes[word], 12), crowd, side
        rows[word, IS_CAPITAL] = kind == CAPITAL and word > first and words.kinds[word - 1] != SIGN
        rows[word, IS_NUMBER], rows[word, IS_SIGN] = kind == NUMBER, kind == SIGN
