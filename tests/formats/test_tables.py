"""CSV, XLSX, JSON Lines and Parquet, as people save them."""

import datetime

import openpyxl
import pytest

from mtkit.errors import DataError

PAIRS = ["Yes, please\tOui, merci", "Tea\tThé"]
ROWS = '"Yes, please","Oui, merci"\nTea,Thé\n'


@pytest.mark.parametrize(
    "text",
    [
        ROWS,
        "en,fr\n" + ROWS,
        ROWS.replace("Tea", " Tea "),
        "\ufeffEnglish,French\r\n" + ROWS.replace("\n", "\r\n").rstrip(),
        "Source text,Target text\r" + ROWS.replace("\n", "\r"),
        "Anglais;Français\nYes, please;Oui, merci\nTea;Thé\n",
        "sep=;\nYes, please;Oui, merci\nTea;Thé\n",
        "text_en\ttext_fr\nYes, please\tOui, merci\nTea\tThé\n",
        "Our glossary,\n,\nExported:,today\nEnglish (United States),French (fr-CA)\n\n" + ROWS + ",\n",
        'id, FR-fr , EN_us,note\n1, "Oui, merci", "Yes, please"\n2, Thé , Tea ,hot\n',
        "en,fr\n" + ROWS + "\ufeffen,fr\n",
        ',No.,Source,French\n,1,"Yes, please","Oui, merci"\n,2,Tea,Thé\n',
    ],
)
def test_csv_forms_agree(converted, text):
    assert converted("a.csv", text, "en,fr")[0] == PAIRS


@pytest.mark.parametrize("first", ["Yes,Oui", "No,Non", "Cat,Chat", "no,no"])
def test_words_that_are_also_codes_make_no_header(converted, first):
    lines, report = converted("a.csv", f"{first}\n{ROWS}")
    assert lines == [first.replace(",", "\t"), *PAIRS] and "no header" in report.notes[0]


@pytest.mark.parametrize("mark", ",;\t")
@pytest.mark.parametrize("rows", ['"One,Un\nTwo,Deux\nSize 3",Taille 3\n', 'One,"Un\nTwo,Deux\n\nSize 3,Taille 3"\n'])
def test_a_stray_opening_quote_never_joins_rows(converted, rows, mark):
    with pytest.raises(DataError, match="line 3: a quote opens here"):
        converted("a.csv", f"en,fr\nTea,Thé\n{rows}Milk,Lait\n".replace(",", mark))


def test_commas_in_a_cell_of_several_lines_are_text(converted):
    lines, _ = converted("a.csv", 'en,fr\n"Well, yes,\nfor 1,000, or less",Oui\n')
    assert lines == ["Well, yes, for 1,000, or less\tOui"]


def test_a_bom_or_a_label_gives_the_encoding(converted):
    text = "en,fr\nThe heart,Le cœur\n"
    assert converted("a.csv", text.encode("utf-16"))[0] == ["The heart\tLe cœur"]
    assert converted("a.csv", text.encode("cp1252"), encoding="latin-1")[0] == ["The heart\tLe cœur"]


def test_no_row_can_shift_a_side(converted):
    lines, report = converted("a.csv", 'en,fr\nWell, no,Non\n"One\r\ntwo","Un\tdeux"\nAlone,\n' + ROWS)
    assert lines == ["One two\tUn deux", *PAIRS]
    assert report.dropped == {"extra-column": 1, "no-target": 1} and report.repaired == {"tab or line break": 1}


@pytest.mark.parametrize(
    ("text", "message", "answer", "result"),
    [
        ("Yes, you;Oui, toi\nNo, me;Non, moi\n", "commas or semicolons", {"delimiter": ";"}, "Yes, you\tOui, toi"),
        ("English,Anglais\nTea,Thé\n", "--no-header", {"header": False}, "English\tAnglais"),
        ("Word,Translation\nTea,Thé\n", "--header", {"header": True}, "Tea\tThé"),
        ("7,Tea,Thé\n", "--fields", {"fields": ("3", "2", "1")}, "Thé\tTea\t7"),
        ("en,fr,de\nTea,Thé,Tee\n", "it has en, fr, de", {"langs": "de,en"}, "Tee\tTea"),
        ("id,en\nTeh,Tea\n", "it has id, en", {"langs": "id,en"}, "Teh\tTea"),
        ("Tea,Thé\n".encode("cp1252"), "line 1: not UTF-8", {"encoding": "cp1252"}, "Tea\tThé"),
        ("Tea,Thé\n".encode("utf-16-be"), "UTF-16 without a BOM", {"encoding": "utf-16-be"}, "Tea\tThé"),
    ],
)
def test_doubt_gets_a_message_and_an_option_settles_it(converted, text, message, answer, result):
    with pytest.raises(DataError, match=message):
        converted("a.csv", text)
    assert converted("a.csv", text, **answer)[0][0] == result


def test_an_open_quote_swallows_no_rows(converted):
    with pytest.raises(DataError, match="line 3: a quoted cell"):
        converted("a.csv", 'en,fr\nUp,Haut\n"Stay here,Reste\n' + ROWS)


def test_wrong_langs_name_the_columns(converted):
    with pytest.raises(DataError, match="no column for de; it has English, French"):
        converted("a.csv", "English,French\n" + ROWS, "en,de")


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


def test_xlsx_cells(converted, tmp_path):
    path = tmp_path / "a.xlsx"
    rows = [["Title"], [], ["English", "French"], [2024, 0.1 + 0.2], [datetime.date(2024, 3, 5), True], [0.15, 7]]
    book = workbook(path, Terms=[*rows, ["Gone", "#N/A"], [" A_x000D_\nb ", "C", "a remark"]], Notes=[["Read me"]])
    book["Terms"]["A6"].number_format, book["Terms"]["B6"].number_format = "0%", "000"
    book.save(path)
    lines, report = converted(path)
    assert lines == ["2024\t0.3", "2024-03-05\tTRUE", "15%\t007", "A b\tC"]
    assert report.dropped == {"above-the-header": 1, "empty": 1, "spreadsheet-error": 1}
    assert report.repaired["number or date written as text"] == 3


def test_rival_sheets_are_named(converted, tmp_path):
    path = tmp_path / "a.xlsx"
    workbook(path, May=[["en", "fr"], ["Tea", "Thé"]], June=[["en", "fr"], ["Salt", "Sel"]])
    with pytest.raises(DataError, match="May, June; choose one with --sheet"):
        converted(path)
    assert converted(path, sheet="june")[0] == ["Salt\tSel"]


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ('{"id": 1, "translation": {"en": "Tea", "fr": "Thé"}}\n\n', ["Tea\tThé"]),
        ('{"fr": "Seul"}\n{"en": 1.50, "fr": "a\\nb"}\n{"en": null, "fr": "x"}', ["1.50\ta b"]),
        ('{"tgt": "Thé", "src": "Tea"}\n{"tgt": "\\ud83d", "src": "Half"}\n', ["Tea\tThé"]),
        ('["Tea", "Thé"]\n', ["Tea\tThé"]),
        ('{"id": "7", "text": "Tea"}\n', ["Tea"]),
    ],
)
def test_jsonl(converted, text, lines):
    assert converted("a.jsonl", text)[0] == lines


def test_parquet_with_a_struct(converted, tmp_path):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    pairs = [{"en": "Tea", "fr": "Thé"}, None, {"en": "Salt", "fr": None}]
    parquet.write_table(arrow.table({"id": [1, 2, 3], "translation": pairs}), tmp_path / "a.parquet")
    lines, report = converted(tmp_path / "a.parquet", langs="fr,en")
    assert lines == ["Thé\tTea"] and report.dropped == {"empty": 1, "no-source": 1}
    assert converted(tmp_path / "a.parquet", fields=("translation.en", "translation.fr", "id"))[0] == ["Tea\tThé\t1"]
    with pytest.raises(DataError, match="cannot be read as Parquet"):
        converted("cut.parquet", (tmp_path / "a.parquet").read_bytes()[:-20])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.xlsx", "en,fr\n", "not XLSX"),
        ("a.jsonl", '{"en": "a", "fr": "b"}\n{"en": "c"\n', "line 2: not one whole JSON"),
        ("a.jsonl", "[" * 100_000, "line 1"),
        ("a.json", '[\n {"en": "a"}\n]', "a JSON list"),
        ("a.csv.gz", "en,fr\n", "not a .gz file"),
    ],
)
def test_broken_tables(converted, name, content, message):
    with pytest.raises(DataError, match=message):
        converted(name, content)
