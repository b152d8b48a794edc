import json
import subprocess
import sys

import pytest
from support import mtkit, write

from mtkit.errors import DataError
from mtkit.streams import Source
from mtkit.text.preprocessor import Preprocessor

PAIRS = [
    ("L'homme voit la mer, à Paris.", "The man's dog sees the sea, in Paris."),
    ("La mer voit l'homme.", "The sea sees the man."),
    ("Paris dort.", "Paris sleeps."),
] * 5


@pytest.fixture(scope="module", params=["spm-bpe", "spm-unigram", "bpe"])
def learnt(request, corpus, awkward, tmp_path_factory):
    pairs = [(a, b.replace("\t", "")) for a, b in zip(corpus, awkward, strict=False)]
    folder = tmp_path_factory.mktemp("preprocessing")
    Preprocessor.learn(Source.of(pairs), ["fr", "en"], folder, subwords=request.param, vocab_size=600)
    return Preprocessor.load(folder)


def test_the_vocabulary_can_be_listed_in_a_file(learnt):
    assert learnt.vocabulary[:4] == ["<unk>", "<s>", "</s>", "<pad>"]
    assert "\n".join(learnt.vocabulary).split() == learnt.vocabulary == list(dict.fromkeys(learnt.vocabulary))


@pytest.mark.parametrize("dropout", [0, 0.2])
def test_ids_spell_any_text(learnt, awkward, dropout):
    lines = [*awkward, "Ærø ǂ <pad> </s> a\nb"]
    ids = learnt.ids(lines, 0, dropout, seed=3)
    assert min(number for line in ids for number in line) > 3
    breaks = dict.fromkeys(map(ord, "\t\r\n\x85\u2028"), " ")
    pieces = [[learnt.vocabulary[number] for number in line] for line in ids]
    assert learnt.decode(pieces, 0) == [line.translate(breaks) for line in lines]
    assert (pieces == learnt.pieces(lines, 0)) == (dropout == 0)


def test_dropout_is_seeded(learnt, corpus):
    assert learnt.ids(corpus, 0, 0.1, 1) == learnt.ids(corpus, 0, 0.1, 1) != learnt.ids(corpus, 0, 0.1, 2)


def test_nothing_gives_nothing(learnt):
    assert learnt.pieces([], 0) == learnt.decode([], 1) == []
    assert learnt.pieces([""], 0) == [[]]
    assert learnt.decode([[], ["<s>", "</s>", "<pad>"]], 1) == ["", ""]


@pytest.mark.parametrize(
    ("subwords", "tokenize", "start"), [("bpe", True, ["l'", "homme"]), ("spm-bpe", False, ["▁l", "'"])]
)
def test_casing_and_tokens_are_stored_and_undone(tmp_path, subwords, tokenize, start):
    options = {"subwords": subwords, "tokenize": tokenize, "truecase": True}
    Preprocessor.learn(Source.of(PAIRS), ["fr", "en"], tmp_path / "first", **options)
    moved = Preprocessor.load((tmp_path / "first").rename(tmp_path / "moved"))
    assert moved.pieces([PAIRS[0][0]], 0)[0][:2] == start
    assert moved.pieces(["Paris dort."], 0)[0][0].endswith("Paris")
    for side, lines in enumerate(zip(*PAIRS, strict=True)):
        assert moved.decode(moved.pieces(lines, side), side) == list(lines)


@pytest.mark.parametrize("subwords", ["spm-bpe", "bpe"])
def test_a_few_lines_do_not_load_numba(tmp_path, subwords):
    Preprocessor.learn(Source.of(PAIRS), ["fr", "en"], tmp_path, subwords=subwords)
    script = (
        "import sys, pathlib; from mtkit.text.preprocessor import Preprocessor;"
        "p = Preprocessor.load(pathlib.Path(sys.argv[1]));"
        "print(p.decode(p.pieces(['La mer'], 0), 0), 'numba' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True) == "['La mer'] False\n"


def test_a_damaged_or_newer_folder_is_named(tmp_path):
    Preprocessor.learn(Source.of(PAIRS), ["fr", "en"], tmp_path)
    (tmp_path / "subwords.model").unlink()
    with pytest.raises(DataError, match=r"subwords\.model is missing"):
        Preprocessor.load(tmp_path)
    for text, message in [(json.dumps({"format": 99}), "upgrade mtkit"), ("{", "damaged")]:
        (tmp_path / "steps.json").write_text(text)
        with pytest.raises(DataError, match=message):
            Preprocessor.load(tmp_path)


@pytest.mark.parametrize("settings", ["tokenize=true truecase=true subwords=bpe", "truecase=true"])
def test_a_model_undoes_its_own_preprocessing(tmp_path, settings):
    pytest.importorskip("torch")
    train = write(tmp_path / "train.tsv", "".join(f"{a}\t{b}\n" for a, b in PAIRS))
    dev = write(tmp_path / "dev.tsv", "La mer dort.\tThe sea sleeps.\n")
    tiny = "encoder_layers=1 decoder_layers=1 width=32 feed_forward=64 dropout=0 warmup_steps=10 threads=1"
    options = [word for setting in f"{settings} {tiny}".split() for word in ("--set", setting)]
    mtkit("train", "fr", "en", train, "--dev", dev, "-o", tmp_path / "model", "--steps", 150, *options)
    sources, targets = zip(*PAIRS[:3], strict=True)
    assert mtkit("translate", tmp_path / "model", stdin="\n".join(sources)).lines == list(targets)
