"""Cut pairs that are too long to be matched whole into chunks that translate each other."""

import numpy as np

from mtkit.filters.pairs.matching import MAX_WORDS
from mtkit.filters.pairs.words import Words

_CHUNK_WORDS = 250  # below MAX_WORDS, to leave room for moving the cuts
_ANCHOR_WINDOW = 100  # anchors within this many words of a cut decide how far it moves
_MIN_ANCHORS = 3


def split_long_pairs(words: Words) -> tuple[Words, np.ndarray]:
    """The chunks as pairs, and the number of chunks of each original pair. Most pairs are one chunk."""
    longer_side = np.diff(words.bounds).reshape(-1, 2).max(1)
    counts = np.where(longer_side > MAX_WORDS, np.ceil(longer_side / _CHUNK_WORDS), 1).astype(np.int64)
    long_pairs = np.flatnonzero(counts > 1).tolist()
    if not long_pairs:
        return words, counts
    cuts = [_cuts(words, pair, counts[pair]) for pair in long_pairs]
    bounds = np.sort(np.concatenate([words.bounds, *cuts]))
    # In `bounds`, a pair's source chunks come before its target chunks. The result alternates between them.
    chunks = np.arange(counts.sum())
    sources = chunks + np.repeat(np.cumsum(counts) - counts, counts)
    order = np.stack((sources, sources + counts.repeat(counts)), axis=1).ravel()
    return words._replace(bounds=bounds).take(order), counts


def _cuts(words: Words, pair: int, count: int) -> np.ndarray:
    """Word indices that cut each side into `count` chunks. The target's cuts follow the anchors near the source's."""
    start, middle, end = words.bounds[2 * pair : 2 * pair + 3]
    source, target = words.whole[start:middle], words.whole[middle:end]
    ratio = len(target) / max(len(source), 1)
    source_cuts = np.arange(1, count) * len(source) // count
    target_cuts = np.arange(1, count) * len(target) // count
    source_anchors, target_anchors = _anchors(source, target)
    offsets = target_anchors - ratio * source_anchors
    for index, cut in enumerate(source_cuts):
        first, last = np.searchsorted(source_anchors, [cut - _ANCHOR_WINDOW, cut + _ANCHOR_WINDOW])
        if last - first >= _MIN_ANCHORS:
            target_cuts[index] += round(np.median(offsets[first:last]))
    return np.concatenate((start + source_cuts, middle + target_cuts.clip(0, len(target))))


def _anchors(source: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positions of words that occur exactly once on each side, such as names and numbers, in source order."""
    sides = []
    for side in (source, target):
        types, positions, counts = np.unique(side, return_index=True, return_counts=True)
        sides.append((types[counts == 1], positions[counts == 1]))
    (source_types, source_positions), (target_types, target_positions) = sides
    _, in_source, in_target = np.intersect1d(source_types, target_types, return_indices=True)
    order = np.argsort(source_positions[in_source])
    return source_positions[in_source][order], target_positions[in_target][order]
