"""An interpolated Kneser-Ney language model on integer ids."""

from typing import Any, NamedTuple

import numpy as np
from numba import njit

from mtkit.lexicon.alignment import RaggedIds

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
# `key` is a 64-bit hash of the n-gram, `chance` its probability, and `rest` its backoff weight as a context.
# These field names are stored in model files.
_ENTRY = np.dtype([("key", np.uint64), ("chance", np.float32), ("rest", np.float32)])


class _Level(NamedTuple):
    """The distinct n-grams of one order. `contexts` and `shorter` are indices into the order below."""

    words: np.ndarray
    contexts: np.ndarray  # without the last word
    shorter: np.ndarray  # without the first
    counts: np.ndarray


class NGrams(NamedTuple):
    """The id of EOS is the vocabulary size, and that of BOS is the next one."""

    order: int
    words: np.ndarray  # an entry for each id
    table: np.ndarray  # the n-grams of order 2 and above, in a hash table with open addressing

    @classmethod
    def learn(cls, text: RaggedIds, order: int, prune: bool = False) -> "NGrams":
        """With `prune`, singleton n-grams of order 3 and above are dropped, and their mass goes to the backoff."""
        levels = _levels(text, order)
        entries: list[np.ndarray] = []
        probs = np.array([1 / (text.size + 1)])  # unigrams back off to the uniform distribution
        first_words = levels[0].words.astype(np.uint64)
        keys = first_words + np.uint64(1)
        kept = np.ones(len(first_words), bool)
        for length, level in enumerate(levels, 1):
            counts = level.counts
            kept_below = kept
            if length < order:  # continuation counts, except for n-grams that start with BOS
                continuations = np.bincount(levels[length].shorter, minlength=len(counts))
                counts = np.where(continuations > 0, continuations, counts)
            min_count = 2 if prune and length > 2 else 0
            kept = level.counts >= min_count
            probs, backoffs = _smoothed(counts, kept, level, probs)
            if length > 1:
                entries[-1]["rest"] = backoffs[kept_below]
                first_words = first_words[level.contexts]
                keys = _extend_key(keys[level.shorter], first_words)
            entries.append(np.ones(np.count_nonzero(kept), _ENTRY))
            entries[-1]["key"] = keys[kept]
            entries[-1]["chance"] = probs[kept]
        return cls.of(order, text.size, np.concatenate(entries))

    @classmethod
    def of(cls, order: int, size: int, entries: np.ndarray) -> "NGrams":
        """Rebuild a model from the result of `entries`, for this vocabulary size. Raises ValueError on a mismatch."""
        words, longer = entries[: size + 2], entries[size + 2 :]
        if entries.dtype != _ENTRY or not np.array_equal(words["key"], np.arange(size + 2) + 1):
            raise ValueError("the n-grams have the wrong shape")
        if len(longer) and longer["key"].min() < 1 << 63:
            raise ValueError("the n-grams are those of a larger vocabulary")
        if not all(((entries[name] > 0) & (entries[name] < 2)).all() for name in ("chance", "rest")):
            raise ValueError("an n-gram's probability is out of range")
        return cls(order, words.copy(), _fill_table(longer, np.zeros(1 << (2 * len(longer)).bit_length(), _ENTRY)))

    @property
    def end(self) -> int:
        return len(self.words) - 2

    def entries(self) -> np.ndarray:
        """The entries to store."""
        return np.concatenate([self.words, self.table[self.table["key"] > 0]])

    def probs(self, text: RaggedIds) -> np.ndarray:
        """The probability of each word of each sentence, followed by that of its EOS."""
        return _probs(*self, text.ids, text.bounds, True)

    def phrase_probs(self, phrases: RaggedIds) -> np.ndarray:
        """The probability of each word of each phrase, without BOS or EOS."""
        return _probs(*self, phrases.ids, phrases.bounds, False)

    def seen_counts(self, text: RaggedIds) -> np.ndarray:
        """For each sentence, how many of its n-grams of the full order are in the model, without BOS or EOS."""
        return _seen_counts(self.order, self.table, text.ids, text.bounds)


def _levels(text: RaggedIds, order: int) -> list[_Level]:
    eos, bos = text.size, text.size + 1
    size = text.size + 2
    marks = np.tile([bos, eos], len(text.bounds) - 1)
    ids = np.insert(text.ids.astype(np.int32), np.repeat(text.bounds, 2)[1:-1], marks)
    none = np.zeros(size, np.int32)
    levels = [_Level(np.arange(size, dtype=np.int32), none, none, np.bincount(ids[ids != bos], minlength=size))]
    ngram_ids = ids  # the n-gram of the last level that ends at each position, or -1
    for _ in range(1, order):
        ends = np.flatnonzero((ngram_ids[:-1] >= 0) & (ids[1:] != bos)) + 1
        keys, inverse, counts = np.unique(
            ngram_ids[ends - 1].astype(np.int64) * size + ids[ends], return_inverse=True, return_counts=True
        )
        shorter = np.empty(len(keys), np.int32)
        shorter[inverse] = ngram_ids[ends]
        levels.append(_Level((keys % size).astype(np.int32), (keys // size).astype(np.int32), shorter, counts))
        ngram_ids = np.full(len(ids), -1, np.int32)
        ngram_ids[ends] = inverse
    return levels


def _smoothed(counts: np.ndarray, kept: np.ndarray, level: _Level, lower: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each n-gram's interpolated probability, and each context's backoff weight."""
    once, twice = int((counts == 1).sum()), int((counts == 2).sum())
    discount = min(0.95, max(0.05, once / max(1, once + 2 * twice)))
    discounted = np.where(kept, np.maximum(counts - discount, 0), 0)
    totals, discounted_totals = (np.bincount(level.contexts, weights, len(lower)) for weights in (counts, discounted))
    totals = np.maximum(totals, 1)
    backoffs = 1 - discounted_totals / totals
    return discounted / totals[level.contexts] + backoffs[level.contexts] * lower[level.shorter], backoffs


@njit(cache=True, inline="always")
def _extend_key(key: Any, earlier: Any) -> Any:
    """The hash of an n-gram (or an array of them) with one more word in front. It is never 0, an empty slot."""
    mixed = (key * _HASH_MULTIPLIER + earlier) * _HASH_MULTIPLIER
    return (mixed ^ (mixed >> np.uint64(29))) | np.uint64(1 << 63)


@njit(cache=True, inline="always")
def _slot(table: np.ndarray, key: np.uint64) -> np.uint64:
    """The slot that holds the key, or the empty slot for it."""
    mask = np.uint64(len(table) - 1)
    slot = key & mask
    while table[slot].key != key and table[slot].key != 0:
        slot = (slot + np.uint64(1)) & mask
    return slot


@njit(cache=True)
def _fill_table(entries: np.ndarray, table: np.ndarray) -> np.ndarray:
    for entry in entries:
        table[_slot(table, entry.key)] = entry
    return table


@njit(cache=True)
def _seen_counts(order: int, table: np.ndarray, ids: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    counts = np.zeros(len(bounds) - 1, np.int64)
    for row in range(len(counts)):
        for last in range(bounds[row] + order - 1, bounds[row + 1]):
            key = np.uint64(ids[last] + 1)
            for back in range(1, order):
                key = _extend_key(key, np.uint64(ids[last - back]))
            counts[row] += table[_slot(table, key)].key != 0
    return counts


@njit(cache=True, forceinline=True)
def advance(
    words: np.ndarray,
    table: np.ndarray,
    line: np.ndarray,
    first: int,
    last: int,
    context_length: int,
    backoffs: np.ndarray,
    probs: np.ndarray,
) -> tuple[int, np.uint64]:
    """Write the probabilities of line[first:last] to probs[first:last].

    `context_length` is the length of the longest known n-gram that ends before `first`. `backoffs` has `order` items.
    It holds the backoff weights of the known contexts, shortest first, and is updated. Returns the new context length
    and the LM state: the key of the longest n-gram that can be extended, which is all that later words depend on.
    """
    state = np.uint64(0)
    for position in range(first, last):
        entry = words[np.uint64(line[position])]
        prob, backoff, key = entry.chance, entry.rest, entry.key
        found = 1  # the length of the longest n-gram found
        state = key if backoff < 1 else np.uint64(0)
        for back in range(1, context_length + 1):
            context_backoff = backoffs[back - 1]
            backoffs[back - 1] = backoff
            if found == back:
                key = _extend_key(key, np.uint64(line[position - back]))
                entry = table[_slot(table, key)]
                if entry.key:
                    prob, backoff = entry.chance, entry.rest
                    found += 1
                    state = key if backoff < 1 and back + 1 < len(backoffs) else state
                    continue
            prob *= context_backoff
        backoffs[found - 1] = backoff
        context_length = min(found, len(backoffs) - 1)
        probs[position] = prob
    return context_length, state


@njit(cache=True)
def _probs(
    order: int, words: np.ndarray, table: np.ndarray, ids: np.ndarray, bounds: np.ndarray, with_bos_eos: bool
) -> np.ndarray:
    eos_count = 1 if with_bos_eos else 0  # for each row
    context_length = 1 if with_bos_eos and order > 1 else 0
    probs = np.empty(len(ids) + eos_count * (len(bounds) - 1), np.float32)
    backoffs = np.ones(order, np.float32)
    line, line_probs = np.empty(256, np.int32), np.empty(256, np.float32)
    for row in range(len(bounds) - 1):
        first, length = bounds[row], bounds[row + 1] - bounds[row]
        if length + 2 > len(line):
            line, line_probs = np.empty(2 * length, np.int32), np.empty(2 * length, np.float32)
        line[0] = len(words) - 1  # BOS
        line[length + 1] = len(words) - 2  # EOS
        backoffs[0] = words[-1].rest
        for i in range(length):
            line[i + 1] = ids[first + i]
        advance(words, table, line, 1, 1 + length + eos_count, context_length, backoffs, line_probs)
        for i in range(length + eos_count):
            probs[first + eos_count * row + i] = line_probs[i + 1]
    return probs
