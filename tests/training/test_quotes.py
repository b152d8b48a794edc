"""Training targets get the quotation marks of the dev set."""

import random

import pytest

import mtkit
from mtkit.text.quotes import QuoteStyle, dominant_style

STRAIGHT, FRENCH = QuoteStyle('"', '"'), QuoteStyle("«\xa0", "\xa0»")
STYLES = [STRAIGHT, FRENCH, *(QuoteStyle(*marks) for marks in ("''", "“”", "‘’", "„“", "””", "»«", "「」"))]


@pytest.mark.parametrize("old", STYLES)
@pytest.mark.parametrize("new", STYLES)
def test_any_style_becomes_any_other(old, new):
    sentence = "{0}Don't go{1}, she said ({0}it’s late.{1})"
    assert new.apply(sentence.format(*old)) == sentence.format(*new)
    assert dominant_style([sentence.format(*old)] * 10) == old


@pytest.mark.parametrize(
    "text",
    [
        "The workers' rights and the employers' duties",
        "He said: 'the \"new\" plan is old'",
        "'It starts here, and ends on the next line",
        'the end," he said, "and the start',
        'A board of 5" by 3"',
        'Click <a href="x">"here"</a>',
        'Call print("hello") now',
        'Type echo "$HOME"',
        "Rock 'n' roll",
        "“a 『b』 c”",
    ],
)
def test_marks_that_are_not_plain_quotations_stay(text):
    assert FRENCH.apply(text) == text


def test_a_quotation_may_follow_an_elision_or_have_a_particle():
    assert FRENCH.apply('l\'"effet de serre" ici') == "l'«\xa0effet de serre\xa0» ici"
    assert QuoteStyle("“", "”").apply('"물론입니다."라고') == "“물론입니다.”라고"


def test_kinds_of_space_are_one_style():
    assert dominant_style(["«\xa0a\xa0»"] * 15 + ["« a »"] * 10) == FRENCH


def test_few_or_mixed_quotations_show_no_style():
    assert dominant_style(['a "b"'] * 19) is None
    assert dominant_style(['a "b"'] * 40 + ["a “b”"] * 10) is None


@pytest.mark.parametrize("seed", range(3))
def test_only_marks_and_their_spaces_change(seed):
    draw = random.Random(seed)
    marks = "\"'“”‘’„«»「」"
    without_marks = str.maketrans("", "", marks + " \xa0")
    for _ in range(2000):
        text = "".join(draw.choices([*marks, *"ab犬 ,.(", " ", " ", "word"], k=draw.randint(0, 12)))
        assert draw.choice(STYLES).apply(text).translate(without_marks) == text.translate(without_marks)


@pytest.mark.parametrize(("settings", "expected"), [({}, '"'), ({"match_quotes": False}, "'")])
def test_a_model_writes_the_marks_of_the_dev_set(tmp_path, settings, expected):
    draw, words = random.Random(0), {"chat": "cat", "chien": "dog", "cheval": "horse", "oiseau": "bird", "loup": "wolf"}

    def pair(mark, length):
        first, *others = draw.choices(list(words), k=length)
        english = " and ".join(map(words.get, others))
        return f'le "{first}" voit {" et ".join(others)}', f"the {mark}{words[first]}{mark} sees {english}"

    corpus = [pair("'", 3) for _ in range(300)] + [("les années passent", "the '90s and the kids' toys")]
    dev = [pair('"', 4) for _ in range(30)]
    options = {"dev": dev, "output": tmp_path / "model", "backend": "phrase", "steps": 1, "settings": settings}
    result = mtkit.train("fr", "en", corpus, **options)
    assert result.report.repaired["quotes"] == (0 if settings else 300)
    assert mtkit.load(result).translate('le "loup" voit chat').count(expected) == 2
