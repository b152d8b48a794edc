"""Which columns are read, what they hold, header rows, and a spreadsheet's quoting."""

import csv
import io
import random
import subprocess

import pytest
from support import COMMAND, ROOT, mtkit, shared_lines, write

from mtkit import read
from mtkit.errors import DataError, UsageError
from mtkit.filters.clean import Clean
from mtkit.streams import Source, run
from mtkit.streams.shard import Shard
from mtkit.streams.shuffle import shuffle

MODEL = ROOT / "tests" / "format-1" / "early-transformer"
PAIRS = [(f"The {en} sleeps.", f"Le {fr} dort.") for en, fr in [("cat", "chat"), ("dog", "chien"), ("wolf", "loup")]]
PAIRS += [("A bird sings.", "Un oiseau chante."), ("It rains.", "Il pleut."), ("Thank you.", "Merci bien.")]
TWO_LINES = '"Take one.\nDo not drive."\t"Prenez-en un.\nNe conduisez pas."\n'


def table(row="{en}\t{fr}", pairs=PAIRS):
    return "".join(row.format(n=number, en=en, fr=fr) + "\n" for number, (en, fr) in enumerate(pairs, 1))


def records(tmp_path, text, **options):
    return list(Source(write(tmp_path / "in.tsv", text), **options).records())


@pytest.mark.parametrize(
    ("row", "holds", "columns"),
    [
        ("https://a.org/{n}\thttps://a.fr/{n}\t{en}\t{fr}", "URLs", (3, 4)),
        ("{n}\t{en}\t{fr}", "ids", (2, 3)),
        ("menu.file_{n}\t{en}\t{fr}", "ids", (2, 3)),
        ("{n}\t{en}\t1{n}\t{fr}", "ids", (2, 4)),
        ("{en}\t0.{n}\t{fr}", "numbers", (1, 3)),
        ("en\tfr\t{en}\t{fr}", "labels", (3, 4)),
        ("\t{en}\t{fr}", "empty", (2, 3)),
    ],
)
def test_columns_without_text_are_refused_and_the_advice_works(tmp_path, row, holds, columns):
    with pytest.raises(DataError, match=f"{holds}.*--columns {columns[0]},{columns[1]}"):
        records(tmp_path, table(row))
    assert [record[:2] for record in records(tmp_path, table(row), columns=columns)] == PAIRS
    as_it_is = records(tmp_path, table(row), columns=row.count("\t") + 1)
    assert "".join("\t".join(record) + "\n" for record in as_it_is) == table(row)


def test_a_filter_keeps_the_other_columns_and_the_next_needs_no_option():
    text = table("{n}\t{fr}\thttps://a.org/{n}\t{en}")
    cleaned = mtkit("clean", "--columns", "4,2", stdin=text + "7\tTrop court.\n").out
    assert mtkit("dedup", stdin=cleaned).out == table("{en}\t{fr}\t{n}\thttps://a.org/{n}")


@pytest.mark.parametrize("value", ["0", "2,2", "0,1", "1,2,3", "a,b", "1,3"])
def test_impossible_columns(value):
    assert "--columns" in mtkit("dedup", "--columns", value, stdin=table(), status=2).err


def test_where_each_column_goes(tmp_path):
    source = Source(write(tmp_path / "in", "a\tb\tc\td\te\n"), columns=(4, 2))
    (record,) = source.records()
    assert "".join(record[source.moved_column(number) - 1] for number in range(1, 6)) == "abcde"


def test_two_sides_have_no_columns_to_choose(tmp_path):
    with pytest.raises(UsageError, match="one file"):
        Source(write(tmp_path / "a", ""), write(tmp_path / "b", ""), columns=(2, 1))


@pytest.mark.parametrize(
    "text",
    [
        "3.75\t3,75\n" * 9,
        "12\tdouze\n",
        "%s\t%s\tmain.c:12\nOK\tOK\tmain.c:13\n",
        table("{en}\t{fr}\thttps://a.org/{n}\t0.{n}"),
        table("{en}\t0.{n}"),
        "English\tAnglais\nFrench\tFrançais\n",
        "No\tNe\nYes\tAno\n",
        "Source\tSource\n",
        '"Yes."\t"Oui."\n"No."\t"Non."\n',
        '"Stay here,\t"Reste ici,\n\nand wait."\tet attends."\n',
        '"Stay here,\nand wait."\n',
        'Say "no"\tDis "non"\n"a ""b"""\t"c"\n',
    ],
)
def test_ordinary_records_raise_no_alarm(tmp_path, text):
    assert "".join("\t".join(record) + "\n" for record in records(tmp_path, text)) == text


def test_no_stretch_of_subtitles_raises_an_alarm(tmp_path):
    sides = [shared_lines(f"opensubtitles-fr-en/sample.{language}.xz")[:30_000] for language in ("en", "fr")]
    lines, chance = [f"{en}\t{fr}\n" for en, fr in zip(*sides, strict=True)], random.Random(1)
    for size in (len(lines), *chance.choices([1, 2, 5, 30], k=300)):
        start = chance.randint(0, len(lines) - size)
        assert len(records(tmp_path, "".join(lines[start : start + size]))) == size


@pytest.mark.parametrize(
    "header",
    [
        "fr\ten",
        "en-US\tfr_FR",
        "Source\tTarget",
        "English\tFrançais",
        "text_en\tTranslation",
        "Our memory\n\nEN\tFR",
        "Date:\ttoday\nSource\tTarget\nen\tfr",
    ],
)
def test_a_header_is_dropped_and_counted(tmp_path, header):
    path, lines = write(tmp_path / "in", f"\ufeff{header}\n{table()}"), header.count("\n") + 1
    assert list(Source(path, block_bytes=7).records()) == PAIRS
    reports = [run(Clean(), Source(path, block_bytes=7), tmp_path / "out"), shuffle(Source(path), tmp_path / "mixed")]
    assert (tmp_path / "out").read_text() == table()
    for report in reports:
        assert (report.read, report.written, +report.dropped) == (len(PAIRS) + lines, len(PAIRS), {"header": lines})


@pytest.mark.parametrize("bom", ["", "\ufeff"])
@pytest.mark.parametrize("command", [["dedup"], ["shuffle"], ["convert", "--input-format", "tsv"]])
def test_the_headers_of_joined_files_are_dropped_and_counted(command, bom):
    joined = f"{bom}id\ten\tfr\r\n1\tMilk\tLait\r\n{bom}id\ten\tfr\r\n2\tEgg\tŒuf\r\n"
    result = mtkit(*command, "--columns", "2,3", stdin=joined)
    assert sorted(result.out.splitlines()) == ["Egg\tŒuf\t2", "Milk\tLait\t1"]
    assert "read 4, written 2, dropped 2 (header 2)" in result.err


def test_joined_files_of_opposite_directions_are_refused():
    joined = "en\tfr\nMilk\tLait\nfr\ten\nŒuf\tEgg\n"
    assert "line 3: a second header has the sides in the other order" in mtkit("dedup", stdin=joined, status=1).err
    assert mtkit("dedup", "--columns", "2", stdin=joined).out == joined


def test_the_python_api_counts_a_repeated_header(tmp_path):
    report = read(write(tmp_path / "a.tsv", "en\tfr\nMilk\tLait\n" * 2)).write(tmp_path / "b.tsv")
    assert (report.read, report.written, report.dropped["header"]) == (4, 2, 2)
    assert (tmp_path / "b.tsv").read_text() == "Milk\tLait\n" * 2


@pytest.mark.parametrize("block_bytes", [10, 1000])
def test_line_numbers_below_a_repeated_header(tmp_path, block_bytes):
    part = b"en\tfr\n" + b"Milk\tLait\n" * 4000
    blocks = list(Source(write(tmp_path / "a.tsv", part * 3), block_bytes=block_bytes).blocks())
    assert [block.first_line for block in blocks[1:]] == [block.first_line + len(block) for block in blocks[:-1]]
    assert blocks[-1].location(len(blocks[-1]) - 1).endswith("line 12003")
    assert sum(map(len, blocks)) == 12000


def test_a_header_in_two_files_and_line_numbers_below_it(tmp_path):
    sides = write(tmp_path / "a", "en\nTea\n"), write(tmp_path / "b", "fr\nThé\n")
    assert list(Source(*sides).records()) == [("Tea", "Thé")]
    with pytest.raises(DataError, match="line 3: not UTF-8"):
        records(tmp_path, b"en\tfr\nMilk\tLait\nTea\tTh\xe9\n")


def test_a_header_that_names_other_columns(tmp_path):
    with pytest.raises(DataError, match=r"headed 'note'.*--columns 1,3"):
        records(tmp_path, "en\tnote\tfr\n" + table("{en}\tsee page {n}\t{fr}"))


@pytest.mark.parametrize("delimiter", ",;|")
def test_csv_under_another_name_is_not_text(tmp_path, delimiter):
    with pytest.raises(DataError, match="--input-format csv"):
        records(tmp_path, ("en\tfr\n" + table()).replace("\t", delimiter))


def test_a_transform_keeps_the_header_line():
    assert mtkit("tokenize", "en", "fr", stdin="en\tfr\nHi!\tSalut!\n").out == "en\tfr\nHi !\tSalut !\n"


def test_shards_have_the_header_and_the_columns_of_the_whole(tmp_path):
    path = write(tmp_path / "in", "id\ten\tfr\n" + table("{n}\t{en}\t{fr}"))
    for part in (1, 2, 3):
        run(Clean(), Shard(Source(path, columns=(2, 3)), part, 3), tmp_path / str(part))
    assert "".join((tmp_path / part).read_text() for part in "123") == table("{en}\t{fr}\t{n}")


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (TWO_LINES, 1),
        (table() * 200 + TWO_LINES + table(), 1201),
        (table() + 'Take one.\t"Prenez-en un.\n\nDormez."\n', 7),
        (table() + '"Say ""no"""\tRefusez\n', 7),
        (table('"{en}"\t"{fr}"'), 1),
        (table() + '"Yes, sir"\t"Oui, monsieur"\n"No, sir"\tNon\n', 7),
    ],
    ids=["alone", "late", "target", "doubled", "all", "commas"],
)
@pytest.mark.parametrize("block_bytes", [11, 1 << 20])
def test_the_quoting_of_a_spreadsheet_is_named(tmp_path, text, line, block_bytes):
    with pytest.raises(DataError, match=f"line {line}: .*spreadsheet's quoting"):
        records(tmp_path, text, block_bytes=block_bytes)
    with pytest.raises(DataError, match="quoting"):
        list(Shard(Source(tmp_path / "in.tsv"), 1, 9).records())


def test_no_table_from_a_spreadsheet_gives_a_wrong_pair(tmp_path):
    chance = random.Random(1)
    for _ in range(200):
        cells = ["a" + "".join(chance.choices('bc \n"', [9, 9, 5, 1, 1], k=4)) + "d" for _ in range(6)]
        pairs, text = list(zip(cells[::2], cells[1::2], strict=True)), io.StringIO()
        csv.writer(text, "excel-tab").writerows(pairs)
        try:
            assert records(tmp_path, text.getvalue(), block_bytes=chance.randint(1, 60)) == pairs
        except DataError as error:
            assert "quoting" in str(error)


def test_the_advice_on_quoting_works():
    done = mtkit("convert", "--input-format", "csv", "--delimiter", "tab", stdin=TWO_LINES)
    assert done.out == "Take one. Do not drive.\tPrenez-en un. Ne conduisez pas.\n"


def test_translate_passes_over_no_text_in_silence():
    plain = mtkit("translate", MODEL, "-j1", stdin="one two\nthree\n").out
    indented = mtkit("translate", MODEL, "-j1", stdin="\tone two\n\t\tthree\n").out
    assert [line.lstrip(" ") for line in indented.splitlines()] == plain.splitlines()
    assert "--columns 2,1" in mtkit("translate", MODEL, "-j1", stdin="1.\tone two\n", status=1).err
    assert mtkit("translate", MODEL, "-j1", "--columns", "2,1", stdin="1.\tone two\n2.\tthree\n").out == plain
    done = mtkit("translate", MODEL, "-j1", stdin="one\tun\n\tdeux\nthree\ttrois\n")
    assert "3 line(s) were translated only up to their first tab" in done.err
    assert "warning: 1 line(s) have text only after a tab" in done.err


def test_with_piped_input_a_language_is_not_a_file(tmp_path):
    write(tmp_path / "fr", "Un autre texte.\n")
    assert mtkit("tokenize", "en", "fr", stdin="Hi!\tSalut!\n", cwd=tmp_path).out == "Hi !\tSalut !\n"
    done = subprocess.run([*COMMAND, "langid", "fr"], stdin=subprocess.DEVNULL, capture_output=True, cwd=tmp_path)
    assert done.returncode == 2 and b"./fr" in done.stderr
