"""TER's count of edits: a greedy search for phrase shifts over a beam-limited edit distance.

The search is a heuristic, so its limits and the order in which it breaks ties are part of the
metric. They are Tercom's, as sacreBLEU has them. The compiled functions use plain loops and one
shape of array, since slices and NumPy calls would add seconds to the first run.
"""

import math

import numpy as np
from numba import njit

from mtkit.evaluation.ngrams import Tokens

MAX_SHIFT_LENGTH = 10
MAX_SHIFT_DISTANCE = 50
MAX_SHIFT_CANDIDATES = 1000  # for a sentence, over all rounds
BEAM = 25
INFINITY = 1 << 40

# A table holds the edit distance from i words of the hypothesis to j of the reference, for the j in
# the beam only. Row i is: the first j, one past the last j, then the distances.
LOW, HIGH, CELLS = range(3)


def count_edits(tokens: Tokens, references: int) -> np.ndarray:
    """Edits from each later text to each of the first `references` texts: (systems, references, lines)."""
    ends = tokens.lengths.cumsum().reshape(tokens.lengths.shape)
    texts = [
        [tokens.ids[start:end] for start, end in zip(*bounds, strict=True)]
        for bounds in zip((ends - tokens.lengths).tolist(), ends.tolist(), strict=True)
    ]
    return np.array([[list(map(_edits, hyps, refs)) for refs in texts[:references]] for hyps in texts[references:]])


def _edits(hyp: np.ndarray, ref: np.ndarray) -> int:
    n, m = len(hyp), len(ref)
    if not n or not m:
        return n + m
    slope = m / n
    beam = math.ceil(slope / 2 + BEAM) if slope / 2 > BEAM else BEAM
    table, trial_table = np.empty((2, n + 1, CELLS + min(3 * beam, m + 1)), np.int64)
    return _search(hyp.copy(), ref, beam, table, trial_table, np.empty((4, max(n, m) + 1), np.int64))


@njit(cache=True)
def _search(
    hyp: np.ndarray, ref: np.ndarray, beam: int, table: np.ndarray, trial_table: np.ndarray, scratch: np.ndarray
) -> int:
    """Apply the best shift to `hyp` while it lowers the distance; return shifts plus distance."""
    n, m = len(hyp), len(ref)
    shifted, alignment, hyp_errors, ref_errors = scratch[0], scratch[1], scratch[2], scratch[3]
    for i in range(n + 1):
        diagonal = int(i * (m / n))
        table[i, LOW] = trial_table[i, LOW] = max(0, diagonal - beam)
        table[i, HIGH] = trial_table[i, HIGH] = min(m + 1, diagonal + beam if i else 3 * beam)
    for j in range(table[0, HIGH]):
        table[0, CELLS + j] = j

    shifts = candidates = 0
    while True:
        distance = _distance(hyp, ref, table, table, np.int64(0))  # a plain 0 compiles a copy
        _align(hyp, ref, table, alignment, hyp_errors, ref_errors)
        gain = best_length = best_start = best_target = 0
        for start in range(n):
            for match in range(max(0, start - MAX_SHIFT_DISTANCE), min(m, start + MAX_SHIFT_DISTANCE + 1)):
                hyp_wrong = ref_wrong = 0
                for last in range(min(MAX_SHIFT_LENGTH, min(n - start, m - match))):
                    if hyp[start + last] != ref[match + last]:
                        break
                    hyp_wrong += hyp_errors[start + last]
                    ref_wrong += ref_errors[match + last]
                    if not hyp_wrong or not ref_wrong or start <= alignment[match] <= start + last:
                        continue
                    length, tried = last + 1, -1
                    for neighbour in range(match - 1, match + length):
                        target = alignment[neighbour] + 1 if neighbour >= 0 else 0
                        if target == tried:
                            continue
                        tried = target
                        candidates += 1
                        _shift(hyp, start, length, target, shifted)
                        saved = distance - _distance(shifted, ref, table, trial_table, min(start, target))
                        if (saved, length, -start, -target) > (gain, best_length, -best_start, -best_target):
                            gain, best_length, best_start, best_target = saved, length, start, target
                    if candidates >= MAX_SHIFT_CANDIDATES:
                        return shifts + distance
        if gain <= 0:
            return shifts + distance
        _shift(hyp, best_start, best_length, best_target, shifted)
        for i in range(n):
            hyp[i] = shifted[i]
        shifts += 1


@njit(cache=True)
def _distance(hyp: np.ndarray, ref: np.ndarray, known: np.ndarray, table: np.ndarray, same: int | np.int64) -> int:
    """Fill `table` and return the distance. `known` is the table of a text with the `same` first words."""
    for column in range(table.shape[1]):
        table[same, column] = known[same, column]
    cost = 0
    for i in range(same + 1, len(table)):
        low, above_low, above_high = table[i, LOW], table[i - 1, LOW], table[i - 1, HIGH]
        corner = table[i - 1, CELLS + low - 1 - above_low] if above_low < low <= above_high else INFINITY
        cost = INFINITY
        for j in range(low, table[i, HIGH]):
            above = table[i - 1, CELLS + j - above_low] if j < above_high else INFINITY
            cost = min(cost + 1, min(above + 1, corner + (hyp[i - 1] != ref[j - 1])))
            table[i, CELLS + j - low] = cost
            corner = above
    return cost


@njit(cache=True)
def _align(
    hyp: np.ndarray,
    ref: np.ndarray,
    table: np.ndarray,
    alignment: np.ndarray,
    hyp_errors: np.ndarray,
    ref_errors: np.ndarray,
) -> None:
    """Walk back along the best path: which words are wrong, and where each reference word falls in `hyp`."""
    i, j = len(hyp), len(ref)
    while i > 0 or j > 0:
        cost = table[i, CELLS + j - table[i, LOW]]
        low, high = (table[i - 1, LOW], table[i - 1, HIGH]) if i else (0, 0)
        differ = hyp[i - 1] != ref[j - 1]
        if low < j <= high and table[i - 1, CELLS + j - 1 - low] + differ == cost:
            i, j = i - 1, j - 1
            hyp_errors[i] = ref_errors[j] = differ
            alignment[j] = i
        elif low <= j < high and table[i - 1, CELLS + j - low] + 1 == cost:
            i -= 1
            hyp_errors[i] = 1
        else:
            j -= 1
            ref_errors[j] = 1
            alignment[j] = i - 1


@njit(cache=True)
def _shift(words: np.ndarray, start: int, length: int, target: int, shifted: np.ndarray) -> None:
    """Write `words` with one phrase moved to stand before the word at `target`."""
    position = target - length if target > start + length else min(target, len(words) - length)
    for i in range(len(words)):
        if position <= i < position + length:
            shifted[i] = words[start + i - position]
        else:
            unmoved = i if i < position else i - length  # position among the words that stay
            shifted[i] = words[unmoved if unmoved < start else unmoved + length]
