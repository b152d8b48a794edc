"""The order in which pairs are seen: shuffled, batched by length, and resumable, in bounded memory."""

import math
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from itertools import count
from typing import NamedTuple

import numpy as np

from mtkit.models.networks.shapes import padded
from mtkit.streams import ordered_map
from mtkit.training.dataset import EncodedCorpus

WINDOW = 1 << 18  # pairs that are sorted by length together
# An augmented window is rewritten all at once, so it is smaller: enough for some hundreds of batches.
AUGMENTED_PAIRS_PER_TOKEN, MAX_AUGMENTED_WINDOW = 8, 1 << 16

Position = tuple[int, int]  # windows finished, over all epochs; batches finished in the next one
Augment = Callable[[np.ndarray, Sequence[int]], EncodedCorpus]  # from pair indices and a seed


class Batch(NamedTuple):
    corpus: EncodedCorpus
    pairs: np.ndarray  # indices into that corpus
    position: Position  # from which to resume after this batch


def batches(
    corpus: EncodedCorpus,
    tokens: int,
    seed: int,
    start: Position = (0, 0),
    augment: Augment | None = None,
    workers: int = 1,
) -> Generator[Batch, None, None]:
    """An endless stream of batches. Pairs are augmented before they are sorted by length, so padding does not grow.

    With several `workers`, the next windows are augmented while training continues.
    """
    size = min(AUGMENTED_PAIRS_PER_TOKEN * tokens, MAX_AUGMENTED_WINDOW) if augment else WINDOW
    windows = math.ceil(len(corpus) / size)

    def read_window(number: int) -> tuple[EncodedCorpus | None, np.ndarray]:
        epoch, window = divmod(number, windows)
        pairs = _window(len(corpus), window, windows, np.random.default_rng([seed, 0, epoch]))
        if augment:
            return augment(pairs, [seed, 7, number]), np.arange(len(pairs))
        return None, pairs

    first, skip = start
    with closing(ordered_map(read_window, count(first), workers if augment else 1)) as results:
        for number, (augmented, pairs) in results:
            own = corpus if augmented is None else augmented
            plan = _batch_by_length(own, pairs, tokens, np.random.default_rng([seed, 1, number]))
            for index in range(skip, len(plan)):
                yield Batch(own, plan[index], (number, index + 1))
            skip = 0


def _window(size: int, window: int, windows: int, random: np.random.Generator) -> np.ndarray:
    """One share of an epoch. A stride coprime to the size visits each pair once and needs no table."""
    stride, offset = (int(number) for number in random.integers(size, size=2))
    while math.gcd(stride, size) != 1:
        stride += 1
    indices = np.arange(size * window // windows, size * (window + 1) // windows)
    return (indices * stride + offset) % size


def _batch_by_length(
    corpus: EncodedCorpus, pairs: np.ndarray, tokens: int, random: np.random.Generator
) -> list[np.ndarray]:
    """Batches of similar length, each of at most `tokens` a side with padding, in random order."""
    pairs = random.permutation(pairs)
    lengths = padded(corpus.lengths(pairs).max(axis=1) + 1)
    order = np.argsort(-lengths, kind="stable")
    plan, start = [], 0
    while start < len(order):
        end = start + max(1, tokens // lengths[order[start]])
        plan.append(pairs[order[start:end]])
        start = end
    return [plan[index] for index in random.permutation(len(plan))]
