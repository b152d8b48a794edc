"""Training under torchrun, and a scheduler's SIGTERM."""

import json
import signal
import subprocess
import sys
import time

import pytest
from support import COMMAND, mtkit, write

pytest.importorskip("torch")

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--local-addr", "127.0.0.1"]
TORCHRUN += ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0", "-m", "mtkit"]


@pytest.fixture
def job(tmp_path, pairs, small):
    long = " ".join(["one"] * 200), " ".join(["un"] * 200)  # alone in its batch, so one process has no share
    write(tmp_path / "pairs.tsv", "".join(f"{source}\t{target}\n" for source, target in [*pairs, long]))
    settings = small | {"dropout": 0.0, "precision": "fp32", "accumulate": 2, "schedule": "constant"}
    settings["augmentation"] = 0  # its rates depend on --steps, which differs between the runs
    return ["train", "en", "fr", "pairs.tsv", *(f"--set={name}={value}" for name, value in settings.items())]


def metrics(model):
    return [json.loads(line) for line in (model / "metrics.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("batching", ["length", "rows"])
def test_two_processes_have_the_loss_curve_of_one_and_save_on_sigterm(batching, job, tmp_path):
    command = [*TORCHRUN, *job, f"--set=batching={batching}", "-o", "two", "--steps", "100000"]
    with subprocess.Popen(command, cwd=tmp_path, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE) as launcher:
        log = tmp_path / "two/metrics.jsonl"
        while not (log.exists() and '"step": 40' in log.read_text()):
            assert launcher.poll() is None, launcher.stderr.read().decode()
            time.sleep(0.05)
        launcher.send_signal(signal.SIGTERM)
        launcher.communicate(timeout=25)  # after 30 seconds it would kill what is left
    two = metrics(tmp_path / "two")
    saved = json.loads((tmp_path / "two/work/native/record.json").read_text())["step"]
    assert saved >= two[-1]["step"] and (tmp_path / f"two/work/native/checkpoints/step-{saved}.safetensors").exists()
    same = [f"--set={name}={value}" for name, value in settings_of(tmp_path / "two").items()]
    mtkit(*job, *same, "-o", "one", "--steps", 40, cwd=tmp_path)
    one = metrics(tmp_path / "one")
    assert [row["loss"] for row in two[: len(one)]] == pytest.approx([row["loss"] for row in one], rel=1e-3)


def settings_of(model):
    return json.loads((model / "model.json").read_text())["config"]


def test_sigterm_saves_the_step_under_way(job, tmp_path):
    with subprocess.Popen([*COMMAND, *job, "-o", "m", "--steps", "100000"], cwd=tmp_path) as process:
        log = tmp_path / "m/metrics.jsonl"
        while not (log.exists() and '"step": 20' in log.read_text()):
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 128 + signal.SIGTERM
    assert (
        json.loads((tmp_path / "m/work/native/record.json").read_text())["step"] >= metrics(tmp_path / "m")[-1]["step"]
    )
