"""Align the words of a training corpus with the best model that its size allows."""

from collections.abc import Iterable

import numpy as np

from mtkit.lexicon.alignment import RaggedIds
from mtkit.smt import hmm
from mtkit.smt.symmetrization import WordAlignment

# The HMM is ten times slower than IBM model 2, and gains less on a larger corpus.
MAX_CELLS = 50_000_000
CELLS_PER_SECOND = 1_500_000  # a cautious estimate
MIN_POSTERIOR = 0.4
# An HMM is trained on each of these parts of the words, so that inflected forms share their counts.
WORD_PARTS = slice(None), slice(None, 4), slice(-4, None)


def align(
    source: RaggedIds, target: RaggedIds, vocabulary: Iterable[str], seconds: float | None = None
) -> WordAlignment:
    """Both sides have ids of `vocabulary`. The HMM is used only if it should take less than `seconds`."""
    model2 = WordAlignment.learn(source, target)
    if hmm.cell_counts(source, target).sum() > min(MAX_CELLS, CELLS_PER_SECOND * (seconds or np.inf)):
        return model2
    return _completed(_hmm_alignment(source, target, vocabulary), model2)


def _hmm_alignment(source: RaggedIds, target: RaggedIds, vocabulary: Iterable[str]) -> WordAlignment:
    words = [word.lower() for word in vocabulary]
    total = np.float32(0)
    for part in WORD_PARTS:
        ids: dict[str, int] = {}
        new_ids = np.array([ids.setdefault(word[part], len(ids)) for word in words], np.int32)
        total += hmm.link_posteriors(*(RaggedIds(new_ids[one.ids], one.bounds, len(ids)) for one in (source, target)))
    cells = np.flatnonzero(total > MIN_POSTERIOR * len(WORD_PARTS))
    return WordAlignment(*(positions.astype(np.int32) for positions in hmm.cell_positions(source, target, cells)))


def _completed(links: WordAlignment, other: WordAlignment) -> WordAlignment:
    """Add the other links between two unaligned words. The HMMs miss some words that always change places."""
    is_new = ~np.isin(other.sources, links.sources) & ~np.isin(other.targets, links.targets)
    sources, targets = np.append(links.sources, other.sources[is_new]), np.append(links.targets, other.targets[is_new])
    order = np.lexsort((targets, sources))
    return WordAlignment(sources[order], targets[order])
