"""A few stops and a short fuzzing run; benchmarks/faults.py does them in full."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest
from support import ROOT, mtkit, write

from mtkit.errors import DataError, MtkitError, UsageError
from mtkit.inference.options import RuntimeOptions
from mtkit.inference.translator import Translator
from mtkit.models.folder import ModelFolder
from mtkit.recipes.job import ResumableJob
from mtkit.streams.files import atomic, write_text

linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
OLD = ROOT / "tests/format-1/early-transformer"


def results(module, folder, options):
    pytest.importorskip("torch")
    command = [sys.executable, "-m", f"faults.{module}", folder, *options.split()]
    done = subprocess.run(command, cwd=ROOT / "tests", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return list(map(json.loads, done.stdout.splitlines()))


@linux
def test_stopped_commands_leave_nothing_and_end_the_same(tmp_path):
    jobs = "clean split documents export-ctranslate2 train"
    found = results("crashes", tmp_path, f"{jobs} --kills 3 --steps 4 --interrupts 1 --disks 1")
    assert [result["faults"] for result in found] == [{}] * 5
    assert all({"kill -9", "kill -9 at a change", "file limit"} <= result["done"].keys() for result in found)


@linux
def test_damaged_files_give_a_result_or_a_clear_error(tmp_path):
    for module in ("pyarrow", "optuna"):
        pytest.importorskip(module)
    targets = "a.tsv a.tsv.gz a.tmx a.xlf b.xliff a.po a.sgm a.xml a.srt a.csv a.jsonl a.xlsx a.parquet a.pdf"
    targets += " a.tbx page.html page.md page.vtt page.po page.xlf page.docx terminology-a.tmx"
    targets += " codes spm casing a.vocabulary config.toml native format-1"
    targets += " unsealed-native unsealed-recurrent unsealed-simultaneous unsealed-phrase"
    found = results("fuzzing", tmp_path, f"{targets} --cases 40")
    assert {result["target"]: result["faults"] for result in found} == {name: {} for name in targets.split()}
    assert all(sum(result["counts"].get(kind, 0) for result in found) > 100 for kind in ("result", "refused"))


def test_a_killed_writers_draft_goes_and_a_live_ones_stays(tmp_path):
    code = "import os; from mtkit.streams.files import atomic\nwith atomic('a') as draft: draft.mkdir(); os.kill(0, 9)"
    killed = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, start_new_session=True)
    assert killed.returncode == -signal.SIGKILL and list(tmp_path.glob(".part-*-a"))
    with atomic(tmp_path / "live") as draft:
        draft.write_text("live")
        write_text(tmp_path / "other", "")
    assert sorted(os.listdir(tmp_path)) == ["live", "other"]  # noqa: PTH208


@pytest.fixture
def model(tmp_path):
    """The old folder, saved again and so with checksums."""
    folder = ModelFolder.open(shutil.copytree(OLD, tmp_path / "model"))
    folder.save()
    return folder


def translated(path):
    return Translator(path, options=RuntimeOptions(threads=1)).translate("one two three")


def test_one_changed_bit_of_the_weights_is_refused(model):
    data = bytearray((model.path / "ctranslate2/model.bin").read_bytes())
    data[len(data) // 2] ^= 1
    write(model.path / "ctranslate2/model.bin", data)
    with pytest.raises(DataError, match=r"model\.bin: it is damaged"):
        translated(model.path)


def test_a_link_out_is_followed_only_to_the_right_content(model, tmp_path):
    file = model.preprocessing / "subwords.model"
    file.symlink_to(file.rename(tmp_path / "blob"))
    assert translated(model.path) == translated(OLD) == "un deux trois"
    with pytest.raises(UsageError, match="leads out"), ResumableJob.open(model.path):
        pass
    shutil.copy(OLD / "model.json", model.path)
    with pytest.raises(DataError, match="not a plain file"):
        translated(model.path)


@pytest.mark.parametrize(
    "change",
    [
        {"languages": ["en", "../fr"]},
        {"directions": [["en"]]},
        {"finished": "yes"},
        {"settings": {}},
        {"origin": {"gamma": float("nan")}},
    ],
)
def test_an_impossible_manifest_of_format_1_is_refused(model, change):
    write(model.path / "model.json", json.dumps(json.loads((OLD / "model.json").read_bytes()) | change))
    with pytest.raises(DataError, match=r"model\.json is damaged"):
        ModelFolder.open(model.path)


def change_manifest(model, change):
    file = model.path / "model.json"
    write(file, json.dumps(json.loads(file.read_bytes()) | change))


@pytest.mark.parametrize(
    "change",
    [
        {"format": "2"},
        {"languages": ["en", "../fr"]},
        {"languages": []},
        {"directions": [["en"]]},
        {"finished": "yes"},
        {"config": {"width": -1}},
        {"config": {"architecture": "a\nb"}},
        {"tokenizer": {"kind": "other"}},
        {"artifacts": {"ctranslate2": {"runtime": "ctranslate2", "path": "../outside"}}},
        {"artifacts": {"ctranslate2": {"runtime": "ctranslate2", "path": "/outside"}}},
        {"length_ratio": float("nan")},
    ],
)
def test_an_impossible_manifest_is_refused(model, change):
    change_manifest(model, change)
    with pytest.raises(DataError, match=r"model\.json is damaged"):
        ModelFolder.open(model.path)


@pytest.mark.parametrize(
    "change",
    [
        {"artifacts": {}},
        {"artifacts": {"a": {"runtime": "unknown", "path": "ctranslate2"}}},
        {"artifacts": {"a": {"runtime": "ctranslate2", "path": "missing"}}},
        {"artifacts": {"a": {"runtime": "ctranslate2", "path": "model.json"}}},
        {"artifacts": {"a": {"runtime": "numpy", "path": "weights"}}, "config": {"architecture": "lstm"}},
        {"artifacts": {"a": {"runtime": "numpy", "path": "ctranslate2"}}},
        {"artifacts": {"a": {"runtime": "phrase", "path": "weights"}}},
        {"tokenizer": {"kind": "words"}},
        {"tokenizer": {"kind": "pretrained"}},
    ],
)
def test_a_manifest_that_does_not_match_the_files_is_refused(model, change):
    change_manifest(model, change)
    with pytest.raises(MtkitError):
        translated(model.path)


def test_a_damaged_manifest_is_one_line(model):
    change_manifest(model, {"config": {"width": "a\nb"}})
    error = mtkit("translate", model.path, stdin="one\n", status=1).err
    assert "model.json is damaged" in error and error.count("\n") == 1
