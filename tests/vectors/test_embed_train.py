import json
import os
import random

import numpy as np
import pytest
from support import mtkit, write

from mtkit.errors import DataError, UsageError
from mtkit.lexicon.neighbours import unit_length
from mtkit.lexicon.vectors import Vectors, look_up
from mtkit.lexicon.word2vec import TokenizedSentences, VectorTrainer
from mtkit.streams import Source

pytest.importorskip("gensim")
TOPICS = [[f"{topic}{letter}" for letter in "abcde"] for topic in ("sea", "hill", "town")]
DRAW = random.Random(0)
SENTENCES = [DRAW.choices(DRAW.choice(TOPICS), k=6) for _ in range(600)]
QUICK = {"dimensions": 8, "epochs": 3, "subsample": 0}


@pytest.mark.parametrize("kind", ["word2vec", "fasttext"])
def test_words_lie_nearest_to_their_topic(kind):
    vectors = VectorTrainer(kind, **QUICK).learn(SENTENCES)
    counts = [sum(sentence.count(word) for sentence in SENTENCES) for word in vectors.words]
    assert counts == sorted(counts, reverse=True) and len(counts) == 15
    nearest = (unit_length(vectors.matrix) @ unit_length(vectors.matrix).T - 2 * np.eye(15)).argmax(1)
    assert [vectors.words[row][:-1] for row in nearest] == [word[:-1] for word in vectors.words]


def test_a_pipe_in_another_process_gives_the_same_vectors(tmp_path):
    text = "\r\n".join(" ".join(sentence).upper() for sentence in [*SENTENCES, [], []])
    options = ["--dim", 8, "--epochs", 3, "--subsample", 0, "--lowercase", "--report", tmp_path / "report.json"]
    mtkit("embed-train", "-o", tmp_path / "piped.vec", *options, stdin=text, env=os.environ | {"PYTHONHASHSEED": "5"})
    for seed in (1, 2):
        VectorTrainer(seed=seed, **QUICK).learn(SENTENCES).save(tmp_path / f"{seed}.vec")
    piped, same, other = ((tmp_path / f"{name}.vec").read_bytes() for name in ("piped", 1, 2))
    assert piped == same != other
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["read"], report["dropped"], report["details"]["tokens"]) == (601, {"empty": 1}, 3600)


def test_a_fasttext_model_serves_unseen_words(tmp_path):
    trained = VectorTrainer("fasttext", **QUICK).train(SENTENCES)
    trained.save(tmp_path / "model.bin")
    np.testing.assert_allclose(Vectors.load(tmp_path / "model.bin").matrix, trained.vectors.matrix, atol=1e-5)
    unseen = look_up(tmp_path / "model.bin", ["townz"])[0]
    assert trained.vectors.words[(unit_length(trained.vectors.matrix) @ unseen).argmax()].startswith("town")


def test_defaults_follow_the_size_of_the_text():
    small, large = VectorTrainer().for_corpus_size(200_000), VectorTrainer(window=2).for_corpus_size(10**9)
    assert small.dimensions < large.dimensions and small.epochs > large.epochs and small.min_count < large.min_count
    assert large.window == 2


def test_tokens_of_pairs_and_of_a_very_long_line(tmp_path):
    assert list(TokenizedSentences(Source.of([("a  b", "10\xa0000", "extra")]))) == [["a", "b"], ["10\xa0000"]]
    trainer, line = VectorTrainer(dimensions=16, epochs=1, subsample=0, window=1), ["a", "b"] * 5000 + ["y", "z"] * 200
    assert np.linalg.norm(trainer.learn([line]).matrix[2:], axis=1).min() > 0.25  # untrained rows are shorter


def test_what_cannot_be_learnt(tmp_path):
    with pytest.raises(DataError, match="too little text"):
        VectorTrainer().learn([["once"]])
    for wrong in (iter(SENTENCES), ["not split"]):
        with pytest.raises(UsageError):
            VectorTrainer().learn(wrong)
    text = write(tmp_path / "text", "a b a b\n")
    assert "--type fasttext" in mtkit("embed-train", text, "-o", tmp_path / "v.bin", status=2).err
