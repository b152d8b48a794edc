"""Our counts, scores and tests against sacreBLEU's."""

import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sacrebleu.metrics import BLEU, CHRF, TER
from sacrebleu.significance import PairedTest

from mtkit.errors import DataError
from mtkit.evaluation import metrics, significance
from mtkit.evaluation.metrics import Bleu, Chrf, Ter, corpus_score
from mtkit.evaluation.scoring import Resampling, score_systems
from mtkit.evaluation.texts import Named
from mtkit.evaluation.tokens import split

PIECES = [*"abAΣİß19.,-'(&今天。あ🦉", *"    \t\r\n\xa0\u2028\x1c", "'s", "&amp;", "<skipped>", "the ", "cat "]
SETTINGS = {
    "bleu": (Bleu, BLEU),
    "bleu lowercase": (lambda: Bleu(lowercase=True), lambda: BLEU(lowercase=True)),
    "bleu zh": (lambda: Bleu("zh"), lambda: BLEU(trg_lang="zh")),
    "bleu ja": (lambda: Bleu("ja"), lambda: BLEU(tokenize="char")),
    "bleu intl": (lambda: Bleu(tokenize="intl"), lambda: BLEU(tokenize="intl")),
    "bleu none": (lambda: Bleu(tokenize="none"), lambda: BLEU(tokenize="none")),
    "chrf": (Chrf, CHRF),
    "chrf0.5 lowercase": (lambda: Chrf(0.5, lowercase=True), lambda: CHRF(beta=0.5, lowercase=True)),
    "chrf3++": (lambda: Chrf(3, 2), lambda: CHRF(beta=3, word_order=2)),
    "ter": (Ter, TER),
    "ter cased": (lambda: Ter(True, True), lambda: TER(case_sensitive=True, normalized=True)),
    "ter asian": (lambda: Ter(asian=True), lambda: TER(normalized=True, asian_support=True)),
}
line = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)


def edited(words, rng, edits, vocabulary):
    """The words after some moves of phrases, replacements, insertions and deletions."""
    words = list(words)
    for _ in range(edits):
        start = rng.randrange(len(words) + 1)
        end = start + rng.choice([1, 1, 2, 4, 12])
        phrase, words[start:end] = words[start:end], []
        place = rng.randrange(len(words) + 1)
        if rng.random() < 0.6:
            words[place:place] = phrase
        else:
            words[start:start] = map(str, rng.choices(range(vocabulary), k=rng.randrange(4)))
    return words


def texts(count, lines=60, seed=1):
    """Line-aligned texts that are all a few edits from one original."""
    rng = random.Random(seed)
    originals = [[str(rng.randrange(50)) for _ in range(rng.randint(3, 12))] for _ in range(lines)]
    return [Named(f"text{n}", [" ".join(edited(words, rng, 1, 50)) for words in originals]) for n in range(count)]


@pytest.mark.parametrize("name", SETTINGS)
@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(rows=st.lists(st.tuples(*[line] * 5), min_size=1, max_size=4), references=st.integers(1, 3))
def test_counts_scores_and_signatures_equal_sacrebleus(name, rows, references):
    ours, theirs = (make() for make in SETTINGS[name])
    columns = [list(column) for column in zip(*rows, strict=True)]
    refs, systems = columns[:references], columns[references:]
    for system, counts in zip(systems, ours.statistics(systems, refs), strict=True):
        assert counts.tolist() == theirs._extract_corpus_statistics(system, refs)
        assert ours.corpus_score(counts).score == pytest.approx(theirs.corpus_score(system, refs).score)
    assert ours.signature(references) == theirs.get_signature().format()


@pytest.mark.parametrize(
    ("cases", "lengths", "vocabulary", "edits"),
    [
        pytest.param(400, (0, 12), 4, 3, id="many ties"),
        pytest.param(60, (10, 30), 30, 4, id="like real text"),
        pytest.param(8, (60, 90), 1000, 3, id="past the beam and the farthest shift"),
        pytest.param(4, (25, 32), 3, 9, id="past the limit of trials"),
    ],
)
def test_ter_equals_sacrebleus_on_every_sentence(cases, lengths, vocabulary, edits):
    rng = random.Random(0)
    refs = [[str(rng.randrange(vocabulary)) for _ in range(rng.randint(*lengths))] for _ in range(cases)]
    check_ter([edited(ref, rng, edits, vocabulary) for ref in refs], refs)


def test_ter_equals_sacrebleus_when_lengths_are_far_apart():
    rng = random.Random(0)
    long = [[str(rng.randrange(60)) for _ in range(length)] for length in (49, 50, 51, 101, 103, 160, 300) * 3]
    short = [rng.sample(words, rng.randint(1, 4)) for words in long]
    check_ter(short + long, long + short)


@pytest.mark.parametrize("name", ["13a", "zh"])
def test_tokenising_in_pieces_equals_tokenising_whole_lines(name):
    rng, tokenizer = random.Random(0), BLEU(tokenize=name).tokenizer
    for _ in range(10_000):
        text = "".join(rng.choices([*PIECES, *"一5.,-" * 3], k=rng.randrange(8)))
        assert split(text, tokenizer) == tokenizer(text).split()


def check_ter(hyps, refs):
    hyps, refs = list(map(" ".join, hyps)), list(map(" ".join, refs))
    assert Ter().statistics([hyps], [refs])[0].tolist() == TER()._extract_corpus_statistics(hyps, [refs])


def test_batches_do_not_change_the_counts(monkeypatch):
    reference, system = (text.lines for text in texts(2))
    whole = [metric.statistics([system], [reference]) for metric in (Bleu(), Chrf(), Ter())]
    monkeypatch.setattr(metrics, "BATCH_CHARACTERS", 30)
    for metric, expected in zip((Bleu(), Chrf(), Ter()), whole, strict=True):
        assert np.array_equal(metric.statistics([system], [reference]), expected)


def test_sentence_scores_equal_sacrebleus():
    reference, system = texts(2)
    results = score_systems([system], [reference])[0].results
    for key, theirs in {"bleu": BLEU(effective_order=True), "chrf": CHRF(), "ter": TER()}.items():
        pairs = zip(system.lines, reference.lines, strict=True)
        assert results[key].sentences() == [theirs.sentence_score(hyp, [ref]).score for hyp, ref in pairs]


@pytest.mark.parametrize("references", [1, 2, 3])
@pytest.mark.parametrize("test", ["bs", "ar"])
def test_paired_tests_equal_sacrebleus_at_the_same_seed(test, references, monkeypatch):
    monkeypatch.setenv("SACREBLEU_SEED", "7")
    monkeypatch.setattr(significance, "MAX_DRAWS", 1)  # many batches, as on a large test set
    every = texts(references + 3, lines=61)
    refs, systems = every[:references], every[references:]
    peers = {"bleu": BLEU(), "chrf": CHRF(), "ter": TER()}
    signatures, theirs = PairedTest(systems, peers, [ref.lines for ref in refs], test, n_samples=300)()
    ours = score_systems(systems, refs, resampling=Resampling(paired=test, samples=300, seed=7))
    for number, system in enumerate(ours):
        for result in system.results.values():
            expected = theirs[result.metric.label][number]
            assert result.signature == signatures[result.metric.label].format()
            assert result.p_value == expected.p_value
            assert (result.mean, result.ci) == pytest.approx((expected.mean, expected.ci), abs=1e-4)


@pytest.mark.parametrize("test", ["bs", "ar"])
@pytest.mark.parametrize(("differing", "least"), [(0, 1), (1, 1), (3, 0.25)])
def test_nearly_identical_systems_are_never_significantly_different(test, differing, least):
    reference, baseline = texts(2)
    twin = Named("twin", ["wrong"] * differing + baseline.lines[differing:])
    scored = score_systems([baseline, twin], [reference], [Chrf()], Resampling(paired=test, samples=200))
    assert scored[1].results["chrf"].p_value >= least


def test_corpus_score_takes_its_tokeniser_from_the_language():
    hyp, ref = ["今天下午我们去公园散步。"], ["今天下午我们去公园跑步。"]
    assert corpus_score("bleu", hyp, ref, "zh") == pytest.approx(76.9, abs=0.05)
    assert corpus_score("bleu", hyp, ref, None) == 0
    assert corpus_score("chrf", hyp, ref, "zh") == CHRF().corpus_score(hyp, [ref]).score
    assert corpus_score("bleu", [""], ["Good day"], "en") == 0
    with pytest.raises(DataError, match="2 translations against 1"):
        corpus_score("bleu", hyp * 2, ref, "zh")
