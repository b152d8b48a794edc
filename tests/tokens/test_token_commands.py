"""The five commands on pairs, odd line ends and bad input."""

import shlex
import subprocess

import pytest
from support import COMMAND, mtkit, write

from mtkit.streams import Source, run
from mtkit.text.casing import Detruecaser, Truecaser, learn_casing
from mtkit.text.tokens import Detokenizer, EachSide, Tokenizer

MODEL = learn_casing(["x rain snow"])
REWRITERS = {
    "tokenize": Tokenizer("en"),
    "tokenize-moses": Tokenizer("en", moses=True),
    "detokenize": Detokenizer("en"),
    "detokenize-moses": Detokenizer("en", moses=True),
    "truecase": Truecaser(MODEL),
    "truecase-moses": Truecaser(MODEL, moses=True),
    "detruecase": Detruecaser(),
}


@pytest.mark.parametrize("name", REWRITERS)
@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (["Left\rright\r\nUp\r\n", "Gauche droite\nHaut\n"], [["left right", "gauche droite"], ["up", "haut"]]),
        (["Red\u2028wine\tVin\u2029rouge\n" * 50], [["red wine", "vin rouge"]] * 50),
        (["One\x85two\fthree\vfour\x1cfive\tUn deux\n"], [["one two three four five", "un deux"]]),
        (["\ufeffa\nb", "x\ny\n"], [["a", "x"], ["b", "y"]]),
        (["Rain\n\nSnow\n", "Pluie\nVent\nNeige\n"], [["rain", "pluie"], ["", "vent"], ["snow", "neige"]]),
        (["Price\t5 euros\n", "Prix\n"], [["price 5 euros", "prix"]]),
        (["Tea\tThé\tdoc7,x\nCoffee\n"], [["tea", "thé", "doc7,x"], ["coffee"]]),
    ],
)
def test_records_stay_aligned(name, files, expected, tmp_path):
    paths = [write(tmp_path / str(side), text) for side, text in enumerate(files)]
    run(EachSide([REWRITERS[name]] * 2), Source(*paths), tmp_path / "out", workers=1)
    lines = (tmp_path / "out").read_bytes().decode().lower().split("\n")[:-1]
    assert [[" ".join(cell.split()) for cell in line.split("\t")] for line in lines] == expected


def test_pairs_go_through_all_five_commands_and_back(tmp_path):
    pairs = "L'eau est à l’école.\t\"The water's at the school.\tDoc, 1\n\tIt is.\t\n"
    tokens = mtkit("tokenize", "fr", "EN", stdin=pairs).out
    assert tokens == "L' eau est à l’ école .\t\" The water 's at the school .\tDoc, 1\n\tIt is .\t\n"
    models = tmp_path / "case.fr", tmp_path / "case.en.gz"
    assert "read 2" in mtkit("truecase-train", "-o", models[0], "-o", models[1], stdin=tokens).err
    cased = mtkit("truecase", *models, write(tmp_path / "tokens", tokens)).out
    assert cased == tokens.replace("The", "the")
    assert mtkit("detokenize", "fr", "en", stdin=mtkit("detruecase", stdin=cased).out).out == pairs


def test_the_model_of_a_caseless_script_is_not_taken_for_the_input(tmp_path):
    learn_casing(["the the"]).save(tmp_path / "en")
    learn_casing(["你好"]).save(tmp_path / "zh")
    assert mtkit("truecase", tmp_path / "en", tmp_path / "zh", stdin="The end\t完\n").out == "the end\t完\n"


@pytest.mark.parametrize(
    ("arguments", "stdin", "status", "message"),
    [
        (["tokenize", "fr"], "a\tb\n", 2, "name two languages"),
        (["detokenize", "fr", "en"], "a\n", 2, "name one language"),
        (["tokenize", "fr", "en", "three", "two"], "", 1, "two ends after 2 lines"),
        (["tokenize", "fr"], b"ok\n\xe9t\xe9\n", 1, "line 2: not UTF-8"),
        (["tokenize", "fr", "-p", "bracket"], "a\n", 2, "not a regular expression"),
        (["truecase", "three"], "a\n", 1, "three, line 1: not a truecasing model"),
        (["truecase", "model", "-o", "model"], "a\n", 2, "both an input and an output"),
        (["truecase-train", "-o", "new"], "a\tb\n", 2, "name two models"),
        (["truecase-train", "-o", "new"], "", 1, "is empty"),
    ],
)
def test_refusals(arguments, stdin, status, message, tmp_path):
    for name, text in {"three": "a\nb\nc\n", "two": "x\ny\n", "bracket": "(\n", "model": "a (1/1)\n"}.items():
        write(tmp_path / name, text)
    assert message in mtkit(*arguments, stdin=stdin, status=status, cwd=tmp_path).err
    assert not (tmp_path / "new").exists()


def test_a_closed_pipe_ends_an_endless_stream():
    pipeline = f"yes 'Sun!\tSoleil.' | {shlex.join(COMMAND)} tokenize en fr | head -n 1"
    done = subprocess.run(pipeline, shell=True, capture_output=True, timeout=60)
    assert (done.stdout, done.stderr) == (b"Sun !\tSoleil .\n", b"")
