"""Several corpora, tags, history, and rounds of back-translation."""

import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from support import mtkit, write

from mtkit.errors import DataError, UsageError
from mtkit.inference.options import RuntimeOptions
from mtkit.inference.translator import Translator
from mtkit.models.config import Settings
from mtkit.recipes.rounds import train_in_rounds
from mtkit.recipes.training import Request, data, train
from mtkit.recipes.training.encoding import encode
from mtkit.streams import Source
from mtkit.text.preprocessor import Preprocessor
from mtkit.training import shortlist
from mtkit.training.dataset import EncodedCorpus, append, flatten, save_part_weights


def test_weights_repeat_pairs_evenly_and_leave_none_out(tmp_path):
    append(tmp_path, *flatten([([number], [number]) for number in range(30)]))
    save_part_weights(tmp_path, [10, 0, 10, 10], [1, 0.01, 0.5, 1.25])
    corpus = EncodedCorpus.open(tmp_path)
    seen = Counter(corpus.take(np.arange(len(corpus)))[::2].tolist())
    assert [seen[number] for number in range(20)] == [2] * 10 + [1] * 10
    assert sorted(seen[number] for number in range(20, 30)) == [2] * 5 + [3] * 5


def test_the_command_takes_weighted_reversed_and_synthetic_corpora(world, tmp_path):
    swapped = write(tmp_path / "a,b=c.tsv", "".join(f"{target}\t{source}\n" for source, target in world.general[:50]))
    options = ["--corpus", f"{swapped},langs=fr-en,weight=3", "--synthetic", "domain.tsv", "--dev", "general-dev.tsv"]
    plan = mtkit("train", "en", "fr", "general.tsv", *options, "-o", tmp_path / "m", "--dry-run", cwd=world.folder).out
    assert "read 1,010" in plan and "in-dev 4" in plan
    for option, message in ("weight=0", "from 0.001"), ("wieght=2", "no wieght="), ("langs=en", "columns 1 and 2"):
        assert (
            message in mtkit("train", "en", "fr", "--corpus", f"{swapped},{option}", "-o", tmp_path / "m", status=2).err
        )


@pytest.mark.parametrize("steps", [{}, {"subwords": "bpe", "tokenize": True, "truecase": True}])
def test_a_tag_is_one_piece_and_changes_nothing_else(steps, tmp_path):
    text = Source.of([("<bt> The cat sleeps.", "Le chat dort."), ("Here the cat is.", "Voici le chat.")] * 5)
    learnt = Preprocessor.learn(text, ["en", "fr"], tmp_path, **steps)
    tagged, plain, within = learnt.pieces(["<bt> The cat.", "The cat.", "A <bt> or <sep> here"], 0)
    assert tagged == ["<bt>", *plain] and learnt.decode([tagged], 0) == ["The cat."]
    assert {"<bt>", "<sep>"}.isdisjoint(within) and "<bt>" not in learnt.pieces(["<bt> Le chat."], 1)[0]


def test_history_is_earlier_sentences_of_the_same_document(world, tmp_path):
    rows = [(*pair, f"doc{number // 10}") for number, pair in enumerate(world.general[40:140])]
    request = Request(("en", "fr"), Source.of(rows), tmp_path, world.source("general-dev"), settings={"history": 12})
    pieces = Preprocessor.load(world.parent / "preprocessing")
    encode(data.read(request, tmp_path, print), pieces, Settings(history=12), tmp_path / "ids", print)
    corpus, depths = EncodedCorpus.open(tmp_path / "ids"), set()
    for number in range(100):
        ids, cut = corpus.take(np.array([number])), corpus.lengths(np.array([number]))[0, 0]
        for side, own in enumerate((ids[:cut], ids[cut:])):
            parts = " ".join(pieces.vocabulary[i] for i in own).split(" <sep> ")
            texts = pieces.decode([part.split() for part in parts], side)
            assert texts == [row[side] for row in rows[number + 1 - len(parts) : number + 1]]
            assert len(parts) <= number % 10 + 1 and (side or len(" ".join(texts[:-1]).split()) <= 12)
        depths.add(len(parts))
    assert {1, 2, 3} <= depths
    with pytest.raises(DataError, match="column 3"):
        data.read(replace(request, source=world.source("general")), tmp_path, print)


def test_rounds_are_scored_resumable_and_end_in_one_model(world, tmp_path):
    def stop(share, status):
        if status.startswith("round 1, en-fr: step 30"):
            raise KeyboardInterrupt

    mono = [(code, Source.of([pair[side] for pair in world.general[:600]])) for side, code in enumerate(("en", "fr"))]
    dev = world.source("general-dev")
    request = Request(
        ("en", "fr"), Source.of(world.general[600:]), tmp_path / "m", dev, settings=world.settings, steps=80
    )
    with pytest.raises(KeyboardInterrupt):
        train_in_rounds(request, mono, 1, stop)
    report = train_in_rounds(request, mono, 1)
    rounds = report.details["rounds"]
    assert [(row["round"], row["direction"]) for row in rounds] == [
        (0, "en-fr"),
        (0, "fr-en"),
        (1, "fr-en"),
        (1, "en-fr"),
    ]
    assert rounds[0]["pairs"] == 100 and 400 < rounds[3]["pairs"] <= 660 and "overlap 40" in report.notes[0]
    assert report.details["dev_score"] == max(rounds[0]["dev_score"], rounds[3]["dev_score"])
    assert (
        json.loads((request.output / "model.json").read_text())["finished"] and not (request.output / "work").exists()
    )
    assert Translator(request.output, options=RuntimeOptions(threads=1)).translate("the house")
    assert train_in_rounds(request, mono, 1).details == report.details
    with pytest.raises(UsageError, match="different job"):
        train_in_rounds(request, mono, 2)
    german = Source.of([f"Der Laden ist heute bis {hour} Uhr geschlossen." for hour in range(20)])
    with pytest.raises(DataError, match="looks like de"):
        train_in_rounds(replace(request, output=tmp_path / "other"), [("fr", german)])


def test_a_shortlist_limits_the_output_and_keeps_good_translations(world, tmp_path, monkeypatch):
    monkeypatch.setattr(shortlist, "MIN_VOCABULARY", 0)
    monkeypatch.setattr(shortlist, "FREQUENT_TARGETS", 1)
    train(Request(("en", "fr"), world.source("general"), tmp_path / "m", settings=world.settings, steps=200))

    def translate(short):
        translator = Translator(tmp_path / "m", options=RuntimeOptions(threads=1))
        return translator.translate([source for source, _ in world.general[:20]], shortlist=short, batch_size=1)

    assert sum(map(str.__eq__, translate(True), translate(False))) >= 18
    write(tmp_path / "m" / "shortlist.txt", "\t▁eau\n")
    assert set(" ".join(translate(True)).split()) == {"eau"}
    with pytest.raises(UsageError, match="no shortlist"):
        Translator(world.parent).translate("the house", shortlist=True)
