"""`translate` on a model whose right answers are known: it turns English number words into French ones."""

import gzip
import json
import random
import select
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import ctranslate2
import pytest
from support import COMMAND, ROOT, mtkit, write

from mtkit.errors import JobError, UsageError
from mtkit.inference.options import RuntimeOptions, SearchOptions
from mtkit.inference.runtimes import devices
from mtkit.inference.stream import translate_stream
from mtkit.inference.translator import WINDOW, Translator
from mtkit.streams import Sink, Source

STORED = ROOT / "tests/format-1"
ENGLISH = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
FRENCH = ["zéro", "un", "deux", "trois", "quatre", "cinq", "six", "sept", "huit", "neuf"]
WORDS = dict(zip([*ENGLISH, "!"], [*FRENCH, "!"], strict=True))
LONGEST = 6


def french(line):
    return " ".join(WORDS[word] for word in line.split())


def sentences(count, seed, longest=4):
    rng = random.Random(seed)
    return [" ".join(rng.sample(ENGLISH, rng.randint(1, longest))) for _ in range(count)]


def text(lines):
    return "".join(f"{line}\n" for line in lines)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    pytest.importorskip("torch")
    folder = tmp_path_factory.mktemp("numbers")
    lines = [line + " !" * (index % 3 == 0) for index, line in enumerate(sentences(6000, 0, longest=LONGEST))]
    corpus = write(folder / "train.tsv", text(f"{line}\t{french(line)}" for line in lines))
    dev = write(folder / "dev.tsv", f"one one\t{french('one one')}\n")
    settings = {"encoder_layers": 2, "decoder_layers": 2, "width": 64, "feed_forward": 64, "dropout": 0}
    settings |= {"max_length": LONGEST, "batch_tokens": 512, "warmup_steps": 20, "threads": 1}
    options = [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]
    mtkit("train", "en", "fr", corpus, "--dev", dev, "-o", folder / "my model", "--steps", 300, *options)
    return folder / "my model"


def load(model, **options):
    return Translator(model, options=RuntimeOptions(**{"threads": 1, "device": "cpu", **options}))


def streamed(translator, source, folder, options):
    translate_stream(translator, source, Sink(folder / "out"), options, scored=True)
    return (folder / "out").read_text()


def test_empty_lines_stay_empty(model, tmp_path):
    result = mtkit("translate", model, "--report", tmp_path / "r", stdin="one\n\n \u00a0\ntwo\n\u200b\n")
    assert result.lines == ["un", "", "", "deux", ""]
    report = json.loads((tmp_path / "r").read_text())
    assert (report["read"], report["written"], report["dropped"], report["repaired"]) == (5, 5, {}, {})
    assert {name: value for name, value in report["details"].items() if value} == {"empty": 3}
    assert report["details"]["split"] == report["details"]["unfinished"] == 0
    assert report["settings"]["beam"] == 4


def test_no_input_gives_no_output(model):
    result = mtkit("translate", model, "-q")
    assert (result.out, result.err) == ("", "")


@pytest.mark.parametrize("batch_size", [1, 32, None])
def test_order_is_kept_at_any_batch_size(model, batch_size):
    lines, translator = sentences(100, 1), load(model)
    found = translator.translate(lines, batch_size=batch_size)
    assert found == [translator.translate(line, batch_size=batch_size) for line in lines]
    assert sum(ours == french(line) for ours, line in zip(found, lines, strict=True)) >= 90


def test_a_line_of_5000_words_is_split_joined_and_reported(model, tmp_path):
    long = " ".join(ENGLISH * 500)
    result = mtkit("translate", model, "--report", tmp_path / "r", stdin=f"one\n{long}\ntwo\n")
    assert result.lines == ["un", french(long), "deux"]
    assert "1 line(s) too long" in result.err and "line 2" in result.err
    assert json.loads((tmp_path / "r").read_text())["details"]["split"] == 1


def test_an_output_that_reaches_the_limit_is_made_again_in_parts(model):
    decoder, line = replace(load(model).decoder, max_output_length=4), " ".join(ENGLISH[:4])
    ((best,),) = decoder.decode([line], SearchOptions())
    assert (best.text, best.notes) == (french(line), ("split",))


def test_an_output_that_cannot_be_finished_is_reported(model, tmp_path):
    report = translate_stream(load(model), Source.of(["", "one"]), Sink(tmp_path / "out"), SearchOptions(max_length=1))
    assert report.details["unfinished"] == 1 and "line 2" in report.notes[0]
    (doubtful,) = report.details["doubtful_lines"]
    assert (doubtful["line"], doubtful["reason"]) == (2, "unfinished") and 0 < doubtful["confidence"] <= 1


def test_any_text_gives_one_line_for_each_line(model):
    rng = random.Random(2)
    bits = ["one ", "。", "图书馆", "ก็", "\r", "\f", "\u2028", "\x85", "\x00", "</s>", "▁", "🦉", " ", ". A", "\u0301"]
    lines = ["".join(rng.choices(bits, k=rng.randint(1, 30))) for _ in range(40)]
    result = mtkit("translate", model, "--sample", "--temperature", 30, stdin=text(["one" * 999, *lines]))
    assert len(result.out.splitlines()) == 41 and "\t" not in result.out


def test_nbest_rows_have_line_numbers_and_falling_scores(model):
    lines = ["one two", "", " ".join(ENGLISH * 2)]
    rows = [row.split("\t") for row in mtkit("translate", model, "--nbest", 5, stdin=text(lines)).lines]
    assert [row[0] for row in rows] == ["1"] * 5 + ["2"] * 5 + ["3"] * 5
    assert [row[2] for row in rows[::5]] == [french(line) for line in lines]
    for start in (0, 10):
        scores = [float(row[1]) for row in rows[start : start + 5]]
        assert scores == sorted(scores, reverse=True) and scores[0] > scores[1]


@pytest.mark.parametrize("options", [{"beam": 1}, {"beam": 4}, {"sample": True}])
@pytest.mark.parametrize("penalty", [0, 0.6, 1])
def test_scores_are_penalised_log_probabilities(model, options, penalty):
    translator = load(model, precision="float32")
    scorer, tokenizer = ctranslate2.Translator(str(model / "ctranslate2")), translator.decoder.tokenizer
    for parts in (["one two three"], ["six four two !", "one five nine"]):
        sources, targets = tokenizer.pieces(parts, 0), tokenizer.pieces([french(part) for part in parts], 1)
        steps = [p for scored in scorer.score_batch(sources, targets) for p in scored.log_probs]
        ((best,),) = translator.search([" ".join(parts)], SearchOptions(length_penalty=penalty, top_k=1, **options))
        # The search shares out the little probability of <unk>, which it never writes.
        assert best.score == pytest.approx(sum(steps) / len(steps) ** penalty, rel=0.02)


@pytest.mark.parametrize("precision", ["int8", "float32"])
@pytest.mark.parametrize("sample", [False, True])
def test_output_depends_on_neither_threads_nor_blocks(model, tmp_path, sample, precision):
    options = SearchOptions(sample=sample, beam=2)
    one, several = load(model, precision=precision), load(model, precision=precision, threads=2)
    for count in (20, WINDOW + 100):  # threads share the one batch, and then take a batch each
        lines = sentences(count, 3)
        lines[::10] = [f"<b>{line}</b> %s two" for line in lines[::10]]  # these are retried and aligned
        file = write(tmp_path / "in", text(lines))
        expected = streamed(one, Source(file), tmp_path, options)
        assert streamed(several, Source(file, block_bytes=999), tmp_path, options) == expected


def test_sampling_follows_the_seed_and_the_line_number(model):
    translator, lines = load(model), ["one two three"] * 20
    options = SearchOptions(sample=True, temperature=2, batch_size=10)
    first = translator.search(lines, options)
    assert first[:10] != first[10:]  # each batch has a seed of its own
    assert translator.search(lines, options, first_line=WINDOW + 1) != first
    assert translator.search(lines, options) == first
    assert translator.search(lines, replace(options, seed=2)) != first


@pytest.mark.parametrize("name", ["transformer", "recurrent", "phrase"])
def test_threads_with_different_options_get_what_one_thread_gets(name):
    lines = [*(STORED / "input.en").read_text().splitlines(), "one <b>two</b> {three} four"]
    options = [SearchOptions(beam=1), SearchOptions(nbest=3), SearchOptions(protect=False)]
    options.append(SearchOptions(patterns=["six"]))
    if name != "phrase":
        options += [SearchOptions(sample=True, temperature=2, seed=seed) for seed in (1, 2)]
    alone, shared = load(STORED / name), load(STORED / name, threads=2)
    expected = [alone.search(lines, own) for own in options]
    with ThreadPoolExecutor(len(options)) as threads:
        assert list(threads.map(lambda own: shared.search(lines, own), options * 3)) == expected * 3


@pytest.mark.parametrize("name", ["transformer", "recurrent", "simultaneous"])
def test_a_given_translation_gets_the_score_that_search_gives_it(name):
    translator = load(STORED / name, precision="float32")
    ((best,),) = translator.search(["two six"])
    right, wrong = translator.score(["two six"] * 2, [best.text, "cinq trois"])
    assert right == pytest.approx(best.score, abs=0.01) and wrong < right - 1
    with pytest.raises(UsageError, match="2 sources and 1 targets"):
        translator.score(["one", "two"], ["un"])


def test_a_phrase_model_refuses_to_score():
    with pytest.raises(UsageError, match="scoring given translations"):
        load(STORED / "phrase").score(["one"], ["un"])


@pytest.mark.parametrize("name", ["recurrent", "simultaneous", "phrase"])
def test_precision_and_device_are_used_or_refused_and_reported(name, tmp_path):
    for option, value in (("precision", "int8"), ("device", "cuda")):
        with pytest.raises(UsageError, match=f"drop --{option}"):
            load(STORED / name, **{option: value}).translate("one")
    assert load(STORED / name, precision="float32").translate("two six") == "deux six"
    result = mtkit("translate", STORED / name, "--report", tmp_path / "r", stdin="two six\n")
    settings = json.loads((tmp_path / "r").read_text())["settings"]
    assert (settings["device"], settings["precision"]) == ("cpu", "float32") and "cpu in float32" in result.err


def test_a_gpu_that_cannot_decode_gives_way_to_the_cpu(monkeypatch, caplog):
    if ctranslate2.get_cuda_device_count():
        pytest.skip("needs a machine without a GPU")
    monkeypatch.setattr(ctranslate2, "get_cuda_device_count", lambda: 1)
    monkeypatch.setattr(devices, "_gpu_errors", {})
    translator = load(STORED / "transformer", device="auto")
    assert translator.translate("two six") == "deux six" and translator.runtime.device == "cpu"
    assert "decoding on the CPU" in caplog.text
    with pytest.raises(JobError, match="--device cpu works"):
        load(STORED / "transformer", device="cuda").translate("one")


def test_column_1_of_a_file_as_people_save_it(model, tmp_path):
    data = "\ufeffone two\tx\tdoc 1\r\nthree\ty\tdoc 2\r\nfour\tz\tdoc 3".encode("utf-16-le")
    file, out = write(tmp_path / "my input.tsv.gz", gzip.compress(data)), tmp_path / "out.gz"
    mtkit("translate", model, file, "--encoding", "utf-16", "-o", out, "--from", "eng", "--to", "fr-CA")
    assert gzip.decompress(out.read_bytes()) == b"un deux\ntrois\nquatre\n"


def test_a_tab_in_plain_text_is_white_space(model):
    assert mtkit("translate", model, stdin="one\ntwo\tthree\nfour\n").lines == ["un", "deux trois", "quatre"]


def start(model):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([*COMMAND, "translate", model], bufsize=0, **pipes)


def test_lines_that_trickle_in_are_answered_at_once(model):
    with start(model) as process:
        for line in ("one two", "", "three"):
            process.stdin.write(f"{line}\n".encode())
            assert select.select([process.stdout], [], [], 60)[0], "no answer while the input was open"
            assert process.stdout.readline().decode() == french(line) + "\n"
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130 and b"Traceback" not in process.stderr.read()


def test_a_closed_pipe_ends_it_quietly(model):
    script = 'yes one | "$@" | head -n 1; exit ${PIPESTATUS[1]}'
    done = subprocess.run(["bash", "-c", script, "-", *COMMAND, "translate", model], capture_output=True, timeout=120)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"un\n", b"")


def test_bad_bytes_stop_it_and_leave_no_file(model, tmp_path):
    result = mtkit("translate", model, "-o", tmp_path / "out", stdin=b"one\n\xe9t\xe9\n", status=1)
    assert "line 2" in result.err and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--to", "de"], "only en to fr"),
        (["--from", "fr"], "only en to fr"),
        (["--top-k", 5], "add --sample"),
        (["--sample", "--temperature", 0], "--temperature"),
        (["--length-penalty", "nan"], "--length-penalty"),
        (["--precision", "int4"], "--precision"),
        (["--precision", "float16", "--device", "cpu"], "cannot compute in float16"),
        (["-o", "my model/model.json"], "both an input and an output"),
        (["--pattern", "(one"], "not a regular expression"),
        (["--pattern", "one", "--no-protect"], "--no-protect"),
        (["-o", "a", "-o", "b"], "-o once"),
    ],
)
def test_bad_usage_gets_one_line(model, options, message):
    error = mtkit("translate", model, *options, stdin="one\n", status=2, cwd=model.parent).err
    assert message in error and error.count("\n") == 1


def test_what_is_not_a_whole_model_is_refused(model, tmp_path):
    assert "does not exist" in mtkit("translate", tmp_path / "none", status=2).err
    assert "not a model folder" in mtkit("translate", tmp_path, status=1).err
    copy = shutil.copytree(model, tmp_path / "copy")
    write(copy / "ctranslate2" / "model.bin", (copy / "ctranslate2" / "model.bin").read_bytes()[:5000])
    assert "cannot load" in mtkit("translate", copy, stdin="one\n", status=1).err
    write(copy / "model.json", json.dumps(json.loads((copy / "model.json").read_text()) | {"finished": False}))
    assert "has not finished" in mtkit("translate", copy, status=1).err
