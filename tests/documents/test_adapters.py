"""Each format, through translators that are plain functions."""

import io
import lzma
import random
import re
import shutil
import subprocess
import zipfile

import polib
import pytest
from documents.samples import (
    CATALOGUE,
    NOTES,
    PAGE,
    PARAGRAPHS,
    SAMPLES,
    SUBTITLES,
    XLIFF_1,
    XLIFF_2,
    W,
    run,
    word_file,
)
from lxml import etree
from lxml import html as lxml_html
from markdown_it import MarkdownIt
from support import mtkit, shared, write

from mtkit.documents import docx, files
from mtkit.documents.languages import Direction
from mtkit.errors import DataError, UsageError
from mtkit.recipes.documents import translate_with

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
EN_FR = Direction("en", "fr")


def shout(text):
    return re.sub(r"(</?[gx]\d+/?>|\{x\d+\}|&\w+;|%\S*?[sd])|[a-z]", lambda found: found[1] or found[0].upper(), text)


def translated(folder, name, content, function=shout, direction=EN_FR):
    """The output, the texts that the translator was given, and the report."""
    seen = []

    def translate(texts):
        seen.extend(texts)
        return list(map(function, texts))

    report = translate_with(translate, write(folder / name, content), folder / f"out.{name}", direction)
    data = (folder / f"out.{name}").read_bytes()
    return data if name.endswith("docx") else data.decode(), seen, report


@pytest.mark.parametrize("name", SAMPLES)
def test_a_translator_that_changes_nothing_gives_the_same_bytes(tmp_path, name):
    assert translated(tmp_path, name, SAMPLES[name], str)[0] == SAMPLES[name]


def test_html(tmp_path):
    output, seen, _ = translated(tmp_path, "a.html", PAGE)
    assert "Press <g1>Save now</g1> or <g2>read <g3>this</g3></g2>, then run {x4}." in seen
    assert output == (
        '<!DOCTYPE html>\n<html lang="fr"><title>FISH &amp; CHIPS</title>'
        '<meta name=description content="A SMALL SHOP">\n'
        '<script>if (a < b) say("hello")</script><!-- a comment -->\n'
        '<p>PRESS <b>SAVE NOW</b> OR <a href="/x?a=1&amp;b=2" title="GO THERE">READ <i>THIS</i></a>, '
        "THEN RUN <code>make all</code>.\n"
        '<p translate=no>Brand name<p>FIRST LINE<br>SECOND LINE <img src=a.png alt="A CAT">\n'
        "<ul><li>ONE<li>HELLO {{ user.name }}</ul><pre>keep this</pre>\n"
    )


def test_markdown(tmp_path):
    expected = NOTES.replace(",\nand [short] too", ", AND [SHORT][short] TOO").replace(" and ", " AND ")
    for words in [
        "A title",
        "Some html",
        "Some",
        "bold",
        "a link",
        "A cat",
        "First line",
        "Second",
        " at ",
        "Name",
        "Use",
        "cell",
    ]:
        expected = expected.replace(words, words.upper())
    assert translated(tmp_path, "a.md", NOTES)[0] == expected


def test_only_text_is_escaped_in_markdown(tmp_path):
    output = translated(tmp_path, "a.md", "Run `git\n--all` now\n", lambda text: "1. Lancez {x1} *vite*")[0]
    assert output == "1\\. Lancez `git\n--all` \\*vite\\*\n"


def test_emphasis_that_markdown_cannot_write_becomes_html(tmp_path):
    output = translated(tmp_path, "a.md", "Say _yes_ now\n", lambda text: "Dis<g1>oui</g1>vite")[0]
    assert output == "Dis<em>oui</em>vite\n"


@pytest.mark.parametrize("name", ["a.html", "a.md"])
def test_no_translation_can_change_the_element_tree(tmp_path, name):
    def elements(text):
        page = MARKDOWN.render(text.partition("Kept\n---")[2]) if name == "a.md" else text
        return sorted(
            (str(e.tag), str(e.getparent().tag)) for e in lxml_html.document_fromstring(page).iterdescendants()
        )

    pieces = [
        "<g1>",
        "</g1>",
        "<x2/>",
        "<script>",
        "*",
        "_",
        "`",
        "[a](b)",
        "# ",
        "1. ",
        "|",
        "\n",
        '"',
        "!",
        "> ",
        " ",
    ]
    generator = random.Random(1)

    def damage(text):
        parts = re.split(r"(<[^>]*>|\{x\d+\})", text)
        if generator.random() < 0.3:
            generator.shuffle(parts)
        return "".join(generator.choice(pieces) + "a" * generator.randrange(2) + part for part in parts)

    for _ in range(60):
        output = translated(tmp_path, name, SAMPLES[name], damage)[0]
        assert elements(output) == elements(SAMPLES[name]), output


def test_lost_codes_are_placed_and_counted(tmp_path):
    output, _, report = translated(tmp_path, "a.html", "<p>Press <b>Save</b> now</p>", lambda text: "Tapez Sauver vite")
    assert output == "<p>Tapez <b>Sauver </b>vite</p>" and report.details["doubtful"] == 1


def test_a_template_gets_the_plural_forms_of_the_target(tmp_path):
    output, _, report = translated(tmp_path, "a.po", CATALOGUE, direction=Direction("en", "ru"))
    catalogue = polib.pofile(output)
    assert catalogue.metadata["Language"] == "ru" and 'msgid "Done"\nmsgstr   "Kept"\n' in output
    assert catalogue[1].msgstr == "COPY %s TO %d\n" and catalogue[1].flags == ["fuzzy", "c-format"]
    assert catalogue[2].msgstr_plural == dict.fromkeys(range(3), "%d FILES")  # the first form is for 21 too
    assert (report.read, report.written) == (4, 3) and output.endswith('#~ msgid "Old"\n#~ msgstr ""\n')
    french = polib.pofile(translated(tmp_path, "a.po", CATALOGUE)[0])
    assert [french[2].msgstr_plural[form] for form in (0, 1)] == ["ONE FILE", "%d FILES"]


@pytest.mark.parametrize("wrong", ["Copier %d vers %s", "Copier %s", "Copier %s vers %d à 5 %"])
def test_a_translation_that_would_break_the_program_is_not_used(tmp_path, wrong):
    output, _, report = translated(tmp_path, "a.po", CATALOGUE, lambda text: wrong if "Copy" in text else text)
    message = polib.pofile(output)[1]
    assert not message.msgstr and "format directives differ" in message.tcomment
    assert report.dropped["no-usable-translation"] == 1


def test_gettext_accepts_the_catalogue(tmp_path):
    if not shutil.which("msgfmt"):
        pytest.skip("needs gettext's msgfmt")
    translated(tmp_path, "a.po", CATALOGUE, direction=Direction("en", "ar"))
    subprocess.run(["msgfmt", "-c", "--use-fuzzy", "-o", tmp_path / "a.mo", tmp_path / "out.a.po"], check=True)


def test_xliff_1(tmp_path):
    output, seen, report = translated(tmp_path, "a.xlf", XLIFF_1)
    assert seen == ["Click <g1>here</g1> {x2} now", "Yes."]
    state = '<target state="needs-review-translation" state-qualifier="mt-suggestion">'
    assert (
        f'{state}CLICK <bpt id="1">&lt;b&gt;</bpt>HERE<ept id="1">&lt;/b&gt;</ept> <x id="2"/> NOW</target>' in output
    )
    assert f'{state}<mrk mtype="seg" mid="1">YES.</mrk> <mrk mtype="seg" mid="2"/></target>' in output
    for part in ("<!-- kept -->", "Fini&#x1E;", '"MachineTranslated"', 'id="1" conf="Draft" origin="mt"'):
        assert part in output
    assert report.dropped == {"already-translated": 1, "locked": 2, "not-for-translation": 1}


def test_xliff_2_is_marked_so_that_it_never_becomes_training_data(tmp_path):
    output = translated(tmp_path, "a.xlf", XLIFF_2, lambda text: "<x2/> : <g1>ceci</g1>")[0]
    assert '<target><mrk id="m" translate="no">Acme</mrk> : <pc id="1">ceci</pc></target>' in output
    assert 'trgLang="fr"' in output and "fuzzy 1" in mtkit("convert", tmp_path / "out.a.xlf").err
    assert "<notes><note>mtkit: inline codes" in translated(tmp_path, "a.xlf", XLIFF_2, lambda text: "Voir ceci")[0]


def test_a_file_for_other_languages_is_refused(tmp_path):
    with pytest.raises(DataError, match="source language is en-US, but the translation's is de"):
        translated(tmp_path, "a.xlf", XLIFF_1, direction=Direction("de", "fr"))


def test_subtitles(tmp_path):
    output, seen, _ = translated(tmp_path, "a.srt", SUBTITLES)
    assert seen == ["When the rain stops, we will walk home.", "Come on.", "Why?", "It is <g1>late</g1>."]
    assert output == re.sub(r"(<[^>]+>|\{.*\})|[a-z]", lambda found: found[1] or found[0].upper(), SUBTITLES)
    output = translated(tmp_path, "a.vtt", SAMPLES["a.vtt"], lambda text: "a --> <b>\n\nc")[0]
    assert output.endswith("NOTE kept\n\nintro\n00:01.000 --> 00:02.000 line:0\n<v Ann>a --&gt; &lt;b&gt; c\n")


def test_word(tmp_path):
    source = word_file(PARAGRAPHS, header=f"<w:p>{run('Top')}</w:p>", footnotes=f"<w:p>{run('A note')}</w:p>")
    output, seen, _ = translated(tmp_path, "a.docx", source)
    assert seen == [
        "Click <g1>Save</g1> on page {x2} or <g3>here</g3>.",
        "Cell<x1/>",
        "A cat",
        "Box",
        "A note",
        "Top",
    ]
    archive = zipfile.ZipFile(io.BytesIO(output))
    body = etree.fromstring(archive.read("word/document.xml"))
    assert "".join(body.itertext("{*}t")) == "CLICK SAVE ON PAGE iv OR HERE.CELLBOX"
    assert body.xpath("//w:r[w:rPr/w:b]/w:t/text() | //w:hyperlink/w:r[w:rPr/w:u]/w:t/text()", namespaces={"w": W}) == [
        "SAVE",
        "HERE",
    ]
    assert len(body.findall(".//{*}fldChar")) == 3 and body.find(".//docPr").get("descr") == "A CAT"
    assert archive.read("word/media/picture.png") == b"picture" and b"TOP" in archive.read("word/header.xml")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.docx", word_file("")[:-30], "is damaged"),
        ("a.docx", word_file("<w:p>"), "is damaged"),
        ("a.docx", word_file("")[1:], "is damaged"),
        ("a.docx", b"\xd0\xcf\x11\xe0" + bytes(600), "is encrypted"),
        ("a.docx", word_file("<w:p/>" * 400_000), "unpacks to over 1 MB"),
        ("a.md", "word " * 300_000, "larger than the limit of 1 MB"),
        ("a.html", "<p>One\n<a href='", "line 2: a tag, comment or script is never closed"),
        ("a.html", "<div>" * 5000, "nested"),
        ("a.xlf", XLIFF_1[:-20], "not well-formed"),
        ("a.po", 'msgid "a', "no closing quote"),
        ("a.vtt", "Hello", "WEBVTT"),
        ("a.srt", "Hello", "SRT cue"),
    ],
    ids=lambda value: value if len(value) < 20 and isinstance(value, str) else "",
)
def test_a_bad_file_gets_one_line_and_no_output(tmp_path, monkeypatch, name, content, cause):
    monkeypatch.setattr(files, "MAX_TEXT_BYTES", 1 << 20)
    monkeypatch.setattr(docx, "MAX_XML_BYTES", 1 << 20)
    with pytest.raises(DataError, match=cause):
        translated(tmp_path, name, content)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_folder_gives_a_folder(tmp_path):
    site, output = tmp_path / "site", tmp_path / "fr"
    for folder in (site / "docs", site / ".git", output):
        folder.mkdir(parents=True)
    for name, content in {"docs/a.md": "Hi\n", "b.pot": CATALOGUE, "c.css": "p {}", ".git/d.md": "No"}.items():
        write(site / name, content)
    write(output / "mine.txt", "stays")
    (site / "link.md").symlink_to(output / "mine.txt")
    report = translate_with(lambda texts: list(map(shout, texts)), site, output, EN_FR)
    assert sorted(path.name for path in output.rglob("*.*")) == ["a.md", "b.po", "c.css", "mine.txt"]
    assert (output / "docs/a.md").read_text() == "HI\n" and "link.md" in report.warnings[0]
    with pytest.raises(UsageError, match="within the other"):
        translate_with(list, site, site / "fr", EN_FR)


def test_public_catalogues_are_unchanged_where_nothing_is_untranslated(tmp_path):
    content = lzma.decompress(shared("software-fr/django-admin.po.xz").read_bytes())
    assert translated(tmp_path, "a.po", content)[0] == content.decode()


def test_links_to_translated_headings_still_work(tmp_path):
    site = tmp_path / "site"
    site.mkdir()
    write(
        site / "a.md", "# Set up, fast\n\n## Steps\n\nSteps\n---\n\n## Own {#own}\n\n[a](#steps-1) [b](#own) :smile:\n"
    )
    write(site / "b.md", "[a][r] [b](https://a.org/#steps)\n\n[r]: a.md#set-up-fast\n")
    translate_with(lambda texts: [f"Le {text}" for text in texts], site, tmp_path / "fr", EN_FR)
    assert (tmp_path / "fr/a.md").read_text() == (
        '# Le Set up, fast<a id="set-up-fast"></a>\n\n## Le Steps\n\nLe Steps<a id="steps-1"></a>\n---\n\n'
        "## Le Own {#own}\n\nLe [a](#steps-1) [b](#own) :smile:\n"
    )


def test_html_takes_the_direction_of_the_target(tmp_path):
    page = '<html><body dir=ltr lang="en-GB"><p>Hi <%= n %></p><pre dir="ltr">a</pre><p lang="de" translate=no>Ja</p>'
    assert translated(tmp_path, "a.html", page, direction=Direction("en", "ar"))[0] == (
        '<html dir="rtl"><body dir="rtl" lang="ar"><p>HI <%= n %></p><pre dir="ltr">a</pre>'
        '<p lang="de" translate=no>Ja</p>'
    )


def test_word_takes_the_direction_of_the_target(tmp_path):
    def properties(data):
        body = etree.fromstring(zipfile.ZipFile(io.BytesIO(data)).read("word/document.xml"))
        elements = body.xpath("//w:tblPr/* | //w:pPr/* | //w:rPr/*", namespaces={"w": W})
        return [etree.QName(element).localname + element.get(f"{{{W}}}val", "") for element in elements]

    paragraph = f"<w:p><w:pPr><w:pStyle/><w:jc/></w:pPr>{run('Peace', '<w:b/><w:lang/>')}</w:p>"
    source = word_file(f"<w:tbl><w:tr><w:tc>{paragraph}</w:tc></w:tr></w:tbl>")
    hebrew = translated(tmp_path, "a.docx", source, lambda text: "שלום", Direction("en", "he"))[0]
    assert properties(hebrew) == ["bidiVisual1", "pStyle", "bidi1", "jc", "b", "bCs", "rtl1", "lang"]
    english = translated(tmp_path, "a.docx", hebrew, lambda text: "Peace", Direction("he", "en"))[0]
    assert properties(english) == ["bidiVisual0", "pStyle", "bidi0", "jc", "b", "bCs", "rtl0", "lang"]
    assert properties(translated(tmp_path, "a.docx", source)[0]) == ["pStyle", "jc", "b", "lang"]


@pytest.mark.parametrize("name", ["a.html", "a.md"])
def test_text_never_becomes_a_template_tag(tmp_path, name):
    assert translated(tmp_path, name, "Type &#123;{ a }} for {{ b }}")[0] == "TYPE &#123;{ A }} FOR {{ b }}"


def test_webvtt_states_its_new_language(tmp_path):
    output = translated(tmp_path, "a.vtt", "WEBVTT\nLanguage: en\n\n00:01.000 --> 00:02.000\nHi\n")[0]
    assert output == "WEBVTT\nLanguage: fr\n\n00:01.000 --> 00:02.000\nHI\n"
