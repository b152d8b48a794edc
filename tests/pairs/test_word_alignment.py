from collections import Counter

import numpy as np
import pytest

from mtkit.lexicon.alignment import MAX_SENTENCE_LENGTH, NULL_PROB, RaggedIds, best_links, intersected_links, learn


def side(rows, size):
    return RaggedIds(np.array([word for row in rows for word in row], np.int32), np.cumsum([0, *map(len, rows)]), size)


@pytest.fixture(scope="module")
def cipher():
    """Word w is translated as 99 - w, and the first two words change places."""
    rng = np.random.default_rng(1)
    rows = [rng.choice(100, rng.integers(3, 12), replace=False).tolist() for _ in range(600)]
    return rows, [[99 - word for word in [row[1], row[0], *row[2:]]] for row in rows]


def test_the_table_and_the_links_recover_a_cipher(cipher):
    source, target = side(cipher[0], 100), side(cipher[1], 100)
    table = learn(source, target)
    assert table.targets[table.starts[:-1]].tolist() == list(range(99, -1, -1))
    assert np.allclose(np.bincount(table.sources, table.probs), 1, atol=0.02)
    assert np.array_equal(source.ids[best_links(table, source, target)], 99 - target.ids)
    ours, theirs = intersected_links(source, target)
    assert len(ours) == len(source.ids) and np.array_equal(source.ids[ours], 99 - target.ids[theirs])


def test_two_rounds_of_model_1_equal_the_textbook():
    rng = np.random.default_rng(2)
    pairs = [[rng.integers(0, 9, rng.integers(1, 6)).tolist() for _ in "st"] for _ in range(30)]
    prob = {(e, f): 1 for e in [*range(9), None] for f in range(9)}
    for _ in range(2):
        counts, totals = Counter(), Counter()
        for source, target in pairs:
            for f in target:
                weights = [(e, (1 - NULL_PROB) / len(source) * prob[e, f]) for e in source]
                weights.append((None, NULL_PROB * prob[None, f]))
                for e, weight in weights:
                    counts[e, f] += weight / sum(weight for _, weight in weights)
                    totals[e] += weight / sum(weight for _, weight in weights)
        prob = {(e, f): count / totals[e] for (e, f), count in counts.items()}
    table = learn(*(side(rows, 9) for rows in zip(*pairs, strict=True)), model1=2, model2=0)
    assert len(table.probs) > 60
    for e, f, found in zip(table.sources, table.targets, table.probs, strict=True):
        assert found == pytest.approx(prob[e, f], rel=1e-3)


def test_a_repeated_word_is_linked_along_the_diagonal(cipher):
    table = learn(side(cipher[0], 100), side(cipher[1], 100))
    assert best_links(table, side([[5, 6, 5]], 100), side([[94, 93, 94]], 100)).tolist() == [0, 1, 2]


def test_empty_and_overlong_rows_and_unseen_words_stay_unlinked(cipher):
    table = learn(side([*cipher[0], [], [1]], 101), side([*cipher[1], [1], []], 101))
    source, target = side([[], [1] * (MAX_SENTENCE_LENGTH + 1), [1, 100]], 101), side([[98], [98], [98, 100]], 101)
    assert best_links(table, source, target).tolist() == [-1, -1, MAX_SENTENCE_LENGTH + 1, -1]
    assert not len(learn(side([], 3), side([], 3)).targets)


def test_arrays_that_do_not_fit_are_refused():
    with pytest.raises(ValueError, match="outside its vocabulary"):
        learn(side([[3]], 3), side([[0]], 3))
    with pytest.raises(ValueError, match="numbers of rows"):
        learn(side([[0], [1]], 3), side([[0]], 3))
