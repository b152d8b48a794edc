"""Phrase extraction: the phrase pairs that are consistent with the word alignment, counted and scored.

The corpus is read once for each shard of the source words that a phrase may start with. So memory holds one shard's
pairs and the finished table, never all the pairs of the corpus.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from mtkit.lexicon.alignment import RaggedIds
from mtkit.smt.symmetrization import WordAlignment
from mtkit.smt.table import (
    MAX_PHRASE_LENGTH,
    TABLE_LIMIT,
    PhraseTable,
    mix_hash,
    reordering_scores,
    span_keys,
    top_k_by_group,
)

SHARD_WORDS = 1_500_000
DISCOUNT = 0.7  # absolute discounting of each pair's count, as rare pairs are overestimated
REORDERING_PRIOR = 1.0  # smooths the reordering probabilities towards the corpus mean, as a pseudo-count
_NONE = np.iinfo(np.int32).max


class _Occurrences(NamedTuple):
    """Each occurrence of a phrase pair."""

    row: np.ndarray
    source: np.ndarray  # where it starts in `source.ids`
    source_length: np.ndarray
    target: np.ndarray
    target_length: np.ndarray
    left_earlier: np.ndarray
    right_earlier: np.ndarray


def extract(
    source: RaggedIds, target: RaggedIds, links: WordAlignment, weights: np.ndarray, prune: bool = False
) -> PhraseTable:
    """`weights` says how often each row counts. With `prune`, a pair that counts once needs a source of one word."""
    aligned_spans = (*_aligned_spans(links, len(source.ids)), *_aligned_spans(links.inverted(), len(target.ids)))
    lexical = _lexical_weights(source, target, links), _lexical_weights(target, source, links.inverted())
    shards = len(source.ids) // SHARD_WORDS + 1

    def find(shard: int) -> _Occurrences:
        return _Occurrences(*_phrases(source.bounds, target.bounds, *aligned_spans, source.ids % shards == shard).T)

    parts, counts, keys = zip(
        *(_score(find(shard), source, target, lexical, weights, prune) for shard in range(shards)), strict=True
    )
    # A target phrase's total is spread over the shards, and is needed only if the phrase is kept.
    kept = np.unique(np.concatenate(keys))
    totals = np.zeros(len(kept) + 1)
    for found in map(find, range(shards if len(kept) else 0)):
        seen, inverse = np.unique(span_keys(target.ids, found.target, found.target_length), return_inverse=True)
        positions = kept.searchsorted(seen)
        positions[kept.take(positions, mode="clip") != seen] = len(kept)
        totals += np.bincount(positions[inverse], weights[found.row], len(totals))
    for part, count, key in zip(parts, counts, keys, strict=True):
        part.scores[:, 1] = np.log(count / totals[kept.searchsorted(key)])
    return PhraseTable.joined(parts)


def _score(
    found: _Occurrences,
    source: RaggedIds,
    target: RaggedIds,
    lexical: tuple[np.ndarray, np.ndarray],
    weights: np.ndarray,
    prune: bool,
) -> tuple[PhraseTable, np.ndarray, np.ndarray]:
    """A shard's best pairs, without their backward scores; and for those, each one's count and target hash."""
    sources = span_keys(source.ids, found.source, found.source_length)
    targets = span_keys(target.ids, found.target, found.target_length)
    pairs, inverse, occurrences = np.unique(mix_hash(sources) + targets, return_inverse=True, return_counts=True)
    examples, weight = np.empty(len(pairs), np.int64), weights[found.row]  # an occurrence of each pair
    examples[inverse] = np.arange(len(inverse))
    counts = np.bincount(inverse, weight)
    phrases = np.unique(sources[examples], return_inverse=True)[1]
    discounted = counts * (1 - DISCOUNT / occurrences)
    scores = np.full((len(pairs), 5), -np.inf)
    scores[:, 0] = np.log(discounted / np.bincount(phrases, counts)[phrases])
    scores[:, 1] = 0  # the backward score needs the counts of all shards
    scores[:, 4] = 1 / occurrences
    spans = (found.target, found.target_length), (found.source, found.source_length)
    for column, sums, (starts, lengths) in zip((2, 3), lexical, spans, strict=True):
        np.maximum.at(scores[:, column], inverse, sums[starts + lengths] - sums[starts])
    corpus_means = [(earlier.sum() + 1) / (len(earlier) + 2) for earlier in found[-2:]]
    reordering = [
        (np.bincount(inverse, earlier * weight) * occurrences / counts + REORDERING_PRIOR * mean)
        / (occurrences + REORDERING_PRIOR)
        for earlier, mean in zip(found[-2:], corpus_means, strict=True)
    ]
    threshold = 1 if prune else 0
    kept = np.flatnonzero((np.maximum(occurrences, counts) > threshold) | (found.source_length[examples] == 1))
    kept = kept[top_k_by_group(phrases[kept], (scores[:, 0] + 0.1 * (scores[:, 2] + scores[:, 3]))[kept], TABLE_LIMIT)]
    examples = examples[kept]
    columns = np.hstack([scores[kept], reordering_scores(reordering[0][kept], reordering[1][kept])])
    words = target.spans(found.target[examples], found.target_length[examples])
    return PhraseTable(sources[examples], words, columns.astype(np.float16)), discounted[kept], targets[examples]


def _aligned_spans(links: WordAlignment, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The first and the last target position that each source word is linked to; _NONE and -1 if there is none."""
    first, last = np.full(size, _NONE, np.int32), np.full(size, -1, np.int32)
    np.minimum.at(first, links.sources, links.targets)
    np.maximum.at(last, links.sources, links.targets)
    return first, last


def _lexical_weights(source: RaggedIds, target: RaggedIds, links: WordAlignment) -> np.ndarray:
    """Running sums of each target word's log-probability given the words that it is linked to.

    No link crosses the boundary of a phrase pair, so its lexical weight is the difference of two of these sums.
    """
    linked = np.bincount(links.targets, minlength=len(target.ids))
    positions = np.concatenate([links.targets, np.flatnonzero(linked == 0)])
    given = np.full(len(positions), source.size)
    given[: len(links.sources)] = source.ids[links.sources]
    _, inverse, counts = np.unique(given * target.size + target.ids[positions], return_inverse=True, return_counts=True)
    probs = np.bincount(positions, counts[inverse] / np.bincount(given)[given]) / np.maximum(linked, 1)
    return np.concatenate(([0], np.log(probs).cumsum()))


@njit(cache=True)
def _phrases(
    source_bounds: np.ndarray,
    target_bounds: np.ndarray,
    firsts: np.ndarray,
    lasts: np.ndarray,
    back_firsts: np.ndarray,
    back_lasts: np.ndarray,
    wanted: np.ndarray,
) -> np.ndarray:
    """The columns of _Occurrences, for the pairs whose source starts at a wanted position."""
    found, count = np.empty((1024, 7), np.int32), 0
    for row in range(len(source_bounds) - 1):
        while count + MAX_PHRASE_LENGTH**3 * (source_bounds[row + 1] - source_bounds[row]) > len(found):
            found = np.concatenate((found, found))
        for start in range(source_bounds[row], source_bounds[row + 1]):
            if not wanted[start]:
                continue
            low, high = _NONE, -1
            for end in range(start, min(start + MAX_PHRASE_LENGTH, source_bounds[row + 1])):
                low, high = min(low, firsts[end]), max(high, lasts[end])
                consistent = 0 <= high < low + MAX_PHRASE_LENGTH
                if not consistent:
                    continue
                for at in range(low, high + 1):
                    consistent &= back_firsts[at] >= start and back_lasts[at] <= end
                if not consistent:
                    continue
                left, right = start - 1, end + 1  # the nearest linked words
                while left >= source_bounds[row] and lasts[left] < 0:
                    left -= 1
                while right < source_bounds[row + 1] and lasts[right] < 0:
                    right += 1
                left_earlier = left < source_bounds[row] or firsts[left] < low
                right_earlier = right < source_bounds[row + 1] and firsts[right] < low
                for first in range(low, max(high - MAX_PHRASE_LENGTH, target_bounds[row] - 1), -1):
                    if first < low and back_lasts[first] >= 0:
                        break
                    for last in range(high, min(first + MAX_PHRASE_LENGTH, target_bounds[row + 1])):
                        if last > high and back_lasts[last] >= 0:
                            break
                        found[count, 0], found[count, 1], found[count, 2] = row, start, end - start + 1
                        found[count, 3], found[count, 4] = first, last - first + 1
                        found[count, 5], found[count, 6] = left_earlier, right_earlier
                        count += 1
    return found[:count]
