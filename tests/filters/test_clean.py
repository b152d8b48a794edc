import html
import random
import re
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
        ("ÃŽle", "Île", "mojibake"),
        ("ÃŽle-de-France", "Île-de-France", "mojibake"),
        ("OÃ¹ est-il ?", "Où est-il ?", "mojibake"),
        ("FÃ–RSAMLING", "FÖRSAMLING", "mojibake"),
        ("Home Â» News", "Home » News", "mojibake"),
        ("don\x92t", "don’t", "mojibake"),
        ("Привет, мир".encode().decode("cp1251"), "Привет, мир", "mojibake"),
        ("déjà vu".encode().decode("mac-roman"), "déjà vu", "mojibake"),
        ("Salt &amp;amp; pepper", "Salt & pepper", "entities"),
        ("L&amp;#39;huile", "L'huile", "entities"),
        ("a&#9;b&NewLine;c", "a b c", "entities"),
        ("sac&#11;rouge&#xC;vif", "sac rouge vif", "entities"),
        ("<b>caf&eacute;</b> &amp; &lt;tea&gt;", "<b>café</b> &amp; &lt;tea&gt;", "entities"),
        ("No &lt;defs&gt; in <file>", "No <defs> in <file>", "entities"),
        ("&#1103; &#1080; &#1090;&#1099;", "я и ты", "entities"),
        ("e\u0301te\u0301", "été", "nfc"),
        ("\x1b[1;32mGreen\x1b[0m tea", "Green tea", "control"),
        ("Left\rright", "Left right", "control"),
        ("Red\u2028wine\u2029glass", "Red wine glass", "control"),
        ("One\x85two\fthree\vfour\x1cfive", "One two three four five", "control"),
        ("café\x85noir", "café noir", "control"),
        ("\ufeffco\xadop\u200berate\u200e", "cooperate", "control"),
        (" a \xa0 b\u2009c ", "a b c", "whitespace"),
        ("\xa0Nom \xa0: «\u202f a\xa0\xa0b\xa0", "Nom\xa0: «\u202fa b", "whitespace"),
        ("Je t' aime, c' est tout. (J' y vais)", "Je t'aime, c'est tout. (J'y vais)", "elision"),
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
        "O sinal diz «AVELÃ» em letras grandes.",
        "ATÉ AMANHÃ…",
        "“IRMÃ” e MAÇÃ\xa0!",
        "A letra Ã é nasal.",
        "SE ”GÅ PÅ” NU",
        "'%s' is not valid",
        "'%s' existe déjà",
        "L'option '-d' est inconnue",
        "Le point M' est sur la droite d' et pas ailleurs.",
        "Rock n' indie",
        "Let t' equal the time.",
        "Use &lt;defs&gt; in <b>SVG</b>",
        '<a title="&quot;A&quot;" href="?a=1&amp;b=2">Read this</a> before you begin, and then go on to the next page',
        "Write ``&gt;`` or '&amp;' here",
        "They were written as &#1234; surrogates",
        "Nom\xa0: «\u202f1\u2007000\u202f»",
        "ꦲꦸꦩꦠ꧀\u200bꦩꦤꦸꦁꦱ",
        "<vide>",
        "git mv [<options>] <source>... <destination>",
        "Written by %s, %s, %s, %s, %s, %s, %s, %s, and %s.",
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
        (("<br>", "<br/>"), "markup"),
        (('<g id="1">8.5</g>', '<g id="1">8,5</g>'), "markup"),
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


@pytest.mark.parametrize(
    "record",
    [
        ("<empty>", "<vide>"),
        ("<title>", "<titre>"),
        ('<g id="1">Paris</g>', '<g id="1">Paris</g>'),
        ('<a href="https://example.org/join">Join us</a>', '<a href="https://example.org/join">Rejoignez-nous</a>'),
    ],
)
def test_translations_with_angle_brackets_are_kept(record):
    assert list(apply(Clean(), [record])) == [record]


def test_stripping_tags_keeps_words_in_angle_brackets():
    lines = ["cp <file> <folder>", "Use &lt;defs&gt; in <b>SVG</b>"]
    assert list(apply(Clean(strip_tags=True), lines)) == [(lines[0],), ("Use <defs> in SVG",)]


def test_repairs_are_listed(tmp_path):
    listed, corpus = tmp_path / "repairs.tsv", tmp_path / "corpus.tsv"
    write(corpus, "Tea\tThé\nA  &amp; B\tNoÃ«l\n 12\t13\nUp\rhere\tIci\n")
    mtkit("clean", corpus, "--repairs", listed)
    assert listed.read_text().splitlines() == [
        "2\tentities\tA  &amp; B\tA  & B",
        "2\twhitespace\tA  & B\tA & B",
        "2\tmojibake\tNoÃ«l\tNoël",
        "4\tcontrol\tUp\\rhere\tUp here",
    ]
    mtkit("clean", corpus, "--repairs", corpus, status=2)
    mtkit("clean", "--repairs", tmp_path / "none.tsv", stdin="")
    assert (tmp_path / "none.tsv").read_text() == ""


def test_the_list_of_repairs_does_not_depend_on_workers(tmp_path):
    corpus = write(tmp_path / "corpus.tsv", "".join(f"Line  {n} of the text\tLigne {n}\n" for n in range(50_000)))
    for workers in 1, 2:
        mtkit("clean", corpus, "-j", workers, "--repairs", tmp_path / f"{workers}.tsv")
    lines = (tmp_path / "2.tsv").read_text().splitlines()
    assert lines == (tmp_path / "1.tsv").read_text().splitlines()
    assert [int(line.split("\t")[0]) for line in lines] == list(range(1, 50_001))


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


def test_tokens_are_kept():
    raw = "L'eau | le vin.\tIt's \"water\".\nOui.\t\n"
    for mode in ["--moses"], []:
        tokens = mtkit("tokenize", "fr", "en", *mode, stdin=raw).out
        kept = mtkit("clean", "-q", stdin=tokens)
        assert kept.lines == tokens.split("\n")[:1] and not kept.err
    assert Clean().repaired(Block(b"L&apos; eau .\n")).data == b"L'eau .\n"


def test_a_repair_among_tokens_is_told():
    lines = ["L' eau", "Oui .", "Non ."]
    assert "--tokenized" in counted(lines).warnings[0]
    assert not counted(lines, tokenized=True).repaired
    assert not counted(["L' eau", "Oui.", "Non."]).warnings and not counted(["Oui ."]).warnings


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
            assert changed and changed <= set(block.cells_at(repair.candidates(Measures(block))).tolist()), repair.name


@pytest.mark.parametrize("unit", ["&amp;", "amp;", "<a ", "<a b=c ", "<", "l' a ", "\u200d", "Ã", "ab ", "<!-"])
def test_a_huge_line_is_just_too_long(unit):
    assert counted(["&x " * 300 + unit * 50_000], strip_tags=True).dropped == {"too-long": 1}


@pytest.mark.parametrize("language", ["pt", "uk", "ru", "cs", "vi", "el", "tr", "fr"])
def test_news_is_not_taken_for_mojibake(language):
    assert counted(shared_lines(f"ntrex/test.{language}.xz")).repaired["mojibake"] == 0


NEWS_LANGUAGES = "en fr de es it pt ga cs ru uk pl sv el ar he hi zh ja th tr fi ca ro vi"
PROFESSIONAL = [
    *(f"ntrex/test.{code}.xz" for code in NEWS_LANGUAGES.split()),
    *(f"wmt-news/newstest2014.{name}.xz" for name in ("fr-en.fr", "fr-en.en", "de-en.de")),
    *(f"markup-eurlex/dev-eurlex.{code}.xz" for code in ("en", "fr", "de")),
    *(f"{name}.{code}.xz" for name in ("markup-salesforce/dev", "tico19-fr-en/test") for code in ("en", "fr")),
    "noisy-text/rocs.ref.fr.xz",
    "noisy-text/rocs.ref.de.xz",
]


def visible(text):
    """The text without spacing and invisible characters, and with composed accents."""
    return unicodedata.normalize("NFC", re.sub(r"[\s\xad\u200b-\u200f\u202a-\u202e\u2060\ufeff]", "", text))


@pytest.mark.parametrize("name", PROFESSIONAL)
def test_professional_text_changes_only_in_spacing_and_true_faults(name):
    lines = [line.replace("\t", " ") for line in shared_lines(name)]
    for line, (cleaned,) in zip(lines, apply(Clean(repair_only=True), lines), strict=True):
        if cleaned == line or re.search("[\x80-\x9f]", line):  # a control character is a true fault
            continue
        has_markup = re.search("</|/>", line)
        assert visible(cleaned) == visible(line if has_markup else html.unescape(line))
        # No word is joined to another, except after an elided French word.
        words = re.sub(r"\b([cdjlmnst]|qu)(['’]) ", r"\1\2", line, flags=re.I) if name.endswith("fr.xz") else line
        assert len(cleaned.split()) >= len([word for word in words.split() if visible(word)])
        assert cleaned.count("\xa0") >= len(re.findall(r"(?<=\S)\xa0(?=\S)", line))


def test_typography_around_any_word_is_not_taken_for_mojibake():
    chance = random.Random(5)
    frames = ["«{}»", "“{}”", "„{}“", "»{}«", "‘{}’", "{}…", "{}\xa0!", "{}’s", "{}—a", "{}®", "{}²"]
    words = ["".join(chance.choices("BCDELMRT", k=3)) + last for last in "ÃÄÅÇÉÍÎÐÑÓÖÜß" for _ in range(3)]
    assert not counted([frame.format(word) for frame in frames for word in words]).repaired


def test_any_accented_first_letter_is_restored():
    words = [f"{chr(point)}le" for point in range(0xC0, 0x100) if chr(point).isalpha()]
    misread = {word.encode().decode("cp1252", "replace"): word for word in words}
    misread = {text: word for text, word in misread.items() if "\ufffd" not in text}
    assert [text for (text,) in apply(Clean(), list(misread))] == list(misread.values())
