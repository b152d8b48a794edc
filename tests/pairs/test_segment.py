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
