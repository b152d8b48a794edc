"""`--backend auto`, and the combination of a phrase-based and a neural model."""

import json
import pickle
import random
import shutil
from dataclasses import replace

import numpy as np
import pytest
from support import mtkit, write

pytest.importorskip("torch")

from mtkit.errors import DataError, UsageError
from mtkit.inference.combination import FEATURES, _expected_matches
from mtkit.inference.options import RuntimeOptions, SearchOptions
from mtkit.inference.translator import Translator
from mtkit.lexicon.alignment import RaggedIds
from mtkit.models.folder import ModelFolder
from mtkit.recipes import exporting, finetuning
from mtkit.recipes.training import Part, Request, auto, dry_run, train
from mtkit.streams import Source
from mtkit.training import combining
from mtkit.training.presets import Resources


@pytest.fixture(scope="module")
def briefly():
    """No option can shorten the neural model's training, as that would ask for a neural model alone."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Resources, "default_steps", lambda *_: 3)
        yield


def request(pairs, output, **options):
    options = {"backend": "auto", "settings": {"threads": 1, "device": "cpu"}} | options
    return Request(["en", "fr"], Source.of(pairs[30:]), output, Source.of(pairs[:30]), **options)


@pytest.fixture(scope="module")
def trained(pairs, briefly, tmp_path_factory):
    path = tmp_path_factory.mktemp("auto") / "model"
    return path, train(request(pairs, path))


@pytest.fixture
def combined(trained, tmp_path):
    folder = ModelFolder.open(shutil.copytree(trained[0], tmp_path / "combined"))
    folder.changed(combination=dict(FEATURES)).save()
    return folder.path


def test_the_better_model_is_delivered_and_named(trained, pairs, briefly):
    path, report = trained
    scores = report.details["compared"]
    assert report.details["chosen"] == "phrase-based" and scores["neural"] < 20 < 90 < scores["phrase-based"]
    assert report.details["dev_score"] == scores["phrase-based"]
    assert any("uses the phrase-based model, as it is the best" in note for note in report.notes)
    assert mtkit("translate", path, stdin="one two three\n\nten nine\n").lines == ["un deux trois", "", "dix neuf"]
    again = train(request(pairs, path))
    assert any("already trained" in note for note in again.notes) and again.details["compared"] == scores
    assert not (path / "phrase/work").exists()


def test_options_of_a_neural_search_use_the_neural_model(trained):
    line, alone = ["one two three"], Translator(trained[0], options=RuntimeOptions(runtime="ctranslate2"))
    assert alone.translate(line) != ["un deux trois"]
    for options in ({"sample": True}, {"length_penalty": 0.5}):
        assert Translator(trained[0]).translate(line, **options) == alone.translate(line, **options)
    assert Translator(trained[0]).score(line, ["un"]) == alone.score(line, ["un"])


def test_a_combination_keeps_every_line_and_ranks_its_candidates(combined):
    lines = ["one two ten", "", "one two ten", "three {name} four. Five six!", "seven " * 600, "\u200b"]
    model = pickle.loads(pickle.dumps(Translator(combined)))
    found = model.search(lines, SearchOptions(nbest=3))
    assert len(found) == len(lines) and found[0] == found[2] and "{name}" in found[3][0].text
    assert len({one.text for one in found[0]}) == 3
    assert all(one[0].score >= one[-1].score for one in found)
    ModelFolder.open(combined).changed(combination={"phrase_score": 1, "is_neural": -1}).save()
    assert Translator(combined).translate("one two") == "un deux"
    ModelFolder.open(combined).changed(combination={"phrase_score": -1, "is_neural": -1}).save()
    assert Translator(combined).translate("one two") != "un deux"


@pytest.mark.parametrize("weights", [{}, {"phrase_score": 1, "is_neural": -1}])
def test_phrase_based_translations_get_their_capitals_back_too(weights, combined):
    """The source has the word `dix`, so the translation of `ten` counts as a copy of it."""
    folder = ModelFolder.open(combined)
    folder.changed(combination=weights, config=replace(folder.manifest.config, lowercase=True)).save()
    ((best,),) = Translator(combined).decoder.decode(["one ten two DIX"], SearchOptions())
    assert best.text.split()[:3] == ["un", "DIX", "deux"]


def test_a_sentence_of_the_corpus_gets_its_phrase_based_translation(combined, pairs):
    ModelFolder.open(combined).changed(combination={"phrase_score": -1, "is_neural": -1, "is_memorized": 1000}).save()
    model, (source, target) = Translator(combined), max(pairs[30:], key=lambda pair: len(pair[0].split()))
    assert model.translate(source) == target
    assert model.translate("one two") != "un deux"


def test_a_missing_phrase_model_is_an_error(combined):
    shutil.rmtree(combined / "phrase")
    with pytest.raises(DataError, match="phrase"):
        Translator(combined).translate("one")


def test_an_export_never_silently_drops_the_phrase_model(trained, tmp_path):
    with pytest.raises(UsageError, match="add --neural"):
        exporting.export(str(trained[0]), "ctranslate2", tmp_path / "export", None, None)
    mtkit("export", trained[0], "--format", "ctranslate2", "--neural", "-o", tmp_path / "export")
    assert f"{trained[1].details['compared']['neural']:.1f} BLEU" in (tmp_path / "export/README.md").read_text()


def test_fine_tuning_keeps_the_phrase_model_while_it_is_better(trained, pairs, tmp_path):
    asked = finetuning.Adaptation(str(trained[0]), Source.of(pairs[30:90]), tmp_path / "child", Source.of(pairs[:30]))
    report, _ = finetuning.finetune(replace(asked, steps=1, settings={"threads": 1}))
    assert report.details["chosen"] == "phrase-based"
    assert Translator(tmp_path / "child").translate("one two") == "un deux"


def test_a_job_that_is_stopped_in_either_model_resumes(pairs, briefly, tmp_path):
    for stage in ("phrase: step", "step 2", "comparing"):

        def stop(share, status, stage=stage):
            if status.startswith(stage):
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            train(request(pairs, tmp_path / "model"), stop)
    assert train(request(pairs, tmp_path / "model")).details["chosen"] == "phrase-based"


def test_the_phrase_model_is_deleted_when_the_neural_one_wins(trained, pairs, tmp_path, monkeypatch):
    path = shutil.copytree(trained[0], tmp_path / "model")
    monkeypatch.setattr(combining, "corpus_score", lambda *_: 50.0)  # a tie
    assert train(request(pairs, path, steps=4)).details["chosen"] == "neural"
    assert not (path / "phrase").exists() and json.loads((path / "model.json").read_text())["combination"] is None


@pytest.mark.parametrize(
    "options",
    [
        {"steps": 10},
        {"preset": "tiny"},
        {"settings": {"dropout": 0.2}},
        {"bidirectional": True},
        {"backend": "native"},
        {"corpora": [Part(Source.of([("a", "b")]), languages=("en", "de"))]},
    ],
    ids=lambda options: next(iter(options)),
)
def test_options_that_need_a_neural_model_choose_one(options, pairs, tmp_path):
    assert request(pairs, tmp_path, minutes=5).allows_phrase_model
    assert not request(pairs, tmp_path, **options).allows_phrase_model


def test_auto_is_the_default_and_a_very_short_budget_is_neural(pairs, tmp_path):
    data = write(tmp_path / "train.tsv", "".join(f"{source}\t{target}\n" for source, target in pairs))
    assert auto.PLAN in mtkit("train", "en", "fr", data, "-o", tmp_path / "model", "--dry-run").lines
    assert auto.PLAN not in dry_run(request(pairs, tmp_path / "model", minutes=0.2))


@pytest.mark.parametrize("order", [1, 2, 4])
def test_expected_matches_equal_a_count_with_sets(order):
    draw = random.Random(order)
    sentences = np.repeat(np.arange(20), 5)
    rows = [draw.choices(range(4), k=draw.randint(0, 9)) for _ in sentences]
    members = np.array([draw.random() < 0.5 for _ in rows])
    ngrams = [{tuple(row[start : start + order]) for start in range(len(row) - order + 1)} for row in rows]
    lists = [np.flatnonzero(members & (sentences == sentence)) for sentence in sentences]
    expected = [
        sum(len(own & ngrams[n]) for n in rivals) / max(1, len(rivals))
        for own, rivals in zip(ngrams, lists, strict=True)
    ]
    assert _expected_matches(RaggedIds.of(rows, 4), sentences, members, order) == pytest.approx(expected)


def test_tuning_finds_the_feature_that_marks_good_translations():
    draw, sentences = np.random.default_rng(0), []
    for _ in range(150):
        quality = draw.integers(0, 8, 10)
        features = draw.normal(size=(10, len(FEATURES)))
        features[:, 1] = 30 * quality
        counts = np.column_stack([np.full((10, 2), 10), *[quality] * 4, np.full((10, 4), 10)]).astype(np.float32)
        sentences.append(combining._Sentence(list(quality == quality.max()), np.zeros(10, bool), features, counts))
    is_best, _ = combining._cross_validate(sentences, FEATURES, seed=0)
    assert np.mean(is_best) > 0.9
