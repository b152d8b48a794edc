import random

import pytest
from sacremoses import MosesDetruecaser, MosesTruecaser
from support import mtkit, shared_lines

from mtkit.errors import DataError
from mtkit.text.casing import CasingModel, Detruecaser, Truecaser, learn_casing
from mtkit.text.tokens import Detokenizer, Tokenizer

WORDS = ["the", "The", "THE", "Éa", "éa", "ß", "İ", "us", "US", "Mr.", "L&apos;", "l&apos;", "5", "中"]
WORDS += [".", ".", ":", "?", "(", "&quot;", "«", ","]
ROUGH = ["<b>", "</b>", "<a The\xa0x>", "<", ">", "|", "The|NN", "\xa0", "\t", "\x1c", *[" "] * 12]
RAW = ['He saw the cat, "the dog" and Paris.', "Well, it is l'eau that we copied, so he says."]


def random_lines(pieces, joiner):
    chance = random.Random(0)
    return [joiner.join(chance.choices(pieces, k=chance.randint(0, 12))) for _ in range(1500)]


def test_truecasing_and_detruecasing_find_the_same_sentence_starts():
    """A model that knows `xy` but prefers `Xy` changes `xy` only where a sentence starts."""
    marks = [".", "?", "!", ":", '"', "«", "(", ",", "-", "…", "<a b>", "5", "12.", "Mr.", "\t", "\xa0", "。"]
    lines = random_lines(["xy", " xy", " xy ", *marks, *[" "] * 8], "")
    lines = [line for line in lines if all(word.strip('.?!:"«(,…') == "xy" for word in line.split(" ") if "x" in word)]
    words = {word for line in lines for word in line.split() if word.startswith("xy")}
    truecased = Truecaser(CasingModel(dict.fromkeys(words, 1) | dict.fromkeys(map(str.capitalize, words), 2)))(lines)
    assert Detruecaser()(lines) == truecased and 100 < "".join(truecased).count("Xy") < "".join(lines).count("xy")


def check_against_sacremoses(lines, folder, moses):
    theirs = MosesTruecaser()
    theirs.train([line.split() for line in lines[::2]], save_to=folder / "theirs")
    learn_casing(lines[::2], moses).save(folder / "ours")
    if theirs.model["best"]:
        assert (folder / "ours").read_bytes() == (folder / "theirs").read_bytes()
    theirs, model = MosesTruecaser(folder / "ours"), CasingModel.load(folder / "theirs")
    for keep_known in (True, False):
        expected = [theirs.truecase(line, return_str=True, use_known=keep_known) for line in lines]
        assert Truecaser(model, moses, keep_known)(lines) == expected
    return expected


def test_moses_mode_equals_sacremoses_on_anything(tmp_path):
    lines = random_lines(WORDS + ROUGH, "")
    check_against_sacremoses(lines, tmp_path, moses=True)
    assert Detruecaser(moses=True)(lines) == [MosesDetruecaser().detruecase(x, return_str=True) for x in lines]


@pytest.mark.parametrize("language", ["en", "fr", "de", "ru", "el", "tr", "vi", "zh", "ar"])
def test_moses_mode_equals_sacremoses_on_tokenised_news(language, tmp_path):
    tokens = Tokenizer(language, moses=True)(shared_lines(f"ntrex/test.{language}.xz")[:300])
    cased = check_against_sacremoses(tokens, tmp_path, moses=True)
    assert Detruecaser(moses=True)(cased) == [MosesDetruecaser().detruecase(line, return_str=True) for line in cased]


def test_the_default_equals_sacremoses_on_plain_sentences():
    chance = random.Random(0)
    words = ["the", "the", "The", "éa", "éa", "Éa", "Paris", "Mr.", "l&apos;", "5", "中"]
    lines = [" . ".join(" ".join(chance.choices(words, k=5)) for _ in range(3)) for _ in range(300)]
    model = learn_casing(lines)
    assert model == learn_casing(lines, moses=True)
    assert Truecaser(model)(lines) == Truecaser(model, moses=True, keep_known=True)(lines)


@pytest.mark.parametrize(
    ("text", "cased"),
    [
        ("“ The door is open . ” The dog left .", "“ the door is open . ” the dog left ."),
        ("« The door . » — The dog . ¿ The cat ?", "« the door . » — the dog . ¿ the cat ?"),
        ("„ Why ? “ the dog asked . ' Why ? ' The cat left .", "„ Why ? “ the dog asked . ' Why ? ' The cat left ."),
        (
            'One : the dog . Two : The cat . Three : " The door "',
            'One : the dog . Two : The cat . Three : " the door "',
        ),
        ("• The dog ... The cat . ) the door", "• The dog ... The cat . ) the door"),
        ("US wins . Us too . iPhone sales . NATO . Nato .", "US wins . us too . iPhone sales . NATO . Nato ."),
        ('One: "The dog?" the cat asked on 3. the door.', 'One: "The dog?" the cat asked on 3. the door.'),
        ("• The dog saw it. The cat, too.", "• The dog saw it. The cat, too."),
    ],
)
def test_casing_comes_back(text, cased):
    truecase = Truecaser(learn_casing(["x the door the dog the cat us us US iPhone NATO"]))
    assert truecase([text]) == [cased]
    assert Detruecaser()([cased]) == [text]


@pytest.mark.parametrize("training", [RAW, Tokenizer("fr")(RAW)], ids=["raw", "tokenised"])
@pytest.mark.parametrize(
    ("text", "cased"),
    [
        ('"The cat left. He saw Paris!" he says.', '"the cat left. he saw Paris!" he says.'),
        ("Paris, Mr. Smith: the CAT.", "Paris, Mr. Smith: the cat."),
        ("L'eau\xa0? « He saw. »", "l'eau\xa0? « he saw. »"),
        ("It's the U.S. Navy.", "it's the U.S. Navy."),
        ('<a title="The Dog">The dog</a>.', '<a title="The Dog">the dog</a>.'),
        ("- The dog? - The cat.", "- the dog? - the cat."),
    ],
)
def test_raw_text(training, text, cased):
    assert Truecaser(learn_casing(training))([text]) == [cased]
    assert Detruecaser()([cased]) == [text.replace("CAT", "cat")]


@pytest.mark.parametrize(
    "text",
    [
        "Copied %1$s of {total} to <b>${dir}</b> (%d%%).",
        "{total} copied. %s <B>is</B> www.Example.org/A.",
        "www.example.org is <i>the</i> place.",
        "<b>The</b> cat.",
    ],
)
def test_protected_text_keeps_its_case(text):
    truecase = Truecaser(learn_casing([*RAW, "x {TOTAL} %S %D%% ${DIR} www.example.org/a <b> <I>"]))
    tokens = Tokenizer("en")([text])
    assert Detokenizer("en")(Detruecaser()(truecase(tokens))) == [text]
    assert Detruecaser()(truecase([text])) == [text]


def test_a_known_acronym_stays_at_the_start_of_a_raw_sentence():
    truecase = Truecaser(learn_casing(["Tell us, or show us, the US, then."]))
    assert truecase(["US wins.", "Us, no."]) == ["US wins.", "us, no."]


def test_capitals_that_would_be_wrong():
    lines = ["iPhone sales, too.", "გამარჯობა ."]
    assert Detruecaser()(lines) == lines


def test_models_as_the_perl_script_and_windows_write_them(tmp_path):
    (tmp_path / "model").write_bytes("\ufeffthe (2.1/3.1) The (1) \r\nParis (1/1)".encode())
    assert Truecaser(CasingModel.load(tmp_path / "model"))(["The PARIS The"]) == ["the Paris The"]


def test_a_damaged_model_is_refused_with_its_line(tmp_path):
    (tmp_path / "model").write_text("the (2/2)\ncat (2/\n")
    with pytest.raises(DataError, match="line 2: not a truecasing model"):
        CasingModel.load(tmp_path / "model")


@pytest.mark.parametrize(("language", "first"), [("tr", "İyi"), ("az-Latn", "İyi"), ("en", "Iyi"), (None, "İyi")])
def test_the_capital_of_i_depends_on_the_language(language, first):
    assert Detruecaser(language=language)(["iyi bir gün! ışık var! iPhone"]) == [f"{first} bir gün! Işık var! iPhone"]


def test_detruecase_knows_turkish_by_its_letters_or_by_the_option():
    pairs = "it was Erdoğan\tiki kapı var\nit is good\tiyi\n"
    assert mtkit("detruecase", stdin=pairs).out == "It was Erdoğan\tİki kapı var\nIt is good\tIyi\n"
    assert mtkit("detruecase", "--langs", "en,tr", stdin=pairs).out == "It was Erdoğan\tİki kapı var\nIt is good\tİyi\n"
