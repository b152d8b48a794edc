"""Align sentences by length and shared words, learn a dictionary from the most confident pairs, and align again."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mtkit.filters.align.band import anchors, band_around
from mtkit.filters.align.evidence import MAX_GROUP_SIZE, ParallelText, lexical_log_odds
from mtkit.filters.align.lattice import MOVES, LatticeSide, best_path
from mtkit.filters.align.relatedness import is_related
from mtkit.filters.pairs.dictionary import Dictionary, folds_of
from mtkit.filters.pairs.words import Words, totals, words_of

_ROUNDS = 4
# Initial values, which each round estimates again from the documents.
_PRIORS = np.array([0.86, 0.02, 0.02, 0.045, 0.045, 0.004, 0.003, 0.003])  # of MOVES
_LENGTH_DEVIATION = 0.6  # of the difference between the square roots of the lengths of a sentence and its translation
_PRIOR_WEIGHT = 20  # the weight of these initial values, in alignment steps
_MAX_DICTIONARY_PAIRS = 15_000
_MIN_NODES = 100_000  # lattice nodes that are searched, however narrow the anchors make the band


class Group(NamedTuple):
    """Sentences that translate each other, numbered across all documents. In a gap, one side is empty."""

    source: range
    target: range
    confidence: float
    evidence: float = 0.0  # the log odds that they are a translation, from their words and lengths only


def align_sentences(
    documents: Sequence[tuple[Sequence[str], Sequence[str]]],
    dictionary: Dictionary | None = None,
    progress: Callable[[int, int], None] = lambda done, rounds: None,
) -> list[Group]:
    """Groups that cover every sentence once, in order. Text that does not translate the other side gives only gaps.

    One dictionary is learned from all pairs of documents together.
    """
    sizes = np.array([(0, 0), *((len(source), len(target)) for source, target in documents)])
    corners = sizes.cumsum(0)
    n, m = corners[-1].tolist()
    if not n or not m:
        return _gaps(range(n), range(m))
    words = words_of([sentence for side in range(2) for document in documents for sentence in document[side]])
    document_ids = tuple(np.repeat(np.arange(len(sizes)), sizes[:, side]) for side in range(2))
    texts = ParallelText(words, n)
    lengths = np.split(totals(words, words.sizes) + 1, [n])
    # The ratio of totals is wrong if a part is missing, and that of means if sentences are split differently.
    ratio = np.median([lengths[1].sum() / lengths[0].sum(), lengths[1].mean() / lengths[0].mean(), 1])
    priors = _PRIORS
    deviation = _LENGTH_DEVIATION
    learning = dictionary is None
    folds = np.split(folds_of(words, 1), [n])
    rounds = _ROUNDS if learning else 2
    for number in range(1, rounds + 1):
        progress(number - 1, rounds)
        points = anchors(texts.translated(dictionary), texts.sides[1], document_ids)
        band = band_around(
            points, corners, margin=max(3, _MIN_NODES // (n + m) // 2), reach=max(15, 10 * _MIN_NODES // (n + m))
        )
        translations = texts.translations(dictionary)
        lattice_sides = []
        for side, view in enumerate((band, band.transposed())):
            evidence = lexical_log_odds(texts.sides[side], texts.sides[1 - side], folds[side], translations[side], view)
            lattice_sides.append(
                LatticeSide(view, evidence, *_length_model(lengths[side] * ratio ** (0.5 - side)), document_ids[side])
            )
        moves, ends, probs, odds = best_path(lattice_sides[0], lattice_sides[1], priors, deviation)
        if number == rounds:
            break
        priors = (np.bincount(moves, minlength=len(MOVES)) + _PRIOR_WEIGHT * _PRIORS) / (len(moves) + _PRIOR_WEIGHT)
        i, j = ends[(moves == 0) & (probs > 0.5)].T - 1
        ratio = (lengths[1][j].sum() + 200 * ratio) / (lengths[0][i].sum() + 200)
        differences = np.abs(np.sqrt(lengths[0][i] * ratio**0.5) - np.sqrt(lengths[1][j] / ratio**0.5))
        deviation = max(
            0.2, (differences.sum() + _PRIOR_WEIGHT * _LENGTH_DEVIATION) / (len(differences) + _PRIOR_WEIGHT)
        )
        if learning and len(i):
            dictionary = _learn_dictionary(words, i, j, folds)
    starts = ends - MOVES[moves]
    source_document, target_document = (document_ids[side][ends[:, side] - 1] for side in range(2))
    related = is_related(moves, odds, np.where(MOVES[moves, 0] > 0, source_document, target_document), _PRIORS)
    groups = []
    for start, end, prob, log_odds, kept in zip(
        starts.tolist(), ends.tolist(), probs.tolist(), odds.tolist(), related.tolist(), strict=True
    ):
        source, target = range(start[0], end[0]), range(start[1], end[1])
        groups += [Group(source, target, prob, log_odds)] if kept else _gaps(source, target)
    return groups


def _gaps(source: range, target: range) -> list[Group]:
    source_gaps = [Group(range(i, i + 1), range(0), 1.0) for i in source]
    return source_gaps + [Group(range(0), range(j, j + 1), 1.0) for j in target]


def _learn_dictionary(words: Words, i: np.ndarray, j: np.ndarray, folds: list[np.ndarray]) -> Dictionary:
    """Each target moves to its source's fold, so that neither is scored with the counts of their own pair."""
    folds[1][j] = folds[0][i]
    chosen = np.linspace(0, len(i) - 1, min(len(i), _MAX_DICTIONARY_PAIRS)).astype(np.int64)
    sentences = np.stack((i[chosen], j[chosen] + len(folds[0])), axis=1).ravel()
    return Dictionary.learn(words.take(sentences), folds[0][i[chosen]])


def _length_model(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`roots` and `root_log_density` of a LatticeSide. Length varies with its square root (Gale and Church 1993)."""
    sums = np.append(0, lengths.cumsum())
    ends = np.arange(len(lengths) + 1)
    sizes = np.arange(MAX_GROUP_SIZE + 1)
    roots = np.sqrt(sums[:, None] - sums[np.maximum(ends[:, None] - sizes, 0)])
    width = np.sqrt((roots[1:, 1].var() * len(lengths) + 5 * 2.5**2) / (len(lengths) + 5))
    differences = (roots - np.sqrt(sizes * lengths.mean())) / width
    return roots, np.log(0.39 / width) - 4.5 * np.log1p(differences**2 / 8)
