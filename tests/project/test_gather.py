import gzip
import json
import random

import polib
import pytest
from support import mtkit, write

from mtkit.errors import DataError, UsageError
from mtkit.recipes.project.gather import find_corpora, gather


def gathered(folder, languages=("fr", "en")):
    output = folder.with_suffix(".out")
    report = gather(find_corpora([folder], languages), languages, [output])
    assert report.read == report.written + report.dropped.total()
    return output.read_text(), report


def test_files_as_people_save_them(tmp_path):
    raw = tmp_path / "raw"
    (raw / "c").mkdir(parents=True)
    write(raw / ".DS_Store", b"\0\1")
    write(raw / "a.fr-en.en.gz", gzip.compress(b"one\r\ntwo"))
    write(raw / "a.fr-en.fr.gz", gzip.compress(b"\xef\xbb\xbfun\r\ndeux\r\n"))
    write(raw / "b.en.tsv", b"trois\tthree\turl\n" * 3 + b"seul\na\tb\tc\td\n\xff\tx\ty\n" + "été\tsummer\tu".encode())
    write(raw / "c/my table.csv", "English,French\nfour,quatre\n")
    done = mtkit("gather", raw, "--langs", "fr,en", "--report", tmp_path / "report.json")
    assert done.lines == ["un\tone", "deux\ttwo", *["trois\tthree"] * 3, "été\tsummer", "quatre\tfour"]
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["dropped"] == {"extra-column": 1, "invalid-utf8": 1, "missing-column": 1}
    assert list(report["details"]["files"].values()) == [2, 4, 1]
    assert "both an input" in mtkit("gather", raw, "--langs", "fr,en", "-o", raw / "b.en.tsv", status=2).err


def test_corpora_of_any_width_join_without_loss(tmp_path):
    chance, expected = random.Random(1), ""
    for number in range(20):
        pairs = [(f"é{chance.random()}", f"e {chance.random()}") for _ in range(chance.randint(1, 30))]
        expected += "".join(f"{source}\t{target}\n" for source, target in pairs)
        if extras := chance.randrange(4):
            write(tmp_path / f"{number:02}", "\n".join("\t".join(pair + ("x",) * (extras - 1)) for pair in pairs))
        else:
            for language, side in zip(("fra", "en-GB"), zip(*pairs, strict=True), strict=True):
                write(tmp_path / f"{number:02}.{language}.txt", "\n".join(side))
    assert gathered(tmp_path)[0] == expected


def test_text_in_one_language(tmp_path):
    write(tmp_path / "a.en", "one\tword\ntwo\nthree\n")
    write(tmp_path / "b.txt", "")
    text, report = gathered(tmp_path, ["en"])
    assert text == "one word\ntwo\nthree\n" and report.notes == [f"{tmp_path / 'b.txt'}: no records"]


def test_a_name_or_a_header_sets_the_sides(tmp_path):
    write(tmp_path / "a.en-fr.tsv", "one\tun\n")
    write(tmp_path / "a.fr-en.tsv", "deux\ttwo\n")
    write(tmp_path / "b.fr-en.tsv", "id\tEnglish\tGerman\tFrench\n1\tthree\tdrei\ttrois\n")
    write(tmp_path / "garden-fruit.tsv", "quatre\tfour\n\t\ncinq\t \n")
    text, report = gathered(tmp_path)
    assert text == "un\tone\ndeux\ttwo\ntrois\tthree\nquatre\tfour\n"
    assert report.dropped == {"header": 1, "empty": 2} and not report.warnings


@pytest.mark.parametrize("name", ["news_{}.txt", "news-{}", "{}.txt", "{}_news.txt", "a.en-fr.{}", "a_en-fr_{}.txt"])
def test_sides_by_name(tmp_path, name):
    write(tmp_path / name.format("en"), "one\n")
    write(tmp_path / name.format("fr"), "un\n")
    assert gathered(tmp_path)[0] == "un\tone\n"


def test_a_language_in_capitals_after_a_short_name_is_no_region(tmp_path):
    write(tmp_path / "Doc-EN.txt", "one\n")
    write(tmp_path / "Doc-FR.txt", "un\n")
    assert gathered(tmp_path)[0] == "un\tone\n"


def test_the_other_side_is_not_taken_for_monolingual_text(tmp_path):
    for name, text in {"a.en-fr.en": "one\n", "a.en-fr.fr": "un\n", "a.txt": "two\n", "LICENSE": "Free\n"}.items():
        write(tmp_path / name, text)
    text, report = gathered(tmp_path, ["en"])
    assert text == "one\ntwo\n" and len(report.details["skipped"]) == 2


def test_what_is_no_corpus_is_skipped_and_named(tmp_path):
    (raw := tmp_path / "raw").mkdir()
    write(raw / "X.en-fr.en", "one\n")
    write(raw / "X.en-fr.fr", "un\n")
    catalogue = polib.POFile()
    catalogue.metadata = {"Language": "fr", "Content-Type": "text/plain; charset=UTF-8"}
    catalogue.append(polib.POEntry(msgid="summer", msgstr="été"))
    catalogue.save_as_mofile(str(raw / "app.mo"))
    unit = '<tuv xml:lang="de"><seg>eins</seg></tuv><tuv xml:lang="it"><seg>uno</seg></tuv>'
    odd = {
        "X.en-fr.ids": "en/1.xml.gz\tfr/1.xml.gz\t1\t1\n",
        "X.en-fr.xml": '<?xml version="1.0"?>\n<cesAlign/>',
        "README": "A corpus.\n",
        "other.tmx": f"<tmx><body><tu>{unit}</tu></body></tmx>",
        "logo.png": b"\x89PNG\0\0\0\0\xff\xff",
        "news.de-en.tsv": "eins\tone\n",
        "table.tsv": "de\ten\neins\tone\n",
    }
    for name, content in odd.items():
        write(raw / name, content)
    done = mtkit("gather", "raw", "--langs", "fr,en", "--file-column", "-q", "--report", "r.json", cwd=tmp_path)
    assert done.lines == ["un\tone\traw/X.en-fr.fr", "été\tsummer\traw/app.mo"]
    assert all(f"skipped raw/{name}" in done.err for name in odd)
    assert len(json.loads((tmp_path / "r.json").read_text())["details"]["skipped"]) == len(odd)


def test_columns_are_chosen_in_the_files_that_have_them(tmp_path):
    write(tmp_path / "a.tsv", "https://a.fr/1\thttps://a.org/1\tUn chat.\tA cat.\n")
    write(tmp_path / "b.tsv", "Un chien.\tA dog.\n")
    assert "--columns 3,4" in mtkit("gather", tmp_path, "--langs", "fr,en", status=1).err
    assert mtkit("gather", tmp_path, "--langs=fr,en", "--columns=3,4").out == "Un chat.\tA cat.\nUn chien.\tA dog.\n"


def test_the_quoting_of_a_spreadsheet_is_undone(tmp_path):
    rows = 'en\tfr\r\n"Take one.\nRest."\t"Prenez-en un.\nDormez."\r\n"Say ""no"""\tRefusez\r\n'
    write(tmp_path / "sheet.txt", rows.encode("utf-16"))
    assert gathered(tmp_path)[0] == 'Prenez-en un. Dormez.\tTake one. Rest.\nRefusez\tSay "no"\n'


@pytest.mark.parametrize(
    ("files", "languages", "message"),
    [
        ({}, ["fr", "en"], "holds no files"),
        ({"a.fr": "un\n", "b.en": "one\n"}, ["fr", "en"], "a.fr holds no pairs"),
        ({"a.fr": "un\ndeux\n", "a.en": "one\n"}, ["fr", "en"], "ends after 1 lines"),
        ({"a.tsv": "un\tone\n"}, ["en"], "has 2 columns"),
        ({"a.tsv": "un\tone\n"}, ["en", "eng"], "two different"),
    ],
)
def test_refusals_write_nothing(tmp_path, files, languages, message):
    for name, text in files.items():
        write(tmp_path / name, text)
    with pytest.raises((DataError, UsageError), match=message):
        gathered(tmp_path, languages)
    assert not tmp_path.with_suffix(".out").exists()
