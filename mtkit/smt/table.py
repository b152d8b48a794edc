"""The phrase table. A source phrase is known only by a 64-bit hash of its ids."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mtkit.lexicon.alignment import RaggedIds

MAX_PHRASE_LENGTH = 5  # words
TABLE_LIMIT = 30  # the table limit: translations for each source phrase

# The first four are log-probabilities. The last is the count penalty: one over the count of the pair.
SCORES = ("forward", "backward", "lexical_forward", "lexical_backward", "count_penalty")
# Lexicalised reordering: log-probabilities that the source word on either side is translated later or earlier.
REORDERING = ("left_later", "left_earlier", "right_later", "right_earlier")

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class PhraseTable(NamedTuple):
    """A row for each pair, in order of their sources."""

    sources: np.ndarray  # uint64
    targets: RaggedIds
    scores: np.ndarray  # float16: SCORES, then REORDERING

    @classmethod
    def joined(cls, parts: Sequence["PhraseTable"]) -> "PhraseTable":
        """One table from parts in any order."""
        sources = np.concatenate([part.sources for part in parts])
        order = sources.argsort(kind="stable")
        scores = np.concatenate([part.scores.astype(np.float16, copy=False) for part in parts])
        return cls(sources[order], RaggedIds.joined([part.targets for part in parts]).take(order), scores[order])

    def check(self) -> None:
        sources, (ids, bounds, _), scores = self
        shapes = (sources.size,), (ids.size,), (sources.size + 1,), (sources.size, len(SCORES) + len(REORDERING))
        dtypes = np.uint64, np.int32, np.int64, np.float16
        arrays = zip((sources, ids, bounds, scores), shapes, dtypes, strict=True)
        if any(array.shape != shape or array.dtype != dtype for array, shape, dtype in arrays):
            raise ValueError("the phrase table has the wrong shape")
        self.targets.check()
        if self.targets.lengths.min(initial=1) < 1 or self.targets.lengths.max(initial=1) > MAX_PHRASE_LENGTH:
            raise ValueError("a phrase is empty or too long")
        if not len(sources) or (sources[1:] < sources[:-1]).any() or not np.isfinite(scores).all():
            raise ValueError("the phrase table is empty, out of order, or holds a score that is not finite")


def span_keys(ids: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The hash of each span of `ids`."""
    keys = np.zeros(len(starts), np.uint64)
    for offset in range(lengths.max(initial=0)):
        words = ids.take(starts + offset, mode="clip").astype(np.uint64) + np.uint64(1)
        keys = np.where(lengths > offset, mix_hash(keys + words), keys)
    return keys


def mix_hash(keys: np.ndarray) -> np.ndarray:
    keys = keys * _HASH_MULTIPLIER
    return keys ^ (keys >> np.uint64(29))


def reordering_scores(left_earlier: np.ndarray, right_earlier: np.ndarray) -> np.ndarray:
    """The columns REORDERING, from two probabilities."""
    return np.log(np.stack([1 - left_earlier, left_earlier, 1 - right_earlier, right_earlier], axis=1))


def top_k_by_group(groups: np.ndarray, scores: np.ndarray, limit: int) -> np.ndarray:
    """The indices of the `limit` best items of each group, by group and then best first."""
    order = np.lexsort((-scores, groups))
    ordered = groups[order]
    return order[np.arange(len(order)) - ordered.searchsorted(ordered) < limit]
