"""Training targets lose the spaces that a tokeniser left around their apostrophes."""

import random

import pytest

import mtkit
from mtkit.text.clitics import find_clitics

DEV = ["D’fhill sé", "qu'elle voit l'eau", "it's here", "they don't", "aujourd'hui"] * 3


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("D ’ fhéadfá agus d ’ ith", "D’fhéadfá agus d’ith"),
        ("qu ' on boive l ' eau", "qu'on boive l'eau"),
        ("he ' s sure it isn ' t", "he's sure it isn't"),
        ("they don 't drink l' eau", "they don't drink l'eau"),
        ("aujourd ' hui ou aujourd’ hui", "aujourd'hui ou aujourd’hui"),
        ("he said ' it ' s late ' again", None),
        ("' Go , ' he ' s told", None),
        ("‘Go now,’ he ’s told", "‘Go now,’ he’s told"),
        ("the ' s module ' is old", None),
        ("the letters 's' and 'd' here", None),
        ("the 1990s 'till now", None),
        ("tithe ‘ fliucha ’ dúnta", None),
        ("the letter ' s ' or ' d ' here", None),
        ("it ' seems ' so", None),
        ("the kids ' toys", None),
    ],
)
def test_only_clitics_of_the_dev_set_are_joined(text, expected):
    assert find_clitics(DEV).join(text) == (expected or text)


def test_a_tokenised_dev_set_or_one_without_clitics_changes_nothing():
    assert find_clitics([*DEV, *["l ' eau"] * 5]) is None
    assert find_clitics(["l'eau", "no others"]) is None


def test_only_spaces_are_removed():
    draw, clitics = random.Random(0), find_clitics(DEV)
    for _ in range(2000):
        text = "".join(
            draw.choices([" ' ", " ’ ", "‘ ", " '", "' ", "l", "s", "word", " ", "."], k=draw.randint(0, 10))
        )
        assert clitics.join(text).replace(" ", "") == text.replace(" ", "")


@pytest.mark.parametrize(("settings", "repaired"), [({}, 100), ({"match_quotes": False}, 0)])
def test_training_counts_the_targets_that_it_mends(tmp_path, settings, repaired):
    corpus = [(f"the water is in room {number}", f"l ’ eau est dans la salle {number}") for number in range(100)]
    dev = [(f"the water is on floor {number}", f"l’eau est à l’étage {number}") for number in range(5)]
    result = mtkit.train("en", "fr", corpus, dev=dev, output=tmp_path / "m", backend="phrase", settings=settings)
    assert result.report.repaired["apostrophes"] == repaired
    assert any("apostrophe" in note for note in result.report.notes) == bool(repaired)
