"""By default, tokens keep what must stay whole, and join into the text that they came from."""

import random

import pytest
from support import shared_lines

from mtkit.text.tokens import Detokenizer, Tokenizer

TOKENS = [
    (
        "en",
        "See www.example.org/a_b?x=1&y=2, or write to help@example.org.",
        "See www.example.org/a_b?x=1&y=2 , or write to help@example.org .",
    ),
    (
        "en",
        "See https://www.example.org/a_b?x=1&y=2, or write to mailto:help@example.org.",
        "See https://www.example.org/a_b?x=1&y=2 , or write to mailto:help@example.org .",
    ),
    (
        "fr",
        "Aujourd'hui, qu’il pleuve ou non, j'irai jusqu’à l'école.",
        "Aujourd'hui , qu’ il pleuve ou non , j' irai jusqu’ à l' école .",
    ),
    (
        "en",
        "Copied %1$s of {total} to <b>${dir}</b> (%d%%).",
        "Copied %1$s of {total} to <b> ${dir} </b> ( %d%% ) .",
    ),
    ("en", "It’s Ann's (see example.org/a_(b)).", "It ’s Ann 's ( see example.org/a_(b) ) ."),
    ("en", 'Go <a href="/x y">home!</a>, now.', 'Go <a href="/x y"> home ! </a> , now .'),
    ("en", "Run cp <file> /tmp/a.txt.", "Run cp <file> /tmp/a.txt ."),
    ("en", "Click <b>here </b>now, {{ user }}.", "Click <b> here </b>now , {{ user }} ."),
    ("de", "Wie geht’s, Zoe\u0308?", "Wie geht’s , Zoe\u0308 ?"),
    ("en", "Yes ❤️ 👩🏽‍🚀!", "Yes ❤️ 👩🏽‍🚀 !"),
]
TEXTS = [
    ("en", '“We can’t,” she said, "pay $5 (or 10%) at 10:30 and/or later..."'),
    ("en", "The players' union said 'no' to AT&T and snake_case &amp; C:\\Users\\me."),
    ("en", 'that is all," he said.'),
    ("it", "Un po' di pane."),
    ("it", "Da' qui, e fa' presto."),
    ("it", "Un po' di pane e un po’ di vino, un po' \"così\", ma da' retta."),
    ("it", "Negli anni '90 disse 'basta così' all'80% dei casi."),
    ("en", "The players' and coaches' union said 'cheap goods' in the '90s, so get 'em."),
    ("en", "It is nothin' like C++ or C# at 10:30am, or 14½ of them."),
    ("fr", "Il parle d’« abus » et d'1 cas."),
    ("de", "Max' Hund sah den 2:0-Sieg in „Dragons‘ Den“."),
    ("nl", "Hij komt 's avonds en zegt 'ja' tegen 't kind."),
    ("el", "Ήρθε απ' το σπίτι γι' αυτό."),
    ("fr", "« Quoi ?! » dit-il : c’est 5 € ou 10 % de l’aide."),
    ("de", "Er sagte: „Nein“, dann »ja«."),
    ("ru", "Он сказал: «Это „да“»."),
    ("fi", "EU:n mukaan: ei."),
    ("he", 'ד"ר כהן אמר "כן".'),
    ("es", "¿Qué? ¡Sí!"),
    ("ca", "L’home d'aquí col·labora."),
    ("zh", "他说：“真的吗？好，走吧！”"),
    ("th", "น้ำที่นี่ ไม่เย็น"),
    ("hi", "यह ठीक है।"),
]


@pytest.mark.parametrize(("language", "text", "tokens"), TOKENS)
def test_tokens_and_back(language, text, tokens):
    assert Tokenizer(language)([text]) == [tokens]
    assert Detokenizer(language)([tokens]) == [text]


@pytest.mark.parametrize(
    ("language", "tokens", "text"),
    [
        ("ga", "D ’ fhill sé", "D’fhill sé"),
        ("ga", "an litir ‘ d ’ agus", "an litir ‘d’ agus"),
        ("fr", "l ' homme qu ’ il voit", "l'homme qu’il voit"),
        ("fr", "la lettre ' s ' est", "la lettre 's' est"),
        ("fr", "il dit ' l ' eau ' ici", "il dit 'l'eau' ici"),
    ],
)
def test_an_apostrophe_that_another_tokeniser_split_off_is_joined(language, tokens, text):
    assert Detokenizer(language)([tokens]) == [text]


@pytest.mark.parametrize(("language", "text"), TEXTS)
def test_ordinary_text_comes_back(language, text):
    for aggressive in (False, True):
        assert Detokenizer(language)(Tokenizer(language, aggressive_hyphens=aggressive)([text])) == [text]


@pytest.mark.parametrize("language", ["en", "fr"])
def test_plain_text_gets_moses_tokens_with_either_apostrophe(language):
    chance = random.Random(0)
    pieces = [*"'''.,-    \"()?!5saéA", "Mr", "... "]
    lines = ["".join(chance.choices(pieces, k=9)) for _ in range(2000)]
    tokens = Tokenizer(language)(lines)
    assert tokens == [" ".join(line.split()) for line in Tokenizer(language, moses=True, escape=False)(lines)]
    curly = Tokenizer(language)([line.replace("'", "’") for line in lines])
    assert curly == [line.replace("'", "’") for line in tokens]


@pytest.mark.parametrize("language", ["en", "fr", "de", "zh"])
def test_only_spaces_ever_change(language):
    chance = random.Random(language)
    pieces = [*"'’.,-  \"“„«»(){}%$&<>/@#:?5sé中😀\u200d\ufe0f", "<b>", "</b>", "www.", "a.org", "&amp;", "%s"]
    lines = ["".join(chance.choices(pieces, k=chance.randint(0, 12))) for _ in range(2000)]
    lines = [line for line in lines if "@-@" not in line]
    tokens = Tokenizer(language)(lines)
    for result in (tokens, Detokenizer(language)(tokens)):
        assert [line.replace(" ", "") for line in result] == [line.replace(" ", "") for line in lines]


@pytest.mark.parametrize("language", ["en", "fr", "de", "ru", "ar"])
def test_more_news_comes_back_than_with_moses(language):
    lines = [" ".join(line.split()) for line in shared_lines(f"ntrex/test.{language}.xz")]

    def restored(moses):
        return sum(map(str.__eq__, lines, Detokenizer(language, moses)(Tokenizer(language, moses)(lines))))

    assert restored(moses=False) > restored(moses=True)


def test_lists_keep_their_length():
    assert Tokenizer("FR-ca")([]) == Detokenizer("fra")([]) == []
    assert Tokenizer("en")(["a\nb.", "", " \xa0"]) == ["a b .", "", ""]
