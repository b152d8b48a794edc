"""With `moses`, tokens and text equal those of sacremoses."""

import random

import pytest
from sacremoses import MosesDetokenizer, MosesTokenizer
from support import mtkit, shared_lines, write

from mtkit.text.tokens import Detokenizer, Tokenizer

NTREX = "en fr de es it pt ga cs ru uk pl nl sv el ar he hi zh ja ko th tr fi gl ca da nb sk ro hu bg vi"
PIECES = [*"'''..,,,--    \"()$%?!:;`’“„/\\&<|[\t\xa0\u2028\r\x01\x1c½50saéA中の한😀\u0301"]
PIECES += ["Mr", "No", "l", "...", "@-@", " @-@ ", "&amp;", "&apos;", "lt;", "&bar;", "U.S", " . ", "www.a.b"]
PIECES += ["DOT", "MULTI", " 5 ", " ' "]


def nasty_lines(seed, count=600):
    chance = random.Random(seed)
    return ["".join(chance.choices(PIECES, k=chance.randint(0, 12))) for _ in range(count)]


def oracle(language):
    tokenizer = MosesTokenizer(language)
    lower, alpha = set(tokenizer.IsLower), set(tokenizer.IsAlpha)  # it would build these for every word
    tokenizer.islower, tokenizer.isanyalpha = lower.issuperset, lambda text: not alpha.isdisjoint(text)
    return tokenizer


def check_both_ways(language, lines):
    tokenizer, detokenizer = oracle(language), MosesDetokenizer(language)
    tokens = [tokenizer.tokenize(line, return_str=True) for line in lines]
    assert Tokenizer(language, moses=True)(lines) == tokens
    texts = [detokenizer.detokenize(line.split()) for line in tokens + lines]
    assert Detokenizer(language, moses=True)(tokens + lines) == texts


@pytest.mark.parametrize("language", ["en", "fr", "it", "cs", "de", "ga", "fi", "zh", "ko"])
def test_nasty_punctuation(language):
    check_both_ways(language, nasty_lines(language))


@pytest.mark.parametrize("language", NTREX.split())
def test_every_ntrex_language(language):
    check_both_ways(language, shared_lines(f"ntrex/test.{language}.xz")[::16])


@pytest.mark.parametrize("language", ["fr", "en"])
def test_europarl(language):
    check_both_ways(language, shared_lines(f"europarl-fr-en/train.2007.{language}.xz")[::40])


@pytest.mark.parametrize("language", ["en", "fr", "de"])
def test_options(language):
    lines, tokenizer, detokenizer = nasty_lines(1), oracle(language), MosesDetokenizer(language)
    own = [r"s'?\.", r"\(\w* \w*\)", r"\$"]
    ours = Tokenizer(language, moses=True, escape=False, aggressive_hyphens=True, protected=[":web:", *own])
    patterns = tokenizer.WEB_PROTECTED_PATTERNS + own
    assert ours(lines) == [tokenizer.tokenize(line, True, True, False, patterns) for line in lines]
    texts = [detokenizer.detokenize(line.split(), unescape=False) for line in lines]
    assert Detokenizer(language, moses=True, unescape=False)(lines) == texts


def test_a_line_does_not_depend_on_its_neighbours():
    lines = nasty_lines(2, 150)
    for moses in (True, False):
        for rewrite in (Tokenizer("en", moses), Detokenizer("fr", moses)):
            assert rewrite(lines * 80) == [rewrite([line])[0] for line in lines] * 80


def test_the_commands_take_moses_options(tmp_path):
    patterns = write(tmp_path / "my patterns", "\ufeffC\\+\\+\r\n\r\n")
    prefixes = write(tmp_path / "prefixes", "# mine\nFig\nTab #NUMERIC_ONLY#")
    line = "It's well-known C++ & Fig. A, Tab. 1, Tab. A, Mr. B\n"
    tokens = mtkit("tokenize", "en", "--moses", "-a", "-p", patterns, "--prefixes", prefixes, stdin=line).out
    assert tokens == "It &apos;s well @-@ known C++ &amp; Fig. A , Tab. 1 , Tab . A , Mr . B\n"
    assert mtkit("detokenize", "en", "--moses", stdin=tokens).out == line
