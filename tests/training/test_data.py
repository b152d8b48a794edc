"""What `train` makes of its input: held-out sets, languages, and the order of the columns."""

import json
from dataclasses import replace

import pytest
from support import mtkit, write

from mtkit.errors import DataError, UsageError
from mtkit.inference.options import RuntimeOptions
from mtkit.inference.translator import Translator
from mtkit.recipes.training import Part, Request, data, dry_run, train
from mtkit.streams import Source
from mtkit.text.languages import matching_tags, normalized_tag

PROSE = [
    (f"The {animal} is sleeping in the {place} this evening.", f"Le {nom} dort dans {lieu} depuis ce soir.")
    for animal, nom in [("dog", "chien"), ("cat", "chat"), ("horse", "cheval"), ("rabbit", "lapin")]
    for place, lieu in [
        ("garden", "le jardin"),
        ("kitchen", "la cuisine"),
        ("street", "la rue"),
        ("house", "la maison"),
    ]
]


def read(tmp_path, pairs, languages=("en", "fr"), **options):
    return data.read(Request(languages, Source.of(pairs), tmp_path, **options), tmp_path, print)


def sides(pairs):
    return {side.removeprefix("<bt> ") for pair in pairs for side in pair}


def test_held_out_sentences_leave_every_corpus(pairs, tmp_path):
    variants = [(source, f"{target} !") for source, target in pairs]
    sibling = Part(Source.of([(f"Satz {n}", source) for n, (source, _) in enumerate(pairs)]), languages=("de", "en"))
    synthetic = Part(Source.of([(f"made up {n}", target) for n, (_, target) in enumerate(pairs)]), tag="<bt>")
    found = read(tmp_path, pairs + variants, corpora=[sibling, synthetic])
    held = sides([*found.dev, *found.other_devs["de", "en"]])
    assert len(found.dev) == 36 and not held & sides(found.pairs.records())
    assert found.report.read == found.report.written + found.report.dropped.total() == 4 * len(pairs)


def test_a_dev_set_that_is_held_out_has_no_test_sentence(pairs, tmp_path):
    found = read(tmp_path, pairs, excluded=[(source, f"{target}.") for source, target in pairs[:500]])
    assert len(found.dev) == 18 and set(found.dev) < set(pairs[500:])
    assert found.report.dropped == {"in-test": 500, "held-out": 18}


def test_a_training_line_of_several_sentences_may_not_have_a_held_out_one(tmp_path):
    (english, french), title = PROSE[0], "Member of the Commission."
    dev = [
        PROSE[0],
        ("Thank you.", "Merci."),
        (f"{title} I agree.", "Je suis d'accord."),
        ("Rain", "今天早上外面正在下大雨。"),
    ]
    leaks = [
        (f"It is late. {english}", "Il est tard."),
        ("It is early.", f"{french}  Il est tôt ! Oui."),
        ("Hello", "你好。今天早上外面正在下大雨。"),
    ]
    kept = [*PROSE[1:], (f"{title} Thank you. I disagree.", "Merci. Je ne suis pas d'accord.")]
    found = read(tmp_path, [*leaks, *kept], dev=Source.of(dev))
    assert list(found.pairs.records()) == kept and found.report.dropped == {"in-dev": 3}


def test_long_dev_pairs_are_left_out_and_counted(request_for, pairs):
    clean = request_for("clean", steps=30, settings={"max_length": 40})
    many_words, many_subwords = ("one " * 20_000, "un " * 20_000), ("one " + "ж" * 50, "un deux")
    report = train(
        replace(clean, dev=Source.of([many_words, *pairs[:20], many_subwords]), output=clean.output / "../b")
    )
    assert (report.details["dev_too_long"], report.details["dev_pairs"]) == (2, 20)
    assert report.details["dev_score"] == train(clean).details["dev_score"]
    with pytest.raises(DataError, match="every dev pair"):
        train(request_for("none", dev=[many_words]))


@pytest.mark.parametrize("place", ["input", "dev", "corpus", "unknown language"])
def test_swapped_columns_are_refused(place, tmp_path):
    right, swapped = Source.of(PROSE[:4]), data.flipped(PROSE[4:])
    arguments = {
        "input": {"pairs": swapped},
        "dev": {"pairs": PROSE[:4], "dev": Source.of(swapped)},
        "corpus": {"pairs": PROSE[4:], "dev": right, "corpora": [Part(Source.of(swapped))]},
        "unknown language": {"pairs": swapped, "languages": ("en", "pcd")},
    }
    with pytest.raises(DataError, match="is the other way"):
        read(tmp_path, **arguments[place])
    assert read(tmp_path, swapped, ("fr", "en"), corpora=[Part(right, reverse=True)]).report.written == 15
    assert read(tmp_path, PROSE, ("en", "pcd")).report.written == 15


def test_tags_keep_script_and_region():
    names = {"FRA": "fr", "fra_Latn": "fr", "pt_br": "pt-BR", "zho_Hant": "zh-Hant", "es-419": "es-419"}
    assert {name: normalized_tag(name) for name in names} == names
    known = ["en", "pt-BR", "pt-PT", "zh-Hans", "zh-Hant", "fr-CA"]
    meant = {"en-GB": ["en"], "pt": ["pt-BR", "pt-PT"], "pt_br": ["pt-BR"], "zh-TW": ["zh-Hant"], "fr-FR": []}
    assert {name: matching_tags(name, known) for name in meant} == meant


@pytest.mark.parametrize(("usual", "other"), [("zh-Hans", "zh-Hant"), ("pt-BR", "pt-PT")])
def test_varieties_of_a_language_are_two_directions(usual, other, tmp_path, pairs, small):
    pytest.importorskip("torch")
    first, second = (
        write(tmp_path / name, "".join(f"{source}\t{target}\n" for source, target in rows))
        for name, rows in (("a.tsv", pairs[:60]), ("b.tsv", pairs[60:120]))
    )
    settings = [f"--set={name}={value}" for name, value in small.items()]
    model = tmp_path / "model"
    mtkit("train", "en", usual, first, "--corpus", f"{second},langs=en-{other}", "--steps", 1, "-o", model, *settings)
    assert json.loads((model / "model.json").read_text())["directions"] == [["en", usual], ["en", other]]
    assert Translator(model, "en", other.lower(), RuntimeOptions(threads=1)).translate(["one"])
    with pytest.raises(UsageError, match=f"{usual}, {other}"):
        Translator(model, "en", usual[:2])


def test_the_child_of_a_model_with_history_takes_two_columns(request_for, pairs):
    documents = [(*pair, str(number // 5)) for number, pair in enumerate(pairs[20:])]
    settings = {"simultaneous": True, "history": 20}
    parent = request_for("parent", data=documents, settings=settings, steps=1)
    train(parent)
    child = request_for("child", parent=parent.output, languages=("en", "fr-CA"), steps=1)
    report = train(child)
    assert report.written == 580 and report.settings["history"] == 20
    assert report.details["lineage"][0]["rows_kept"] == 1  # another region is no new language
    with pytest.raises(DataError, match="--history needs a document id"):
        dry_run(request_for("asked", settings=settings))


def test_a_corpus_of_mostly_duplicates_keeps_most_distinct_pairs(tmp_path):
    corpus = [("Click here", "Cliquez ici")] * 2000 + [(f"room {number}", f"salle {number}") for number in range(19)]
    found = read(tmp_path, corpus)
    assert len(found.dev) == 4
    assert len(set(found.first_pairs())) == 16
