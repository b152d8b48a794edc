import json
import random
import unicodedata
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from support import mtkit, shared_lines, write

from mtkit.errors import DataError, UsageError
from mtkit.filters.pairs.model import PairModel
from mtkit.filters.pairs.noise import NoiseGenerator
from mtkit.filters.pairs.ranking import Selection, prepare_filter
from mtkit.filters.pairs.rules import rule_features
from mtkit.filters.pairs.sample import sample
from mtkit.filters.pairs.steps import PairFilter, PairScores
from mtkit.filters.pairs.training import train_pair_model
from mtkit.filters.pairs.windows import block_of
from mtkit.filters.pairs.words import words_of
from mtkit.streams import Report, Source, apply


@pytest.fixture(scope="module")
def scorer(model):
    return PairModel.load(model)


def scores(scorer, rows):
    return np.array([float(row[-1]) for row in apply(PairScores(scorer), rows)])


def chosen(scorer, rows, **choice):
    with prepare_filter(scorer, Source.of(rows), Selection(**choice), 1) as (step, source):
        return list(apply(step, source))


def test_a_noisy_corpus_cleans_itself(model, noisy, tsv, tmp_path):
    options = ["--report", tmp_path / "report", "--rejects", tmp_path / "rejects"]
    kept = mtkit("pair-filter", model, *options, stdin=tsv(noisy)).lines
    kinds = Counter(line.split("\t")[2] for line in kept)
    assert kinds["good"] >= 890 and kinds.total() - kinds["good"] <= 10
    assert kept == list(filter(set(kept).__contains__, tsv(noisy).splitlines()))
    report = json.loads((tmp_path / "report").read_text())
    assert (
        report["dropped"] == {"low-score": 1500 - len(kept)} and report["settings"]["threshold"] == PairModel.threshold
    )
    assert len((tmp_path / "rejects").read_text().splitlines()) == 1500 - len(kept)
    training = json.loads(model.with_name("report.json").read_text())
    assert training["dropped"] == {"copy": 150} and 400 <= training["details"]["doubted"] <= 470


def test_every_kind_of_noise_scores_lower_on_unseen_pairs(scorer, corpus):
    pairs, noise = corpus(200, 2), NoiseGenerator(3)
    good = scores(scorer, pairs)
    assert (good >= scorer.threshold).mean() > 0.98
    for noise_function in noise.weights_by_kind:
        bad = scores(
            scorer, [noise.add_noise(pair, pairs[index - 1], noise_function) for index, pair in enumerate(pairs)]
        )
        assert (good[:, None] > bad).mean() > 0.9, noise_function.__name__


def test_a_pair_is_not_scored_with_its_own_counts(scorer):
    """Its own words are counted in its own fold, and in none of the counts that score it."""
    dictionary = scorer.statistics.dictionary
    once = dictionary.counts.seen[:, :, 0] * (dictionary.counts.seen[:, :, 0].sum(0) == 1)
    assert once.any() and not dictionary.held_out.seen[:, :, 0][once > 0].any()


def test_chinese_news():
    train, test = (
        list(zip(shared_lines(f"{source}.xz"), shared_lines(f"{target}.xz"), strict=True))
        for source, target in (
            ("wmt22-systems/en-zh.src.en", "wmt22-systems/en-zh.ref.A.zh"),
            ("ntrex/test.en", "ntrex/test.zh"),
        )
    )
    scorer, _ = train_pair_model(Source.of(train), ["en", "zh"])
    shifted = [(pair[0], test[index - 1][1]) for index, pair in enumerate(test)]
    assert (scores(scorer, test)[:, None] > scores(scorer, shifted)).mean() > 0.94


def test_the_seed_decides_the_file(corpus, tmp_path):
    for name in "ab":
        train_pair_model(Source.of(corpus(100, 1)), ["eo", "fi"], seed=7)[0].save(tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_a_stored_model_of_format_1_still_scores():
    scorer = PairModel.load(Path(__file__).with_name("format-1.pairs"))
    pairs = [
        tuple(line.split("\t"))
        for line in (Path(__file__).parents[2] / "examples/sample/dev.tsv").read_text().splitlines()
    ]
    shifted = [(pair[0], pairs[index - 1][1]) for index, pair in enumerate(pairs)]
    assert np.median(scores(scorer, pairs)) > 0.8 and np.median(scores(scorer, shifted)) < 0.1
    # These are the scores that release 0.1.0 gives.
    found = scores(scorer, Source(Path(__file__).parents[2] / "examples/sample/crawl.tsv"))
    assert found[:4] == pytest.approx([0.9700, 0.9863, 0.9936, 0.9931], abs=1.1e-4)
    assert found.sum() == pytest.approx(818.4339, abs=0.002)


def test_rules_are_features(scorer, corpus):
    same = [("Open %s", "Ouvrir %s"), ("<b>1,000.5</b>", "<b>1 000,5</b>"), ("Noël", "«AVELÃ» à Noël"), ("", "")]
    broken = [("Open %s", "Ouvrir %d"), ("<b>Stop</b>", "Stop"), ("24 rooms", "42 salles"), ("Noel", "NoÃ«l")]
    assert np.array_equal(rule_features(block_of(same + broken)), np.vstack((np.zeros((4, 4)), -np.eye(4))))
    pairs = corpus(100, 2)
    kept, changed = ([(f"{source} %s", f"{target} {end}") for source, target in pairs] for end in ("%s", "%d"))
    assert (scores(scorer, kept) > scores(scorer, changed)).mean() > 0.9


def test_placeholders_that_disagree_are_not_learnt_from_a_noisy_corpus(noisy, corpus):
    rows = [(f"{row[0]} %s", f"{row[1]} %d") if index % 7 == 0 else row[:2] for index, row in enumerate(noisy[:700])]
    trained, _ = train_pair_model(Source.of(rows), ["eo", "fi"])
    kept, changed = ([(f"{one} %s", f"{two} {end}") for one, two in corpus(100, 2)] for end in ("%s", "%d"))
    assert np.median(scores(trained, kept)) > 0.5 and np.quantile(scores(trained, changed), 0.9) < 0.2


def test_the_best_share_and_words_keep_their_order(scorer, model, noisy, tsv):
    rows = noisy[:200]
    order = np.argsort(-scores(scorer, rows), kind="stable")
    assert chosen(scorer, rows, share=0.25) == [rows[index] for index in sorted(order[:50])]
    best = order[np.cumsum([len(rows[index][1].split()) for index in order]) <= 500]
    assert mtkit("pair-filter", model, "--words", 500, stdin=tsv(rows)).out == tsv(
        rows[index] for index in sorted(best)
    )
    assert chosen(scorer, [rows[1]] * 4, share=0.5) == [rows[1]] * 2
    assert chosen(scorer, rows, words=0) == chosen(scorer, [], share=1) == []


def test_the_printed_score_decides(scorer, noisy):
    found = scores(scorer, noisy[:50])
    for threshold in found[:10]:
        assert len(list(apply(PairFilter(scorer, threshold), noisy[:50]))) == (found >= threshold).sum()


def test_scores_depend_on_neither_blocks_nor_the_way_a_file_was_saved(scorer, noisy, tsv, tmp_path):
    rows = [*noisy[:150], ("Élan 한국어 à 5 €", "Élan 한국어 5 €", "accents")]
    saved = write(tmp_path / "saved", "\ufeff" + unicodedata.normalize("NFD", tsv(rows)).replace("\n", "\r\n").rstrip())
    assert np.array_equal(scores(scorer, Source(saved, block_bytes=700)), scores(scorer, rows))


def test_odd_records(model, noisy, tsv, tmp_path):
    good = tsv(row[:2] for row in noisy[:50] if row[2] == "good").encode()
    odd = b"alone\n\n\tside\n" + b"word " * 50_000 + b"\t" + b"other " * 50_000 + b"\n"
    result = mtkit("pair-filter", model, "--scores", stdin=odd + good)
    assert result.lines[:3] == ["alone\t\t0.0000", "\t\t0.0000", "\tside\t0.0000"] and len(result.lines) == 34
    result = mtkit("pair-filter", model, "--share", 1, "--report", tmp_path / "report", stdin=b"\xff\ta\n" + odd + good)
    assert json.loads((tmp_path / "report").read_text())["dropped"] == {
        "empty": 2,
        "invalid-utf8": 1,
        "missing-column": 1,
    }


def test_a_long_pair_is_scored_to_its_end(scorer, corpus):
    pairs, others = corpus(80, 2), corpus(80, 3)
    source, target = (" ".join(side) for side in zip(*pairs, strict=True))
    wrong_end = " ".join(pair[1] for pair in pairs[:40] + others[40:])
    assert len(source.split()) > 900
    found = scores(scorer, [pairs[0], (source, target), (source, wrong_end), pairs[1], ("Word", target)])
    assert found[1] > 0.5 and found[2] < scorer.threshold and found[4] == 0
    assert found[[0, 3]].tolist() == scores(scorer, pairs[:2]).tolist()


def test_any_text_gets_a_score(scorer):
    rng, bits = random.Random(1), [*"aB1 ,.-'\r\x00\u0301\u200d\u200b图ที่カー🦉İﬁ²٣", "000"]
    rows = [tuple("".join(rng.choices(bits, k=rng.randrange(12))) for _ in "st") for _ in range(3000)]
    found = scores(scorer, rows)
    assert len(found) == 3000 and ((found >= 0) & (found <= 1)).all()


def test_words():
    def keys(text):
        return words_of([text]).keys.tolist()

    assert keys("1,250,000 or 07") == keys("1 250 000 OR 7") == keys("1250000 or ٧") != keys("1,25 or 7")
    assert keys("l’eau-de-vie") == keys("l eau de vie") and keys("trans\u00adlated") == keys("translation")
    assert [len(keys(text)) for text in ("图书馆", "ที่นี่", "ABC图5")] == [3, 2, 3]
    assert keys("图书")[0][1] == keys("图片")[0][1] and keys("图书")[0][0] != keys("图片")[0][0]


def test_the_sample_is_bounded_and_ignores_block_size(corpus, tsv, tmp_path):
    file, report = write(tmp_path / "in", tsv(corpus(1000, 1))), Report()
    assert sample(Source(file, block_bytes=2000), 300, 1, report) == sample(Source(file), 300, 1, Report())
    assert (report.read, report.written, report.dropped["not-sampled"]) == (1000, 300, 700)


def test_damaged_models_are_refused(model, tmp_path):
    stored = dict(np.load(model))
    changes = {"targets": stored["targets"] + 10**6, "seen": stored["seen"][:, 1:], "keys": np.array([{}])}
    for name, array in changes.items():
        np.savez(tmp_path / "bad.npz", **stored | {name: array})
        with pytest.raises(DataError, match="damaged"):
            PairModel.load(tmp_path / "bad.npz")
    for content in (b"", b"a\tb\n", model.read_bytes()[:-100]):
        with pytest.raises(DataError, match="not a pair model"):
            PairModel.load(write(tmp_path / "bad", content))
    np.savez(tmp_path / "new.npz", header=np.frombuffer(b'{"format": 99, "version": "9.0"}', np.uint8))
    with pytest.raises(DataError, match=r"made by mtkit 9\.0"):
        PairModel.load(tmp_path / "new.npz")


def test_bad_usage(model, scorer, tmp_path):
    assert "both an input and an output" in mtkit("pair-filter", model, "-o", model, status=2).err
    assert "does not exist" in mtkit("pair-filter", tmp_path / "none", status=2).err
    assert "at least 100" in mtkit("pair-train", "fr", "en", "-o", tmp_path / "m", stdin="a\tb\n", status=1).err
    assert not list(tmp_path.iterdir())
    for choice in ({"share": 60}, {"threshold": float("nan")}, {"words": 5, "scores": True}):
        with pytest.raises(UsageError):
            Selection(**choice)
    with pytest.raises(UsageError, match="needs pairs"):
        chosen(scorer, ["one column"], share=0.5)
