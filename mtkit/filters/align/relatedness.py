"""Find the parts of an alignment that are translations. The aligner finds a best path even through unrelated texts."""

import numpy as np

from mtkit.filters.align.lattice import MOVES

# Both in log odds, like the scores.
_UNRELATED_START = 4.0  # the cost of starting as unrelated, so that very short documents count as related
_SWITCH = 25.0  # the cost of a change between related and unrelated text within a document
_MIN_STEPS_TO_ESTIMATE = 10


def is_related(moves: np.ndarray, odds: np.ndarray, documents: np.ndarray, priors: np.ndarray) -> np.ndarray:
    """For each step of a path, given its move, its log odds and its document: is it within a translation?"""
    bounds = np.flatnonzero(np.diff(documents)) + 1
    parts = zip(np.split(moves, bounds), np.split(odds, bounds), strict=True)
    return np.concatenate([_viterbi(_scores(*part, priors)) for part in parts])


def _scores(moves: np.ndarray, odds: np.ndarray, priors: np.ndarray) -> np.ndarray:
    """The log odds that each step of a path belongs to a translation. A missing chapter counts as one gap."""
    is_pair = MOVES[moves].all(axis=1)
    fractions = np.bincount(moves, minlength=len(MOVES)) / len(moves)
    if len(moves) >= _MIN_STEPS_TO_ESTIMATE:  # a translator who splits most sentences makes that move the usual one
        priors = np.where((fractions > 0.5) & MOVES.all(axis=1), np.maximum(fractions, priors), priors)
    scores = np.log(priors)[moves] + np.where(is_pair, odds, 0)
    first_of_run = np.flatnonzero(np.diff(moves, prepend=-1))
    run_lengths = np.diff(first_of_run, append=len(moves))
    position = np.arange(len(moves)) - np.repeat(first_of_run, run_lengths)
    later_gaps = ~is_pair & (position > 0)
    scores[later_gaps] = -1 / position[later_gaps]
    return scores


def _viterbi(scores: np.ndarray) -> list[bool]:
    """For the steps of one document: the Viterbi path through the two states, unrelated and related."""
    unrelated, related = -_UNRELATED_START, 0.0
    came_from_related = []  # for each step and state
    for score in scores.tolist():
        came_from_related.append((related - _SWITCH > unrelated, related >= unrelated - _SWITCH))
        unrelated, related = max(unrelated, related - _SWITCH), max(related, unrelated - _SWITCH) + score
    state, states = related >= unrelated, []
    for previous in reversed(came_from_related):
        states.append(state)
        state = previous[state]
    return states[::-1]
