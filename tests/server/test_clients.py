"""The real clients, which must be given the loopback address, get what `translate` gives."""

import io
import random
from concurrent.futures import ThreadPoolExecutor
from urllib.error import HTTPError

import pytest
from support import mtkit as run

import mtkit
from mtkit.recipes.documents import translate_files

deepl = pytest.importorskip("deepl")
libretranslatepy = pytest.importorskip("libretranslatepy")

LINES = [
    "one two",
    "Five four. Six three.",
    "",
    "  two {name} five %s ",
    "one <b>three</b> https://a.test/é?x=1&y",
    "42",
]
ENGLISH = "The weather was fine this morning, so we walked to the station."
FRENCH = "Il faisait beau ce matin, alors nous sommes allés à la gare à pied."
PAGE = """<!DOCTYPE html><html lang="en"><title>one two</title><script>one < two</script>
<p title="five four">one <b>three</b> &amp; two</p><p translate="no">five four</p></html>"""
FILES = {
    "page.html": PAGE,
    "messages.po": 'msgid ""\nmsgstr "Content-Type: text/plain; charset=UTF-8\\n"\n\nmsgid "two %s five"\nmsgstr ""\n',
    "film.srt": "1\r\n00:00:01,000 --> 00:00:02,000\r\none two\r\n\r\n",
    "notes.md": "# one two\n\n- five *four*\n",
}


@pytest.fixture
def client(server):
    return deepl.DeepLClient(server.key, server_url=server.url)


@pytest.fixture
def libre(server):
    return libretranslatepy.LibreTranslateAPI(server.url, server.key)


def translated_file(translator, folder, name):
    (folder / name).write_bytes(FILES[name].encode())
    translate_files(translator, folder / name, folder / f"out-{name}")
    assert (folder / f"out-{name}").read_bytes() != FILES[name].encode()
    return (folder / f"out-{name}").read_bytes()


def test_text_is_what_the_command_gives(server, client, libre, models):
    expected = run("translate", models[0], "-j", 1, stdin="\n".join(LINES)).lines
    assert expected[0] == "un deux"
    assert [libre.translate(line, "en", "fr") for line in LINES] == expected
    assert server.translate(LINES) == expected
    results = client.translate_text(LINES, source_lang="EN", target_lang="FR")
    assert [(one.text, one.billed_characters) for one in results] == list(zip(expected, map(len, LINES), strict=True))
    assert client.translate_text("\r\n".join(LINES) + "\n\n", target_lang="FR").text == "\r\n".join(expected) + "\n\n"
    assert client.get_usage().character.count > 100 and not client.get_usage().any_limit_reached


def test_each_client_gets_its_own_answer(server, french):
    generator = random.Random(1)
    texts = [f"{' '.join(generator.sample(['one', 'two', 'five', 'six'], 2))}\n#{number}" for number in range(200)]
    with ThreadPoolExecutor(16) as threads:
        assert list(threads.map(server.translate, texts)) == french.translate(texts)


def test_languages(client, libre):
    assert libre.languages() == [
        {"code": "de", "name": "German", "targets": []},
        {"code": "en", "name": "English", "targets": ["de", "fr", "pt-BR"]},
        {"code": "fr", "name": "French", "targets": ["pt-BR"]},
        {"code": "pt-BR", "name": "Portuguese (Brazil)", "targets": []},
    ]
    assert [one.code for one in client.get_source_languages()] == ["EN", "FR"]
    assert [one.code for one in client.get_target_languages()] == ["DE", "FR", "PT-BR"]
    assert len(client.get_glossary_languages()) == 4
    assert libre.translate("six three", "en-GB", "de") == "sechs drei"
    with pytest.raises(deepl.DeepLException, match="the targets are de, fr, pt-BR"):
        client.translate_text("one", target_lang="PT-PT")


def test_a_pivot(client, french, models):
    expected = mtkit.load(models[2], threads=1).translate(french.translate("five four one"))
    assert expected != french.translate("five four one")
    assert client.translate_text("five four one", source_lang="EN", target_lang="PT-BR").text == expected


def test_detection(server, client, libre):
    (found,) = libre.detect(FRENCH)
    assert found["language"] == "fr" and 90 < found["confidence"] <= 100
    assert libre.detect("Сегодня утром была хорошая погода, и мы пошли пешком.")[0]["confidence"] == 0
    results = client.translate_text([ENGLISH, FRENCH, "", "12"], target_lang="PT-BR")
    assert [one.detected_source_lang for one in results[:2]] == ["EN", "FR"]
    assert [one.text for one in results[2:]] == ["", "12"]
    marked = f'<p title="a"><!-- {ENGLISH * 3} -->{FRENCH}</p>'
    assert client.translate_text(marked, target_lang="PT-BR", tag_handling="html").detected_source_lang == "FR"
    # Only clear evidence leaves a text untranslated: "six" is French too.
    answer = server.ask("/translate", {"q": [FRENCH, "six one"], "source": "auto", "target": "fr"}).json
    assert answer["translatedText"] == [FRENCH, "six un"]
    assert [one["language"] for one in answer["detectedLanguage"]] == ["fr", "en"]


def test_alternatives(server):
    answer = server.ask("/translate", {"q": "one two", "source": "en", "target": "fr", "alternatives": 2}).json
    assert answer["translatedText"] == "un deux" and len({"un deux", *answer["alternatives"]}) == 3


def test_html_is_treated_as_a_file_is(server, client, french, tmp_path):
    expected = translated_file(french, tmp_path, "page.html").decode()
    assert server.translate(PAGE, format="html") == expected
    assert client.translate_text(PAGE, source_lang="EN", target_lang="FR", tag_handling="html").text == expected
    kept = client.translate_text(
        "<p>one two</p><h1>one two</h1>", target_lang="FR", tag_handling="html", ignore_tags="h1"
    )
    assert kept.text == "<p>un deux</p><h1>one two</h1>"


def test_xml_and_wrapped_text(client):
    xml = "<Doc><link>one two</link><Keep a='1'>one <i>two</i></Keep></Doc>"
    result = client.translate_text(
        xml, source_lang="EN", target_lang="FR", tag_handling="xml", ignore_tags=["x", "Keep"]
    )
    assert result.text == xml.replace("one two", "un deux")
    wrapped = client.translate_text("one two\nfive six\n\ntwo six", target_lang="FR", split_sentences="nonewlines")
    assert wrapped.text == "un deux\ncinq six\n\ndeux six"


@pytest.mark.parametrize("name", FILES)
def test_documents(server, client, french, tmp_path, name):
    expected = translated_file(french, tmp_path, name)
    status = client.translate_document_from_filepath(tmp_path / name, tmp_path / f"got-{name}", target_lang="FR")
    assert (tmp_path / f"got-{name}").read_bytes() == expected and status.billed_characters > 0
    address = server.upload("/translate_file", name, FILES[name].encode(), source="en", target="fr").json
    assert [path.stem for path in server.stored_files] == ["result"]
    download = server.ask(address["translatedFileUrl"], key=None)
    assert download.body == expected and download.headers["Content-Type"] == "application/octet-stream"
    assert download.headers["Content-Disposition"] == f"attachment; filename*=utf-8''{name.replace('.', '.fr.')}"
    assert server.ask(address["translatedFileUrl"]).status == 404 and not server.stored_files


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_text_file_keeps_its_line_ends_and_encoding(client, encoding):
    output = io.BytesIO()
    client.translate_document("one two\r\n\r\nsix three".encode(encoding), output, filename="A.TXT", target_lang="FR")
    assert output.getvalue() == "un deux\r\n\r\nsix trois".encode(encoding)


def test_bad_documents(server, client):
    with pytest.raises(deepl.DocumentTranslationException, match=r": a\.txt, line 2: not UTF-8.* encoding=cp1252"):
        client.translate_document(b"one\ncaf\xe9", io.BytesIO(), filename="../../a.txt", target_lang="FR")
    with pytest.raises(deepl.DeepLException, match=r"must end in \.txt"):
        client.translate_document_upload(b"%PDF", filename="a.pdf", target_lang="FR")
    with pytest.raises(deepl.DeepLException, match="its own format"):
        client.translate_document_upload(b"one", filename="a.txt", target_lang="FR", output_format="docx")
    assert server.upload("/translate_file", "a.docx", b"PK\3\4", source="en", target="fr").status == 400
    cut_short = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.txt"\r\n\r\n' + b"one two " * 9
    for body, kind in [(cut_short, "; boundary=b"), (b"other", "; boundary=b"), (cut_short, "")]:
        assert server.ask("/translate_file?target=fr", body, Content_Type=f"multipart/form-data{kind}").status == 400
    handle = client.translate_document_upload(b"one two", filename="a.txt", target_lang="FR")
    assert client.translate_document_get_status(handle).done
    assert server.ask(f"/v2/document/{handle.document_id}/result", {"document_key": "wrong"}).status == 404
    assert server.ask(f"/download_file/{handle.document_id}/a.txt").status == 404
    assert client.translate_document_download(handle).content == b"un deux" and not server.stored_files


def test_glossaries(client, french):
    glossary = client.create_glossary("terms", "EN", "FR", {"two": "paire"})
    expected = french.with_terminology({"two": "paire"}).translate("one two")
    assert "paire" in expected and client.translate_text_with_glossary("one two", glossary).text == expected
    assert client.translate_text("one two", source_lang="EN", target_lang="FR").text == "un deux"
    output = io.BytesIO()
    client.translate_document(
        b"one two", output, filename="a.txt", source_lang="EN", target_lang="FR", glossary=glossary
    )
    assert output.getvalue().decode() == expected
    assert client.get_glossary_entries(glossary) == {"two": "paire"} and glossary.entry_count == 1
    assert [one.name for one in client.list_glossaries()] == ["terms"]
    with pytest.raises(deepl.DeepLException, match="no entries for en to de"):
        client.translate_text("one", source_lang="EN", target_lang="DE", glossary=glossary.glossary_id)
    client.delete_glossary(glossary)
    with pytest.raises(deepl.GlossaryNotFoundException):
        client.get_glossary(glossary.glossary_id)
    from_csv = client.create_glossary_from_csv("csv", "EN", "FR", '\ufeff"a, b",c\r\n\r\nd,e,en,fr\r\nf,g,en,de\r\n')
    assert client.get_glossary_entries(from_csv) == {"a, b": "c", "d": "e"}
    client.delete_glossary(from_csv)
    with pytest.raises(deepl.DeepLException, match=r"line 2 .* with a comma between"):
        client.create_glossary_from_csv("csv", "EN", "FR", "a,b\nc;d")


def test_multilingual_glossaries(client):
    def entries(target, terms):
        return deepl.api_data.MultilingualGlossaryDictionaryEntries("EN", target, terms)

    def translate(target):
        return client.translate_text(
            "one two", source_lang="EN", target_lang=target, glossary=glossary.glossary_id
        ).text

    glossary = client.create_multilingual_glossary(
        "v3", [entries("FR", {"two": "paire"}), entries("PT", {"two": "par"})]
    )
    assert "paire" in translate("FR") and "par" in translate("PT-BR").split()  # the second has a pivot
    client.update_multilingual_glossary_dictionary(glossary, entries("FR", {"two": "couple", "ten": "dix"}))
    assert "couple" in translate("FR")
    assert client.replace_multilingual_glossary_dictionary(glossary, entries("FR", {"one": "seul"})).entry_count == 1
    assert client.get_multilingual_glossary_entries(glossary, "EN", "FR").dictionaries[0].entries == "one\tseul"
    client.delete_multilingual_glossary_dictionary(glossary, source_lang="EN", target_lang="PT")
    client.update_multilingual_glossary_name(glossary, "renamed")
    (listed,) = client.list_multilingual_glossaries()
    assert listed.name == "renamed" and len(client.get_multilingual_glossary(listed.glossary_id).dictionaries) == 1
    client.delete_multilingual_glossary(glossary)


def test_a_wrong_key(server):
    with pytest.raises(deepl.AuthorizationException):
        deepl.DeepLClient("wrong", server_url=server.url).get_usage()
    for key in ("wrong", None):
        with pytest.raises(HTTPError, match="403"):
            libretranslatepy.LibreTranslateAPI(server.url, key).translate("one", "en", "fr")
