"""The command, and the formats that it writes."""

import csv
import gzip
import json
import random

import pytest
from support import mtkit, write

from mtkit.formats.convert import convert, read_records
from mtkit.formats.document import Choices

PIECES = [*"ab é=+-@',;\"<>&\\%\r\x00\x0b\x1b\x85\u2028\uffff🦉", "]]>", "&amp;", "U+0001", "_x000D_", "  "]


@pytest.mark.parametrize("suffix", ["tmx", "csv", "jsonl", "parquet", "tmx.gz", "parquet.xz"])
@pytest.mark.parametrize(("langs", "width"), [(("fr", "en"), 2), (("pt-BR", "zh"), 4), (("fr",), 1)])
def test_what_is_written_reads_back(tmp_path, suffix, langs, width):
    if "parquet" in suffix:
        pytest.importorskip("pyarrow")
    rng = random.Random(width)

    def cell():
        return "".join(rng.choices(PIECES, k=rng.randrange(4))) + "x" + rng.choice(PIECES).strip("\r")

    records = [tuple(cell() for _ in range(width)) for _ in range(400)]
    corpus = write(tmp_path / "in.tsv", "".join("\t".join(record) + "\n" for record in records))
    assert convert(corpus, tmp_path / f"out.{suffix}", choices=Choices(langs)).written == 400
    assert list(read_records(tmp_path / f"out.{suffix}")) == records


def test_csv_holds_no_formula():
    cells = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "'=1"]
    result = mtkit("convert", "--format", "csv", stdin="".join(f"{cell}\ta=b\n" for cell in cells))
    assert list(csv.reader(result.lines)) == [["source", "target"], *(["'" + cell, "a=b"] for cell in cells)]


def test_records_of_another_width_are_counted():
    result = mtkit("convert", "--format", "jsonl", "--langs", "en,fr", stdin="a\tb\nc\nd\te\tf\ng\th\n")
    assert list(map(json.loads, result.lines)) == [{"en": "a", "fr": "b"}, {"en": "g", "fr": "h"}]
    assert "read 4, written 2, dropped 2 (extra-column 1, no-target 1)" in result.err


def test_a_pipe_into_two_sides(tmp_path):
    memory = mtkit("convert", "--format", "tmx", "--langs", "en,fr", stdin="Tea\tThé\nSalt\t\n").raw
    sides = "-o", "a.fr.gz", "-o", "a.en"
    assert not mtkit("convert", "--langs", "fr,en", *sides, "--report", "r.json", "-q", stdin=memory, cwd=tmp_path).err
    assert gzip.decompress((tmp_path / "a.fr.gz").read_bytes()).decode() == "Thé\n"
    assert (tmp_path / "a.en").read_text() == "Tea\n"
    report = json.loads((tmp_path / "r.json").read_text())
    assert (report["read"], report["written"], report["dropped"]) == (2, 1, {"no-source": 1})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.csv -o a.csv", "both an input and an output"),
        ("a.tsv -o b.zip", "not the .zip format"),
        ("a.tsv -o b.tmx", "--langs"),
        ("a.tsv -o b.xlsx", "cannot write XLSX"),
        ("a.csv --sheet x", "--sheet does not apply"),
        ("a.csv --langs french,en", "not a language code"),
        ("a.csv a.csv", "one file at a time"),
        ("b.tmx", "does not exist"),
    ],
)
def test_bad_usage(tmp_path, arguments, message):
    files = {write(tmp_path / "a.csv", "Tea,Thé\n"), write(tmp_path / "a.tsv", "Tea\tThé\n")}
    assert message in mtkit("convert", *arguments.split(), status=2, cwd=tmp_path).err
    assert set(tmp_path.iterdir()) == files


def test_the_header_of_a_tsv_sets_the_sides_and_is_no_pair(tmp_path):
    table = write(tmp_path / "a.tsv", "fr\ten\nThé\tTea\n")
    for langs, pair in {"en,fr": "Tea\tThé\n", "fr,en": "Thé\tTea\n"}.items():
        assert mtkit("convert", table, "--langs", langs).out == pair
    done = mtkit("convert", "--format", "tmx", stdin=table.read_bytes())
    assert "header 1" in done.err
    assert mtkit("convert", "--langs", "en,fr", stdin=done.raw).out == "Tea\tThé\n"


def test_columns_choose_the_sides_of_a_table(tmp_path):
    assert mtkit("convert", write(tmp_path / "a.csv", "7,Tea,Thé\n"), "--columns", "3,2").out == "Thé\tTea\n"
