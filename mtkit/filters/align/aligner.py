"""Align sentences by length and shared words; learn a dictionary from the surest pairs; align again."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mtkit.filters.align.band import anchors, band_around
from mtkit.filters.align.evidence import GROUP, Texts, explain
from mtkit.filters.align.lattice import MOVES, Half, best_path
from mtkit.filters.align.relatedness import is_related
from mtkit.filters.pairs.dictionary import Dictionary, folds_of
from mtkit.filters.pairs.words import Words, totals, words_of

_ROUNDS = 4
_PRIORS = np.array([0.86, 0.02, 0.02, 0.045, 0.045, 0.004, 0.003, 0.003])  # of MOVES, until the documents show theirs
_SPREAD = 0.6  # between the roots of the lengths of a sentence and its translation, likewise
_DOUBT = 20  # the steps that those two guesses are worth
_LESSONS = 15_000  # pairs for the dictionary, at most
_NODES = 100_000  # that may be searched, whatever the anchors say


class Group(NamedTuple):
    """Sentences, numbered through all documents, that translate each other. One side is empty for a gap."""

    source: range
    target: range
    confidence: float
    evidence: float = 0.0  # the log odds, by their words and lengths alone, that they are a translation


def align_sentences(
    documents: Sequence[tuple[Sequence[str], Sequence[str]]],
    dictionary: Dictionary | None = None,
    progress: Callable[[int, int], None] = lambda done, rounds: None,
) -> list[Group]:
    """Groups in order, that cover every sentence once. Text that is no translation of the other side gives only gaps.

    All pairs of documents share the dictionary that is learnt.
    """
    sizes = np.array([(0, 0), *((len(source), len(target)) for source, target in documents)])
    corners = sizes.cumsum(0)
    n, m = corners[-1].tolist()
    if not n or not m:
        return _gaps(range(n), range(m))
    words = words_of([sentence for side in range(2) for document in documents for sentence in document[side]])
    owners = tuple(np.repeat(np.arange(len(sizes)), sizes[:, side]) for side in range(2))
    texts, lengths = Texts(words, n), np.split(totals(words, words.sizes) + 1, [n])
    # Either of the first two may mislead: a part may be missing, or sentences may be cut differently.
    ratio = np.median([lengths[1].sum() / lengths[0].sum(), lengths[1].mean() / lengths[0].mean(), 1])
    priors, spread, learning = _PRIORS, _SPREAD, dictionary is None
    folds = np.split(folds_of(words, 1), [n])
    rounds = _ROUNDS if learning else 2
    for number in range(1, rounds + 1):
        progress(number - 1, rounds)
        points = anchors(texts.translated(dictionary), texts.sides[1], owners)
        band = band_around(
            points, corners, margin=max(3, _NODES // (n + m) // 2), reach=max(15, 10 * _NODES // (n + m))
        )
        halves, answers = [], texts.answers(dictionary)
        for side, view in enumerate((band, band.transposed())):
            evidence = explain(texts.sides[side], texts.sides[1 - side], folds[side], answers[side], view)
            halves.append(Half(view, evidence, *_roots(lengths[side] * ratio ** (0.5 - side)), owners[side]))
        moves, ends, chances, odds = best_path(halves[0], halves[1], priors, spread)
        if number == rounds:
            break
        priors = (np.bincount(moves, minlength=len(MOVES)) + _DOUBT * _PRIORS) / (len(moves) + _DOUBT)
        i, j = ends[(moves == 0) & (chances > 0.5)].T - 1
        ratio = (lengths[1][j].sum() + 200 * ratio) / (lengths[0][i].sum() + 200)
        gaps = np.abs(np.sqrt(lengths[0][i] * ratio**0.5) - np.sqrt(lengths[1][j] / ratio**0.5))
        spread = max(0.2, (gaps.sum() + _DOUBT * _SPREAD) / (len(gaps) + _DOUBT))
        if learning and len(i):
            dictionary = _learn(words, i, j, folds)
    starts = ends - MOVES[moves]
    source_owner, target_owner = (owners[side][ends[:, side] - 1] for side in range(2))
    related = is_related(moves, odds, np.where(MOVES[moves, 0] > 0, source_owner, target_owner), _PRIORS)
    groups = []
    for start, end, chance, log_odds, kept in zip(
        starts.tolist(), ends.tolist(), chances.tolist(), odds.tolist(), related.tolist(), strict=True
    ):
        source, target = range(start[0], end[0]), range(start[1], end[1])
        groups += [Group(source, target, chance, log_odds)] if kept else _gaps(source, target)
    return groups


def _gaps(source: range, target: range) -> list[Group]:
    source_gaps = [Group(range(i, i + 1), range(0), 1.0) for i in source]
    return source_gaps + [Group(range(0), range(j, j + 1), 1.0) for j in target]


def _learn(words: Words, i: np.ndarray, j: np.ndarray, folds: list[np.ndarray]) -> Dictionary:
    """Each target joins its source's fold, so that neither is next judged on what this pair taught."""
    folds[1][j] = folds[0][i]
    chosen = np.linspace(0, len(i) - 1, min(len(i), _LESSONS)).astype(np.int64)
    sentences = np.stack((i[chosen], j[chosen] + len(folds[0])), axis=1).ravel()
    return Dictionary.learn(words.take(sentences), folds[0][i[chosen]])


def _roots(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """See Half. Roots, because a translation's length varies by the root of the original's (Gale and Church 1993)."""
    sums, ends, sizes = np.append(0, lengths.cumsum()), np.arange(len(lengths) + 1), np.arange(GROUP + 1)
    roots = np.sqrt(sums[:, None] - sums[np.maximum(ends[:, None] - sizes, 0)])
    width = np.sqrt((roots[1:, 1].var() * len(lengths) + 5 * 2.5**2) / (len(lengths) + 5))
    gaps = (roots - np.sqrt(sizes * lengths.mean())) / width
    return roots, np.log(0.39 / width) - 4.5 * np.log1p(gaps**2 / 8)
