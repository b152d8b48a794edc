"""The stages together: on t5-small for what they achieve, and on an untrained model for what they guarantee."""

import json
import random
import re

import pytest
from support import ROOT, mtkit

from mtkit.errors import DataError
from mtkit.inference.options import RuntimeOptions, SearchOptions
from mtkit.inference.translator import Translator
from mtkit.text.degenerate import is_looping
from mtkit.text.spans import kept_counts

STORED = ROOT / "tests/format-1"
WORDS = ["a", "man", "dog", "runs", "in", "the", "Hello", "RED", "one", "six", *",.!?:()-", "12", "4471", "3.75"]
PLACEHOLDERS = ["%s", "%d", "%(count)d", "%2$s", "{0}", "{name}", "{{user}}", "${HOME}", "SKU-778", "`code`"]
ADDRESSES = ["https://example.org/a?b=1", "anna@example.org", "/usr/lib/x.so"]
SPANS = [*PLACEHOLDERS, *ADDRESSES, "😀", "👍🏽", "🇫🇷", "Ελλάδα", "東京", "&lt;", "<x/>", "<br>"]


def load(model, *languages):
    return Translator(model, *languages, options=RuntimeOptions(threads=1))


@pytest.fixture(scope="module")
def t5():
    pytest.importorskip("transformers")
    try:
        return load("hf:google-t5/t5-small", "en", "fr")
    except DataError:
        pytest.skip("needs google-t5/t5-small from the Hugging Face hub")


@pytest.fixture(scope="module")
def untrained(tmp_path_factory):
    pytest.importorskip("torch")
    model = tmp_path_factory.mktemp("untrained") / "model"
    settings = ["encoder_layers=1", "decoder_layers=1", "width=32", "feed_forward=32", "threads=1", "vocab_size=500"]
    options = [word for setting in settings for word in ("--set", setting)]
    sample = ROOT / "examples/sample/dev.tsv"
    mtkit("train", "fr", "en", sample, "--backend", "native", "--steps", 1, *options, "-o", model)
    return model


def random_line(rng, spans, depth=0):
    parts = []
    for _ in range(rng.randint(1, 8 - 2 * depth)):
        kind = rng.random()
        if kind < 0.2 and spans:
            parts.append(spans.pop())
        elif kind < 0.35 and depth < 3:
            name = rng.choice(["b", "g", "uicontrol"])
            parts.append(f"<{name}>{random_line(rng, spans, depth + 1)}</{name}>")
        else:
            parts.append(rng.choice(WORDS))
    return " ".join(parts)


def is_well_nested(text):
    stack = []
    for closes, name in re.findall(r"<(/?)(b|g|uicontrol)>", text):
        if not closes:
            stack.append(name)
        elif not stack or stack.pop() != name:
            return False
    return not stack


def check_guarantee(translator, count, seed=1, **options):
    rng = random.Random(seed)
    lines = [random_line(rng, rng.sample(SPANS, len(SPANS))) for _ in range(count)]
    lines = [rng.choice(["", " ", "\n"]) + line + rng.choice(["", "  ", "\r\n"]) for line in lines]
    found = translator.search(lines, SearchOptions(patterns=[r"SKU-\d+"], **options))
    for line, hypotheses in zip(lines, found, strict=True):
        for output in (hypothesis.text for hypothesis in hypotheses):
            assert [output.count(span) for span in SPANS] == [line.count(span) for span in SPANS], (line, output)
            assert sorted(re.findall("<.*?>", output)) == sorted(re.findall("<.*?>", line)), (line, output)
            assert re.findall("%[sd]", output) == re.findall("%[sd]", line), (line, output)
            assert is_well_nested(output), (line, output)
            assert all(kept == total for kept, total in kept_counts(line, output).values()), (line, output)
            assert re.findall(r"\A\s+|\s+\Z", output) == re.findall(r"\A\s+|\s+\Z", line), (line, output)


@pytest.mark.parametrize("options", [{"beam": 1}, {"sample": True, "temperature": 5, "nbest": 2}, {"split": False}])
def test_the_guarantee_holds_on_an_untrained_model(untrained, options):
    check_guarantee(load(untrained), 60, **options)


@pytest.mark.parametrize("name", ["recurrent", "simultaneous", "phrase", "pretrained", "multilingual", "fairseq"])
def test_the_guarantee_holds_for_every_kind_of_model(name):
    check_guarantee(load(STORED / name, "en", "fr"), 30)


def test_output_is_capped_relative_to_the_source(untrained):
    translator = load(untrained)
    ((bare,),) = translator.search(["Un"], SearchOptions(beam=1, split=False, protect=False))
    ((best,),) = translator.search(["Un"], SearchOptions(beam=1))
    assert bare.length > 200 and best.length < 30 and "retried" in best.notes


def test_a_loop_is_decoded_again(t5):
    words = ["partially", "conditions", "accrued", "thereof", "whereas", "both"]
    assert any(map(is_looping, words, t5.translate(words, beam=1, protect=False)))
    assert not any(map(is_looping, words, t5.translate(words, beam=1)))


def test_the_report_lists_doubtful_lines_and_counts_the_last_resort(untrained, tmp_path):
    result = mtkit("translate", untrained, "--report", tmp_path / "r", stdin="***\nUn homme donne %s.\n")
    details = json.loads((tmp_path / "r").read_text())["details"]
    assert (details["copied"], details["last_resort"], details["doubtful"]) == (1, 1, 1)
    assert details["doubtful_lines"][0]["line"] == 2 and details["doubtful_lines"][0]["confidence"] < 0.3
    assert "in the wrong place" in result.err and result.lines[1].count("%s") == 1


def test_the_options_of_the_command():
    def translated(*options):
        return mtkit("translate", STORED / "transformer", *options, stdin="two six <br> five four\n").out

    assert translated() == "deux six <br> cinq quatre\n"
    assert "<br>" not in translated("--no-protect", "--no-split")
    assert translated("--pattern", "five four") == "deux six <br> five four\n"


def test_a_tag_for_the_model_goes_before_every_sentence():
    translator = load(STORED / "transformer")
    tagged, plain = translator.search(["<bt> two six\nfive four", "two six\nfive four"])
    parts = [best for (best,) in translator.decoder.decode(["<bt> two six", "<bt> five four"], SearchOptions())]
    assert tagged[0].text == "\n".join(part.text for part in parts) and tagged[0].score != plain[0].score


@pytest.mark.parametrize("line", ["***", "3.75", "12:45", "{0}", "https://example.org/a", "\u200e", " <b>%s</b> 😀 "])
def test_a_line_with_nothing_to_translate_is_copied(t5, line):
    assert t5.translate(line) == line


@pytest.mark.parametrize(
    ("line", "pattern"),
    [
        ("A man is cooking. A girl is singing.", r"Un homme .*\. Une fille chante\."),
        ("TWO CHILDREN ARE PLAYING IN THE SNOW.", r"DEUX ENFANTS JOUENT DANS LA NEIGE\."),
        ("Two Children Are Playing In The Snow.", r"Deux enfants jouent dans la neige\."),
        ("A woman gives {count} apples to %s.", r"Une femme donne \{count\} pommes à %s\."),
        ("See https://example.org/a.html", r"Voir https://example\.org/a\.html"),
        ("Click <b>Save</b> now.", r"Cliquez sur <b>\w+</b> .*maintenant\."),
        ('I have a <g id="1">red</g> <g id="2">car</g>.', r'.* une <g id="2">voiture</g> <g id="1">rouge</g>\.'),
        ("A child swims near Tromsø 😀", r"Un enfant .* Tromsø 😀"),
        ("It costs 3.75 euros.", r".* 3[.,]75 euros\."),
        ("Name: ", r"Nom ?: "),
        ("&Help", r"&Aide"),
        ("Good morning.\nThank you.\n", r"Bon.*\n.*[Mm]erci.*\n"),
        ("{n, plural, one {# dog} other {# dogs}}", r"\{n, plural, one \{# chien\} other \{# chiens\}\}"),
    ],
)
def test_real_text(t5, line, pattern):
    assert re.fullmatch(pattern, t5.translate(line))


def test_invisible_differences_change_nothing(t5):
    assert t5.translate("A man\xa0sits in a cro\xadwded cafe\u0301.") == t5.translate("A man sits in a crowded café.")


def test_without_splitting_the_model_gets_the_whole_line(t5):
    line = "It rains. We stay at home."
    ((whole,),) = t5.search([line], SearchOptions(split=False))
    assert whole == t5.decoder.decode([line], SearchOptions())[0][0] != t5.search([line])[0][0]
