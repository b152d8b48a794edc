"""The order in which pairs are seen: shuffled, batched by length, and resumable, in bounded memory."""

import math
from collections.abc import Iterator
from itertools import count

import numpy as np

from mtkit.models.networks.shapes import padded
from mtkit.training.dataset import EncodedCorpus

WINDOW = 1 << 18  # pairs that are sorted by length together

Position = tuple[int, int]  # windows finished, over all epochs; batches finished in the next one


def batches(
    corpus: EncodedCorpus, tokens: int, seed: int, start: Position = (0, 0)
) -> Iterator[tuple[np.ndarray, Position]]:
    """Endlessly yield the pair numbers of a batch, and the position from which to go on after it."""
    windows = math.ceil(len(corpus) / WINDOW)
    first, skip = start
    for number in count(first):
        epoch, window = divmod(number, windows)
        pairs = _window(len(corpus), window, windows, np.random.default_rng([seed, 0, epoch]))
        plan = _cut(corpus, pairs, tokens, np.random.default_rng([seed, 1, number]))
        for index in range(skip, len(plan)):
            yield plan[index], (number, index + 1)
        skip = 0


def _window(size: int, window: int, windows: int, random: np.random.Generator) -> np.ndarray:
    """One share of an epoch. A stride coprime to the size visits each pair once and needs no table."""
    stride, offset = (int(number) for number in random.integers(size, size=2))
    while math.gcd(stride, size) != 1:
        stride += 1
    places = np.arange(size * window // windows, size * (window + 1) // windows)
    return (places * stride + offset) % size


def _cut(corpus: EncodedCorpus, pairs: np.ndarray, tokens: int, random: np.random.Generator) -> list[np.ndarray]:
    """Batches of like length, each of at most `tokens` a side with padding, in random order."""
    pairs = random.permutation(pairs)
    lengths = padded(corpus.lengths(pairs).max(axis=1) + 1)
    order = np.argsort(-lengths, kind="stable")
    plan, start = [], 0
    while start < len(order):
        end = start + max(1, tokens // lengths[order[start]])
        plan.append(pairs[order[start:end]])
        start = end
    return [plan[index] for index in random.permutation(len(plan))]
