"""Files from real tools."""

import pytest
from support import shared, shared_lines

from mtkit.errors import DataError
from mtkit.streams import Source

SAMPLES = [
    ("tmx/kit-1G.utf16be.tmx", 3, "à=agrave, é=eacute, æ=aelig\tà="),
    ("tmx/kit-2A.utf16le.tmx", 7, "The big black cat sleeps.\t"),
    ("tmx/kit-2C.utf8bom.tmx", 1, "Click to start.\t"),
    ("tmx/mymemory.tmx", 113, "Untitled\tБез"),
    ("tmx/omegat-project_save.tmx", 5, "Apertium\tApertium"),
    ("tmx/tico19.en-fr.tmx.xz", 3071, "about how long"),
    ("tmx/translate-toolkit.en-ca.tmx", 259, "<b>%{target_username}</b>"),
    ("xliff/madcap-lingo.en-zh.xlf", 0, ""),
    ("xliff/memoq.mqxliff.xz", 5, "Change Tracking\t"),
    ("xliff/okapi.de-en.xlf", 4, "ENTWURF\tDRAFT"),
    ("xliff/trados.sdlxliff", 14, "Configuring"),
    ("xliff/xliff20-spec-example.xlf", 1, "High Altitude Birds\tOiseaux"),
    ("xliff/xliff20.en-fr.xlf", 2, "Hello World!\tBonjour"),
    ("po/django-comments.fr.po", 67, "Content\tContenu"),
    ("po/mc.be.cp1251.po", 885, "Error\tПамылка"),
    ("sgml/test-ref.en.sgm", 85, "Illhaeusern"),
    ("srt/film.fr.utf8.srt", 1332, "Downloaded"),
    ("wmt-xml/sample-src-ref.xml.xz", 1000, "Jeetendra"),
]


@pytest.mark.parametrize(("name", "count", "start"), SAMPLES)
def test_sample(converted, name, count, start):
    lines, _ = converted(shared(f"formats/{name}"))
    assert len(lines) == count and "".join(lines).startswith(start)
    assert len({line.count("\t") for line in lines}) <= 1
    with pytest.raises(DataError, match="mtkit convert"):
        next(Source(shared(f"formats/{name}")).blocks())


@pytest.mark.parametrize(
    ("name", "encoding", "twin"),
    [("po/mc.be.utf8.po", "utf-8", "po/mc.be.cp1251.po"), ("srt/film.fr.cp1252.srt", "cp1252", "srt/film.fr.utf8.srt")],
)
def test_twins_agree_once_the_encoding_is_named(converted, name, encoding, twin):
    with pytest.raises(DataError, match="--encoding"):
        converted(shared(f"formats/{name}"))
    assert converted(shared(f"formats/{name}"), encoding=encoding)[0] == converted(shared(f"formats/{twin}"))[0]


@pytest.mark.parametrize(
    ("name", "lang", "translation", "text"),
    [
        ("sample-hyp", "ha", None, "formats/wmt-xml/sample-hyp.ha.xz"),
        ("wmttest2022.fr-de.all", "fr", None, "wmt22-systems/fr-de.src.fr.xz"),
        ("wmttest2022.fr-de.all", "de", None, "wmt22-systems/fr-de.ref.A.de.xz"),
        ("wmttest2022.fr-de.all", "de", "Online-W", "wmt22-systems/fr-de.hyp.Online-W.de.xz"),
    ],
)
def test_wmt_xml_gives_the_published_text(converted, name, lang, translation, text):
    lines, _ = converted(shared(f"formats/wmt-xml/{name}.xml.xz"), langs=lang, translation=translation)
    # The organisers' text has this line for each segment of a test suite.
    assert lines == [line for line in shared_lines(text) if line != "NO TRANSLATION AVAILABLE"]
