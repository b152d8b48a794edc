"""What holds for both kinds of model, through the real commands."""

from collections import Counter

import pytest
from support import mtkit, write

from mtkit.errors import DataError
from mtkit.streams import Source, apply
from mtkit.text.subwords import Encode, load
from mtkit.text.subwords.counting import WordCounter

MARKERS = ["diff @@ -3 +3 @@ end@@ here", "bar ▁▂▃ chart"]


@pytest.fixture(scope="module")
def models(corpus, tmp_path_factory):
    folder, text = tmp_path_factory.mktemp("models"), "\n".join(corpus + MARKERS * 200)
    mtkit("spm-train", "-o", folder / "spm", "--vocab-size", 700, stdin=text)
    mtkit("spm-train", "-o", folder / "unigram", "--vocab-size", 700, "--type", "unigram", stdin=text)
    mtkit("bpe-train", "-o", folder / "codes", "--merges", 400, stdin=text)
    return folder


@pytest.fixture(params=["spm", "unigram", "codes"])
def model(models, request):
    return models / request.param


def test_text_comes_back_exactly(model):
    lines = ["Ærø ǂ 🦉", *MARKERS, "8 m² and ½ cup™", "真的吗？好，走吧！", "", " a\tb ", "Left\rright\u2028\x85\f."]
    encoded = mtkit("encode", model, stdin="\ufeff" + "\r\n".join(lines))
    assert len(encoded.lines) == len(lines) and "<unk>" not in encoded.out
    assert mtkit("decode", model, stdin=encoded.raw).lines == lines


def test_both_sides_are_split_and_extras_are_not(model):
    text = "conmentzz\tprelazz\tdoc 7@@ ▁\n\tverzz\t\nalone\n"
    source, target = load(model).encode(["conmentzz", "prelazz"])
    encoded = mtkit("encode", model, stdin=text)
    assert encoded.lines[0] == f"{source}\t{target}\tdoc 7@@ ▁"
    assert mtkit("decode", model, stdin=encoded.raw).out == text


@pytest.mark.parametrize("dropout", [0, 0.2])
def test_blocks_and_the_word_table_change_nothing(model, corpus, awkward, dropout, tmp_path):
    pairs = [(a, b.replace("\t", "").rstrip("\r")) for a, b in zip(corpus, awkward, strict=False)]
    file = write(tmp_path / "pairs", "".join(f"{a}\t{b}\n" for a, b in pairs))
    cached = Encode(model, dropout)
    cached._models[0].cache_after = 0
    assert list(apply(cached, Source(file, block_bytes=5000))) == list(apply(Encode(model, dropout), pairs))


def test_dropout_follows_the_seed_and_the_line_number(model, corpus):
    lines = [corpus[0]] * 20
    written = mtkit("encode", model, "--dropout", 0.3, "--seed", 7, stdin="\n".join(lines)).lines
    assert len(set(written)) > 10
    assert written == load(model).encode(lines * 300, 0.3, 7)[:20] != load(model).encode(lines, 0.3, 8)


def test_byte_pieces_cannot_break_a_record(models):
    assert mtkit("decode", models / "spm", stdin="a <0x0A> b\tc <0x09> d\n").out == "a b\tc d\n"


def test_a_line_break_within_a_line_is_refused(model):
    with pytest.raises(DataError, match="line 2"):
        load(model).encode(["a", "b\nc"])


def test_counts_go_on_in_the_word_table(corpus, monkeypatch):
    counter, text = WordCounter(), "\n".join([*corpus, ""])
    monkeypatch.setattr("mtkit.text.subwords.counting._TABLE_AFTER", 2 * len(text))
    for part in (text, text * 70, "new\t" + text):
        counter.add(part.encode())
    assert counter.counts() == {word: 72 * count for word, count in Counter(text.split()).items()} | {"new": 1}


@pytest.mark.parametrize(
    ("command", "stdin", "status", "message"),
    [
        ("spm-train -o new", " \n\n", 1, "no text"),
        ("bpe-train -o new", "", 1, "no text"),
        ("spm-train -o new", b"tea\n\xe9t\xe9\n", 1, "--encoding"),
        ("spm-train -o new --vocab-size 3", "a\n", 2, "or more"),
        ("spm-train -o new --symbol <s>", "a\n", 2, "cannot reserve"),
        ("spm-train -o new.gz", "a\n", 2, "compressed"),
        ("bpe-train text -o text", "", 2, "both an input and an output"),
        ("bpe-train -o new --write-vocabulary a --write-vocabulary b", "a\n", 2, "more vocabularies"),
        ("encode nothing", "a\n", 2, "does not exist"),
        ("encode text", "a\n", 1, "text, line 1"),
        ("decode cut", "a\n", 1, "not a whole SentencePiece model"),
        ("encode spm -o spm", "a\n", 2, "both an input and an output"),
        ("encode spm --glossary a", "a\n", 2, "for BPE codes"),
        ("encode codes --glossary (", "a\n", 2, "not a regular expression"),
        ("encode codes --vocabulary text", "a\n", 1, "text, line 1"),
        ("encode codes --vocabulary-threshold 5", "a\n", 2, "add --vocabulary"),
    ],
)
def test_mistakes_get_one_clear_line(models, command, stdin, status, message):
    write(models / "text", "This is no model.\n")
    write(models / "cut", (models / "spm").read_bytes()[:1001])
    result = mtkit(*command.split(), stdin=stdin, status=status, cwd=models)
    assert message in result.err and result.err.count("\n") == 1
    assert not list(models.glob("new*"))
