"""Scorers that run a neural model on batches of pairs.

The shape of a batch changes the last digits of its results. So the input is cut into windows at fixed line numbers,
and neither the size of the blocks nor the number of workers changes a score.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from itertools import islice, tee
from typing import NamedTuple

import numpy as np

from mtkit.filters.pairs.copies import is_copy
from mtkit.filters.pairs.noise import Pair
from mtkit.filters.pairs.ranking import WINDOW
from mtkit.filters.pairs.steps import PrecomputedScores
from mtkit.streams import Block


class WindowScores(NamedTuple):
    scores: np.ndarray
    copies: np.ndarray  # a mask of the pairs that score 0 because they are untranslated
    rescored: int = 0  # the number of pairs that the second stage of a cascade scored


class WindowScorer(ABC):
    name: str
    threshold: float
    is_cascade = False

    @abstractmethod
    def score_window(self, window: Block, first: bool) -> WindowScores:
        """From 0 to 1, for each record. `first` marks the first window of an input."""

    def score_all(self, blocks: Iterable[Block], workers: int | None) -> PrecomputedScores:
        """`workers` is not used: the models were given their number of threads when they were opened."""
        return self._precomputed(_joined(list(self._windows(blocks))))

    def score_blocks(self, blocks: Iterable[Block]) -> Iterator[tuple[Block, PrecomputedScores]]:
        """Each block with its scores, reading at most a window ahead. The count of rescored pairs is a running one."""
        blocks, ahead = tee(blocks)
        windows, pending = self._windows(ahead), _joined([])
        for block in blocks:
            while len(pending.scores) < len(block):
                pending = _joined([pending, next(windows)])
            yield block, self._precomputed(pending)._replace(first_line=block.first_line)
            pending = pending._replace(scores=pending.scores[len(block) :], copies=pending.copies[len(block) :])

    def _windows(self, blocks: Iterable[Block]) -> Iterator[WindowScores]:
        pairs = (pair for block in blocks for pair in pairs_of(block))
        first = True
        while window := list(islice(pairs, WINDOW)):
            yield self.score_window(block_of(window), first)
            first = False

    def _precomputed(self, found: WindowScores) -> PrecomputedScores:
        rescored = found.rescored if self.is_cascade else None
        return PrecomputedScores(self.name, found.scores, self.threshold, {"copy": found.copies}, rescored=rescored)


class SimilarityScorer(WindowScorer):
    """A neural model would give an untranslated copy the highest score of all, so a copy scores 0."""

    @abstractmethod
    def similarities(self, pairs: list[Pair]) -> np.ndarray:
        """From 0 to 1, for each pair."""

    def score_window(self, window: Block, first: bool) -> WindowScores:
        pairs, copies = pairs_of(window), is_copy(window)
        wanted = [index for index, pair in enumerate(pairs) if not copies[index] and all(map(str.strip, pair))]
        scores = np.zeros(len(pairs))
        if wanted:
            scores[wanted] = self.similarities([pairs[index] for index in wanted])
        return WindowScores(scores, copies)


def pairs_of(block: Block) -> list[Pair]:
    return list(zip(block.texts(0), block.texts(1), strict=True))


def block_of(pairs: Iterable[Pair]) -> Block:
    return Block("".join(f"{source}\t{target}\n" for source, target in pairs).encode(), 2)


def _joined(parts: list[WindowScores]) -> WindowScores:
    scores, copies, rescored = zip(WindowScores(np.zeros(0), np.zeros(0, bool)), *parts, strict=True)
    return WindowScores(np.concatenate(scores), np.concatenate(copies), sum(rescored))
