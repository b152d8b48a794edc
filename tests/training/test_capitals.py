"""A corpus that is partly in lower case gets the capitals of its names back."""

import random

import pytest

import mtkit
from mtkit.text.lost_capitals import find_lost_names

NAMES = ["Dublin", "Galway", "Maeve", "Oslo", "Kenya", "Peru", "Tomás", "Nadia", "Lyon", "UNESCO", "iPhone", "Zoë"]


def pairs(count, start=0):
    numbered = ((number, NAMES[number % len(NAMES)]) for number in range(start, start + count))
    return [(f"We wrote to {name} on day {n}", f"Nous écrivons à {name} le jour {n}") for n, name in numbered]


def lowered(some):
    return [(source.capitalize(), target.capitalize()) for source, target in some]


SOURCES = [source for source, _ in pairs(120) + lowered(pairs(120, 120))]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("We like dublin, oslo and (peru).", "We like Dublin, Oslo and (Peru)."),
        ("Unesco has an iphone in tomás’s house", "UNESCO has an iPhone in Tomás’s house"),
        ("See dublin.ie, oslo@example.org, /srv/peru, kenya_id and lyon(x)", None),
        ("they saw l’oslo and d'oslo.", "They saw l’Oslo and d'Oslo."),
        ("iphone is short.", "iPhone is short."),
        ("an item of a list, oslo-like", None),
        ("The dubliners and the kenyans", None),
        ("We asked Maeve about the peru module", None),
    ],
)
def test_only_whole_names_in_lines_without_capitals_change(line, expected):
    assert find_lost_names(SOURCES).restore(line) == (expected or line)


def test_hyphens_belong_to_a_name_and_initials_are_no_names():
    names = find_lost_names([*SOURCES, *["Il parle avec M. Roy aux États-Unis et dans l'Union"] * 5])
    assert names.restore("Il m'a vu aux états-unis et dans l'union") == "Il m'a vu aux États-Unis et dans l'Union"


def test_ordinary_text_and_headings_give_no_names():
    cased = [source for source, _ in pairs(2400)]
    assert not find_lost_names(cased + [source for source, _ in lowered(pairs(12))]).forms
    assert not find_lost_names([line.lower() for line in cased]).forms
    assert not find_lost_names([line.title() for line in cased] + [line.lower() for line in cased]).forms


def test_only_case_changes():
    draw, names = random.Random(0), find_lost_names(SOURCES)
    parts = [*map(str.lower, NAMES), " ", " ", "(", "-", ".", "’", "ß", "İ", "\u0301", "7"]
    for _ in range(2000):
        line = "".join(draw.choices(parts, k=draw.randint(0, 10)))
        assert names.restore(line).lower() == line.lower()


@pytest.mark.parametrize(
    ("options", "restored"),
    [
        ({"dev": pairs(12, 1000)}, True),
        ({}, True),
        ({"dev": lowered(pairs(12, 1000))}, False),
        ({"dev": pairs(12, 1000), "settings": {"restore_capitals": False}}, False),
    ],
)
def test_a_model_learns_one_form_of_each_name(tmp_path, options, restored):
    corpus = pairs(120) + lowered(pairs(360, 120))
    result = mtkit.train("en", "fr", corpus, output=tmp_path / "m", backend="phrase", **options)
    assert (result.report.repaired["capitals"] > 330) == restored
    assert any("restore_capitals=false" in note for note in result.report.notes) == restored
    vocabulary = (tmp_path / "m/preprocessing/words.json").read_text().split()
    assert "Dublin" in vocabulary and ("dublin" not in vocabulary) == restored
