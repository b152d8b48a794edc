"""Documents through the real commands."""

import ctypes
import json

import polib
import pypdfium2
import pytest
from documents.samples import CATALOGUE, XLIFF_2
from support import ROOT, mtkit, write

import mtkit as api

MODEL = ROOT / "tests/format-1/phrase"  # English to French
PAGE = "<h1>A dog</h1><script>no()</script><p>A man runs. A <b>dog</b>\n runs in 2019.</p>"


def test_translate_writes_a_catalogue(tmp_path):
    template = write(tmp_path / "a.pot", '#, python-format\nmsgid "A dog runs to %(name)s."\nmsgstr ""\n')
    mtkit("translate", MODEL, template, "-o", tmp_path / "fr.po", "-j", 1, "--report", tmp_path / "report.json")
    (message,) = catalogue = polib.pofile(str(tmp_path / "fr.po"))
    assert catalogue.metadata["Language"] == "fr" and message.fuzzy and "%(name)s" in message.msgstr
    assert json.loads((tmp_path / "report.json").read_text())["written"] == 1
    assert "must end in .po" in mtkit("translate", MODEL, template, "-o", tmp_path / "fr.docx", status=2).err
    assert "needs -o" in mtkit("translate", MODEL, template, status=2).err


@pytest.mark.parametrize(
    ("name", "content", "draft", "confirmed"),
    [("a.po", CATALOGUE, "fuzzy, ", ""), ("a.xlf", XLIFF_2, "mtkit:needs-review", "tool:done")],
    ids=["po", "xliff"],
)
def test_a_second_run_replaces_drafts_but_not_a_review(tmp_path, name, content, draft, confirmed):
    (tmp_path / "source").mkdir()
    write(tmp_path / "source" / name, content)
    command, output = ["translate", MODEL, tmp_path / "source", "-o", tmp_path / "fr"], tmp_path / "fr" / name
    mtkit(*command)
    first = output.read_text()
    mtkit(*command)
    assert output.read_text() == first and draft in first
    write(output, reviewed := first.replace(draft, confirmed))
    assert "confirmed translation" in mtkit(*command, status=2).err and output.read_text() == reviewed


def test_a_memory_leaves_no_accelerator_of_its_own(tmp_path):
    memory = write(tmp_path / "memory.tsv", "en\tfr\n_Date/time\tDate/_heure\n_Email address:\tAdresse courri_el :\n")
    found = mtkit("translate", MODEL, "--tm", memory, stdin="Date/time\nEmail address:\n").lines
    assert found == ["Date/heure", "Adresse courriel :"]


def test_a_phrase_model_keeps_runs_of_symbols_together():
    assert {"::", "**"} <= set(mtkit("translate", MODEL, stdin="one :: two ** three\n").out.split())


def test_translate_file_in_python(tmp_path):
    report = api.translate_file(MODEL, write(tmp_path / "a.html", PAGE), tmp_path / "fr.html")
    output = (tmp_path / "fr.html").read_text()
    assert report.written == 2 and output != PAGE
    assert all(part in output for part in ("<script>no()</script>", "<b>", "</b>", "2019"))


def test_documents_as_a_corpus(tmp_path):
    page = write(tmp_path / "a.html", PAGE)
    assert mtkit("convert", page).lines == ["A dog", "A man runs. A dog runs in 2019."]
    assert mtkit("segment", "en", page, "-j", 1).lines == ["A dog", "A man runs.", "A dog runs in 2019."]
    notes = write(tmp_path / "a.md", "# Un chien\n\nUn homme court. Un **chien** court en 2019.\n\n    code\n")
    pairs = [line.split("\t")[:2] for line in mtkit("align", "en", "fr", page, notes).lines]
    assert pairs[-1] == ["A dog runs in 2019.", "Un chien court en 2019."]


def test_a_pdf_loses_its_running_heads_and_contents_leaders(tmp_path):
    bodies = [["Birds . . . . . . . . 2", "Fish ............ 3"], ["Birds can fly."], ["Fish can swim."], ["The end."]]
    raw, document = pypdfium2.raw, pypdfium2.PdfDocument.new()
    for number, body in enumerate(bodies, 1):
        page = document.new_page(600, 800)
        lines = [(760, "Annual report"), *((700 - 12 * i, line) for i, line in enumerate(body)), (40, f"Page {number}")]
        for height, line in lines:
            item = raw.FPDFPageObj_NewTextObj(document, b"Courier", 10)
            text = ctypes.create_string_buffer((line + "\0").encode("utf-16-le"))
            raw.FPDFText_SetText(item, ctypes.cast(text, raw.FPDF_WIDESTRING))
            raw.FPDFPageObj_Transform(item, 1, 0, 0, 1, 50, height)
            raw.FPDFPage_InsertObject(page, item)
        page.gen_content()
    document.save(tmp_path / "a.pdf")
    result = mtkit("convert", tmp_path / "a.pdf")
    assert result.lines == ["Birds", "Fish", "Birds can fly.", "Fish can swim.", "The end."]
    assert "running-head 8" in result.err


def test_a_glossary_and_a_memory_reach_a_document_and_its_report(tmp_path, monkeypatch):
    monkeypatch.setenv("MTKIT_CACHE", str(tmp_path / "cache"))
    glossary = write(tmp_path / "terms.tsv", "en\tfr\nman\tmonsieur\n")
    memory = write(tmp_path / "memory.tsv", "en\tfr\nA dog\tUn toutou\n")
    page, output, report = write(tmp_path / "a.html", PAGE), tmp_path / "fr.html", tmp_path / "report.json"
    mtkit("translate", MODEL, page, "-o", output, "-j", 1, "--glossary", glossary, "--tm", memory, "--report", report)
    assert "<h1>Un toutou</h1>" in output.read_text() and "monsieur" in output.read_text().lower()
    result = json.loads(report.read_text())
    assert (result["settings"]["glossary"], result["settings"]["tm"]) == (str(glossary), str(memory))
    assert result["details"]["matches"]["exact"]["lines"] == result["details"]["glossary"]["lines_with_terms"] == 1
