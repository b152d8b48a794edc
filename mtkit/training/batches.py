"""The order in which pairs are seen: shuffled, batched, and resumable, in bounded memory."""

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from itertools import chain, count
from typing import NamedTuple, TypeVar, cast

import numpy as np

from mtkit.models.networks.shapes import RowShape, padded
from mtkit.streams.workers import in_workers
from mtkit.training.dataset import EncodedCorpus

WINDOW = 1 << 18  # pairs that are sorted by length together
# An augmented window is rewritten all at once, so it is smaller: enough for some hundreds of batches.
AUGMENTED_PAIRS_PER_TOKEN, MAX_AUGMENTED_WINDOW = 8, 1 << 16

Position = tuple[int, int]  # windows finished, over all epochs; batches finished in the next one
Augment = Callable[[np.ndarray, Sequence[int]], EncodedCorpus]  # from pair indices and a seed
Window = TypeVar("Window")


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
    row_shape: RowShape | None = None,
) -> Generator[Batch, None, None]:
    """An endless stream of batches. Pairs are augmented before they are sorted by length, so padding does not grow.

    With several `workers`, the next windows are prepared while training continues. With `row_shape`, each batch fills
    those rows instead.
    """
    size = min(AUGMENTED_PAIRS_PER_TOKEN * tokens, MAX_AUGMENTED_WINDOW) if augment else WINDOW
    windows = math.ceil(len(corpus) / size)

    def plan_window(number: int) -> tuple[EncodedCorpus | None, list[np.ndarray]]:
        epoch, window = divmod(number, windows)
        pairs = _window(len(corpus), window, windows, np.random.default_rng([seed, 0, epoch]))
        augmented = augment(pairs, [seed, 7, number]) if augment else None
        if augmented is not None:
            pairs = np.arange(len(pairs))
        random = np.random.default_rng([seed, 1, number])
        pairs = random.permutation(pairs)
        lengths = (corpus if augmented is None else augmented).lengths(pairs)
        if row_shape:
            from mtkit.training.row_planning import plan_rows

            plan = plan_rows(lengths, row_shape)
        else:
            plan = _plan_by_length(lengths, tokens)
        return augmented, [pairs[plan[index]] for index in random.permutation(len(plan))]

    first, skip = start
    with closing(_prefetched(plan_window, first, workers if augment or row_shape else 1)) as results:
        for number, (augmented, plan) in results:
            for index in range(skip, len(plan)):
                yield Batch(corpus if augmented is None else augmented, plan[index], (number, index + 1))
            skip = 0


def _prefetched(make: Callable[[int], Window], first: int, workers: int) -> Generator[tuple[int, Window], None, None]:
    """Each window from `first` on, with its number. Workers make the later ones while the first is trained on."""
    if workers == 1:
        yield from ((number, make(number)) for number in count(first))
        return
    window = make(first)  # here, so that the forked workers inherit the lexicon and the compiled loops
    numbers = chain([-1], count(first + 1))  # the result for -1 comes at once, and only starts the workers
    with closing(in_workers(lambda number: None if number < 0 else make(number), numbers, workers)) as results:
        next(results)
        yield first, window
        yield from cast(Iterator[tuple[int, Window]], results)


def _window(size: int, window: int, windows: int, random: np.random.Generator) -> np.ndarray:
    """One share of an epoch. A stride coprime to the size visits each pair once and needs no table."""
    stride, offset = (int(number) for number in random.integers(size, size=2))
    while math.gcd(stride, size) != 1:
        stride += 1
    indices = np.arange(size * window // windows, size * (window + 1) // windows)
    return (indices * stride + offset) % size


def _plan_by_length(lengths: np.ndarray, tokens: int) -> list[np.ndarray]:
    """Batches of indices into the (B, 2) lengths, each of similar length and at most `tokens` a side with padding."""
    longest = padded(lengths.max(axis=1) + 1)
    order = np.argsort(-longest, kind="stable")
    plan, start = [], 0
    while start < len(order):
        end = start + max(1, tokens // longest[order[start]])
        plan.append(order[start:end])
        start = end
    return plan
