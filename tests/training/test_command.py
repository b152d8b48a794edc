import gzip
import json
import os
import pty
import signal
import subprocess
import sys
import time
from contextlib import suppress
from xml.etree import ElementTree

import pytest
from support import COMMAND, mtkit, write

pytest.importorskip("torch")


def tsv(pairs):
    return "".join(f"{source}\t{target}\n" for source, target in pairs)


@pytest.fixture
def job(tmp_path, pairs, small):
    """The arguments of a small job, less its output and budget."""
    config = write(tmp_path / "small.toml", "".join(f"{key} = {json.dumps(value)}\n" for key, value in small.items()))
    return ["train", "en", "fr", write(tmp_path / "my pairs.tsv", tsv(pairs)), "--config", config]


def test_from_a_pipe_to_a_translation_with_every_pair_accounted_for(tmp_path, pairs):
    bad = b"\n \t \nalone\na\tb\tc\nSummer\t\xe9t\xe9\n" + b"one " * 300 + b"\tun\n"
    dev, model = write(tmp_path / "dev.tsv", tsv(pairs[:10])), tmp_path / "new" / "my model"
    options = ["--dev", dev, "-o", model, "--steps", 3, "--report", tmp_path / "report.json"]
    result = mtkit("train", "EN", "fra", *options, stdin=tsv(pairs).encode() + bad)
    report = json.loads((tmp_path / "report.json").read_text())
    reasons = {"in-dev": 10, "empty": 2, "missing-column": 1, "extra-column": 1, "invalid-utf8": 1, "too-long": 1}
    assert (report["read"], report["written"], report["dropped"]) == (606, 590, reasons)
    assert not result.raw and "in-dev 10" in result.err and "3 steps" in result.err
    names = {"ctranslate2", "learning-curve.svg", "metrics.jsonl", "model.json", "preprocessing", "weights", "work"}
    assert {path.name for path in model.iterdir()} == names
    assert {path.name for path in (model / "work").rglob("*.*")} == {"record.json", "step-3.safetensors"}
    assert str(tmp_path) not in (model / "model.json").read_text()
    assert len(ElementTree.parse(model / "learning-curve.svg").findall(".//{*}polyline")) == 2
    assert mtkit("translate", model, stdin="one two\n\n").lines[1:] == [""]


def test_files_as_people_save_them_are_the_same_job(tmp_path, job, pairs):
    options = [*job[4:], "-o", tmp_path / "model", "--steps", 1]
    assert mtkit(*job[:4], *options, "-q").err == ""
    sources, targets = zip(*pairs, strict=True)
    english = write(tmp_path / "a.en", "\ufeff" + "\r\n".join(sources))
    french = write(tmp_path / "a.fr.gz", gzip.compress("\n".join(targets).encode()))
    assert "already trained" in mtkit(*job[:3], english, french, *options).err
    wide = write(tmp_path / "wide.tsv", tsv((s, f"{t}\tdoc7") for s, t in pairs).encode("utf-16"))
    assert "already trained" in mtkit(*job[:3], wide, "--encoding", "utf-16", *options).err


def test_kill_9_and_a_second_run_in_the_folder(tmp_path, job):
    whole, killed = tmp_path / "whole", tmp_path / "killed"
    job = [*job, "--steps", 250, "--set", "validate_every=50"]
    with subprocess.Popen([*COMMAND, *map(str, job), "-o", killed]) as process:
        try:
            while not (killed / "work" / "native" / "checkpoints" / "step-50.safetensors").exists():
                assert process.poll() is None
                time.sleep(0.01)
            process.send_signal(signal.SIGSTOP)
            assert "another run" in mtkit(*job, "-o", killed, status=1).err
        finally:
            process.kill()
    assert "resumed" in mtkit(*job, "-o", killed).err
    mtkit(*job, "-o", whole)
    for name in ("weights/model.safetensors", "ctranslate2/model.bin"):
        assert (whole / name).read_bytes() == (killed / name).read_bytes()
    assert not list(killed.rglob(".part-*"))


def test_minutes_end_the_run_and_a_terminal_shows_progress(tmp_path, job):
    ours, theirs = pty.openpty()
    command = [*COMMAND, *map(str, job), "-o", tmp_path / "model", "--minutes", "0.15"]
    shown = b""
    with subprocess.Popen(command, stderr=theirs, env=os.environ | {"TERM": "xterm", "COLUMNS": "120"}) as process:
        os.close(theirs)
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert process.returncode == 0 and b"step" in shown and b"loss" in shown
    assert json.loads((tmp_path / "model" / "model.json").read_text())["finished"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--set", "dropuot=0.1"], "did you mean dropout"),
        (["--preset", "huge"], "choose from tiny"),
        (["--backend", "marian"], "choose from native"),
        (["--backend", "opennmt", "--set", "optimizer=muon"], "lacks muon; use --backend native"),
        (["--minutes", "0"], "above 0"),
        (["--steps", "0"], "1 or more"),
        (["--python", "python3"], "are for toolkits"),
        (["--backend-arg=--fp16"], "are for toolkits"),
        (["--dev", "absent.tsv"], "does not exist"),
    ],
)
def test_bad_usage_is_refused_and_makes_no_folder(options, message, tmp_path, job):
    assert message in mtkit(*job, "-o", tmp_path / "model", *options, status=2).err
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(
    ("files", "arguments", "status", "message"),
    [
        ({"a": "a\nb\nc\n", "b": "x\ny\n"}, "a b", 1, "b ends after 2 lines"),
        ({"a": ""}, "a", 1, "no usable pair"),
        ({"a": "one\ntwo\n"}, "a", 2, "needs pairs"),
        ({"a": "one\tun\n"}, "a --dev a", 1, "not the training data"),
        ({"a": "one\tun\n", "b": "two\tdeux\nsix\n"}, "a --dev b", 1, "b, line 2"),
    ],
)
def test_bad_data_is_refused_and_makes_no_folder(files, arguments, status, message, tmp_path):
    for name, content in files.items():
        write(tmp_path / name, content)
    assert message in mtkit("train", "en", "fr", *arguments.split(), "-o", "model", cwd=tmp_path, status=status).err
    assert not (tmp_path / "model").exists()


def test_other_files_are_never_trained_over(tmp_path, job):
    before = sorted(tmp_path.iterdir())
    assert "not a model folder" in mtkit(*job, "-o", tmp_path, status=2).err
    assert "is a file" in mtkit(*job, "-o", job[3], status=2).err
    assert sorted(tmp_path.iterdir()) == before


def test_the_command_and_the_backend_import_no_torch():
    code = "import sys, mtkit.commands.train, mtkit.backends.native; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
