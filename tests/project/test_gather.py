import gzip
import json
import random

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


def test_a_name_that_suggests_other_languages_gets_a_warning(tmp_path):
    for name in ("a.fr-en.tsv", "b.en-fr.tsv", "garden-fruit.tsv"):
        write(tmp_path / name, "one\tun\n")
    (warning,) = gathered(tmp_path)[1].warnings
    assert "b.en-fr.tsv is read as fr TAB en" in warning
    (mono := tmp_path / "mono").mkdir()
    for name in ("a.en", "a.fr", "a.txt"):
        write(mono / name, "one\n")
    (warning,) = gathered(mono, ["en"])[1].warnings
    assert "a.fr is read as en" in warning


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
