"""Each compiled loop, against a slow and obvious way to the same answer."""

import random
from collections import Counter
from itertools import product

import numpy as np
import pytest
from sacrebleu import corpus_bleu

from mtkit.lexicon.alignment import RaggedIds
from mtkit.lexicon.ngrams import NGrams
from mtkit.smt import extraction, mert
from mtkit.smt.decoder import decode
from mtkit.smt.model import FEATURES, PhraseModel, language_model
from mtkit.smt.stacks import DISTORTION_LIMIT
from mtkit.smt.symmetrization import WordAlignment, symmetrize
from mtkit.smt.table import MAX_PHRASE_LENGTH, PhraseTable, span_keys


def rows(draw, count, size, longest):
    return [[draw.randrange(1, size) for _ in range(draw.randint(1, longest))] for _ in range(count)]


def keys(phrases):
    side = RaggedIds.of(phrases, 0)
    return span_keys(side.ids, side.bounds[:-1], side.lengths)


def test_links_grow_from_those_that_both_directions_choose():
    forward = np.array([0, 0, -1, 0, -1, 4, -1])  # agreed, a neighbour, none, far from a linked word, none, lone
    backward = np.array([0, -1, -1, -1, -1, -1, 5])  # the last would link a word that has just been linked
    found = symmetrize(forward, backward, np.array([0, 7]), np.array([0, 7]))
    assert sorted(zip(*(side.tolist() for side in found), strict=True)) == [(0, 0), (0, 1), (4, 5)]


@pytest.mark.parametrize("shard_words", [10**6, 40])
def test_extraction_counts_every_pair_that_no_link_leaves(monkeypatch, shard_words):
    monkeypatch.setattr(extraction, "SHARD_WORDS", shard_words)
    monkeypatch.setattr(extraction, "TABLE_LIMIT", 10**6)
    draw = random.Random(0)
    sources, targets = rows(draw, 40, 5, 8), rows(draw, 40, 5, 8)
    source, target, weights = RaggedIds.of(sources, 5), RaggedIds.of(targets, 5), np.array([1.0, 3.0] * 20)
    links, times, counts = [], Counter(), Counter()
    for row, (left, right) in enumerate(zip(sources, targets, strict=True)):
        own = {(draw.randrange(len(left)), draw.randrange(len(right))) for _ in range(len(left) // 2 + 1)}
        links += [(source.bounds[row] + i, target.bounds[row] + j) for i, j in own]
        for i, j, m, n in product(range(len(left)), range(len(right)), *[range(1, MAX_PHRASE_LENGTH + 1)] * 2):
            inside = [(i <= x < i + m, j <= y < j + n) for x, y in own]
            if i + m <= len(left) and j + n <= len(right) and (True, True) in inside and all(a == b for a, b in inside):
                pair = int(keys([left[i : i + m]])[0]), tuple(right[j : j + n])
                times[pair] += 1
                counts[pair] += weights[row]
    table = extraction.extract(source, target, WordAlignment(*np.array(links, np.int32).T), weights)
    table.check()
    found = list(zip(table.sources.tolist(), map(tuple, table.targets.rows()), strict=True))
    assert sorted(found) == sorted(counts)
    for side in (0, 1):
        totals = Counter()
        for pair, count in counts.items():
            totals[pair[side]] += count
        expected = [counts[pair] * (1 - extraction.DISCOUNT / times[pair]) / totals[pair[side]] for pair in found]
        assert np.exp(table.scores[:, side].astype(float)) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("seed", range(4))
def test_a_wide_search_finds_the_best_distinct_translations(seed):
    draw, numbers, size = random.Random(seed), np.random.default_rng(seed), 9
    sentence = [1, 2, 3, 4] if seed else [1, 2, 3, 4, 5, 6, 7]
    phrases = [[word] for word in sentence] + [[1, 2], [2, 3, 4], [3, 4], [1], [4]] * bool(seed)
    targets, scores = rows(draw, len(phrases), size, 2), -numbers.random((len(phrases), 9)).astype(np.float16)
    table = PhraseTable.joined([PhraseTable(keys(phrases), RaggedIds.of(targets, size), scores)])
    model = PhraseModel(
        table, language_model(RaggedIds.of(rows(draw, 300, size, 9), size)), numbers.normal(0.3, 0.4, 13)
    )

    def walks(covered, end):
        if len(covered) == len(sentence):
            yield [], np.zeros(len(FEATURES))
            return
        gap = min(set(range(len(sentence))) - covered)
        for phrase, target, own in zip(phrases, targets, scores, strict=True):
            start = sentence.index(phrase[0])
            stop = start + len(phrase)
            if stop - gap <= DISTORTION_LIMIT and covered.isdisjoint(range(start, stop)):
                left, right = not start or start - 1 in covered, stop in covered
                reordering = own[5:] * [not left, left, not right, right]
                step = np.array([*own[:5], *reordering, len(target), 1, 0, abs(start - end)], float)
                for words, features in walks(covered | set(range(start, stop)), stop):
                    yield target + words, step + features

    outputs, features = zip(*walks(set(), 0), strict=True)
    text, features = RaggedIds.of(outputs, size), np.array(features)
    features[:, -2] = np.add.reduceat(np.log(model.lm.probs(text)), text.bounds[:-1] + np.arange(len(outputs)))
    best = {}
    for words, score in sorted(zip(map(tuple, outputs), features @ model.weights, strict=True), key=lambda p: -p[1]):
        best.setdefault(words, score)
    found = decode(model, RaggedIds.of([sentence], size), beam=256, nbest=30, threads=1)
    assert found.features @ model.weights == pytest.approx(list(best.values())[:30], abs=1e-3)
    assert [best[tuple(words)] for words in found.words.rows()] == pytest.approx(list(best.values())[:30], abs=1e-3)
    assert len(set(map(tuple, found.words.rows()))) == 30


def test_a_pruned_language_model_is_smaller_and_still_sums_to_one():
    text = RaggedIds.of(rows(random.Random(1), 200, 6, 9), 6)
    whole, pruned = NGrams.learn(text, 4), NGrams.learn(text, 4, prune=True)
    assert len(pruned.entries()) < len(whole.entries())
    stored = NGrams.of(4, 6, pruned.entries())
    for context in product(range(1, 6), repeat=3):
        words = stored.probs(RaggedIds.of([[*context, word] for word in range(6)], 6))[3::5].sum()
        assert words + stored.probs(RaggedIds.of([context], 6))[3] == pytest.approx(1, abs=1e-5)


def test_tuning_finds_the_feature_that_tells_good_translations():
    draw, numbers = random.Random(2), np.random.default_rng(2)
    references = [[draw.randrange(1, 50) for _ in range(12)] for _ in range(30)]
    sentences, errors = np.repeat(np.arange(30), 8), np.tile(np.arange(8), 30)
    outputs = [references[row][: 12 - lost] + [0] * (lost // 2) for row, lost in zip(sentences, errors, strict=True)]
    counts = mert.bleu_counts(RaggedIds.of(outputs, 50), RaggedIds.of(references, 50).take(sentences))
    texts = [[" ".join(map(str, row)) for row in side] for side in (outputs[5::8], references)]
    assert mert.bleu(counts[5::8].sum(axis=0)) == pytest.approx(corpus_bleu(texts[0], texts[1:]).score, abs=0.05)
    pool = mert.NBestPool(sentences, np.column_stack([numbers.normal(size=(240, 2)), errors]), counts)
    assert len(pool.merged(pool).sentences) == 240
    weights = mert.optimize(pool, np.array([1.0, -1.0, 0.2]), numbers)
    assert (pool.features @ weights).reshape(30, 8).argmax(axis=1).mean() < 0.2


def test_seen_ngrams_are_those_of_the_training_text():
    draw = random.Random(0)
    text, queries = rows(draw, 60, 5, 12), rows(draw, 100, 6, 12)
    known = {tuple(row[start : start + 5]) for row in text for start in range(len(row) - 4)}
    expected = [sum(tuple(row[start : start + 5]) in known for start in range(len(row))) for row in queries]
    found = language_model(RaggedIds.of(text, 6)).seen_counts(RaggedIds.of(queries, 6))
    assert found.tolist() == expected and max(expected) > 1
