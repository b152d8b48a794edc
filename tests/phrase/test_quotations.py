"""A phrase-based model keeps quotation marks in pairs, and on the right side of their spaces."""

import random

import pytest
from phrase.toy import pairs

import mtkit
from mtkit.smt.quote_tokens import with_matching_marks
from mtkit.smt.tokenizer import WordTokenizer

PAIRS = pairs(400)


def quoted(sentence, opening, closing):
    first, second, rest = sentence.split(" ", 2)
    return f"{first} {opening}{second}{closing} {rest}"


def trained(path, *styles):
    draw = random.Random(0)
    corpus = [(quoted(english, '"', '"'), quoted(french, *draw.choice(styles))) for english, french in PAIRS[20:]]
    settings = {"match_quotes": False}
    mtkit.train(
        "en",
        "fr",
        [*corpus, *PAIRS[20:], ("A man in Paris.", "Un homme à Paris.")],
        output=path,
        backend="phrase",
        steps=1,
        settings=settings,
    )
    return mtkit.load(path)


@pytest.fixture(scope="module")
def guillemets(tmp_path_factory):
    path = tmp_path_factory.mktemp("quotations") / "model"
    trained(path, ("« ", " »"))
    return path


def test_a_straight_mark_opens_and_closes_around_unknown_words(guillemets):
    (output,) = mtkit.load(guillemets).translate(['The man sells a "Zeppelin" in the "Louvre".'])
    assert output.replace("\xa0", " ").replace("\u202f", " ") == "Le homme vend un « Zeppelin » dans le « Louvre »."


def test_a_corpus_of_mixed_styles_gives_matching_marks(tmp_path):
    model = trained(tmp_path / "model", ("« ", " »"), ("“", "”"), ('"', '"'))
    sources = [quoted(english, '"', '"') for english, _ in PAIRS[:20]]
    for output in model.translate([*sources, 'A "Zeppelin" sells a "hat".']):
        marks = "".join(character for character in output if character in '«»“”"')
        assert marks
        assert {marks[start : start + 2] for start in range(0, len(marks), 2)} <= {"«»", "“”", '""'}


@pytest.mark.parametrize(
    "text",
    [
        'Press "OK", then "Close".',
        "'Go,' he said (twice).",
        "The boys' toys are 5' 10\" high.",
        "He said \"it's 'late' now\".",
    ],
)
def test_tokens_are_turned_back_into_the_same_text(guillemets, text):
    tokenizer = WordTokenizer.load(guillemets / "preprocessing")
    assert tokenizer.decode(tokenizer.pieces([text], 0), 0) == [text]


@pytest.mark.parametrize(
    ("tokens", "expected"),
    [("« a ”", "« a »"), ("„ a “ “ b ”", "„ a “ “ b ”"), ("« “ a » »", "« “ a ” »"), ("« a", None), ("a » « b", None)],
)
def test_a_closing_mark_follows_its_opening_mark(tokens, expected):
    assert with_matching_marks(tokens.split()) == (expected and expected.split())
