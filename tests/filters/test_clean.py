import random
import unicodedata

import pytest
from support import mtkit, shared_lines, write

from mtkit.filters.clean import Clean
from mtkit.filters.measure import Measures
from mtkit.filters.repairs import repairs
from mtkit.streams import Block, Report, Source, apply
from mtkit.streams.runner import outcomes

PIECES = [
    *" \r\0\x7f\x85\x92\xa0\xad\u200b\u200c\u200d\u200f\u2028\u3000\ufeff\u0301\u212b",
    *"<>'’&;éÃ©Âaelß中ไא\u0915\u093c\u1100\u1161",
    *["&amp;", "amp;", "&#9;", "&#10;", "&nbsp;", "&#x301;", "&lt;", "<b>", "</p>", "l' ", "qu’ ", "â€™", " word "],
]


def counted(records, **settings):
    report = Report()
    list(outcomes(Clean(**settings), Source.of(records), report))
    return report


def noise(chance, count):
    return ["".join(chance.choices(PIECES, k=chance.randrange(12))) for _ in range(count)]


@pytest.mark.parametrize(
    ("text", "expected", "rule"),
    [
        ("NoÃ«l", "Noël", "mojibake"),
        ("NoÃƒÂ«l", "Noël", "mojibake"),
        ("itâ€™s", "it’s", "mojibake"),
        ("don\x92t", "don’t", "mojibake"),
        ("Привет, мир".encode().decode("cp1251"), "Привет, мир", "mojibake"),
        ("déjà vu".encode().decode("mac-roman"), "déjà vu", "mojibake"),
        ("Salt &amp;amp; pepper", "Salt & pepper", "entities"),
        ("L&amp;#39;huile", "L'huile", "entities"),
        ("a&#9;b&NewLine;c", "a b c", "entities"),
        ("e\u0301te\u0301", "été", "nfc"),
        ("\x1b[1;32mGreen\x1b[0m tea", "Green tea", "control"),
        ("Left\rright", "Left right", "control"),
        ("Red\u2028wine\u2029glass", "Red wine glass", "control"),
        ("One\x85two\fthree\vfour\x1cfive", "One two three four five", "control"),
        ("café\x85noir", "café noir", "control"),
        ("\ufeffco\xadop\u200berate\u200e", "cooperate", "control"),
        (" a \xa0 b\u2009c ", "a b c", "whitespace"),
        ("L' homme qu’ il voit jusqu' ici", "L'homme qu’il voit jusqu'ici", "elision"),
    ],
)
def test_repairs(text, expected, rule):
    assert list(apply(Clean(), [("Source", text, " doc  7")])) == [("Source", expected, " doc  7")]
    assert counted([text]).repaired == {rule: 1}
    assert rule not in counted([text], skip=[rule]).repaired


@pytest.mark.parametrize(
    "text",
    [
        "NÃO",
        "R&D on x?a=1&copy=2",
        "AT&T; &copyright; &#0;",
        "the AMs' title",
        "un po' di",
        "the 'Plan D' approach",
        "می\u200cخواهم",
        "क्\u200dष",
        "family 👩\u200d👧",
        "שלום\u200f (2)",
        "ไป\u200bไหน",
        "8 m² and ½ cup™ « ici »",
        "Copied %1$s of {total} to <b>${dir}</b> (%d%%).",
        "%s",
        "{0} / {1}",
        "<b>Save</b>",
        "Usage: <input file name> <output file name>",
        "No, no, no, no!",
        "Chapter 1 ........................................ 5",
        "Він і Віра",
    ],
)
def test_good_text_is_untouched(text):
    assert list(apply(Clean(), [("Source", text)])) == [("Source", text)]


@pytest.mark.parametrize(
    ("record", "rule"),
    [
        (("Wind", " \xa0"), "empty"),
        (("Coffee",), "missing-column"),
        (("Price:", "5 euros", "Prix : 5 euros"), "extra-column"),
        (("Long", " ".join(f"w{number}" for number in range(251))), "too-long"),
        (("Long", "".join(map(chr, range(0x4E00, 0x5000)))), "too-long"),
        (("Blob", random.Random(1).randbytes(3000).hex()), "too-long"),
        (("Year", "2020 — 21"), "no-letters"),
        (("The next item is the vote.", "The next item is the VOTE ."), "copy"),
        (("Home", '<div class="nav"><a href="/">Accueil</a></div>'), "markup"),
        (("Buy", "Achetez " + "pas cher, " * 6 + "ici"), "loop"),
        (("Buy", "the " * 7), "loop"),
        (("Buy", "立即购买" * 5), "loop"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_drops(record, rule):
    records = [("Paris", "Paris"), record, ("Page 12", "Page 12")]
    assert counted(records).dropped == {rule: 1}
    assert rule not in counted(records, skip=[rule]).dropped


def test_any_looping_phrase_is_found():
    chance = random.Random(1)
    words = ["de", "la", "buy", "now", "été", "cheap", "flights", "to", "中文"]
    phrases = [" ".join(chance.choices(words, k=chance.randint(2, 9))) for _ in range(300)]
    assert counted([" ".join([phrase] * chance.randint(5, 20)) for phrase in phrases]).dropped == {"loop": 300}


def test_an_empty_side_takes_its_partner_along(tmp_path):
    result = mtkit("clean", write(tmp_path / "en", "Rain\n\nSnow\n"), write(tmp_path / "fr", "Pluie\nVent\nNeige\n"))
    assert result.out == "Rain\tPluie\nSnow\tNeige\n" and "empty 1" in result.err


def test_columns():
    result = mtkit("clean", stdin="Tea\tThé\tdoc7\nCoffee\n\n")
    assert result.out == "Tea\tThé\tdoc7\n" and "empty 1, missing-column 1" in result.err
    assert mtkit("clean", "--columns", 1, stdin="Tea\tThé\n").out == "Tea Thé\n"


def test_a_second_bom_goes_too():
    assert mtkit("dedup", stdin=mtkit("clean", stdin="\ufeffBread\tPain\n" * 2).raw).out == "Bread\tPain\n"


def test_rules_on_request():
    text = "<p>“Hello”</p><p>big <i>W</i>orld…</p>\nTwo words\nWin a free prize\n"
    options = ["--strip-tags", "--lowercase", "--normalize-punctuation", "--min-words", 3, "--drop-pattern", "fr.e"]
    result = mtkit("clean", *options, stdin=text)
    assert result.out == '"hello" big world...\n' and "pattern 1, too-short 1" in result.err


def test_tokens_are_kept_or_their_loss_is_told():
    raw = "L'eau | le vin.\tIt's \"water\".\nOui.\t\n"
    for mode in ["--moses"], []:
        tokens = mtkit("tokenize", "fr", "en", *mode, stdin=raw).out
        assert "--tokenized" in mtkit("clean", "-q", stdin=tokens).err
        kept = mtkit("clean", "--tokenized", "-q", stdin=tokens)
        assert kept.lines == tokens.split("\n")[:1] and not kept.err
    assert not counted(["L' eau &amp; le vin .", "Oui.", "Non."]).warnings and not counted(["Oui ."]).warnings
    assert counted([("Yes.", "L' eau .")] * 2).warnings


def test_repairing_alone_keeps_every_line():
    lines = ["NoÃ«l", "", "2020", "the " * 300, *noise(random.Random(4), 500)]
    repaired = list(apply(Clean(repair_only=True), lines))
    assert len(repaired) == len(lines) and repaired[:3] == [("Noël",), ("",), ("2020",)]
    assert mtkit("clean", "--repair-only", stdin="a  b\ta b\nc\n\td\n").out == "a b\ta b\nc\n\td\n"
    assert "line 2" in mtkit("clean", "--repair-only", stdin=b"Yes\n\xff\n", status=1).err
    assert "--min-words" in mtkit("clean", "--repair-only", "--min-words", 2, status=2).err


def test_rules_are_listed_and_checked():
    listed = {line.split()[0]: line.split()[2] for line in mtkit("clean", "--list-rules", "--skip", "nfc,copy").lines}
    assert [listed[name] for name in ("nfc", "copy", "tags", "loop")] == ["off", "off", "off", "on"]
    assert "--list-rules" in mtkit("clean", "--skip", "cpoy", status=2).err
    assert "regular expression" in mtkit("clean", "--drop-pattern", "(", status=2).err


@pytest.mark.parametrize("settings", [{}, {"strip_tags": True, "lowercase": True, "normalize_punctuation": True}])
def test_cleaning_twice_equals_cleaning_once(settings):
    chance = random.Random(2)
    records = list(zip(noise(chance, 2000), noise(chance, 2000), map(str, range(2000)), strict=True))
    once = list(apply(Clean(**settings), records))
    assert len(once) > 1000 and all(len(record) == 3 for record in once)
    assert list(apply(Clean(**settings), once)) == once
    assert all(unicodedata.is_normalized("NFC", source) for source, _, _ in once)


def test_the_cheap_tests_miss_nothing():
    lines = noise(random.Random(3), 3000)
    block = Block("".join(f"{line}\n" for line in lines).encode())
    for repair in repairs():
        if repair.name not in ("mojibake", "punctuation"):  # ftfy is asked less than it could answer
            changed = {index for index, line in enumerate(lines) if repair.fix(line) != line}
            assert changed and changed <= set(block.cells_at(repair.suspects(Measures(block))).tolist()), repair.name


@pytest.mark.parametrize("unit", ["&amp;", "amp;", "<a ", "<a b=c ", "<", "l' a ", "\u200d", "Ã", "ab ", "<!-"])
def test_a_huge_line_is_just_too_long(unit):
    assert counted(["&x " * 300 + unit * 50_000], strip_tags=True).dropped == {"too-long": 1}


@pytest.mark.parametrize("language", ["pt", "uk", "ru", "cs", "vi", "el", "tr", "fr"])
def test_news_is_not_taken_for_mojibake(language):
    assert counted(shared_lines(f"ntrex/test.{language}.xz")).repaired["mojibake"] == 0
