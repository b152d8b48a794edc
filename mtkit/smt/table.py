"""The phrase table. A source phrase is known only by a 64-bit hash of its ids."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mtkit.lexicon.alignment import RaggedIds

LONGEST_PHRASE = 5  # words
MOST_TARGETS = 30  # for a source phrase

# The first four are logarithms. `doubt` grows as the evidence for a pair shrinks.
SCORES = ("forward", "backward", "lexical_forward", "lexical_backward", "doubt")
# The log-probabilities that the source word on either side of the phrase is translated after it, or before it.
REORDERING = ("left_later", "left_earlier", "right_later", "right_earlier")

_MIXER = np.uint64(0x9E3779B97F4A7C15)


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
        kinds = np.uint64, np.int32, np.int64, np.float16
        if [(array.shape, array.dtype) for array in (sources, ids, bounds, scores)] != [
            *zip(shapes, map(np.dtype, kinds), strict=True)
        ]:
            raise ValueError("the phrase table has the wrong shape")
        self.targets.check()
        if self.targets.lengths.min(initial=1) < 1 or self.targets.lengths.max(initial=1) > LONGEST_PHRASE:
            raise ValueError("a phrase is empty or too long")
        if not len(sources) or (sources[1:] < sources[:-1]).any() or not np.isfinite(scores).all():
            raise ValueError("the phrase table is empty, out of order, or holds a score that is no number")


def span_keys(ids: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The hash of each stretch of `ids`."""
    keys = np.zeros(len(starts), np.uint64)
    for offset in range(lengths.max(initial=0)):
        words = ids.take(starts + offset, mode="clip").astype(np.uint64) + np.uint64(1)
        keys = np.where(lengths > offset, mixed(keys + words), keys)
    return keys


def mixed(keys: np.ndarray) -> np.ndarray:
    keys = keys * _MIXER
    return keys ^ (keys >> np.uint64(29))


def turn_scores(left_earlier: np.ndarray, right_earlier: np.ndarray) -> np.ndarray:
    """The columns REORDERING, from two probabilities."""
    return np.log(np.stack([1 - left_earlier, left_earlier, 1 - right_earlier, right_earlier], axis=1))


def best_of(groups: np.ndarray, merits: np.ndarray, limit: int) -> np.ndarray:
    """The indices of each group's best few, by group and then best first."""
    order = np.lexsort((-merits, groups))
    ordered = groups[order]
    return order[np.arange(len(order)) - ordered.searchsorted(ordered) < limit]
