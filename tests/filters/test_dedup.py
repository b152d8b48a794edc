import json
import random

import numpy as np
import pytest
from support import mtkit, shared, write

from mtkit.filters.dedup import Dedup
from mtkit.filters.key_set import KeySet
from mtkit.filters.keys import KEY
from mtkit.streams import Source, apply

RECORDS = [("a", "x", "1"), ("a", "x", "2"), ("a", "y", "3"), ("b", "x", "4"), ("", "ax", "5")]


@pytest.mark.parametrize(("key", "kept"), [("pair", "1345"), ("src", "145"), ("tgt", "135")])
def test_keys(key, kept):
    assert "".join(record[2] for record in apply(Dedup(key), RECORDS)) == kept


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("Été 2020, c'est fini !", "ete 1999 cest FINI", True),
        ("Straße ﬁn cœur", "STRASSE fin coeur", True),
        ("e\u0301", "É", True),
        ("第1章，开始。", "第2章开始", True),
        ("कम", "काम", False),
        ("かき", "かぎ", False),
        ("한국", "학국", False),
        ("12", "34", False),
    ],
)
def test_near(first, second, same):
    assert len(list(apply(Dedup(near=True), [first, second]))) == 2 - same
    assert len(list(apply(Dedup(), [first, second]))) == 2


def test_the_key_set_is_a_set_even_when_high_words_collide():
    chance, keys, plain = random.Random(1), KeySet(), set()
    for _ in range(200):
        batch = [(chance.randrange(300), chance.randrange(9), 0) for _ in range(chance.randrange(30))]
        assert keys.contains(np.array(batch, KEY)).tolist() == [key in plain for key in batch]
        assert keys.add(np.array(batch, KEY)).tolist() == [key in plain or bool(plain.add(key)) for key in batch]
    assert len(keys) == len(plain)


def test_against_matches_either_side_of_each_file(tmp_path):
    pairs, lines = write(tmp_path / "dev.tsv", "Lune\tMoon\n\t\n"), write(tmp_path / "test.fr", "\ufeffSoleil \r\n")
    text = "Moon\tAstre\nSun\tSoleil\nStar\tÉtoile\nSky\t\n"
    result = mtkit("dedup", "--against", pairs, "--against", lines, "--report", tmp_path / "r", stdin=text)
    assert result.out == "Star\tÉtoile\nSky\t\n" and "overlap 2" in result.err
    assert json.loads((tmp_path / "r").read_text())["details"]["overlap"] == {str(pairs): 1, str(lines): 1}


def test_cleaning_the_corpus_does_not_hide_its_overlap():
    raw = "Sel &amp; poivre\xa0: l' e\u0301te\u0301"
    corpus = [(raw, "a"), ("Sel & poivre : l'été", "b"), ("Sel", "c")]
    for test, _ in corpus[:2]:
        assert list(apply(Dedup(against=[Source.of([test])]), corpus)) == [("Sel", "c")]


def test_a_real_leak():
    test, health = shared("loresmt2021-en-ga/test.en2ga.en.xz"), shared("gahealth/train.en.xz")
    assert "overlap 162" in mtkit("dedup", test, "--against", health).err
