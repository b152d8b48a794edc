"""Several directions in one model, online back-translation, transfer and initial embeddings."""

import json
import os
import random

import numpy as np
import pytest
from support import mtkit, write

from mtkit.errors import UsageError
from mtkit.evaluation.language import wrong_language
from mtkit.inference.options import RuntimeOptions
from mtkit.inference.translator import Translator
from mtkit.models.folder import ModelFolder
from mtkit.models.loading import choose_direction
from mtkit.recipes.finetuning import Adaptation, finetune
from mtkit.recipes.training import Part, Request, dry_run, train
from mtkit.recipes.training.vocabulary import transfer_rows
from mtkit.streams import Source
from mtkit.text.preprocessor import Preprocessor
from mtkit.training.dataset import EncodedCorpus

pytest.importorskip("torch")

WORDS = {
    "en": ["one", "two", "three", "four", "five", "six"],
    "fr": ["un", "deux", "trois", "quatre", "cinq", "sept"],
    "de": ["eins", "zwei", "drei", "vier", "fünf", "sechs"],
}


def rows(*languages, count=400, seed=0):
    draw = random.Random(seed)
    numbers = [draw.sample(range(6), draw.randint(3, 5)) for _ in range(count)]
    return [tuple(" ".join(WORDS[language][n] for n in row) for language in languages) for row in numbers]


def accuracy(model, source, target):
    sources, references = zip(*rows(source, target, count=50, seed=9), strict=True)
    found = Translator(model, source, target, RuntimeOptions(threads=1)).translate(sources, beam=1)
    return np.mean([text == reference for text, reference in zip(found, references, strict=True)])


def three_languages(output, settings, **options):
    german = Part(Source.of(rows("en", "de", seed=1)), languages=("en", "de"))
    french = Source.of(rows("en", "fr"))
    return Request(("en", "fr"), french, output, settings=settings, corpora=[german], bidirectional=True, **options)


@pytest.fixture(scope="module")
def several(tmp_path_factory, small):
    output = tmp_path_factory.mktemp("several") / "model"
    # At the learning rate that is fitted to so small a model, some seeds never leave the first plateau.
    settings = small | {"dropout": 0.0, "batch_tokens": 512, "language_embeddings": True, "learning_rate": 0.012}
    return output, train(three_languages(output, settings, steps=500))


def test_zero_shot_directions_work_and_each_direction_is_reported(several):
    model, report = several
    assert report.settings["online_backtranslation"] > 0
    assert min(accuracy(model, *pair) for pair in [("en", "fr"), ("de", "en"), ("de", "fr"), ("fr", "de")]) > 0.8
    table = {row["direction"]: row for row in report.details["directions"]}
    assert {name for name, row in table.items() if row["zero_shot"]} == {"de-fr", "fr-de"} and len(table) == 6
    assert table["en-de"]["bleu"] > 80 and table["de-fr"]["bleu"] is None
    assert report.read == 800 == report.written + report.dropped.total()


def test_translate_takes_the_language_and_refuses_unknown_ones(several):
    assert mtkit("translate", several[0], "--to", "deu", stdin="one two six\n\n").lines == ["eins zwei sechs", ""]
    for source, target, message in (
        (None, "es", "choose from fr, de, en"),
        ("fr", None, "add --to"),
        ("de", "de", "self"),
    ):
        with pytest.raises(UsageError, match=message):
            Translator(several[0], source, target)


def test_simultaneous_translation_takes_a_direction_too(several):
    pairs = "".join(f"{source}\t{target}\n" for source, target in rows("de", "fr", count=20, seed=9))
    result = mtkit("stream-eval", several[0], "--from", "de", "--to", "fr", "--k", "9", "--json", stdin=pairs).json
    assert result[0]["bleu"] == result[1]["bleu"] > 80


def test_a_child_may_favour_another_direction_of_its_parent(several, tmp_path):
    local = {"threads": 1, "batch_tokens": 256}
    train(Request(("de", "en"), Source.of(rows("de", "en")), tmp_path, parent=several[0], settings=local, steps=2))
    assert Translator(tmp_path).translate("eins zwei sechs", beam=1) == "one two six"
    assert accuracy(tmp_path, "en", "fr") > 0.8


def test_fine_tuning_rewrites_sources_only_if_asked_and_claims_only_what_it_learnt(several, tmp_path):
    def tuned(name, steps=1, method="plain", general=None, **settings):
        settings |= {"threads": 1, "batch_tokens": 32, "validate_every": 100}
        source = Source.of(rows("en", "fr", count=60))
        options = {"method": method, "general": general, "steps": steps, "settings": settings}
        return finetune(Adaptation(str(several[0]), source, tmp_path / name, **options))[0]

    assert tuned("asked", 100, online_backtranslation=0.9).details["steps"] == 100
    afresh = tuned("afresh", method="combined", general=Source.of(rows("en", "fr", count=60, seed=4)), max_length=30)
    assert afresh.settings["online_backtranslation"] == 0
    assert ModelFolder.open(tmp_path / "afresh").manifest.directions == [("en", "fr")]
    with pytest.raises(UsageError, match="add --from fr or de"):
        choose_direction(ModelFolder.open(several[0]), None, "en", need_source=True)


def test_corpora_alone_need_no_standard_input_and_the_option_beats_a_config(tmp_path):
    pairs = write(tmp_path / "pairs.tsv", "".join(f"{source}\t{target}\n" for source, target in rows("en", "fr")))
    command = "train", "en", "fr", "-o", tmp_path / "m", "--dry-run", "--corpus"
    options = "--bidirectional", "--online-backtranslation", "--set", "online_backtranslation=0", "--backend", "phrase"
    assert "online-backtranslation" in mtkit(*command, pairs, *options, status=2, preexec_fn=lambda: os.close(0)).err
    assert "such as langs=en-de" in mtkit(*command, f"{pairs},langs=pt-BR", status=2).err


@pytest.mark.parametrize("top_k", [1, 20])
def test_online_back_translation_resumes_exactly(tmp_path, small, top_k):
    settings = small | {"schedule": "constant", "online_backtranslation": 0.5, "denoising": 0.2, "batch_tokens": 64}
    settings |= {"subword_dropout": 0.1, "backtranslation_top_k": top_k}
    for name, steps in ("whole", 130), ("parts", 110), ("parts", 130):
        train(three_languages(tmp_path / name, settings, steps=steps))
    whole, parts = ((tmp_path / name / "weights/model.safetensors").read_bytes() for name in ("whole", "parts"))
    assert whole == parts


@pytest.mark.parametrize(("temperature", "ratio"), [(1, 16), (2, 4), (4, 2)])
def test_directions_come_in_proportion_to_a_root_of_their_size(tmp_path, small, temperature, ratio):
    from mtkit.models.config import Settings
    from mtkit.recipes.training import data, encoding

    rare = Part(Source.of(rows("de", "fr", count=30)), languages=("de", "fr"))
    dev = Source.of([("x", "y")])
    request = Request(("en", "fr"), Source.of(rows("en", "fr", count=480)), tmp_path / "m", dev, corpora=[rare])
    text = data.read(request, tmp_path, print)
    sources = {part.direction: part.source for part in text.parts}
    learnt = Preprocessor.learn(sources, ("en", "fr"), tmp_path / "steps", truecase=True, tokenize=True)
    encoding.encode(text, learnt, Settings(sampling_temperature=temperature), tmp_path / "ids", print)
    stored, shown = np.diff(EncodedCorpus.open(tmp_path / "ids").parts)
    assert shown[0] / shown[1] == pytest.approx(ratio * (stored[0] / stored[1] / 16) ** (1 / temperature), rel=0.03)
    assert learnt.directed(("de", "en")).pieces(["eins"], 0)[0][0] == "<2en>"
    assert "<2en>" not in learnt.pieces(["<2en> one"], 0)[0]


@pytest.mark.parametrize("tagged", [30, 100])
def test_synthetic_sources_never_become_targets(tmp_path, tagged):
    pairs = [
        ("<bt> " * (n < tagged) + source, target) for n, (source, target) in enumerate(rows("en", "fr", count=100))
    ]
    options = {"dev": Source.of([("x", "y")]), "bidirectional": True, "settings": {"sampling_temperature": 1}}
    plan = dry_run(Request(("en", "fr"), Source.of(pairs), tmp_path / "m", **options))
    assert f"# Data: {200 - tagged} pairs" in plan


def test_shared_pieces_keep_their_rows_and_new_ones_take_the_freed():
    draw = random.Random(1)
    for _ in range(100):
        parent, child = (list(map(str, draw.sample(range(60), size))) for size in (30, draw.randint(1, 30)))
        result = transfer_rows(parent, child)
        assert len(set(result)) == 30 and set(child) <= set(result)
        assert all(result.index(piece) == parent.index(piece) for piece in set(child) & set(parent))
        assert [piece for piece in result if piece not in parent] == [piece for piece in child if piece not in parent]


def test_transfer_replaces_the_vocabulary_beats_a_fresh_start_and_records_its_chain(tmp_path, small):
    def trained(name, target, steps, parent=None):
        source, settings = Source.of(rows("en", target)), small | {"dropout": 0.0}
        dev = Source.of(rows("en", target, count=60, seed=9))  # the few pairs held out by default give noisy scores
        train(Request(("en", target), source, tmp_path / name, dev, settings=settings, steps=steps, parent=parent))
        return tmp_path / name

    child, fresh = trained("child", "de", 80, trained("parent", "fr", 200)), trained("fresh", "de", 80)
    scores = [ModelFolder.open(model).manifest.result.dev_score for model in (child, fresh)]
    assert scores[0] > scores[1] + 30
    assert set(Translator(child).translate("one two six", beam=1).split()) <= set(WORDS["de"])
    chain = ModelFolder.open(trained("again", "fr", 1, child)).manifest.provenance.lineage
    assert [(one.model, one.directions) for one in chain] == [("parent", ["en-fr"]), ("child", ["en-de"])]
    assert all(0 < one.rows_kept < 1 for one in chain)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"settings": {"online_backtranslation": 0.5}}, "add --bidirectional"),
        ({"settings": {"language_embeddings": True}}, "need several directions"),
        ({"settings": {"simultaneous": True}, "bidirectional": True}, "one direction"),
        ({"settings": {"online_backtranslation": 0.5}, "backend": "fairseq"}, "use --backend native"),
    ],
)
def test_what_cannot_work_is_refused(tmp_path, options, message):
    with pytest.raises(UsageError, match=message):
        dry_run(Request(("en", "fr"), Source.of(rows("en", "fr")), tmp_path / "m", **options))


def test_score_tells_the_share_in_the_wrong_language(tmp_path):
    french, english = "Le chat dort dans la cuisine depuis ce matin.", "The cat has been asleep in the kitchen all day."
    assert wrong_language([french, english, french, french], "fr", ["en", "qaa"]) == 0.25
    reference = write(tmp_path / "ref", f"{french}\n{french}\n")
    options = "--lang", "fr", "--wrong-language", "--json"
    (result,) = json.loads(mtkit("score", reference, *options, stdin=f"{french}\n{english}\n").out)
    assert result["details"]["wrong_language"] == 0.5
