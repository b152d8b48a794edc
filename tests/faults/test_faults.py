"""A few stops and a short fuzzing run; benchmarks/faults.py does them in full."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest
from support import ROOT, write

from mtkit.backends.interface import Decoding
from mtkit.errors import DataError, UsageError
from mtkit.models.folder import ModelFolder
from mtkit.models.loading import open_translator
from mtkit.recipes.training import home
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
    found = results("crashes", tmp_path, "clean split train --kills 3 --steps 4 --interrupts 1 --disks 1")
    assert [result["faults"] for result in found] == [{}] * 3
    assert all({"kill -9", "kill -9 at a change", "file limit"} <= result["done"].keys() for result in found)


@linux
def test_damaged_files_give_a_result_or_a_clear_error(tmp_path):
    for module in ("pyarrow", "optuna"):
        pytest.importorskip(module)
    targets = "a.tsv a.tsv.gz a.tmx a.xlf b.xliff a.po a.sgm a.xml a.srt a.csv a.jsonl a.xlsx a.parquet a.pdf"
    targets += " codes spm casing a.vocabulary config.toml native"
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
    return open_translator(str(path), Decoding(threads=1)).translate(["one two three"])[0][0].text


def test_one_changed_bit_of_the_weights_is_refused(model):
    data = bytearray((model.export / "model.bin").read_bytes())
    data[len(data) // 2] ^= 1
    write(model.export / "model.bin", data)
    with pytest.raises(DataError, match=r"model\.bin: it is damaged"):
        translated(model.path)


def test_a_link_out_is_followed_only_to_the_right_content(model, tmp_path):
    file = model.preprocessing / "subwords.model"
    file.symlink_to(file.rename(tmp_path / "blob"))
    assert translated(model.path) == translated(OLD) == "un deux trois"
    with pytest.raises(UsageError, match="leads out"), home.claim(model.path):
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
def test_an_impossible_manifest_is_refused(model, change):
    write(model.path / "model.json", json.dumps(json.loads((OLD / "model.json").read_bytes()) | change))
    with pytest.raises(DataError, match=r"model\.json is damaged"):
        ModelFolder.open(model.path)
