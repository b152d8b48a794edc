import pytest

from mtkit.errors import UsageError
from mtkit.text.degenerate import is_cut_short, is_looping
from mtkit.text.spans import SpanFinder, disagreements, kept_counts, mask_token

SPANS = {
    "placeholder": "%s %1$d %(count)d %-5.2f %lld %@ %1 %% %PRODUCTNAME %{n} {} {0} {a.b!r:>4} {{name}} ${HOME} $HOME "
    "$(CC) $1 #URL1#",
    "url": "https://example.org/a_(b).html?c=1&d=2 www.example.org example.com example.de/shop mailto:a@example.org",
    "address": "first.last+tag@mail.example.org",
    "path": r"/usr/bin ~/.config/app ../a.b C:\Users\me \\server\share report.pdf src/main.py *.txt",
    "code": "`ls` ``None`` :func:`print`",
    "identifier": "@anna #topic --dry-run user_id __init__ os.getcwd() std::vector",
    "emoji": "😀 👍🏽 👨‍👩‍👧 🇫🇷 ❤️ 1️⃣",
    "entity": "&lt; &amp;amp; &#160;",
    "tag": "<br> <x/> </g> <!--note-->",
    "bracketed": "<file>",
}


def found(text, *patterns):
    return [(span.kind, span.text) for span in SpanFinder(patterns).find(text)]


@pytest.mark.parametrize(("kind", "span"), [(kind, span) for kind, spans in SPANS.items() for span in spans.split(" ")])
def test_a_span_is_found_whole_and_without_the_punctuation_after_it(kind, span):
    assert found(f"See {span}.") == found(f"Here ({span}), it is") == [(kind, span)]


@pytest.mark.parametrize(
    "text",
    ["It is 50% off, 100%sure.", "R&D and b&w at AT&T", "and/or 95/46/EC", "if a < b and c > d", "$5 million or $20"],
)
def test_ordinary_text_has_no_spans(text):
    assert found(text) == []


@pytest.mark.parametrize("label", ["&Help", "E&xit", "_Open file", "Sa_ve", "Save ~As", "ヘルプ(&H)"])
def test_a_label_has_one_accelerator(label):
    assert [kind for kind, _ in found(label)] == ["accelerator"]


def test_the_branches_of_an_icu_message_and_the_content_of_most_elements_are_text():
    message = "{n, plural, one {# file} other {# files in {dir}}}"
    assert [text for _, text in found(message)] == ["{n, plural, one {", "#", "} other {", "#", "{dir}", "}}"]
    assert [text for _, text in found('<a href="x>y">go</a>')] == ['<a href="x>y">', "</a>"]
    assert ("code", "a <b>c</b>") in found("<code>a <b>c</b></code>")
    assert ("code", "Acme") in found('<span translate="no">Acme</span>')


def test_patterns_of_the_user():
    assert found("Order AB-12 at {place}", r"[A-Z]+-\d+", "x*") == [("pattern", "AB-12"), ("placeholder", "{place}")]
    assert found("{a}b", "}b") == [("pattern", "{a}b")]
    with pytest.raises(UsageError, match="not a regular expression"):
        SpanFinder(["("])


@pytest.mark.parametrize(
    ("source", "target", "reasons"),
    [
        ("3.75 and 1,000 and 1,234.50", "3,75 et 1 000 et 1.234,5", []),
        ("1,00,000 in 2019", "١٠٠٠٠٠ في ٢٠١٩", []),
        ("at 5 pm or 12:00 on 3/10/2018", "à 17 h ou 12 h le 10.03.2018", []),
        ("20 men in the 19th century", "vingt hommes au XIXe siècle", []),
        ("number 4471", "numéro quatre47", ["number"]),
        ("3.75", "375", ["number"]),
        ("3 cats", "4 chats", ["number"]),
        ("%s of %d", "%2$d de %1$s", []),
        ("%(count)d files", "%(compte)d fichiers", ["placeholder"]),
        ("Hello", "Bonjour {name}", ["placeholder"]),
        ("&Help", "Aide", ["placeholder"]),
        ("{n, plural, one {# a} other {# b}}", "{n, plural, one {# c} few {# d} other {# e}}", []),
        ('<img alt="cat"/> <b>a</b>', '<b>b</b> <img alt="chat" />', []),
        ("<b>a</b>", "</b>a<b>", ["tag"]),
        ("<b>%s 15</b>", "16", ["placeholder", "tag", "number"]),
    ],
)
def test_disagreements(source, target, reasons):
    assert disagreements(source, target) == reasons


def test_kept_counts():
    counts = kept_counts("<b>%s</b> and {n}: 1.5 or 77", "<b>%s : 1,5 ou 78")
    assert counts == {"placeholder": (1, 2), "tag": (1, 2), "number": (1, 2)}


def test_loops_and_short_outputs():
    assert is_looping("A dog", "Un chien " + "de la " * 8)
    assert is_looping("A man runs on a beach", "Un homme court sur une très longue plage " + "de sable " * 5)
    assert not is_looping("again, again, again, again", "encore, encore, encore, encore")
    source = "A man in a blue shirt is standing on a ladder and cleaning a window."
    assert is_cut_short(source, "Un homme.") and not is_cut_short(source, "一个穿蓝衬衫的男人站在梯子上擦窗户。")


def test_mask_tokens_are_those_that_models_were_trained_on():
    assert [mask_token(index) for index in (0, 1, 9)] == ["X1", "X2", "X10"]
