"""How much better a domain's language model predicts a record than the pool's does."""

from collections.abc import Mapping

import numpy as np

from mtkit.filters.domain.vocabulary import Vocabulary
from mtkit.filters.measure import Measures
from mtkit.filters.sample import ranks
from mtkit.lexicon.ngrams import NGrams
from mtkit.streams import Block

ORDER = 2
# The domain's model is mixed with the pool's, so that a word which its small sample lacks counts little against a line.
OWN_SHARE = 0.7
DAMPING = 10  # words of no evidence added to each line, or the luck of very short ones would lead


class Scorer:
    """The cross-entropy difference in nats a word, summed over the sides in use. Lower is more like the domain.

    A record with no letter on such a side scores infinity.
    """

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
        scores = np.sum([models.scores(block, side, sampled) for side, models in self._sides.items()], axis=0)
        measures = Measures(block)
        scores[(measures.by_record(measures.letters)[:, list(self._sides)] == 0).any(axis=1)] = np.inf
        return scores


class _Models:
    def __init__(self, domain: Block, own: int, halves: list[Block], side: int) -> None:
        self._vocabulary = vocabulary = Vocabulary()
        texts = [vocabulary.read(domain, own), *(vocabulary.read(half, side) for half in halves)]
        vocabulary.closed = True
        self._domain, *self._general = (NGrams.learn(text._replace(size=len(vocabulary)), ORDER) for text in texts)

    def scores(self, block: Block, side: int, sampled: np.ndarray) -> np.ndarray:
        text = self._vocabulary.read(block, side)
        scores = np.empty(len(block), np.float32)
        for general, rows, part in zip(
            self._general, (np.arange(len(block)), sampled), (text, text.take(sampled)), strict=True
        ):
            if lengths := len(part.bounds) - 1:
                gains = np.log(OWN_SHARE * self._domain.chances(part) / general.chances(part) + (1 - OWN_SHARE))
                totals = np.add.reduceat(gains, part.bounds[:-1] + np.arange(lengths))
                scores[rows] = -totals / (np.diff(part.bounds) + 1 + DAMPING)
        return scores


def coverage(domain: Block, sample: Block) -> np.ndarray:
    """For each side of the domain and each of the pool, the share of the former's words that the latter has too."""
    vocabulary = Vocabulary()
    heads = (Block(b"".join(block.lines()[:5000]), block.columns) for block in (domain, sample))
    own, pool = ([vocabulary.read(head, side).ids for side in range(head.sides)] for head in heads)
    return np.array([[np.isin(words, known).sum() / max(1, len(words)) for known in pool] for words in own])
