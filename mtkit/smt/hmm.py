"""The HMM alignment model (Vogel et al. 1996), with both directions trained by agreement (Liang et al. 2006).

A link counts only as far as both directions give it a high posterior probability. So a rare word does not attract all
its neighbours, which is the main fault of other models on a small corpus.

A cell is one source position and one target position of a sentence pair. Time and memory grow with the cells.
"""

import numpy as np
from numba import njit

from mtkit.lexicon.alignment import MAX_SENTENCE_LENGTH, RaggedIds

MODEL1_ITERATIONS, HMM_ITERATIONS = 3, 3
NULL_PROB = 0.15
MAX_JUMP = 12  # longer jumps share one parameter
SAME_WORD_COUNT = 1.0  # a pseudo-count for a word and its copy, as names and numbers are too rare to be learnt
_MIN_PROB = 1e-9


def cell_counts(source: RaggedIds, target: RaggedIds) -> np.ndarray:
    """For each sentence pair. One that is too long has none, and is left unaligned."""
    return source.lengths * target.lengths * (np.maximum(source.lengths, target.lengths) <= MAX_SENTENCE_LENGTH)


def cell_positions(source: RaggedIds, target: RaggedIds, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positions of some cells in `source.ids` and in `target.ids`."""
    starts = _cell_starts(source, target)
    rows = starts.searchsorted(cells, "right") - 1
    in_source, in_target = np.divmod(cells - starts[rows], target.lengths[rows])
    return source.bounds[rows] + in_source, target.bounds[rows] + in_target


def link_posteriors(source: RaggedIds, target: RaggedIds) -> np.ndarray:
    """For each cell, the mean of the two directions' probabilities of a link. The sides share one vocabulary."""
    source.check()
    target.check()
    starts = _cell_starts(source, target)
    sides = tuple((side.ids.astype(np.int32), side.bounds.astype(np.int64)) for side in (source, target))
    size = max(source.size, target.size)
    rows = np.repeat(np.arange(len(source.lengths)), source.lengths)
    pair_of_cell, pairs = _word_pairs(sides, starts, source.ids.argsort(kind="stable"), rows, size)
    is_copy = pairs[:, 0] == pairs[:, 1]
    # Index 0 is for p(source | target), and 1 for p(target | source).
    probs = np.repeat(1 + 4 * is_copy[:, None], 2, axis=1).astype(np.float32)
    null_probs = np.ones((2, size), np.float32)
    jump_probs = np.tile(np.exp(-0.5 * abs(np.arange(-MAX_JUMP, MAX_JUMP + 1) - 1)), (2, 1)).astype(np.float32)
    posteriors = np.empty(len(pair_of_cell), np.float32)
    for iteration in range(MODEL1_ITERATIONS + HMM_ITERATIONS + 1):  # the last one is for its posteriors
        is_hmm = iteration >= MODEL1_ITERATIONS
        counts, null_counts, jump_counts = _e_step(
            sides, starts, pair_of_cell, probs, null_probs, jump_probs, is_hmm, posteriors
        )
        counts += SAME_WORD_COUNT * is_copy + 1e-7
        for side, given in enumerate(pairs.T[::-1]):
            probs[:, side] = np.maximum(counts / (np.bincount(given, counts) + 1e-4)[given], _MIN_PROB)
        null_probs = _normalized(null_counts + 1e-3)
        if is_hmm:
            jump_probs = _normalized(jump_counts + 1)
    return posteriors


def _cell_starts(source: RaggedIds, target: RaggedIds) -> np.ndarray:
    return np.append(0, cell_counts(source, target).cumsum())


def _normalized(counts: np.ndarray) -> np.ndarray:
    return (counts / counts.sum(axis=1, keepdims=True)).astype(np.float32)


@njit(cache=True)
def _word_pairs(
    sides: tuple[tuple[np.ndarray, np.ndarray], ...], starts: np.ndarray, order: np.ndarray, rows: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """The number of each cell's pair of words, and the distinct pairs. `order` sorts the source positions by word."""
    (source, source_bounds), (target, target_bounds) = sides
    pair_of_cell, pairs, count = np.empty(starts[-1], np.int32), np.empty((starts[-1], 2), np.int32), 0
    latest_pair = np.full(size, -1)  # of each target word
    for position in order:
        row = rows[position]
        if starts[row] == starts[row + 1]:
            continue
        length = target_bounds[row + 1] - target_bounds[row]
        first_cell = starts[row] + (position - source_bounds[row]) * length
        for offset in range(length):
            word = target[target_bounds[row] + offset]
            if latest_pair[word] < 0 or pairs[latest_pair[word], 0] != source[position]:
                pairs[count, 0], pairs[count, 1], latest_pair[word] = source[position], word, count
                count += 1
            pair_of_cell[first_cell + offset] = latest_pair[word]
    return pair_of_cell, pairs[:count]


@njit(cache=True, error_model="numpy")
def _e_step(
    sides: tuple[tuple[np.ndarray, np.ndarray], ...],
    starts: np.ndarray,
    pair_of_cell: np.ndarray,
    probs: np.ndarray,
    null_probs: np.ndarray,
    jump_probs: np.ndarray,
    is_hmm: bool,
    posteriors: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The expected counts of the word pairs, of links to NULL and of jumps. It also fills `posteriors`."""
    (source_ids, source_bounds), (target_ids, target_bounds) = sides
    counts, null_counts, jump_counts = np.zeros(len(probs)), np.zeros(null_probs.shape), np.zeros(jump_probs.shape)
    for row in range(len(starts) - 1):
        if starts[row] == starts[row + 1]:
            continue
        source = source_ids[source_bounds[row] : source_bounds[row + 1]]
        target = target_ids[target_bounds[row] : target_bounds[row + 1]]
        backward = np.empty((len(source), len(target)), np.float32)
        forward = np.empty((len(target), len(source)), np.float32)
        for i in range(len(source)):
            for j in range(len(target)):
                pair = pair_of_cell[starts[row] + i * len(target) + j]
                backward[i, j], forward[j, i] = probs[pair, 0], probs[pair, 1]
        for side, words, links in ((0, source, backward), (1, target, forward)):
            if is_hmm:
                _forward_backward(links, words, null_probs[side], jump_probs[side], jump_counts[side])
            else:
                _model1(links, words, null_probs[side])
            for at in range(len(words)):
                null_counts[side, words[at]] += max(0, 1 - _total(links[at]))
        for i in range(len(source)):
            for j in range(len(target)):
                cell = starts[row] + i * len(target) + j
                counts[pair_of_cell[cell]] += backward[i, j] * forward[j, i]
                posteriors[cell] = (backward[i, j] + forward[j, i]) / 2
    return counts, null_counts, jump_counts


@njit(cache=True, error_model="numpy")
def _model1(links: np.ndarray, words: np.ndarray, null_probs: np.ndarray) -> None:
    """Turn `links` from each word's probability given each position of the other side into the link's posterior."""
    positions = links.shape[1]
    for at in range(len(words)):
        total = _total(links[at]) + NULL_PROB * positions * null_probs[words[at]]
        for position in range(positions):
            links[at, position] /= total


@njit(cache=True, error_model="numpy", fastmath=True)
def _forward_backward(
    links: np.ndarray, words: np.ndarray, null_probs: np.ndarray, jump_probs: np.ndarray, jump_counts: np.ndarray
) -> None:
    """As `_model1`, for the HMM. Its state is the last linked position plus 1, which a link to NULL does not change."""
    length, positions = links.shape
    transitions = _transitions(jump_probs, positions)
    alpha, scales = np.zeros((length + 1, positions + 1), np.float32), np.empty(length, np.float32)
    arrivals = np.zeros((length, positions), np.float32)  # the probability of each position before its word is seen
    alpha[0, 0] = 1
    for at in range(length):
        for state in range(positions + 1):
            weight = alpha[at, state]
            for position in range(positions):
                arrivals[at, position] += weight * transitions[state, position]
            alpha[at + 1, state] = weight * NULL_PROB * null_probs[words[at]]
        for position in range(positions):
            alpha[at + 1, position + 1] += arrivals[at, position] * links[at, position]
        scales[at] = _total(alpha[at + 1])
        for state in range(positions + 1):
            alpha[at + 1, state] /= scales[at]
    beta, futures = np.ones(positions + 1, np.float32), np.empty(positions, np.float32)
    uses = np.zeros((positions + 1, positions), np.float32)  # times a transition's probability, its expected count
    for at in range(length - 1, -1, -1):
        for position in range(positions):
            futures[position] = links[at, position] * beta[position + 1] / scales[at]
            links[at, position] = arrivals[at, position] * futures[position]
        for state in range(positions + 1):
            total, weight = np.float32(0), alpha[at, state]
            for position in range(positions):
                total += transitions[state, position] * futures[position]
                uses[state, position] += weight * futures[position]
            beta[state] = total + beta[state] * NULL_PROB * null_probs[words[at]] / scales[at]
    for state in range(positions + 1):
        for position in range(positions):
            jump_counts[_jump_index(state, position)] += uses[state, position] * transitions[state, position]


@njit(cache=True, error_model="numpy")
def _transitions(jump_probs: np.ndarray, positions: int) -> np.ndarray:
    """The probability of a link to each position, from each state."""
    transitions = np.empty((positions + 1, positions), np.float32)
    for state in range(positions + 1):
        for position in range(positions):
            index = _jump_index(state, position)
            transitions[state, position] = jump_probs[index]
            if index == 0:
                transitions[state, position] /= state - MAX_JUMP
            elif index == 2 * MAX_JUMP:
                transitions[state, position] /= positions - state - MAX_JUMP + 1
        scale = (1 - NULL_PROB) / _total(transitions[state])
        for position in range(positions):
            transitions[state, position] *= scale
    return transitions


@njit(cache=True, inline="always")
def _jump_index(state: int, position: int) -> int:
    return min(max(position + 1 - state, -MAX_JUMP), MAX_JUMP) + MAX_JUMP


@njit(cache=True, fastmath=True)
def _total(values: np.ndarray) -> float:
    return values.sum()
