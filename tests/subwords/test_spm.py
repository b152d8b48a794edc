"""The SentencePiece library is the oracle."""

import io
import json
import random
from collections import Counter

import pytest
import sentencepiece
from support import mtkit

from mtkit.streams import Source
from mtkit.text.subwords import SentencePieces, SpmTrainer

FOREIGN = {
    "unigram": {},
    "bpe": {"model_type": "bpe"},
    "bytes": {"byte_fallback": True},
    "identity": {"normalization_rule_name": "identity", "remove_extra_whitespaces": False},
    "nfkc-with-spaces": {"normalization_rule_name": "nfkc", "remove_extra_whitespaces": False},
    "lower-case": {"normalization_rule_name": "nmt_nfkc_cf", "model_type": "bpe"},
    "across-spaces": {"split_by_whitespace": False},
    "across-spaces-bpe": {"split_by_whitespace": False, "model_type": "bpe"},
    "no-prefix": {"add_dummy_prefix": False},
    "suffix": {"treat_whitespace_as_suffix": True},
    "reserved": {"user_defined_symbols": ["00", "@@", "ab"], "control_symbols": ["<c>"]},
    "reserved-phrase": {"user_defined_symbols": ["s▁ta"]},
    "characters": {"model_type": "char"},
    "words": {"model_type": "word"},
}


def foreign(lines, **options):
    model = io.BytesIO()
    options = {"vocab_size": 500, "hard_vocab_limit": False, "num_threads": 1, "minloglevel": 2, **options}
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(lines), model_writer=model, **options)
    return model.getvalue()


def library(model):
    return sentencepiece.SentencePieceProcessor(model_proto=model, num_threads=1)


def learn(lines, *settings, **options):
    return SpmTrainer(*settings, **options).learn(Source.of(lines).blocks())[0]


@pytest.mark.parametrize("name", FOREIGN)
def test_foreign_models_give_the_librarys_output(corpus, awkward, name):
    proto = foreign(corpus, **FOREIGN[name])
    lines = [*corpus, *(line for line in awkward if "▁" not in line), " ".join(corpus[:500])]
    pieces = library(proto).encode(lines, out_type=str)
    for cache_after in (0, 10**9):
        model = SentencePieces(proto)
        model.cache_after = cache_after
        assert model.encode(lines) == list(map(" ".join, pieces))
    assert model.decode(model.encode(lines)) == library(proto).decode(pieces)


@pytest.mark.parametrize("name", ["unigram", "bytes", "identity", "reserved", "no-prefix"])
def test_any_row_of_pieces_decodes_as_in_the_library(corpus, name):
    model, draw = SentencePieces(foreign(corpus, **FOREIGN[name])), random.Random(1)
    pieces = [*model.vocabulary[:8], *model.vocabulary[-200:], *["▁"] * 60, "", "▁strange", "<0xC3>"]
    rows = [draw.choices(pieces, k=draw.randint(1, 5)) for _ in range(3000)]
    assert model.decode(list(map(" ".join, rows))) == library(model.as_bytes()).decode(rows)


@pytest.mark.parametrize("name", ["unigram", "bpe", "bytes", "across-spaces"])
def test_the_marker_survives_foreign_models(corpus, name):
    model, lines = SentencePieces(foreign(corpus, **FOREIGN[name])), ["bar ▁▂▃ chart", "▁", "a▁▁b ▁ 🦉▁\U0010fffd"]
    assert model.decode(model.encode(lines)) == lines


@pytest.mark.parametrize("kind", ["bpe", "unigram"])
@pytest.mark.parametrize("size", [40, 700])
@pytest.mark.parametrize("seen", [False, True])
def test_any_text_round_trips(corpus, awkward, kind, size, seen):
    model = learn(corpus + awkward * seen, size, kind)
    model.cache_after = 0
    assert model.vocabulary[:4] == ["<unk>", "<s>", "</s>", "<pad>"]
    assert len(model.vocabulary) == size
    assert "\n".join(model.vocabulary).split() == model.vocabulary
    for dropout in (0, 0.3):
        assert model.decode(model.encode(awkward, dropout)) == awkward
    if size > 256:
        assert library(model.as_bytes()).decode([line.split() for line in model.encode(awkward)]) == awkward


@pytest.mark.parametrize("kind", ["bpe", "unigram"])
def test_word_counts_teach_as_much_as_the_text(corpus, kind):
    theirs = SentencePieces(foreign(corpus, model_type=kind, vocab_size=700, byte_fallback=True, pad_id=3))
    ours, theirs = (len(" ".join(model.encode(corpus)).split()) for model in (learn(corpus, 700, kind), theirs))
    assert ours < 1.02 * theirs


def test_bpe_dropout_has_the_librarys_distribution(corpus):
    model, lines = learn(corpus, 700), ["conmention 00000"] * 5000
    ours = Counter(" ".join(model.encode(lines, 0.2)).split())
    sampled = library(model.as_bytes()).encode(lines, out_type=str, enable_sampling=True, alpha=0.2)
    theirs = Counter(piece for pieces in sampled for piece in pieces)
    assert all(abs(ours[piece] - theirs[piece]) < 10 * (theirs[piece] + 2) ** 0.5 for piece in ours | theirs)


@pytest.mark.parametrize("kind", ["bpe", "unigram"])
def test_dropout_goes_from_the_best_split_to_characters(corpus, kind):
    model = learn(corpus, 700, kind, symbols=["<2fr>"])
    for ours, best in zip(model.encode(corpus, 1e-12), model.encode(corpus), strict=True):
        assert sorted(ours.split()) == sorted(best.split())  # `s ss` is as good as `ss s`
    assert model.encode(["<2fr> la 好"], 1) == ["▁ <2fr> ▁ l a ▁ <0xE5> <0xA5> <0xBD>"]


def test_twenty_lines_give_the_largest_vocabulary_they_can(corpus, tmp_path):
    for kind in ("bpe", "unigram"):
        result = mtkit(
            "spm-train", "-o", tmp_path / "m", "--vocab-size", 32000, "--type", kind, stdin="\n".join(corpus[:20])
        )
        size = len(library((tmp_path / "m").read_bytes()))
        assert f"learnt {size:,} pieces, the most that this text allows; 32,000 were asked for" in result.err


@pytest.mark.parametrize("kind", ["bpe", "unigram"])
@pytest.mark.parametrize("lines", [["a"], ["Red\u2028wine\tVin\u2029rouge"] * 50, ["▅ a", "<s>"], ["ab" * 20000]])
def test_odd_corpora_give_a_model(lines, kind):
    model = learn([line.split("\t") for line in lines], kind=kind)
    assert "\n".join(model.vocabulary).splitlines() == model.vocabulary
    assert model.decode(model.encode(lines)) == lines


def test_more_characters_than_pieces():
    lines = ["".join(chr(0x4E00 + (line * 7 + place**2) % 3000) for place in range(30)) for line in range(600)]
    model, report = SpmTrainer(1000).learn(Source.of(lines).blocks())
    assert len(model.vocabulary) == 1000
    assert report.details["characters"] + report.details["rare_characters"] == len(set("".join(lines)))
    assert model.decode(model.encode(lines)) == lines


def test_reserved_symbols_and_folding_on_request(corpus_file, tmp_path):
    mtkit("spm-train", corpus_file, "-o", tmp_path / "m", "--symbol", "<2fr>", "--symbol", 'a,"b', "--nfkc")
    encoded = mtkit("encode", tmp_path / "m", stdin='<2fr> a,"b  8 m²\n').out
    assert encoded.startswith('▁ <2fr> ▁ a,"b ')
    assert mtkit("decode", tmp_path / "m", stdin=encoded).out == '<2fr> a,"b 8 m2\n'


def test_a_sample_comes_from_the_whole_corpus_and_is_counted(corpus, tmp_path):
    text = "\n".join(corpus + ["последние строки"] * 1000)
    mtkit("spm-train", "-o", tmp_path / "m", "--sample-mb", 0.02, "--report", tmp_path / "r", stdin=text)
    report = json.loads((tmp_path / "r").read_text())
    assert report["read"] == 3000 == report["written"] + report["dropped"]["not-sampled"]
    assert 200 < report["written"] < 600
    assert mtkit("encode", tmp_path / "m", stdin="строки").out == "▁строки\n"


@pytest.mark.parametrize("kind", ["bpe", "unigram"])
def test_the_model_depends_on_the_seed_but_not_on_blocks(corpus_file, kind):
    def pieces(seed, block_bytes):
        source = Source(corpus_file, block_bytes=block_bytes)
        model = library(SpmTrainer(600, kind, sample=0.05, seed=seed).learn(source.blocks())[0].as_bytes())
        return [(model.id_to_piece(number), model.get_score(number)) for number in range(len(model))]

    assert pieces(1, 1 << 20) == pieces(1, 3000) != pieces(2, 3000)
