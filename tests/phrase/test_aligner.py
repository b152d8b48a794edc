"""Word alignment for a small corpus."""

import random
from itertools import product

import numpy as np
import pytest

from mtkit.lexicon.alignment import MAX_SENTENCE_LENGTH, RaggedIds
from mtkit.smt import hmm
from mtkit.smt.aligner import align
from mtkit.smt.symmetrization import WordAlignment


@pytest.mark.parametrize(("length", "positions"), [(1, 1), (4, 3), (2, 30)])
def test_forward_backward_equals_the_sum_over_all_alignments(length, positions):
    draw = np.random.default_rng(0)
    links, null_probs, jump_probs = (
        draw.random(shape, np.float32) for shape in [(length, positions), length, 2 * hmm.MAX_JUMP + 1]
    )
    transitions = hmm._transitions(jump_probs, positions)
    assert transitions.sum(axis=1) == pytest.approx(1 - hmm.NULL_PROB)
    posteriors, jumps, total = np.zeros(links.shape), np.zeros(len(jump_probs)), 0
    for path in product([None, *range(positions)], repeat=length):
        prob, last, steps = 1.0, -1, []
        for at, position in enumerate(path):
            if position is None:
                prob *= hmm.NULL_PROB * null_probs[at]
            else:
                prob *= transitions[last + 1, position] * links[at, position]
                steps.append((at, position, np.clip(position - last, -hmm.MAX_JUMP, hmm.MAX_JUMP)))
                last = position
        total += prob
        for at, position, jump in steps:
            posteriors[at, position] += prob
            jumps[hmm.MAX_JUMP + jump] += prob
    jump_counts = np.zeros(len(jump_probs))
    hmm._forward_backward(links, np.arange(length, dtype=np.int32), null_probs, jump_probs, jump_counts)
    assert links == pytest.approx(posteriors / total, abs=1e-4)
    assert jump_counts == pytest.approx(jumps / total, abs=1e-4)


def encoded(sources, targets):
    ids = {}
    sides = [[[ids.setdefault(word, len(ids)) for word in row] for row in side] for side in (sources, targets)]
    return *(RaggedIds.of(side, max(1, len(ids))) for side in sides), ids


def links_of(alignment):
    return set(zip(alignment.sources.tolist(), alignment.targets.tolist(), strict=True))


def inflected_corpus():
    """Nearly every target word is rare, but its stem is not. Some neighbours change places."""
    draw = random.Random(0)
    stems = [["".join(draw.choices("abcdefghijklmnop", k=5)) for _ in range(2)] for _ in range(100)]
    sources, targets, gold = [], [], set()
    for row in range(300):
        words, order, swap = draw.sample(stems, 8), list(range(8)), draw.randrange(7)
        order[swap : swap + 2] = swap + 1, swap
        sources.append([source for source, _ in words])
        targets.append([words[at][1] + draw.choice("rstuvwxyz") for at in order])
        gold |= {(8 * row + source, 8 * row + target) for target, source in enumerate(order)}
    return encoded(sources, targets), gold


def test_inflected_words_are_aligned_better_than_by_model_2():
    (source, target, vocabulary), gold = inflected_corpus()
    errors = len(links_of(align(source, target, vocabulary)) ^ gold)
    assert errors < 0.05 * len(gold)
    assert errors < len(links_of(WordAlignment.learn(source, target)) ^ gold) / 2


def test_model_2_is_used_when_time_is_short():
    (source, target, vocabulary), _ = inflected_corpus()
    assert links_of(align(source, target, vocabulary, 1e-3)) == links_of(WordAlignment.learn(source, target))


def test_empty_and_very_long_pairs_stay_unaligned():
    long = ["a"] * (MAX_SENTENCE_LENGTH + 1)
    found = align(*encoded([[], long, ["a"], ["a"], ["a"], []], [["b"], ["b"], [], ["b"], ["b"], []]))
    assert links_of(found) == {(len(long) + 1, 2), (len(long) + 2, 3)}
    assert not links_of(align(*encoded([], [])))
