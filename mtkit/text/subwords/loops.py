"""The two inner loops: merging pairs, and the Viterbi path through a lattice.

Each takes lines of symbols, every line followed by a GAP at its entry of `ends`. It leaves each piece's symbol
where the piece starts, and MERGED in its other positions. `states` seeds a Lehmer generator for each line.
"""

from collections.abc import Callable
from heapq import heappop, heappush
from typing import Any

import numpy as np

from mtkit.streams.scramble import split_mix
from mtkit.text.subwords.symbols import GAP, MERGED

MODULUS, MULTIPLIER = 2**31 - 1, 48271
_INTERPRETED_SYMBOLS = 30_000  # Python gets through these in about the time that Numba takes to load


class _LazyJit:
    """A function that Python runs until there has been enough work to justify loading Numba."""

    def __init__(self, function: Callable[..., None]) -> None:
        self.function = function
        self.symbols_left = _INTERPRETED_SYMBOLS

    def __call__(self, symbols: np.ndarray, *arguments: Any) -> None:
        if 0 <= self.symbols_left < len(symbols):
            from numba import njit

            self.function = njit(cache=True)(self.function)
        self.symbols_left -= len(symbols)
        self.function(symbols, *arguments)


def line_states(seed: int, first_line: int, count: int) -> np.ndarray:
    """A generator state for each line, mixed from the seed and the line's number."""
    start = np.random.SeedSequence(seed).generate_state(1, np.uint64)
    return (split_mix(np.arange(first_line, first_line + count), start) % (MODULUS - 1) + 1).astype(np.int64)


@_LazyJit
def merge(
    symbols: np.ndarray,
    ends: np.ndarray,
    offsets: np.ndarray,
    rights: np.ndarray,
    ranks: np.ndarray,
    results: np.ndarray,
    dropout: float,
    states: np.ndarray,
    in_rounds: bool,
) -> None:
    """Merge each word's pairs in order of rank; the pair of rank r becomes results[r].

    `in_rounds` is subword-nmt's way: a round merges every occurrence of the best pair, and a pair that was dropped
    can merge in the next. Otherwise it is SentencePiece's: one occurrence at a time, and a dropped pair never merges.
    """
    size = len(symbols)
    before, after, rank_at = np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size, np.int32)
    # Entries are rank << 32 | position. Numba needs the slices to infer the type of an empty list.
    heap, waiting = [0][:0], [0][:0]

    def enqueue(position: int) -> None:
        left, right = symbols[position], symbols[after[position]]
        low, high = offsets[left], offsets[left + 1]
        while low < high:
            middle = (low + high) >> 1
            low, high = (middle + 1, high) if rights[middle] < right else (low, middle)
        rank_at[position] = -1
        if low < offsets[left + 1] and rights[low] == right:
            rank_at[position] = ranks[low]
            waiting.append(ranks[low] << 32 | position)

    start = 0
    for line in range(len(ends)):
        state = states[line]
        while start <= ends[line]:
            end = start
            while symbols[end] != GAP:
                before[end], after[end] = end - 1, end + 1
                enqueue(end)
                end += 1
            chosen = 0  # the rank that this round merges
            while chosen >= 0:
                while waiting:
                    heappush(heap, waiting.pop())
                chosen = -1
                while heap and (chosen < 0 or (in_rounds and heap[0] >> 32 == chosen)):
                    entry = heappop(heap)
                    rank, position = entry >> 32, entry & 0xFFFFFFFF
                    if rank_at[position] != rank:
                        continue
                    state = state * MULTIPLIER % MODULUS
                    if state < dropout * MODULUS:
                        if in_rounds:
                            waiting.append(entry)
                        continue
                    chosen, absorbed = rank, after[position]
                    symbols[position], symbols[absorbed], rank_at[absorbed] = results[rank], MERGED, -1
                    after[position], before[after[absorbed]] = after[absorbed], position
                    enqueue(position)
                    if position > start:
                        enqueue(int(before[position]))
            waiting.clear()
            start = end + 1


@_LazyJit
def best_path(
    symbols: np.ndarray,
    ends: np.ndarray,
    offsets: np.ndarray,
    rights: np.ndarray,
    longer: np.ndarray,
    scores: np.ndarray,
    dropout: float,
    states: np.ndarray,
    margins: np.ndarray,
) -> None:
    """Choose each line's pieces of highest total score, from those that survive dropout.

    The pairs are a trie, from a prefix and a character to the longer prefix; one that is not a piece scores -inf.
    `margins` receives each line's best score minus its second best.
    """
    best, second = np.full(len(symbols), -np.inf), np.full(len(symbols), -np.inf)
    origin = np.empty(len(symbols), np.int32)
    first = 0
    for line in range(len(ends)):
        state, best[first] = states[line], 0.0
        for start in range(first, ends[line]):
            prefix = symbols[start]
            for end in range(start + 1, ends[line] + 1):
                state = state * MULTIPLIER % MODULUS
                if end == start + 1 or state >= dropout * MODULUS:
                    total = best[start] + scores[prefix]
                    second[end] = max(second[end], second[start] + scores[prefix], min(total, best[end]))
                    if total > best[end]:
                        best[end], origin[end] = total, start
                low, high = offsets[prefix], offsets[prefix + 1]
                while low < high:
                    middle = (low + high) >> 1
                    low, high = (middle + 1, high) if rights[middle] < symbols[end] else (low, middle)
                if low == offsets[prefix + 1] or rights[low] != symbols[end]:
                    break
                prefix = longer[low]
        end = ends[line]
        margins[line] = best[end] - second[end]
        while end > first:
            symbols[origin[end] + 1 : end] = MERGED
            end = origin[end]
        first = ends[line] + 1
