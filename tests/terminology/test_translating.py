"""A glossary and a memory around real models: a stored tiny one for the guarantees, and t5-small for the results."""

import json
import pickle
import random
import re

import pytest
from support import ROOT, mtkit, write

import mtkit as api
from mtkit.errors import DataError, UsageError
from mtkit.inference.options import SearchOptions
from mtkit.text.spans import kept_counts

TINY = ROOT / "tests/format-1/transformer"
TERMS = {"dog": "clébard", "red car": "bolide écarlate", "R&D": "R&D Ω"}
MEMORY = """en\tfr
Open the red door of the house.\tOuvrez donc la porte rouge du logis.
Click Save to keep your changes.\tCliquez sur Enregistrer pour garder vos retouches.
Wait 5 minutes.\tPatientez 5 minutes.
Hello %s, how are you?\tSalut, ça va ?
Thank you.\tGrand merci.
"""


@pytest.fixture(scope="module")
def tiny():
    return api.load(TINY, threads=1)


@pytest.fixture(scope="module")
def t5():
    pytest.importorskip("transformers")
    try:
        return api.load("hf:google-t5/t5-small", "en", "fr", threads=1)
    except DataError:
        pytest.skip("needs google-t5/t5-small from the Hugging Face hub")


@pytest.mark.parametrize("options", [{"beam": 1}, {"nbest": 2}, {"sample": True}, {"split": False}])
def test_any_model_uses_every_term_and_keeps_every_span(tiny, options):
    draw = random.Random(1)
    parts = [*TERMS, "a", "man", "runs", "the", "12", "{n}", "<b>red</b> car", "<i>dog</i>", ".", "Dog"]
    lines = [" ".join(draw.sample(parts, draw.randint(1, 6))) for _ in range(30)]
    model = tiny.with_terminology(TERMS)
    for line, hypotheses in zip(lines, model.search(lines, SearchOptions(**options)), strict=True):
        assert len(hypotheses) == options.get("nbest", 1)
        for output in hypotheses:
            assert all(used for _, used in model.glossary.check(line, output.text)), (line, output.text)
            assert all(kept == total for kept, total in kept_counts(line, output.text).values()), (line, output.text)


def test_terms_are_inflected_capitalised_and_kept_within_their_tags(t5):
    model = t5.with_terminology({"order": "ordre", "story": "présentation", "save": "sauvegarder"})
    lines = ["Delete all the orders.", "Open the <b>story</b> now.", "STORY NOT FOUND", "&Save", "It is raining."]
    plural, tagged, capitals, label, plain = model.translate(lines)
    assert "ordres" in plural and re.search("<b>[^<]*présentation[^<]*</b>", tagged) and "PRÉSENTATION" in capitals
    assert label.replace("&", "").startswith("Sauvegard") and label.count("&") == 1
    assert plain == t5.translate(lines[-1])


def test_matches_of_lines_and_of_sentences(t5, tmp_path):
    model = t5.with_terminology(tm=write(tmp_path / "memory.tsv", MEMORY))
    expected = {
        "  Thank you. ": "  Grand merci. ",
        "Wait 20 minutes.": "Patientez 20 minutes.",
        "<p>Wait 7 minutes. Thank you.</p>": "<p>Patientez 7 minutes. Grand merci.</p>",
        "Thank you.\nIt is raining.": f"Grand merci.\n{t5.translate('It is raining.')}",
        "Open the green door of the house.": "Ouvrez donc la porte verte du logis.",
        "Click Save to keep your <b>changes</b>.": "Cliquez sur Enregistrer pour garder vos <b>retouches</b>.",
        "": "",
    }
    assert model.translate(list(expected)) == list(expected.values())
    assert model.translate("Hello %s, how are you?").count("%s") == 1
    with pytest.raises(UsageError, match="no-protect"):
        model.translate("Thank you.", protect=False)


def test_the_glossary_applies_to_fuzzy_matches_but_not_to_exact_ones(t5, tmp_path):
    model = t5.with_terminology({"house": "demeure"}, write(tmp_path / "memory.tsv", MEMORY))
    exact, fuzzy = model.translate(["Open the red door of the house.", "Open the green door of the house."])
    assert "logis" in exact and "demeure" in fuzzy and "verte" in fuzzy


def test_a_model_is_sent_to_workers_with_its_glossary_and_memory(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    memory = write(tmp_path / "memory.tsv", MEMORY.replace("en\tfr", "\t".join(tiny.languages)))
    copy = pickle.loads(pickle.dumps(api.load(TINY, threads=1, glossary=TERMS, tm=memory)))
    assert copy.translate("Thank you.") == "Grand merci." and "clébard" in copy.translate("a dog")


def test_the_command_reports_bands_and_terms(tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("MTKIT_CACHE", str(tmp_path / "cache"))
    header = "\t".join(tiny.languages)
    memory = write(tmp_path / "memory.tsv", MEMORY.replace("en\tfr", header))
    glossary = write(tmp_path / "terms.tsv", f"{header}\ndog\tclébard\n")
    options = ["translate", TINY, "-j", 1, "--tm", memory, "--glossary", glossary]
    text = "Thank you.\nWait 9 minutes.\n\nOpen the red door of the car.\na dog\n"
    result = mtkit(*options, "--report", tmp_path / "report.json", stdin=text)
    assert result.lines[:3] == ["Grand merci.", "Patientez 9 minutes.", ""] and "clébard" in result.lines[4]
    details = json.loads((tmp_path / "report.json").read_text())["details"]
    shares = {band: counts["share"] for band, counts in details["matches"].items() if counts["lines"]}
    assert shares == dict.fromkeys(["exact", "adapted", "85-94", "none"], 0.25) and "exact 25.0%" in result.err
    assert details["glossary"]["lines_with_terms"] == 1
    assert "warning: no line" in mtkit(*options, stdin="un clébard\n").err
    mtkit(*options, "-o", memory, stdin=text, status=2)
    assert "does not exist" in mtkit("translate", TINY, "--tm", tmp_path / "none.tmx", status=2).err
