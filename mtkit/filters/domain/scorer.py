"""How much better a domain's language model predicts a record than the pool's does."""

from collections.abc import Mapping

import numpy as np

from mtkit.filters.domain.vocabulary import Vocabulary
from mtkit.filters.sample import ranks
from mtkit.lexicon.ngrams import NGrams
from mtkit.streams import Block

ORDER = 2
# The domain's model is mixed with the pool's, so that a word which its small sample lacks counts little against a line.
OWN_SHARE = 0.7
DAMPING = 10  # words of no evidence added to each line, or the luck of very short ones would lead


class Scorer:
    """The cross-entropy difference in nats a word, summed over the sides in use. Lower is more like the domain."""

    def __init__(self, domain: Block, sample: Block, sides: Mapping[int, int], seed: int) -> None:
        """`sample` is the pool's, in order of rank. `sides` maps each column in use to the domain's."""
        lines, self._seed = sample.lines(), seed
        middle = (len(lines) + 1) // 2
        # A model flatters the lines that it learnt from, so those of the first half are scored by the second's.
        halves = [Block(b"".join(half), sample.columns) for half in (lines[:middle], lines[middle:])]
        self._last_rank = ranks(halves[0], seed).max()
        self._sides = {side: _Models(domain, own, halves, side) for side, own in sides.items()}

    def __call__(self, block: Block) -> np.ndarray:
        sampled = np.flatnonzero(ranks(block, self._seed) <= self._last_rank)
        return np.sum([models.scores(block, side, sampled) for side, models in self._sides.items()], axis=0)


class _Models:
    def __init__(self, domain: Block, own: int, halves: list[Block], side: int) -> None:
        self._vocabulary = vocabulary = Vocabulary()
        texts = [vocabulary.read(domain, own), *(vocabulary.read(half, side) for half in halves)]
        vocabulary.closed = True
        self._domain, *self._general = (NGrams.learn(text._replace(size=len(vocabulary)), ORDER) for text in texts)

    def scores(self, block: Block, side: int, sampled: np.ndarray) -> np.ndarray:
        text = self._vocabulary.read(block, side)
        scores = np.empty(len(block), np.float32)
        for general, rows, part in zip(self._general, (slice(None), sampled), (text, text.take(sampled)), strict=True):
            if lengths := len(part.bounds) - 1:
                gains = np.log(OWN_SHARE * self._domain.chances(part) / general.chances(part) + (1 - OWN_SHARE))
                totals = np.add.reduceat(gains, part.bounds[:-1] + np.arange(lengths))
                scores[rows] = -totals / (np.diff(part.bounds) + 1 + DAMPING)
        return scores


def likest_side(domain: Block, sample: Block) -> int:
    """The column of the pool that is in the language of a one-column domain: the one that has more of its words."""
    vocabulary = Vocabulary()
    own, *sides = vocabulary.read(domain, 0), vocabulary.read(sample, 0), vocabulary.read(sample, 1)
    counts = [np.bincount(text.ids, minlength=len(vocabulary)) / max(1, len(text.ids)) for text in (own, *sides)]
    return int(np.argmax([np.minimum(counts[0], side).sum() for side in counts[1:]]))
