"""Word counts and word alignment counts, kept separately for each fold of a corpus.

A dictionary overrates its own training pairs, because it has memorised their rare words, right or wrong.
So each pair is assigned to a fold by a hash of its source, and is scored with the counts of the other folds only.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import njit

from mtkit.filters.pairs.words import NUMBER, Words
from mtkit.lexicon.alignment import RaggedIds, intersected_links
from mtkit.properties import cached_property

FOLDS = 8
_MAX_TRANSLATIONS = 40  # for each source word
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Counts(NamedTuple):
    """Source word w has the entries from starts[w] to starts[w + 1]."""

    starts: np.ndarray
    targets: np.ndarray
    links: np.ndarray  # (folds, entries)
    seen: np.ndarray  # (folds, words, 4): occurrences as source and as target, then aligned occurrences of each


@dataclass
class Dictionary:
    keys: np.ndarray  # sorted hashes of the long and short prefixes of both languages; an id is an index into this
    counts: Counts

    @staticmethod
    def blank(words: Words) -> "Dictionary":
        """A dictionary of these words, with no counts."""
        keys = np.unique(words.keys)
        return Dictionary(keys, _entries(np.zeros(0, np.int64), np.zeros((FOLDS, len(keys), 4), np.uint32)))

    @staticmethod
    def learn(words: Words, folds: np.ndarray) -> "Dictionary":
        """Align sentences 0 and 1, 2 and 3 and so on, by long and by short prefixes, and count the links."""
        keys = np.unique(words.keys)
        size = len(keys)
        ids = _find(_slots(keys), keys, words.keys)
        lengths = np.diff(words.bounds)
        sides = np.repeat((np.arange(len(lengths)) % 2).astype(np.int8), lengths)
        word_folds = np.repeat(folds.repeat(2).astype(np.int32), lengths)
        indices = [np.flatnonzero(sides == side).astype(np.int32) for side in range(2)]
        bounds = [np.concatenate(([0], np.cumsum(lengths[side::2]))) for side in range(2)]
        seen = np.zeros(FOLDS * size * 4, np.int64)
        link_codes = []
        for prefix_ids in ids.T:
            links = intersected_links(*(RaggedIds(prefix_ids[indices[side]], bounds[side], size) for side in range(2)))
            sources, targets = indices[0][links[0]], indices[1][links[1]]
            cells = (word_folds * size + prefix_ids) * 4 + sides
            seen += np.bincount(cells, minlength=len(seen))
            seen += np.bincount(cells[np.append(sources, targets)] + 2, minlength=len(seen))
            link_codes.append(
                (prefix_ids[sources].astype(np.int64) * size + prefix_ids[targets]) * FOLDS + word_folds[sources]
            )
        return Dictionary(keys, _entries(np.concatenate(link_codes), seen.reshape(FOLDS, size, 4).astype(np.uint32)))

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
        """The average numbers of source and target tokens that `held_out` was counted from."""
        return self.counts.seen[:, :, :2].sum((0, 1)) * (FOLDS - 1) / FOLDS / 2 + 1


def folds_of(words: Words, step: int = 2) -> np.ndarray:
    """The fold of every `step`th sentence. It does not depend on case, accents, punctuation or numbers."""
    sums = np.concatenate((np.zeros(1, np.uint64), np.cumsum(np.where(words.kinds < NUMBER, words.whole, 0))))
    return ((np.diff(sums[words.bounds])[::step] * _HASH_MULTIPLIER >> np.uint64(40)) % FOLDS).astype(np.int64)


def _entries(link_codes: np.ndarray, seen: np.ndarray) -> Counts:
    """Keep each source word's strongest entries. `link_codes` encodes the source, target and fold of each link."""
    size = seen.shape[1]
    link_codes, link_counts = np.unique(link_codes, return_counts=True)
    entries, indices = np.unique(link_codes // FOLDS, return_inverse=True)
    links = np.zeros((FOLDS, len(entries)), np.uint32)
    links[link_codes % FOLDS, indices] = link_counts
    sources, targets = np.divmod(entries, max(size, 1))
    occurrences = seen.sum(0, np.float64)
    strength = links.sum(0, np.float64) ** 2 / occurrences[sources, 0] / occurrences[targets, 1]
    order = np.lexsort((-strength, sources))
    rank = np.arange(len(order)) - np.searchsorted(sources, sources)
    kept = order[(rank < _MAX_TRANSLATIONS) & (strength[order] > 2e-5)]
    starts = np.searchsorted(sources[kept], np.arange(size + 1))
    return Counts(starts, targets[kept].astype(np.int32), np.ascontiguousarray(links[:, kept]), seen)


@njit(cache=True)
def _slots(keys: np.ndarray) -> np.ndarray:
    """An open-addressing hash table of indices into `keys`."""
    slots = np.full(1 << int(np.log2(len(keys) + 1) + 2.5), -1, np.int32)
    for word, key in enumerate(keys):
        slot = np.int64(key * _HASH_MULTIPLIER >> np.uint64(32)) & (len(slots) - 1)
        while slots[slot] >= 0:
            slot = (slot + 1) & (len(slots) - 1)
        slots[slot] = word
    return slots


@njit(cache=True)
def _find(slots: np.ndarray, keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    ids = np.empty(wanted.size, np.int32)
    for index, key in enumerate(wanted.ravel()):
        slot = np.int64(key * _HASH_MULTIPLIER >> np.uint64(32)) & (len(slots) - 1)
        while slots[slot] >= 0 and keys[slots[slot]] != key:
            slot = (slot + 1) & (len(slots) - 1)
        ids[index] = slots[slot]
    return ids.reshape(wanted.shape)
