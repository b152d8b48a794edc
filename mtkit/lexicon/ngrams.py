"""An interpolated Kneser-Ney language model on integer ids."""

from typing import Any, NamedTuple

import numpy as np
from numba import njit

from mtkit.lexicon.alignment import Side

_MIXER = np.uint64(0x9E3779B97F4A7C15)
# An n-gram is known by a 64-bit hash; `rest` weighs the shorter context when this one lacks the next word.
_ENTRY = np.dtype([("key", np.uint64), ("chance", np.float32), ("rest", np.float32)])


class NGrams(NamedTuple):
    """Ids run to the vocabulary's size, which stands for a sentence's end; the next one stands for its start."""

    order: int
    words: np.ndarray  # an entry for each id
    table: np.ndarray  # the longer n-grams, by open addressing

    @classmethod
    def learn(cls, text: Side, order: int) -> "NGrams":
        end, start = text.size, text.size + 1
        marks = np.tile([start, end], len(text.bounds) - 1)
        ids = np.insert(text.ids.astype(np.int64), np.repeat(text.bounds, 2)[1:-1], marks)
        place = np.arange(len(ids)) - np.maximum.accumulate(np.where(ids == start, np.arange(len(ids)), 0))
        # For each length: the distinct n-grams, where each first ends, and the one that ends at each position.
        levels = [(np.zeros(start + 1, _ENTRY), np.arange(start + 1), ids)]
        keys = ids.astype(np.uint64) + np.uint64(1)
        for length in range(2, order + 1):
            keys = _longer(keys, np.roll(ids, length - 1).astype(np.uint64))
            ends, which = np.flatnonzero(place >= length - 1), np.full(len(ids), -1)
            distinct, first, which[ends] = np.unique(keys[ends], return_index=True, return_inverse=True)
            levels.append((np.zeros(len(distinct), _ENTRY), ends[first], which))
            levels[-1][0]["key"] = distinct
        for length, (entries, first, which) in enumerate(levels, 1):
            counts = np.bincount(which[(which >= 0) & (place > 0)], minlength=len(entries))
            if length < order:  # a shorter n-gram counts the distinct words before it, if any can come
                before = np.bincount(which[levels[length][1]], minlength=len(entries))
                counts = np.where(before > 0, before, counts)
            if length == 1:
                entries["chance"], _ = _smoothed(counts, np.zeros(len(counts), np.int64), 1, 1 / start)
            else:
                shorter, _, theirs = levels[length - 2]
                lower = shorter["chance"][theirs[first]]
                entries["chance"], shorter["rest"] = _smoothed(counts, theirs[first - 1], len(shorter), lower)
        longer = np.concatenate([np.zeros(0, _ENTRY), *(entries for entries, _, _ in levels[1:])])
        return cls(order, levels[0][0], _filled(longer, np.zeros(1 << (2 * len(longer)).bit_length(), _ENTRY)))

    def chances(self, text: Side) -> np.ndarray:
        """The probability of each word, with that of the end after each row's words."""
        return _chances(text.ids, text.bounds, self.order, self.words, self.table)


def _smoothed(
    counts: np.ndarray, contexts: np.ndarray, size: int, lower: np.ndarray | float
) -> tuple[np.ndarray, np.ndarray]:
    """Each n-gram's probability, and the share that each of the contexts leaves to the shorter one."""
    once, twice = int((counts == 1).sum()), int((counts == 2).sum())
    discount = min(0.95, max(0.05, once / max(1, once + 2 * twice)))
    totals, followers = (np.bincount(contexts, weights, size) for weights in (counts, counts > 0))
    rest = np.where(totals > 0, discount * followers / np.maximum(totals, 1), 1)
    return np.maximum(counts - discount, 0) / np.maximum(totals, 1)[contexts] + rest[contexts] * lower, rest


@njit(cache=True, inline="always")
def _longer(key: Any, earlier: Any) -> Any:
    """The hash of an n-gram, or of each in an array, with one more word in front; never 0, which marks a free slot."""
    mixed = (key * _MIXER + earlier) * _MIXER
    return (mixed ^ (mixed >> np.uint64(29))) | np.uint64(1 << 63)


@njit(cache=True, inline="always")
def _slot(table: np.ndarray, key: np.uint64) -> np.uint64:
    """Where the key is, or would go."""
    mask = np.uint64(len(table) - 1)
    slot = key & mask
    while table[slot].key != key and table[slot].key != 0:
        slot = (slot + np.uint64(1)) & mask
    return slot


@njit(cache=True)
def _filled(entries: np.ndarray, table: np.ndarray) -> np.ndarray:
    for entry in entries:
        table[_slot(table, entry.key)] = entry
    return table


@njit(cache=True)
def _chances(ids: np.ndarray, bounds: np.ndarray, order: int, words: np.ndarray, table: np.ndarray) -> np.ndarray:
    end, start = len(words) - 2, len(words) - 1
    chances = np.empty(len(ids) + len(bounds) - 1, np.float32)
    rests = np.ones(order, np.float32)  # of the known n-grams that end at the last word, shortest first
    for row in range(len(bounds) - 1):
        rests[0], known = words[start].rest, 1
        for place in range(bounds[row], bounds[row + 1] + 1):
            word = ids[place] if place < bounds[row + 1] else end
            chance, rest, key, found = words[word].chance, words[word].rest, np.uint64(word + 1), 1
            for back in range(1, min(known, order - 1) + 1):
                context, rests[back - 1] = rests[back - 1], rest
                if found == back:
                    key = _longer(key, np.uint64(ids[place - back] if place - back >= bounds[row] else start))
                    entry = table[_slot(table, key)]
                    if entry.key:
                        chance, rest, found = entry.chance, entry.rest, found + 1
                        continue
                chance *= context
            rests[found - 1], known, chances[place + row] = rest, found, chance
    return chances
