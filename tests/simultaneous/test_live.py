"""`translate --live`: the listener, the segmenter, and the command on a pipe."""

import gc
import gzip
import os
import select
import subprocess
import tracemalloc

import pytest
from support import COMMAND, mtkit, write

from mtkit.errors import DataError
from mtkit.evaluation.policies import WaitK
from mtkit.inference.translator import Translator
from mtkit.simultaneous.input import BREAK, MAX_WORD_LENGTH, read_words
from mtkit.simultaneous.live import Interpreter
from mtkit.simultaneous.model import load_model
from mtkit.simultaneous.segmenter import Boundaries, Segmenter

SAMPLE = [f"{who} {does}." for who in ("A dog", "The cat", "A man") for does in ("runs", "sees a dog", "sleeps here")]


def segments(segmenter, text):
    found = [[]]
    for word in text.split():
        if found[-1] and segmenter.ends_before(found[-1], word):
            found.append([])
        found[-1].append(word)
        if segmenter.ends_after(found[-1]):
            found.append([])
    return [" ".join(words) for words in found if words]


def test_marks_are_trusted_while_there_are_any():
    sentences = ["Dr. Who sleeps here the cat runs.", '"Is it 3.5?"', "Yes!"]
    assert segments(Segmenter(Boundaries.learn(SAMPLE * 9)), " ".join(sentences)) == sentences
    assert [len(one.split()) for one in segments(Segmenter(), "word " * 45)] == [20, 20, 5]
    assert [len(one.split()) for one in segments(Segmenter(longest=30), "word " * 45)] == [30, 15]


def test_bare_words_are_cut_where_sample_sentences_end(tmp_path):
    Boundaries.learn(SAMPLE * 9).save(tmp_path / "boundaries")
    segmenter = Segmenter(Boundaries.load(tmp_path / "boundaries"))
    sentences = ["the cat sees a dog", "a dog runs", "a man sleeps here", "the cat runs"]
    assert segments(segmenter, " ".join(sentences)) == sentences
    assert [segmenter.add_case_and_punctuation("a dog", ended) for ended in (False, True)] == ["A dog", "A dog."]


def test_files_as_people_save_them(tmp_path):
    def heard(name, data, unit="word", **options):
        return "|".join(read_words(str(write(tmp_path / name, data)), unit, **options))

    expected = " un| été|\n| là|\n"
    assert heard("plain", "un\nété\n\nlà") == heard("windows", "\ufeffun\tété \r\n \r\nlà\r\n") == expected
    assert heard("wide", "un été\n\nlà".encode("utf-16"), encoding="utf-16") == expected
    assert heard("packed.gz", gzip.compress("un été\n\nlà".encode()), pause=1) == expected
    assert heard("unspaced", "下雨\n了 ok", "char") == "下|雨|了| o|k|\n"
    assert heard("long", "été " * 30_000).split("|") == [" été"] * 30_000 + [BREAK]
    assert max(map(len, heard("endless", "x" * 200_000).split("|"))) == MAX_WORD_LENGTH + 1
    with pytest.raises(DataError, match="line 2: not valid UTF-8"):
        heard("latin", "un\nété".encode("latin-1"))


def test_each_word_comes_out_while_the_pipe_is_open(folder):
    command = [*COMMAND, "translate", folder, "--live", "--k", "2", "--gamma", "1", "--pause", "0"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        for spoken, freed in ("one two th", "un "), ("ree\n", "deux "), ("stop. six ", "trois fin.\n"):
            process.stdin.write(spoken.encode())
            assert select.select([process.stdout], [], [], 120)[0]
            assert os.read(process.stdout.fileno(), 999).decode() == freed
        assert process.communicate(b"stop.")[0] == b"six fin.\n"
    assert process.returncode == 0


def test_a_pause_ends_the_segment():
    reading, writing = os.pipe()
    os.write(writing, b"one two")
    words = read_words(f"/dev/fd/{reading}", "word", pause=0.01)
    assert [next(words) for _ in range(3)] == [" one", " two", BREAK]
    os.close(reading), os.close(writing)


def test_a_talk_without_marks_is_translated_and_scored(causal, pairs, tmp_path):
    sources, references = (write(tmp_path / f"{side}", "\n".join(pair[side] for pair in pairs)) for side in (0, 1))
    talk, files = sources.read_text().replace(".", "").replace("\n", " "), [tmp_path / "actions", tmp_path / "out"]
    mtkit("translate", causal, "--live", "--segment-like", sources, "--actions", files[0], "-o", files[1], stdin=talk)
    (point,) = mtkit("stream-eval", "--actions", files[0], "--hypothesis", files[1], sources, references, "--json").json
    assert point["bleu"] > 70 and 2 < point["al"] < 4


def test_earlier_segments_are_the_history_and_nothing_else_is_kept(causal):
    interpreter = Interpreter(load_model(Translator(causal), live=True), WaitK(1))

    def speak(times):
        text = "".join(map(interpreter.push, ["hello", "two", "stop."] * times))
        gc.collect()
        return text.splitlines()[:2], tracemalloc.get_traced_memory()[0]

    assert speak(2)[0] == ["salut deux fin.", "encore deux fin."]
    tracemalloc.start()
    try:
        before = speak(10)[1]
        assert speak(60)[1] - before < 40_000  # less than one segment's states
    finally:
        tracemalloc.stop()


def test_a_segment_never_outgrows_the_model(exported):
    interpreter = Interpreter(load_model(Translator(exported), live=True), WaitK(99), Segmenter(longest=999))
    assert "".join(map(interpreter.push, ["one"] * 81)).count("\n") == 2


def test_options_that_do_not_go_together():
    assert "need --live" in mtkit("translate", "model", "--k", 3, status=2).err
    assert "greedy" in mtkit("translate", "model", "--live", "--nbest", 2, status=2).err
