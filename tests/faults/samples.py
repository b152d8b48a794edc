"""A small valid file of each kind, for the fuzzer to start from. All are model-written."""

import ctypes
import datetime
import shutil
from pathlib import Path

from faults import stage

from mtkit.formats.convert import convert
from mtkit.formats.document import Choices
from mtkit.streams import Sink

_XML = '<?xml version="1.0" encoding="UTF-8"?>\n'
TEXTS = {
    "a.tmx": _XML + '<tmx version="1.4"><header srclang="en"/><body>\n'
    '<tu><prop type="x-1">a</prop><tuv xml:lang="en-GB"><seg>A <bpt i="1">&lt;b></bpt>river<ept i="1"/></seg></tuv>\n'
    '<tuv xml:lang="fr"><seg>Une <hi>rivière</hi><ph type="x-character">U+0007</ph></seg></tuv></tu>\n'
    '<tu><tuv lang="fr"><seg>Deux</seg></tuv><tuv lang="en"><seg>Two</seg></tuv></tu></body></tmx>\n',
    "a.xlf": _XML + '<xliff version="1.2"><file source-language="en" target-language="fr"><body><group>\n'
    '<trans-unit id="1"><source>One. <g id="1">Two</g><x ctype="lb"/></source><seg-source><mrk mtype="seg" mid="1">'
    'One.</mrk></seg-source><target state="final"><mrk mtype="seg" mid="1">Un.</mrk></target></trans-unit></group>\n'
    '<trans-unit id="2" translate="no"><source>Six</source><target>Six</target></trans-unit></body></file></xliff>\n',
    "b.xliff": _XML + '<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.0" srcLang="en" trgLang="fr">\n'
    '<file id="1"><unit id="1"><segment><source>One<cp hex="0001"/></source><target order="2">Un</target></segment>\n'
    '<segment><source><pc id="1">Two</pc></source><target order="1">Deux</target></segment></unit></file></xliff>\n',
    "a.po": 'msgid ""\nmsgstr ""\n"Language: fr\\n"\n"Content-Type: text/plain; charset=UTF-8\\n"\n'
    '"Plural-Forms: nplurals=2; plural=(n > 1);\\n"\n\n#: a.c:1\n#, fuzzy\nmsgctxt "c"\nmsgid "One"\nmsgstr "Un"\n\n'
    'msgid "river"\nmsgid_plural "rivers"\nmsgstr[0] "rivière"\nmsgstr[1] "rivières"\n\n#~ msgid "a"\n#~ msgstr "b"\n',
    "a.sgm": '<srcset setid="a" srclang="any">\n<doc sysid="ref" docid="d1" origlang="en">\n<p>\n'
    '<seg id="1">One & two</seg>\n<seg id="2">Three &#233; <4></seg>\n</p>\n</doc>\n</srcset>\n',
    "a.xml": _XML + '<dataset id="a"><doc id="d1" origlang="en"><src lang="en"><p><seg id="1">One</seg><seg id="2">Two'
    '</seg></p></src>\n<ref lang="fr" translator="A"><p><seg id="1">Un</seg><seg id="2">Deux</seg></p></ref></doc>'
    "</dataset>\n",
    "a.srt": "1\n00:00:01,000 --> 00:00:02,500\n<i>One</i>\ntwo\n\n2\n00:00:03,000 --> 00:00:04,000 X1:1\nThree\n",
    "a.csv": 'id;en;fr\r\n1;"One; ""two""";"Un\ndeux"\r\n2;River;Rivière\r\n3;\'=1;\'=1\r\n',
    "a.jsonl": '{"id": 1, "translation": {"en": "One", "fr": "Un"}}\n{"translation": {"en": 2, "fr": "D\\u00e9"}}\n',
    "a.tbx": _XML + '<martif type="TBX" xml:lang="en"><text><body><termEntry id="1"><langSet xml:lang="en"><tig>\n'
    '<term>river</term><termNote type="administrativeStatus">preferredTerm-admn-sts</termNote></tig><tig><term>stream'
    '</term></tig></langSet>\n<langSet xml:lang="fr"><tig><term>fleuve</term></tig></langSet></termEntry>\n'
    "</body></text></martif>\n",
    "a.vocabulary": "one 12\ntw@@ 3\no 100\n",
    "config.toml": 'width = 64\ndropout = 0.2\noptimizer = "adam"\ntokenize = true\nlearning-rate = 1e-3\n',
    "space.toml": "dropout = [0.1, 0.3]\nlearning_rate = { low = 0.001, high = 0.01, log = true }\n"
    "warmup_steps = { low = 10, high = 100 }\n",
}
DOCUMENTS = [*list(TEXTS)[:10], "a.tmx.gz", "a.xlsx", "a.parquet", "a.pdf"]


def provide(folder, name):
    path = folder / name
    if name == "format-1" and not path.exists():
        return shutil.copytree(Path(__file__).parents[1] / "format-1/transformer", path)
    if name in stage.DOCUMENTS:
        return stage.provide(folder, "site") / name
    if path.exists() or not (name in TEXTS or name.startswith("a.")):
        return stage.provide(folder, name)
    if name.endswith(".parquet"):
        convert(stage.provide(folder, "dev.tsv"), path, choices=Choices(("en", "fr")))
    elif name.endswith((".xlsx", ".pdf")):
        (_workbook if name.endswith(".xlsx") else _pdf)(path)
    else:
        with Sink(path) as sink:
            sink.write(TEXTS.get(name.removesuffix(".gz"), stage.pairs(20)).encode())
    return path


def _workbook(path):
    import openpyxl

    book = openpyxl.Workbook()
    for row in (["en", "fr"], ["River", "Rivière"], [1.5, 2], [True, datetime.date(2020, 1, 2)], ["=A1", "#N/A"]):
        book.active.append(row)
    book.active["A3"].number_format = "0.00%"
    book.save(path)


def _pdf(path):
    import pypdfium2

    raw, document = pypdfium2.raw, pypdfium2.PdfDocument.new()
    page = document.new_page(600, 800)
    for number, line in enumerate(["One river and a gar-", "den.", "Two houses."]):
        item = raw.FPDFPageObj_NewTextObj(document, b"Courier", 10)
        text = ctypes.create_string_buffer(f"{line}\0".encode("utf-16-le"))
        raw.FPDFText_SetText(item, ctypes.cast(text, raw.FPDF_WIDESTRING))
        raw.FPDFPageObj_Transform(item, 1, 0, 0, 1, 50, 700 - 12 * number)
        raw.FPDFPage_InsertObject(page, item)
    page.gen_content()
    document.save(path)
