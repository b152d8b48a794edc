"""subword-nmt is the oracle."""

import io
import random
import re
from collections import Counter

import pytest
from subword_nmt import apply_bpe, get_vocab, learn_bpe
from support import mtkit, write

from mtkit.streams import Source
from mtkit.text.subwords import BpeTrainer, BytePairs, load


def reference_codes(lines, merges):
    codes = io.StringIO()
    learn_bpe.learn_bpe(lines, codes, merges)
    return codes.getvalue()


def reference(codes, lines, dropout=0, **options):
    model = apply_bpe.BPE(io.StringIO(codes), **options)
    return [model.process_line(line, dropout) for line in lines]


@pytest.fixture(scope="module")
def codes(corpus):
    return reference_codes([*corpus, *["diff @@ -3 +3 @@ end@@ here a</w>b"] * 50], 500)


@pytest.fixture
def codes_file(codes, tmp_path):
    return write(tmp_path / "codes", codes)


@pytest.fixture(scope="module")
def unmarked(corpus, awkward):
    return corpus + [line for line in awkward if not re.search(r"@@( |[\r ]*$)", line)]


def test_the_command_learns_the_same_codes_from_pairs(corpus, tmp_path):
    pairs = "".join(f"{a}\t{b}\tzzzzzz\n" for a, b in zip(corpus[::2], corpus[1::2], strict=True))
    mtkit("bpe-train", "-o", tmp_path / "codes", "--merges", 700, stdin=pairs)
    assert (tmp_path / "codes").read_text(encoding="utf-8") == reference_codes(corpus, 700)


@pytest.mark.parametrize("seed", range(30))
def test_ties_and_runs_are_merged_alike(seed):
    draw = random.Random(seed)
    lines = ["".join(draw.choices("aaab! é𝒜", k=40)) for _ in range(10)]
    model, _ = BpeTrainer(60).learn(Source.of(lines).blocks())
    assert model.as_bytes().decode() == reference_codes(lines, 60)


def test_training_says_when_the_text_has_no_more_merges(tmp_path):
    result = mtkit("bpe-train", "-o", tmp_path / "codes", stdin="low low lower\n")
    assert "learnt 2 merges; 10,000 were asked for" in result.err
    mtkit("bpe-train", "-o", tmp_path / "none", stdin="a b\n")
    assert mtkit("encode", tmp_path / "none", stdin="ab\n").out == "a@@ b\n"


@pytest.mark.parametrize("cache_after", [0, 10**9])
@pytest.mark.parametrize("glossaries", [(), ("ti", r"\d+", "con")])
def test_output_is_the_same(codes, codes_file, unmarked, cache_after, glossaries):
    model = load(codes_file, glossaries=glossaries)
    model.cache_after = cache_after
    lines = [line for line in unmarked if not (glossaries and "\r" in line)]  # subword-nmt can fail on those
    assert model.encode(lines) == reference(codes, lines, glossaries=glossaries)


def test_codes_in_any_order_and_with_repeats(codes, corpus, tmp_path):
    header, *merges = codes.splitlines()
    merges += merges[:100]
    random.Random(1).shuffle(merges)
    text = "\n".join([header, *merges])
    assert load(write(tmp_path / "codes", text)).encode(corpus) == reference(text, corpus)


def test_codes_of_the_first_version(tmp_path):
    codes, lines = "l o\nw </w>\nlo w</w>\ne r\nlo w\ner </w>\n", ["low lower w", "", "slow lowest er"]
    assert load(write(tmp_path / "codes", codes)).encode(lines) == reference(codes, lines)


def test_codes_saved_on_windows(codes, corpus, tmp_path):
    saved = write(tmp_path / "my codes", "\ufeff" + codes.replace("\n", "\r\n").rstrip())
    assert load(saved).encode(corpus) == reference(codes, corpus)


def test_vocabularies_for_each_side(corpus, tmp_path):
    sides = corpus[:1000], [line[::-1] for line in corpus[1000:]]
    pairs = "".join(f"{a}\t{b}\n" for a, b in zip(*sides, strict=True))
    first, second, model = tmp_path / "0", tmp_path / "1", tmp_path / "codes"
    mtkit(
        "bpe-train",
        "-o",
        model,
        "--merges",
        600,
        "--write-vocabulary",
        first,
        "--write-vocabulary",
        second,
        stdin=pairs,
    )
    options = ["--vocabulary", first, "--vocabulary", second, "--vocabulary-threshold", 20, "--glossary", "pre"]
    written = [line.split("\t") for line in mtkit("encode", model, *options, stdin=pairs).lines]
    codes = model.read_text(encoding="utf-8")
    for side, file in enumerate([first, second]):
        counts = io.StringIO()
        get_vocab.get_vocab(reference(codes, sides[side]), counts)
        assert file.read_text(encoding="utf-8") == counts.getvalue()
        allowed = apply_bpe.read_vocabulary(counts.getvalue().splitlines(), 20)
        assert [pair[side] for pair in written] == reference(codes, sides[side], vocab=allowed, glossaries=["pre"])


def test_only_the_first_merges(codes, codes_file, corpus):
    written = mtkit("encode", codes_file, "--merges", 50, stdin="\n".join(corpus[:50])).lines
    assert written == reference(codes, corpus[:50], merges=50)


@pytest.mark.parametrize("dropout", [0.1, 0.6, 1])
def test_dropout_has_the_same_distribution(codes, codes_file, dropout):
    lines = ["conmention 00000"] * 5000
    random.seed(1)
    ours, theirs = load(codes_file).encode(lines, dropout), reference(codes, lines, dropout)
    ours, theirs = (Counter(" ".join(encoded).split()) for encoded in (ours, theirs))
    assert all(abs(ours[piece] - theirs[piece]) < 7 * (theirs[piece] + 2) ** 0.5 for piece in ours | theirs)


@pytest.mark.parametrize("options", [{}, {"glossaries": ["@+", "b@@"]}])
@pytest.mark.parametrize("dropout", [0, 0.3])
def test_markers_round_trip_even_through_sed(codes_file, awkward, options, dropout):
    lines = [line for line in awkward if "  " not in line] + ["diff @@ -3 +3 @@ end@@ here", "@@", "@@@ b@@"]
    model = load(codes_file, **options)
    encoded = model.encode(lines, dropout)
    assert model.decode(encoded) == lines
    assert [re.sub("@@ |@@ ?$", "", line) for line in encoded] == lines


def test_a_huge_word_takes_no_quadratic_time(codes_file, corpus):
    word = "".join(corpus).replace(" ", "") * 4
    encoded = mtkit("encode", codes_file, stdin=word, timeout=60).lines
    assert BytePairs([]).decode(encoded) == [word]
