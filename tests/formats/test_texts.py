"""WMT test sets, subtitles and PDF."""

import ctypes

import pypdfium2
import pytest
from support import mtkit, write

from mtkit.errors import DataError


def test_sgml_keeps_bare_signs_and_blank_segments(converted):
    text = '<srcset srclang="any"><DOC docid="a"><seg id="1"> R&D: 1 < 2 &amp; x?a&copy=2 </seg>\n<seg id=2></seg>'
    assert converted("a.sgm", text)[0] == ["R&D: 1 < 2 & x?a&copy=2", ""]
    with pytest.raises(DataError, match="line 2: this <seg> is never closed"):
        converted("a.sgm", '<doc>\n<seg id="1">One\n<seg id="2">Two</seg>')


def test_two_sgml_files_pair_by_id(tmp_path):
    source = write(tmp_path / "a.sgm", '<doc docid="a"><seg id="1">Un</seg></doc><doc docid="b"><seg id="1">Deux</seg>')
    docs = '<doc sysid="A" docid="b"><seg id="1">Two</seg></doc><doc sysid="B" docid="b"><seg id="1">2</seg></doc>'
    target = write(tmp_path / "b.sgm", docs)
    assert "A, B; choose one with --translation" in mtkit("convert", source, target, status=1).err
    result = mtkit("convert", source, target, "--translation", "A")
    assert result.out == "Deux\tTwo\n" and "no-target 1" in result.err


def test_wmt_xml(converted):
    def part(tag, attributes, *texts):
        segments = "".join(f'<seg id="{number}">{text}</seg>' for number, text in enumerate(texts))
        return f"<{tag} {attributes}><p>{segments}</p></{tag}>"

    parts = part("src", 'lang="fr"', "Un", "Deux") + part("hyp", 'lang="en" system="S"', "", "2")
    parts += part("ref", 'lang="en" translator="A"', "One", "Two")
    text = f"<dataset><doc>{parts}</doc></dataset>"
    assert converted("a.xml", text)[0] == ["Un\tOne", "Deux\tTwo"]
    assert converted("a.xml", text, "en", translation="S")[0] == ["", "2"]
    with pytest.raises(DataError, match="its languages are fr, en"):
        converted("a.xml", text, "fr,de")
    with pytest.raises(DataError, match="the root <html>"):
        converted("a.xml", "<html/>")


def test_srt(converted):
    cues = ["<i>Wait,</i>  \n{\\an8}1 < 2", "", "1984"]
    text = "".join(f"{n}\n00:00:0{n},000 --> 00:00:0{n},900\n{cue}\n\n\n" for n, cue in enumerate(cues, 1))
    lines, report = converted("a.srt", "\ufeff" + text.replace("\n", "\r\n"))
    assert lines == ["Wait, 1 < 2", "1984"] and report.dropped == {"empty": 1}
    for broken, message in (("Hello\n" + text, "not part of an SRT cue"), (text + "1" * 99_999, "not a subtitle")):
        with pytest.raises(DataError, match=message):
            converted("a.srt", broken)


def pdf(path, *pages):
    """Pages of lines; an empty line leaves a gap."""
    raw, document = pypdfium2.raw, pypdfium2.PdfDocument.new()
    for lines in pages:
        page = document.new_page(600, 800)
        for number, line in enumerate(lines):
            if line:
                item = raw.FPDFPageObj_NewTextObj(document, b"Courier", 10)
                text = ctypes.create_string_buffer((line + "\0").encode("utf-16-le"))
                raw.FPDFText_SetText(item, ctypes.cast(text, raw.FPDF_WIDESTRING))
                raw.FPDFPageObj_Transform(item, 1, 0, 0, 1, 50, 700 - 12 * number)
                raw.FPDFPage_InsertObject(page, item)
        page.gen_content()
    document.save(path)
    return path


def test_pdf_lines_join_into_paragraphs(converted, tmp_path):
    page = [
        "Report",
        "",
        "The café opens at nine, and the trans-",
        "lators come in soon after, all of them",
        "at once.",
    ]
    page += ["They leave at five, when the doors are", "shut."]
    lines, report = converted(pdf(tmp_path / "a.pdf", page, []))
    assert lines == [
        "Report",
        "The café opens at nine, and the translators come in soon after, all of them at once.",
        "They leave at five, when the doors are shut.",
    ]
    assert report.dropped == {"page-without-text": 1}


def test_pdf_without_text(converted, tmp_path):
    with pytest.raises(DataError, match="OCR"):
        converted(pdf(tmp_path / "a.pdf", []))
    with pytest.raises(DataError, match="is damaged"):
        converted("b.pdf", "%PDF-1.4\n")
