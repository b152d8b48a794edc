"""How often words occur and translate each other, counted apart for each fold of a corpus.

A dictionary over-trusts the pairs that it was learnt from: it has memorised their rare words, right or wrong.
So a pair's source text assigns it to a fold, and it is judged on the counts of the other folds alone.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numba import njit

from mtkit.filters.pairs.words import NUMBER, Words
from mtkit.lexicon.alignment import RaggedIds, agreed_links

FOLDS = 8
_MOST = 40  # translations kept for a source word
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Counts(NamedTuple):
    """Source word w has the entries from starts[w] to starts[w + 1]."""

    starts: np.ndarray
    targets: np.ndarray
    links: np.ndarray  # (folds, entries)
    seen: np.ndarray  # (folds, words, 4): occurrences as source and as target, then those of them that were linked


@dataclass
class Dictionary:
    keys: np.ndarray  # of the words of both languages, long and short; a word's id is its place here
    counts: Counts

    @staticmethod
    def blank(words: Words) -> "Dictionary":
        """These words, with no counts."""
        keys = np.unique(words.keys)
        return Dictionary(keys, _entries(np.zeros(0, np.int64), np.zeros((FOLDS, len(keys), 4), np.uint32)))

    @staticmethod
    def learn(words: Words, folds: np.ndarray) -> "Dictionary":
        """Align sentences 0 and 1, 2 and 3 and so on, by long and by short prefixes, and count the links."""
        keys = np.unique(words.keys)
        size, ids = len(keys), _find(_slots(keys), keys, words.keys)
        lengths = np.diff(words.bounds)
        sides = np.repeat((np.arange(len(lengths)) % 2).astype(np.int8), lengths)
        word_folds = np.repeat(folds.repeat(2).astype(np.int32), lengths)
        places = [np.flatnonzero(sides == side).astype(np.int32) for side in range(2)]
        bounds = [np.concatenate(([0], np.cumsum(lengths[side::2]))) for side in range(2)]
        seen, found = np.zeros(FOLDS * size * 4, np.int64), []
        for level in ids.T:
            links = agreed_links(*(RaggedIds(level[places[side]], bounds[side], size) for side in range(2)))
            sources, targets = places[0][links[0]], places[1][links[1]]
            cells = (word_folds * size + level) * 4 + sides
            seen += np.bincount(cells, minlength=len(seen))
            seen += np.bincount(cells[np.append(sources, targets)] + 2, minlength=len(seen))
            found.append((level[sources].astype(np.int64) * size + level[targets]) * FOLDS + word_folds[sources])
        return Dictionary(keys, _entries(np.concatenate(found), seen.reshape(FOLDS, size, 4).astype(np.uint32)))

    def look_up(self, keys: np.ndarray) -> np.ndarray:
        """The id of each key; -1 for an unknown one."""
        return _find(self._slots, self.keys, keys)

    @cached_property
    def sources(self) -> np.ndarray:
        """Each entry's source word."""
        return np.repeat(np.arange(len(self.keys)), np.diff(self.counts.starts))

    @cached_property
    def _slots(self) -> np.ndarray:
        return _slots(self.keys)

    @cached_property
    def held_out(self) -> Counts:
        """For each fold, the counts of all the others."""
        links, seen = ((part.sum(0, np.uint32) - part).astype(np.float32) for part in self.counts[2:])
        return self.counts._replace(links=links, seen=seen)

    @cached_property
    def sizes(self) -> np.ndarray:
        """The words of source and of target text behind `held_out`."""
        return self.counts.seen[:, :, :2].sum((0, 1)) * (FOLDS - 1) / FOLDS / 2 + 1


def folds_of(words: Words, step: int = 2) -> np.ndarray:
    """The fold of every `step`th sentence. Case, accents, punctuation and numbers do not move it."""
    sums = np.concatenate((np.zeros(1, np.uint64), np.cumsum(words.whole * (words.kinds < NUMBER))))
    return ((np.diff(sums[words.bounds])[::step] * _MIXER >> np.uint64(40)) % FOLDS).astype(np.int64)


def _entries(found: np.ndarray, seen: np.ndarray) -> Counts:
    """Each source word's strongest entries, from a number for each link: its source, target and fold."""
    size = seen.shape[1]
    found, times = np.unique(found, return_counts=True)
    entries, places = np.unique(found // FOLDS, return_inverse=True)
    links = np.zeros((FOLDS, len(entries)), np.uint32)
    links[found % FOLDS, places] = times
    sources, targets = np.divmod(entries, max(size, 1))
    occurrences = seen.sum(0, np.float64)
    strength = links.sum(0, np.float64) ** 2 / occurrences[sources, 0] / occurrences[targets, 1]
    order = np.lexsort((-strength, sources))
    rank = np.arange(len(order)) - np.searchsorted(sources, sources)
    kept = order[(rank < _MOST) & (strength[order] > 2e-5)]
    starts = np.searchsorted(sources[kept], np.arange(size + 1))
    return Counts(starts, targets[kept].astype(np.int32), np.ascontiguousarray(links[:, kept]), seen)


@njit(cache=True)
def _slots(keys: np.ndarray) -> np.ndarray:
    """An open hash table of places in `keys`."""
    slots = np.full(1 << int(np.log2(len(keys) + 1) + 2.5), -1, np.int32)
    for word, key in enumerate(keys):
        slot = np.int64(key * _MIXER >> np.uint64(32)) & (len(slots) - 1)
        while slots[slot] >= 0:
            slot = (slot + 1) & (len(slots) - 1)
        slots[slot] = word
    return slots


@njit(cache=True)
def _find(slots: np.ndarray, keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    ids = np.empty(wanted.size, np.int32)
    for at, key in enumerate(wanted.ravel()):
        slot = np.int64(key * _MIXER >> np.uint64(32)) & (len(slots) - 1)
        while slots[slot] >= 0 and keys[slots[slot]] != key:
            slot = (slot + 1) & (len(slots) - 1)
        ids[at] = slots[slot]
    return ids.reshape(wanted.shape)
