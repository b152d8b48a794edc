"""A model writes the no-break spaces of its targets, and reads its training sources as `translate` reads input."""

import unicodedata
from itertools import permutations

import pytest
from support import mtkit, write

from mtkit.models.folder import ModelFolder
from mtkit.models.tokenizer import open_tokenizer
from mtkit.text.typography import Typography

FRENCH = "Nom\xa0: «\xa0Jean\xa0» a 10\u202f000\xa0€\u202f?"
WORDS = {"café": "bistrot", "don't": "non", "naïve": "candide", "red": "rouge", "cat": "chat", "dog": "chien"}
SMALL = ["width=32", "heads=2", "encoder_layers=1", "decoder_layers=1", "batch_tokens=256", "threads=1"]


def plain(text):
    return text.replace("\xa0", " ").replace("\u202f", " ")


def test_each_context_gets_its_most_frequent_space(tmp_path):
    learnt = Typography()
    learnt.learn("fr", [FRENCH] * 6 + [plain(FRENCH)] * 2 + ["Oui !"] * 6 + ["Oui\xa0!"] * 2 + ["a\xa0; b"] * 4)
    learnt.save(tmp_path)
    typography = Typography.load(tmp_path)
    assert typography.apply("fr", plain(FRENCH)) == FRENCH
    for text in ("Oui ! a ; b", "Nom: x", "en 2020 12 fois :-) :foo", "Nom\u202f: x"):
        assert typography.apply("fr", text) == text
    assert typography.apply("en", plain(FRENCH)) == plain(FRENCH)


def test_new_targets_override_only_the_contexts_that_they_have():
    typography = Typography()
    typography.learn("fr", [FRENCH] * 5)
    typography.learn("fr", ["Nom : x"] * 5)
    assert typography.apply("fr", plain(FRENCH)) == FRENCH.replace("\xa0:", " :")


@pytest.mark.parametrize(
    "options", [["--backend", "phrase"], ["--steps", 150], ["--steps", 150, "--set", "tokenize=true"]], ids=str
)
def test_typed_sources_and_french_targets(tmp_path, options):
    rows = list(permutations(WORDS, 4))
    sources = [f"{a} {b}: {c} {d}" for a, b, c, d in rows]
    targets = ["{} {}\xa0: {} {}".format(*map(WORDS.get, row)) for row in rows]
    typed = [unicodedata.normalize("NFD", text).replace("'", "’").replace("red ", "r\xaded\xa0") for text in sources]
    pairs = write(tmp_path / "pairs.tsv", "".join(f"{s}\t{t}\n" for s, t in zip(typed[20:], targets[20:], strict=True)))
    if "phrase" not in options:
        pytest.importorskip("torch")
        options = [*options, *(part for setting in SMALL for part in ("--set", setting))]
    mtkit("train", "en", "fr", pairs, "-o", tmp_path / "model", *options)
    characters = set("".join(open_tokenizer(ModelFolder.open(tmp_path / "model")).vocabulary))
    assert {"é", "ï", "'"} <= characters and characters.isdisjoint("\u0301\xad’")
    outputs = mtkit("translate", tmp_path / "model", stdin="\n".join(sources[:20] + typed[:20])).out.split("\n")[:-1]
    assert outputs[:20] == outputs[20:]
    assert sum("\xa0:" in output for output in outputs) > 30 and not any(" :" in output for output in outputs)
