"""Phrase pairs that agree with the word links, counted and scored.

The corpus is walked once for each shard of the source words that a phrase may start with, so that memory holds
one shard's pairs and the finished table, never all the pairs of the corpus.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from mtkit.lexicon.alignment import RaggedIds
from mtkit.smt.symmetrization import WordAlignment
from mtkit.smt.table import LONGEST_PHRASE, MOST_TARGETS, PhraseTable, best_of, mixed, span_keys, turn_scores

SHARD_WORDS = 1_500_000
DISCOUNT = 0.7  # of each pair's count: one seen once is less likely than it looks
TURN_PRIOR = 1.0  # occurrences' worth of the usual order
_NONE = np.iinfo(np.int32).max


class _Found(NamedTuple):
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
    reach = (*_reach(links, len(source.ids)), *_reach(links.turned(), len(target.ids)))
    lexical = _lexical(source, target, links), _lexical(target, source, links.turned())
    shards = len(source.ids) // SHARD_WORDS + 1

    def find(shard: int) -> _Found:
        return _Found(*_phrases(source.bounds, target.bounds, *reach, source.ids % shards == shard).T)

    parts, counts, keys = zip(
        *(_score(find(shard), source, target, lexical, weights, prune) for shard in range(shards)), strict=True
    )
    # A target phrase's total is spread over the shards, and is needed only if the phrase is kept.
    kept = np.unique(np.concatenate(keys))
    totals = np.zeros(len(kept) + 1)
    for found in map(find, range(shards if len(kept) else 0)):
        seen, which = np.unique(span_keys(target.ids, found.target, found.target_length), return_inverse=True)
        places = kept.searchsorted(seen)
        places[kept.take(places, mode="clip") != seen] = len(kept)
        totals += np.bincount(places[which], weights[found.row], len(totals))
    for part, count, key in zip(parts, counts, keys, strict=True):
        part.scores[:, 1] = np.log(count / totals[kept.searchsorted(key)])
    return PhraseTable.joined(parts)


def _score(
    found: _Found,
    source: RaggedIds,
    target: RaggedIds,
    lexical: tuple[np.ndarray, np.ndarray],
    weights: np.ndarray,
    prune: bool,
) -> tuple[PhraseTable, np.ndarray, np.ndarray]:
    """A shard's best pairs, without their backward scores; and for those, each one's count and target's hash."""
    sources = span_keys(source.ids, found.source, found.source_length)
    targets = span_keys(target.ids, found.target, found.target_length)
    pairs, which, times = np.unique(mixed(sources) + targets, return_inverse=True, return_counts=True)
    one, weight = np.empty(len(pairs), np.int64), weights[found.row]  # an occurrence of each pair
    one[which] = np.arange(len(which))
    counts = np.bincount(which, weight)
    phrases = np.unique(sources[one], return_inverse=True)[1]
    left = counts * (1 - DISCOUNT / times)
    scores = np.full((len(pairs), 5), -np.inf)
    scores[:, 0], scores[:, 1], scores[:, 4] = np.log(left / np.bincount(phrases, counts)[phrases]), 0, 1 / times
    spans = (found.target, found.target_length), (found.source, found.source_length)
    for column, sums, (starts, lengths) in zip((2, 3), lexical, spans, strict=True):
        np.maximum.at(scores[:, column], which, sums[starts + lengths] - sums[starts])
    usual = [(earlier.sum() + 1) / (len(earlier) + 2) for earlier in found[-2:]]
    turns = [
        (np.bincount(which, earlier * weight) * times / counts + TURN_PRIOR * share) / (times + TURN_PRIOR)
        for earlier, share in zip(found[-2:], usual, strict=True)
    ]
    kept = np.flatnonzero((np.maximum(times, counts) > prune) | (found.source_length[one] == 1))
    kept = kept[best_of(phrases[kept], (scores[:, 0] + 0.1 * (scores[:, 2] + scores[:, 3]))[kept], MOST_TARGETS)]
    one, columns = one[kept], np.hstack([scores[kept], turn_scores(turns[0][kept], turns[1][kept])])
    words = target.spans(found.target[one], found.target_length[one])
    return PhraseTable(sources[one], words, columns.astype(np.float16)), left[kept], targets[one]


def _reach(links: WordAlignment, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The first and the last target position that each source word is linked to; _NONE and -1 if there is none."""
    first, last = np.full(size, _NONE, np.int32), np.full(size, -1, np.int32)
    np.minimum.at(first, links.sources, links.targets)
    np.maximum.at(last, links.sources, links.targets)
    return first, last


def _lexical(source: RaggedIds, target: RaggedIds, links: WordAlignment) -> np.ndarray:
    """Running sums of each target word's log-probability given the words that it is linked to.

    No link leaves a phrase pair, so its lexical weight is the difference of two of these.
    """
    linked = np.bincount(links.targets, minlength=len(target.ids))
    places = np.concatenate([links.targets, np.flatnonzero(linked == 0)])
    given = np.full(len(places), source.size)
    given[: len(links.sources)] = source.ids[links.sources]
    _, which, counts = np.unique(given * target.size + target.ids[places], return_inverse=True, return_counts=True)
    chances = np.bincount(places, counts[which] / np.bincount(given)[given]) / np.maximum(linked, 1)
    return np.concatenate(([0], np.log(chances).cumsum()))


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
    """The columns of _Found, for the pairs whose source starts at a wanted position."""
    found, count = np.empty((1024, 7), np.int32), 0
    for row in range(len(source_bounds) - 1):
        while count + LONGEST_PHRASE**3 * (source_bounds[row + 1] - source_bounds[row]) > len(found):
            found = np.concatenate((found, found))
        for start in range(source_bounds[row], source_bounds[row + 1]):
            low, high = _NONE, -1
            for end in range(start, min(start + LONGEST_PHRASE, source_bounds[row + 1]) * wanted[start]):
                low, high = min(low, firsts[end]), max(high, lasts[end])
                agrees = 0 <= high < low + LONGEST_PHRASE
                for at in range(low, (high + 1) * agrees):
                    agrees &= back_firsts[at] >= start and back_lasts[at] <= end
                if not agrees:
                    continue
                left, right = start - 1, end + 1  # the nearest linked words
                while left >= source_bounds[row] and lasts[left] < 0:
                    left -= 1
                while right < source_bounds[row + 1] and lasts[right] < 0:
                    right += 1
                left_earlier = left < source_bounds[row] or firsts[left] < low
                right_earlier = right < source_bounds[row + 1] and firsts[right] < low
                for first in range(low, max(high - LONGEST_PHRASE, target_bounds[row] - 1), -1):
                    if first < low and back_lasts[first] >= 0:
                        break
                    for last in range(high, min(first + LONGEST_PHRASE, target_bounds[row + 1])):
                        if last > high and back_lasts[last] >= 0:
                            break
                        found[count, 0], found[count, 1], found[count, 2] = row, start, end - start + 1
                        found[count, 3], found[count, 4] = first, last - first + 1
                        found[count, 5], found[count, 6] = left_earlier, right_earlier
                        count += 1
    return found[:count]
