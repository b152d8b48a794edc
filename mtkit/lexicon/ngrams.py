"""An interpolated Kneser-Ney language model on integer ids."""

from typing import Any, NamedTuple

import numpy as np
from numba import njit

from mtkit.lexicon.alignment import RaggedIds

_MIXER = np.uint64(0x9E3779B97F4A7C15)
# An n-gram is known by a 64-bit hash; `rest` weighs the shorter context when this one lacks the next word.
_ENTRY = np.dtype([("key", np.uint64), ("chance", np.float32), ("rest", np.float32)])


class _Level(NamedTuple):
    """The distinct n-grams of one length. Those of the level below are named by their places in it."""

    words: np.ndarray
    contexts: np.ndarray  # without the last word
    shorter: np.ndarray  # without the first
    counts: np.ndarray


class NGrams(NamedTuple):
    """Ids run to the vocabulary's size, which stands for a sentence's end; the next one stands for its start."""

    order: int
    words: np.ndarray  # an entry for each id
    table: np.ndarray  # the longer n-grams, by open addressing

    @classmethod
    def learn(cls, text: RaggedIds, order: int, prune: bool = False) -> "NGrams":
        """With `prune`, n-grams of three words or more that are seen once leave their share to shorter ones."""
        levels, made = _levels(text, order), list[np.ndarray]()
        chances = np.array([1 / (text.size + 1)])  # below the words lies an even guess
        firsts = levels[0].words.astype(np.uint64)
        keys, kept = firsts + np.uint64(1), np.ones(len(firsts), bool)
        for length, level in enumerate(levels, 1):
            counts, below = level.counts, kept
            if length < order:  # a shorter n-gram counts the distinct words before it, if any can come
                before = np.bincount(levels[length].shorter, minlength=len(counts))
                counts = np.where(before > 0, before, counts)
            kept = level.counts > (prune if length > 2 else -1)
            chances, rests = _smoothed(counts, kept, level, chances)
            if length > 1:
                made[-1]["rest"], firsts = rests[below], firsts[level.contexts]
                keys = _longer(keys[level.shorter], firsts)
            made.append(np.ones(np.count_nonzero(kept), _ENTRY))
            made[-1]["key"], made[-1]["chance"] = keys[kept], chances[kept]
        return cls.of(order, text.size, np.concatenate(made))

    @classmethod
    def of(cls, order: int, size: int, entries: np.ndarray) -> "NGrams":
        """From what `entries` gave, for a vocabulary of this size. Raises ValueError if they do not fit."""
        words, longer = entries[: size + 2], entries[size + 2 :]
        if entries.dtype != _ENTRY or not np.array_equal(words["key"], np.arange(size + 2) + 1):
            raise ValueError("the n-grams have the wrong shape")
        if len(longer) and longer["key"].min() < 1 << 63:
            raise ValueError("the n-grams are those of a larger vocabulary")
        if not all(((entries[name] > 0) & (entries[name] < 2)).all() for name in ("chance", "rest")):
            raise ValueError("an n-gram's probability is out of range")
        return cls(order, words.copy(), _filled(longer, np.zeros(1 << (2 * len(longer)).bit_length(), _ENTRY)))

    @property
    def end(self) -> int:
        return len(self.words) - 2

    def entries(self) -> np.ndarray:
        """All that need be stored."""
        return np.concatenate([self.words, self.table[self.table["key"] > 0]])

    def chances(self, text: RaggedIds) -> np.ndarray:
        """The probability of each word, with that of the end after each row's words."""
        return _chances(*self, text.ids, text.bounds, True)

    def chances_alone(self, phrases: RaggedIds) -> np.ndarray:
        """The probability of each word, for rows that might stand anywhere in a sentence."""
        return _chances(*self, phrases.ids, phrases.bounds, False)


def _levels(text: RaggedIds, order: int) -> list[_Level]:
    end, start, size = text.size, text.size + 1, text.size + 2
    marks = np.tile([start, end], len(text.bounds) - 1)
    ids = np.insert(text.ids.astype(np.int32), np.repeat(text.bounds, 2)[1:-1], marks)
    none = np.zeros(size, np.int32)
    levels = [_Level(np.arange(size, dtype=np.int32), none, none, np.bincount(ids[ids != start], minlength=size))]
    which = ids  # the n-gram of the last level that ends at each position, or -1
    for _ in range(1, order):
        ends = np.flatnonzero((which[:-1] >= 0) & (ids[1:] != start)) + 1
        keys, inverse, counts = np.unique(
            which[ends - 1].astype(np.int64) * size + ids[ends], return_inverse=True, return_counts=True
        )
        shorter = np.empty(len(keys), np.int32)
        shorter[inverse] = which[ends]
        levels.append(_Level((keys % size).astype(np.int32), (keys // size).astype(np.int32), shorter, counts))
        which = np.full(len(ids), -1, np.int32)
        which[ends] = inverse
    return levels


def _smoothed(counts: np.ndarray, kept: np.ndarray, level: _Level, lower: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each n-gram's probability, and the share that each of the contexts leaves to the shorter one."""
    once, twice = int((counts == 1).sum()), int((counts == 2).sum())
    left = np.maximum(counts - min(0.95, max(0.05, once / max(1, once + 2 * twice))), 0) * kept
    totals, taken = (np.bincount(level.contexts, weights, len(lower)) for weights in (counts, left))
    totals = np.maximum(totals, 1)
    rests = 1 - taken / totals
    return left / totals[level.contexts] + rests[level.contexts] * lower[level.shorter], rests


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


@njit(cache=True, forceinline=True)
def advance(
    words: np.ndarray,
    table: np.ndarray,
    line: np.ndarray,
    first: int,
    last: int,
    known: int,
    rests: np.ndarray,
    chances: np.ndarray,
) -> tuple[int, np.uint64]:
    """Put the probabilities of line[first:last] in the same places of `chances`.

    `known` n-grams end just before; `rests`, as long as the order, holds theirs, shortest first, and is updated.
    Returns the new `known`, and the key of the longest n-gram that can go on: all that later words depend on.
    """
    state = np.uint64(0)
    for place in range(first, last):
        entry = words[np.uint64(line[place])]
        chance, rest, key, found = entry.chance, entry.rest, entry.key, 1
        state = key if rest < 1 else np.uint64(0)
        for back in range(1, known + 1):
            context, rests[back - 1] = rests[back - 1], rest
            if found == back:
                key = _longer(key, np.uint64(line[place - back]))
                entry = table[_slot(table, key)]
                if entry.key:
                    chance, found = entry.chance, found + 1
                    rest, state = entry.rest, key if entry.rest < 1 and back + 1 < len(rests) else state
                    continue
            chance *= context
        rests[found - 1], known, chances[place] = rest, min(found, len(rests) - 1), chance
    return known, state


@njit(cache=True)
def _chances(
    order: int, words: np.ndarray, table: np.ndarray, ids: np.ndarray, bounds: np.ndarray, whole: bool
) -> np.ndarray:
    chances, rests = np.empty(len(ids) + whole * (len(bounds) - 1), np.float32), np.ones(order, np.float32)
    line, own = np.empty(256, np.int32), np.empty(256, np.float32)
    for row in range(len(bounds) - 1):
        first, length = bounds[row], bounds[row + 1] - bounds[row]
        if length + 2 > len(line):
            line, own = np.empty(2 * length, np.int32), np.empty(2 * length, np.float32)
        line[0], line[length + 1], rests[0] = len(words) - 1, len(words) - 2, words[-1].rest
        for at in range(length):
            line[at + 1] = ids[first + at]
        advance(words, table, line, 1, 1 + length + whole, min(whole, order - 1), rests, own)
        for at in range(length + whole):
            chances[first + whole * row + at] = own[at + 1]
    return chances
