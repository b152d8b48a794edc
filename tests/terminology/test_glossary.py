"""Term matching, glossary files, and term use in `check` and `score`."""

import gzip
import pickle

import pytest
from support import mtkit, write

from mtkit.errors import DataError, UsageError
from mtkit.filters.terminology import open_glossary
from mtkit.terminology.glossary import Glossary
from mtkit.terminology.inflection import plural, with_article

TERMS = [
    ("order", "ordre"),
    ("work center", "poste de travail"),
    ("center of gravity", "centre de gravité"),
    ("work", "travail"),
    ("category", "catégorie"),
    ("close", "clôturer"),
    ("e-mail", "courriel"),
    ("C++", "C++"),
    ("IT", "informatique"),
    ("Word", "Word"),
    ("word", "mot"),
]
GLOSSARY = Glossary(TERMS, ("en", "fr"))
TBX = """<?xml version="1.0"?><martif type="TBX" xml:lang="en"><text><body><termEntry>
<langSet xml:lang="fr">
  <tig><term>commande</term><termNote type="administrativeStatus">deprecatedTerm-admn-sts</termNote></tig>
  <tig><term>consigne</term></tig>
  <ntig><termGrp><term>ordre</term>
    <termNote type="administrativeStatus">preferredTerm-admn-sts</termNote></termGrp></ntig>
</langSet>
<langSet xml:lang="en-US"><tig><term>order</term></tig><tig><term>job</term></tig></langSet>
<langSet xml:lang="de"><tig><term>Auftrag</term></tig><tig><term>Order</term></tig></langSet>
</termEntry></body></text></martif>"""
TBX_3 = """<tbx xmlns="urn:iso:std:iso:30042:ed-2" xmlns:min="http://www.tbxinfo.net/ns/min" xml:lang="en"><text><body>
<conceptEntry><langSec xml:lang="en"><termSec><term>order</term></termSec></langSec><langSec xml:lang="fr">
<termSec><term>commande</term><min:administrativeStatus>supersededTerm-admn-sts</min:administrativeStatus></termSec>
<termSec><term>ordre</term></termSec></langSec></conceptEntry></body></text></tbx>"""


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("ORDERS and Categories", ["order", "category"]),
        ("Reorder the border; it was ordered.", []),
        ("It was closed.", ["close"]),
        ("Work  centers work", ["work center", "work"]),
        ("the work center of gravity", ["work", "center of gravity"]),
        ("work, center", ["work"]),
        ("an E mail in C++, not C or C#", ["e-mail", "C++"]),
        ("IT says it", ["IT"]),
        ("a word in Word", ["word", "Word"]),
        ('<a href="order">`order`</a> https://example.org/order', []),
        ("<b>work</b> center or _Order", ["work center", "order"]),
    ],
)
def test_matching(text, found):
    assert [term.source for term, _ in GLOSSARY.check(text, "")] == found


@pytest.mark.parametrize(
    ("languages", "pair", "source", "used", "unused"),
    [
        ("en fr", TERMS[1], "work centers", "les Postes de travail", "le poste et le travail"),
        ("en fr", ("state", "état"), "state", "l’e\u0301tat", "une étape"),
        ("en fr", TERMS[5], "Close it", "Clôturez-le", "Fermez-le"),
        ("en de", ("order", "Auftrag"), "sales order", "Kundenauftrag", "Bestellung"),
        ("ru en", ("учётная запись", "account"), "нет учётной записи", "no accounts", "no accountant"),
        ("zh ja", ("数据库", "データベース"), "打开SQL数据库。", "データベースを開く", "データを開く"),
        ("th en", ("แมว", "cat"), "ฉันชอบแมวมาก", "I like cats", "I like catalogues"),
        ("tr ko", ("işlem", "거래"), "İŞLEMLER", "거래를", "작업을"),
    ],
)
def test_use_in_many_languages(languages, pair, source, used, unused):
    glossary = pickle.loads(pickle.dumps(Glossary([pair], languages.split())))
    assert [[is_used for _, is_used in glossary.check(source, text)] for text in (used, unused)] == [[True], [False]]


def test_an_inserted_term_gets_its_plural_and_its_article():
    french = [plural(term, "fr") for term in ("poste de travail", "journal local", "prix", "fichier PDF")]
    assert french == ["postes de travail", "journaux locaux", "prix", "fichiers PDF"]
    assert plural("data entry", "en") == "data entries" and plural("Auftrag", "de") == "Auftrag"
    assert with_article("Voir le X1 de X2", "X1", "ordre", "fr") == "Voir l'X1 de X2"
    assert with_article("Open a X1", "X1", "order", "en") == "Open an X1"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain.txt", "order\tordre\n"),
        ("reversed.tsv", "\ufeffFrench\tNote\tEnglish\r\nordre \tnoun\t order\r\n\t\t\r\n"),
        ("excel.csv", "fr;en\nordre;order\n".encode("utf-16")),
        ("packed.tsv.gz", gzip.compress(b"order\tordre\n")),
        ("terms.jsonl", '{"fr": "ordre", "en": "order"}\n'),
        ("terms.tbx", TBX_3),
        ("terms.xml", TBX_3),
    ],
)
def test_each_format_gives_the_direction_of_the_model(tmp_path, name, content):
    assert list(open_glossary(write(tmp_path / name, content), ("en", "fr"))) == [("order", "ordre")]


def test_a_termbase_gives_its_preferred_term_and_its_synonyms(tmp_path):
    file = write(tmp_path / "terms.tbx", TBX)
    rows = mtkit("convert", file, "--langs", "en,fr").lines
    assert rows == ["order\tordre", "order\tconsigne", "job\tordre"]
    assert open_glossary(file, ("en", "fr")).find("order")[0].targets == ("ordre", "consigne")


ENGLISH = ["purchase order", "work center", "delivery date", "warehouse", "shipping address", "the due amount"]
FRENCH = ["bon de commande", "poste de travail", "date de livraison", "entrepôt", "adresse d'expédition", "montant dû"]
GERMAN = ["die Bestellung", "der Arbeitsplatz", "das Lieferdatum", "das Lager", "die Anschrift", "fälliger Betrag"]


def table(*columns):
    return "".join("\t".join(row) + "\n" for row in zip(*columns, strict=True))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (table(FRENCH, ENGLISH), "the other way"),
        (table(ENGLISH * 3, GERMAN * 3), "column 2 looks like de, not fr"),
        ("en\tde\norder\tAuftrag\n", "has no column for fr"),
        ("order\ninvoice\n", "column"),
        ("", "has no pairs"),
    ],
)
def test_wrong_files_are_refused(tmp_path, content, message):
    with pytest.raises((DataError, UsageError), match=message):
        open_glossary(write(tmp_path / "terms.tsv", content), ("en", "fr"))


def test_check_and_score_report_term_use(tmp_path, monkeypatch):
    monkeypatch.setenv("MTKIT_CACHE", str(tmp_path / "cache"))
    glossary = write(tmp_path / "terms.tsv", "fr\ten\n" + table(FRENCH, ENGLISH))
    sources = ["Two work centers", "A warehouse", "The delivery date", "My warehouse", "Hello"]
    targets = ["Deux postes de travail", "Un entrepôt", "La date de livraison", "Mon dépôt", "Bonjour"]
    pairs = write(tmp_path / "pairs.tsv", table(sources, targets))
    checked = mtkit("check", pairs, "--glossary", glossary, "--langs", "en,fr", "--report", tmp_path / "report.json")
    assert len(checked.lines) == 4 and "term 1" in checked.err and "dépôt" not in checked.out
    assert "swap its columns" in mtkit("check", pairs, "--glossary", glossary, status=1).err
    mtkit("check", pairs, "--glossary", glossary, "-o", glossary, status=2)

    source, target = write(tmp_path / "en", table(sources)), write(tmp_path / "fr", table(targets))
    (scores,) = mtkit("score", target, target, "--source", source, "--glossary", glossary, "-l", "fr", "--json").json
    assert scores["details"]["kept"]["terms"] == {"kept": 3, "total": 4, "share": 0.75}
    assert "add --source" in mtkit("score", target, target, "--glossary", glossary, status=2).err
