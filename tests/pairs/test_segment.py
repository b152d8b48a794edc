import json
import random
import textwrap
import unicodedata
from collections import Counter

import pytest
from support import mtkit, shared_lines, write

from mtkit.text.sentences import SentenceSplitter
from mtkit.text.wrapping import BROKEN, unwrapped


@pytest.mark.parametrize(
    ("language", "text"),
    [
        (
            "en",
            'Dr. J. Smith paid $3.50 in the U.S. Senate.|"Why?" he asked.|(Nobody knew.)|See No. 5.|No.|It ends…|Yes',
        ),
        ("en", "1. Open it.|It costs 5.|Visit example.org.|Tom.|Go!?|42 came."),
        ("fr", "M. Dupont a dit : « Non. »|« Pourquoi ? » demanda J.-P. Sartre.|Quoi ?|— Rien."),
        ("de", "Am 3. Oktober kam z. B. Prof. Weiß.|„Gut.“|»Ja.«|Schluss."),
        ("de", "Es ist ihr 120. Geburtstag.|Sie wird 120.|Dann kam der 1000. Gast.|Das war 2018.|Ärzte kamen."),
        ("de", "Vom 1. - 3. Mai spielt der 1. FC Köln.|Es endete 3:1.|Fans jubelten.|Es gab Obst usw.|Das reichte."),
        ("cs", "Narodil se 3. 10. 1980 v Brně.|Vládl Karel IV. Lucemburský.|Bylo jich 25.|Potom odešli."),
        ("da", "Vi ses kl. 7 efter 2. Verdenskrig.|Han hed Lee.|Det er f.eks. Peter."),
        ("nb", "Det var 17. Mai.|Vi var 30.|Så dro vi."),
        ("fi", "Hän asuu 125. Streetillä.|Se on kaukana."),
        ("hu", "2018. 10. 05. után II. Rákóczi jött.|A többi maradt."),
        ("tr", "Bu 2. Dünya Savaşı sırasında oldu.|Sonra bitti."),
        ("sr", "Рођен је 5. 3. 1990. у Нишу.|Он пише."),
        ("ko", "2018. 10. 5. 발표했다.|비가 온다."),
        ("en", "He is 120.|Doctors left the U.S.|The rest see Fig. 3 of Acme Inc. Europe.|It is (!) Tom."),
        ("en", "... And J. A. Smith read e.g. The Times."),
        ("ka", "დღეს წვიმს.|ჩვენ სახლში ვართ.|ი. ჭავჭავაძე ე.წ. მამაა!|რატომ?|არ ვიცი."),
        ("hy", "Այսօր անձրև է:|Մենք տանն ենք։|Լավ է։"),
        ("am", "ዛሬ ዝናብ ነው፡፡|እኛ ቤት ነን::|ጥሩ ነው።"),
        ("he", "הגיע א. כהן.|הוא יצא."),
        ("hi", "डॉ. राव यू.एस. गए।|वह ठीक है.|हम यहाँ हैं।"),
        ("th", "ดร. สมชายเกิด พ.ศ. 2500"),
        ("bo", "དེ་རིང་ཆར་པ་འབབ།|ང་ཚོ་ནང་ལ་ཡོད།"),
        ("es", "Vive en EE. UU. y en St. Louis.|Viaja."),
        ("es", "Llegó el Sr. Gil.|¿Quién?|¡Él!"),
        ("el", "Τι κάνεις;|Καλά."),
        ("hi", "वह घर गया।|हम यहाँ हैं।"),
        ("ar", "كيف حالك؟|أنا بخير."),
        ("sw", "Dkt. Juma amefika.|Karibu."),
        ("zh", "真的吗？！|他说：“走吧。”|价格是3.5元。"),
        ("ja", "「行こう！」と彼は言った。|雨だ。"),
    ],
)
def test_sentences(language, text):
    for form in ("NFC", "NFD"):
        sentences = unicodedata.normalize(form, text).split("|")
        assert SentenceSplitter(language)(("" if language in ("zh", "ja") else " ").join(sentences)) == sentences


@pytest.mark.parametrize(("language", "text"), [("hi", "वह गया।|हम हैं।"), ("am", "ዝናብ ነው።|ቤት ነን።")])
def test_a_stop_that_has_no_other_use_needs_no_space(language, text):
    assert SentenceSplitter(language)(text.replace("|", "")) == text.split("|")


def test_only_white_space_is_lost():
    rng, split = random.Random(1), SentenceSplitter("en")
    for _ in range(3000):
        text = "".join(rng.choices([*'aB1.. !。」»"(图\u00a0-', "Mr"], k=rng.randrange(15)))
        assert "".join("".join(split(text)).split()) == "".join(text.split())
    for unit in (".", ". ", "。", "a.", " »"):  # none of these may take the square of its length
        assert "".join(split(unit * 30_000)).replace(" ", "") == unit.strip() * 30_000


@pytest.mark.parametrize("language", ["en", "fr", "de", "zh"])
def test_news_sentences_are_found_again(language):
    lines = [line.strip() for line in shared_lines(f"ntrex/test.{language}.xz") if line.strip()[-1] in ".?!。？！"]
    found = set(SentenceSplitter(language)(("" if language == "zh" else " ").join(lines)))
    assert sum(line in found for line in lines) > 0.9 * len(lines)


def test_unwrapping():
    page = """A short heading
    The well-known committee met on the Anglo-
    French treaty, and its long delibera-
    tions on soft hy\u00ad
    \fphens were, as ever, very well-
    known.
    A second paragraph starts on this line
    • and a bullet"""
    repaired = Counter()
    assert list(unwrapped(page.split("\n"), repaired)) == [
        "A short heading",
        "The well-known committee met on the Anglo-French treaty, and its long deliberations on soft hyphens were, "
        "as ever, very well-known.",
        "A second paragraph starts on this line",
        "• and a bullet",
    ]
    assert repaired == {BROKEN: 4}
    assert list(unwrapped(["我们明天上午去图", "书馆。"], repaired)) == ["我们明天上午去图书馆。"]


def test_wrapped_text_comes_back(corpus):
    sentences = [source for source, _ in corpus(900, 1)]
    paragraphs = [" ".join(sentences[first : first + 9]) for first in range(0, 900, 9)]
    wrapped = "\n\n".join(textwrap.fill(paragraph, 60) for paragraph in paragraphs)
    assert mtkit("segment", "en", "--unwrap", stdin=wrapped).lines == sentences


def test_the_command(tmp_path):
    options = ["--abbreviations", write(tmp_path / "own", "\ufeffApprox.\r\n"), "--report", tmp_path / "report"]
    result = mtkit("segment", "en", "--paragraphs", *options, stdin="\ufeffApprox. Ten came. Go.\r\n \r\nA\tb.\r\nC")
    assert result.out == "Approx. Ten came.\nGo.\n\nA b.\n\nC\n\n"
    report = json.loads((tmp_path / "report").read_text())
    assert (report["read"], report["written"], report["dropped"]) == (4, 4, {"empty": 1})
    assert "misalign" in mtkit("segment", "en", stdin="One. Two.\tUn. Deux.\n", status=2).err
