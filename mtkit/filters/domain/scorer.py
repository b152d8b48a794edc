"""The cross-entropy difference between an in-domain and a general language model."""

from collections.abc import Mapping

import numpy as np

from mtkit.filters.domain.vocabulary import Vocabulary
from mtkit.filters.measure import Measures
from mtkit.filters.sample import ranks
from mtkit.lexicon.ngrams import NGrams
from mtkit.streams import Block

ORDER = 2
# The in-domain model is interpolated with the general one, so that a word missing from its sample costs little.
DOMAIN_WEIGHT = 0.7
LENGTH_SMOOTHING = 10  # words added to each line's length, or very short lines would rank first by accident


class DomainScorer:
    """The cross-entropy difference in nats per word, summed over the scored sides. Lower is closer to the domain.

    A record with no letter on a scored side gets infinity.
    """

    def __init__(self, domain: Block, sample: Block, sides: Mapping[int, int], seed: int) -> None:
        """`sample` is from the pool, in order of rank. `sides` maps each scored pool column to a domain column."""
        self._seed = seed
        lines = sample.lines()
        middle = (len(lines) + 1) // 2
        # A model overrates its own training lines, so the first half is scored by a model of the second.
        halves = [Block(b"".join(half), sample.columns) for half in (lines[:middle], lines[middle:])]
        self._last_rank = ranks(halves[0], seed).max()
        self._sides = {side: _LanguageModels(domain, domain_side, halves, side) for side, domain_side in sides.items()}

    def __call__(self, block: Block) -> np.ndarray:
        sampled = np.flatnonzero(ranks(block, self._seed) <= self._last_rank)
        scores = np.sum([models.scores(block, side, sampled) for side, models in self._sides.items()], axis=0)
        measures = Measures(block)
        scores[(measures.by_record(measures.letters)[:, list(self._sides)] == 0).any(axis=1)] = np.inf
        return scores


class _LanguageModels:
    def __init__(self, domain: Block, domain_side: int, halves: list[Block], side: int) -> None:
        self._vocabulary = vocabulary = Vocabulary()
        texts = [vocabulary.read(domain, domain_side), *(vocabulary.read(half, side) for half in halves)]
        vocabulary.closed = True
        self._domain, *self._general = (NGrams.learn(text._replace(size=len(vocabulary)), ORDER) for text in texts)

    def scores(self, block: Block, side: int, sampled: np.ndarray) -> np.ndarray:
        text = self._vocabulary.read(block, side)
        scores = np.empty(len(block), np.float32)
        for general, rows, part in zip(
            self._general, (np.arange(len(block)), sampled), (text, text.take(sampled)), strict=True
        ):
            if line_count := len(part.bounds) - 1:
                log_ratios = np.log(
                    DOMAIN_WEIGHT * self._domain.probs(part) / general.probs(part) + (1 - DOMAIN_WEIGHT)
                )
                totals = np.add.reduceat(log_ratios, part.bounds[:-1] + np.arange(line_count))
                scores[rows] = -totals / (np.diff(part.bounds) + 1 + LENGTH_SMOOTHING)
        return scores


def coverage(domain: Block, sample: Block) -> np.ndarray:
    """For each domain side and each pool side: the fraction of the domain's tokens that also occur in the pool."""
    vocabulary = Vocabulary()
    heads = (Block(b"".join(block.lines()[:5000]), block.columns) for block in (domain, sample))
    domain_ids, pool = ([vocabulary.read(head, side).ids for side in range(head.sides)] for head in heads)
    return np.array([[np.isin(words, known).sum() / max(1, len(words)) for known in pool] for words in domain_ids])
