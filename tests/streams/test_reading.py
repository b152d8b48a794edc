import bz2
import gzip
import lzma
import random

import pytest
from support import mtkit, shared, write

from mtkit.errors import DataError
from mtkit.streams import Source

PAIRS = "Milk\tLait\nEgg\tŒuf\n"


def records(tmp_path, *contents, **options):
    files = [write(tmp_path / f"side{index}", content) for index, content in enumerate(contents)]
    return list(Source(*files, **options).records())


@pytest.mark.parametrize("ending", ["", "\r", "\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(("count", "block_bytes"), [(5, 1000), (9000, 1001)])
def test_a_file_with_cr_for_line_ends(tmp_path, ending, encoding, count, block_bytes):
    content = ("\r".join(["Summer\tÉté"] * count) + ending).encode(encoding)
    assert records(tmp_path, content, block_bytes=block_bytes) == [("Summer", "Été")] * count


def test_only_lf_and_crlf_end_a_record(tmp_path):
    assert records(tmp_path, "Left\rright\r\nUp\r\n", "Gauche droite\nHaut\n") == [
        ("Left\rright", "Gauche droite"),
        ("Up", "Haut"),
    ]
    line = "One\x85two\fthree\vfour\x1cfive\u2028six\tUn deux"
    assert records(tmp_path, line + "\n") == [tuple(line.split("\t"))]


def test_a_missing_final_lf_is_no_error(tmp_path):
    assert records(tmp_path, "a\nb", "x\ny\n") == [("a", "x"), ("b", "y")]


@pytest.mark.parametrize("order", [1, -1])
def test_unequal_sides_stop_and_leave_no_file(tmp_path, order):
    files = [write(tmp_path / "long", "a\nb\nc\n"), write(tmp_path / "short", "x\ny\n")][::order]
    error = mtkit("clean", *files, "-o", tmp_path / "out", status=1).err
    assert "short ends after 2 lines but" in error and "long has more" in error
    assert sorted(path.name for path in tmp_path.iterdir()) == ["long", "short"]


def test_a_tab_within_a_side_becomes_a_space_and_is_counted(tmp_path):
    result = mtkit("dedup", write(tmp_path / "a", "Price:\t5 euros\n"), write(tmp_path / "b", "Prix : 5 euros\n"))
    assert result.out == "Price: 5 euros\tPrix : 5 euros\n"
    assert "repaired 1 (tab 1)" in result.err


def test_tsv_files_are_not_sides(tmp_path):
    assert "cat" in mtkit("clean", write(tmp_path / "a", PAIRS), write(tmp_path / "b", PAIRS), status=2).err
    assert "tabs" in mtkit("clean", write(tmp_path / "a", PAIRS * 5), write(tmp_path / "b", "x\n" * 10), status=2).err


def test_quotes_are_ordinary():
    text = '"Stay here\t"Reste ici\nCome in\tEntre\nGo out"\tSors"\n'
    assert mtkit("clean", stdin=text).out == text


@pytest.mark.parametrize(
    ("text", "columns"),
    [("a\tb\tc\nd\n", 3), ("a\nb\nc\td\n", 1), ("\n\n\na\tb\n", 2), ("a\n" * 501 + "a\tb\n" * 2000, 1)],
    ids=["tie", "commonest", "blank lines", "first thousand"],
)
def test_column_count(tmp_path, text, columns):
    assert next(Source(write(tmp_path / "in", text), block_bytes=64).blocks()).columns == columns


def test_block_size_never_matters(tmp_path):
    chance = random.Random(1)
    for _ in range(60):
        lines = ["".join(chance.choices("ab é\r中\u2028", k=chance.randrange(9))) + "x" for _ in range(20)]
        end, encoding = chance.choice(["\n", "\r\n"]), chance.choice([None, "utf-16", "gb18030"])
        sides = [
            (chance.choice(["", "\ufeff"] if encoding is None else [""]) + end.join(side)).encode(encoding or "utf-8")
            for side in (lines, lines[::-1])
        ]
        found = records(tmp_path, *sides, encoding=encoding, block_bytes=chance.randint(1, 40))
        assert found == list(zip(lines, lines[::-1], strict=True))


@pytest.mark.parametrize("suffix", ["gz", "xz", "bz2", "zst"])
def test_compression_in_and_out_and_cut_off(tmp_path, suffix):
    text = "".join(f"line {number}\tligne {number * number}\n" for number in range(5000))
    packed = tmp_path / f"out.tsv.{suffix}"
    mtkit("dedup", "-o", packed, stdin=text)
    if unpack := {"gz": gzip, "xz": lzma, "bz2": bz2}.get(suffix):
        assert unpack.decompress(packed.read_bytes()).decode() == text
    assert mtkit("dedup", packed).out == text
    whole = packed.read_bytes()
    assert f".{suffix}" in mtkit("dedup", stdin=whole, status=1).err
    for damaged in (whole[: len(whole) // 2], whole[:-2], b"", b"plain text\n", whole[:40] + bytes(99) + whole[139:]):
        with pytest.raises(DataError, match="cut off"):
            list(Source(write(packed, damaged)).records())


@pytest.mark.parametrize("text", [PAIRS, "上午好\t下午好\n" * 3, "Молоко\tМлеко\n"], ids=["fr", "zh", "ru"])
def test_wide_encodings_need_a_bom_or_a_name(tmp_path, text):
    expected = records(tmp_path, text)
    for codec in ("utf-8", "utf-16-le", "utf-16-be"):
        for stated in (None, "latin-1", "utf-16"):  # the BOM overrides it
            assert records(tmp_path, f"\ufeff{text}".encode(codec), encoding=stated) == expected
    for codec in ("utf-16-le", "utf-16-be", "utf-32"):
        with pytest.raises(DataError, match=r"zero bytes.*--encoding"):
            records(tmp_path, text.encode(codec))
        assert records(tmp_path, text.encode(codec), encoding=codec) == expected


def test_unicode_text_from_excel_beside_utf8(tmp_path):
    sheet = write(tmp_path / "sheet.txt", PAIRS.replace("\n", "\r\n").encode("utf-16"))
    assert mtkit("dedup", sheet, "--against", write(tmp_path / "test", "Egg\tŒuf\n")).out == "Milk\tLait\n"


@pytest.mark.parametrize("label", ["latin-1", "latin1", "ISO-8859-1", "cp1252", "windows-1252"])
def test_latin1_means_windows_1252(tmp_path, label):
    assert records(tmp_path, b"Le c\x9cur de l\x92homme\n", encoding=label) == [("Le cœur de l’homme",)]


@pytest.mark.parametrize(("text", "codec"), [("Café", "cp850"), ("Café", "mac_roman"), ("안녕", "iso-2022-kr")])
def test_other_names_that_python_knows(tmp_path, text, codec):
    assert records(tmp_path, f"{text}\n".encode(codec), encoding=codec) == [(text,)]


def test_a_wrong_encoding_is_named_as_the_cause(tmp_path):
    for content, encoding, cause in [
        (PAIRS.encode(), "latin-1", "is UTF-8"),
        (b"plain\ttext\n", "utf-16", "is UTF-8"),
        (PAIRS.encode("utf-16-be"), "utf-16", "other byte order"),
        (b"ok\n\x81\n", "cp1252", "line 2: not valid cp1252"),
    ]:
        with pytest.raises(DataError, match=cause):
            records(tmp_path, content, encoding=encoding)
    for unknown in ("klingon", "base64"):
        assert "unknown encoding" in mtkit("clean", "--encoding", unknown, status=2).err


def test_one_bad_line_is_dropped_by_filters_and_stops_transforms(tmp_path):
    good = "".join(f"Day {number}\tJour {number}\n" for number in range(500)).encode()
    path = write(tmp_path / "in.tsv", good + b"Summer\t\xe9t\xe9\n" + good)
    result = mtkit("clean", path, "--rejects", tmp_path / "rejects")
    assert result.raw == good * 2 and "invalid-utf8 1" in result.err
    assert (tmp_path / "rejects").read_bytes() == b"501\tinvalid-utf8\tSummer\t\xe9t\xe9\n"
    assert "in.tsv, line 501" in mtkit("langid", path, status=1).err


@pytest.mark.parametrize("command", ["clean", "dedup", "ratio-filter"])
def test_a_latin1_corpus_stops_until_it_is_named(command):
    text = "".join(f"Summer {number}\tété {number}\n" for number in range(30))
    result = mtkit(command, stdin=text.encode("latin-1"), status=1)
    assert "not UTF-8" in result.err and "--encoding" in result.err
    assert mtkit(command, "--encoding", "latin-1", stdin=text.encode("latin-1")).out == text


def test_latin1_is_noticed_when_accents_are_rare_and_the_side_is_named(tmp_path):
    source = write(tmp_path / "good.en", "Tea\n" * 6000)
    target = write(tmp_path / "bad.fr", ("Tisane\n" * 499 + "Thé\n").encode("latin-1") * 12)
    assert "bad.fr, line 500" in mtkit("clean", source, target, status=1).err


def test_a_zero_byte_in_text_is_only_a_control_character():
    assert mtkit("clean", stdin="Nul\0l\tZéro\n").out == "Null\tZéro\n"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"Sun\tSoleil\r" * 30 + b"Moon\tLune\n" * 9, "both CR alone and LF"),
        (b"Moon\tLune\n" + b"Sun\tSoleil\r" * 500_000, "both CR alone and LF"),
        (b"ok\n" + b"word " * 1_000_000, "line 2: longer than the limit of 4 MB"),
        (random.Random(1).randbytes(9999), "binary"),
        (bytes(5_000_000), "binary"),
    ],
    ids=["short CR", "long CR", "endless", "random", "zeros"],
)
def test_what_is_not_lines_is_refused(tmp_path, content, cause):
    with pytest.raises(DataError, match=cause):
        records(tmp_path, content)


def test_translators_files_are_sent_to_convert():
    paths = [path for path in shared("formats").glob("*/*") if path.name != "sample-hyp.ha.xz"]
    assert len(paths) > 20
    for path in paths:
        with pytest.raises(DataError, match="mtkit convert"):
            list(Source(path).records())


@pytest.mark.parametrize("text", ['<?xml version="1.0"?>\t<?xml?>\n', "12\n13\n", '{"name"} is set\n', "<b>Hi</b>\n"])
def test_text_that_resembles_a_format_is_text(tmp_path, text):
    assert records(tmp_path, text)


def test_records_from_python_cannot_shift():
    assert list(Source.of(["a\tb", "c"]).records()) == [("a\tb",), ("c",)]
    for bad in (["a", "b\nc"], [("a", "b"), ("c\td", "e")]):
        with pytest.raises(DataError, match="line 2"):
            list(Source.of(bad).records())
