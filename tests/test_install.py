"""The main job from a built wheel and from a git URL, outside the checkout."""

import os
import shutil
import subprocess
import sys

import pytest
from support import ROOT

FILTER = "cat crawl.tsv | mtkit clean | mtkit langid fr en | mtkit ratio-filter | mtkit dedup > train.tsv"
TRAIN = "mtkit train fr en train.tsv --dev dev.tsv -o model --steps 20"
SCORE = "mtkit translate model < test.fr | mtkit score test.en"


def can_cut_the_network():
    return shutil.which("unshare") and not subprocess.run(["unshare", "-rn", "true"], capture_output=True).returncode


def test_the_main_job_when_installed(tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    work = shutil.copytree(ROOT / "examples/sample", tmp_path / "work")
    environment = {**os.environ, "PATH": f"{tmp_path}/env/bin:{os.defpath}", "MTKIT_CACHE": str(tmp_path / "cache")}
    environment.pop("PYTHONPATH", None)
    offline = ["unshare", "-rn"] if can_cut_the_network() else []

    def shell(line, status=0):
        command = [*offline, "bash", "-o", "pipefail", "-c", line]
        done = subprocess.run(command, cwd=work, env=environment, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    def pip(*arguments):
        subprocess.run([tmp_path / "env/bin/pip", *arguments, "-q", "-c", ROOT / "requirements-dev.txt"], check=True)

    subprocess.run([sys.executable, "-m", "venv", tmp_path / "env"], check=True)
    pip("wheel", "--no-deps", "-w", tmp_path, ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    pip("install", "--no-compile", wheel)
    assert "No module named 'torch'" in shell("python -c 'import torch'", status=1)
    shell(FILTER)
    assert 800 <= len((work / "train.tsv").read_text().splitlines()) <= 810
    assert "100.0" in shell("mtkit score test.en test.en")
    assert "[train]" in shell(TRAIN, status=1)

    pip("install", "--no-compile", "--no-deps", "--force-reinstall", f"git+{ROOT.as_uri()}")
    pip("install", "--no-compile", f"{wheel}[train]")
    assert "BLEU" in shell(f"{TRAIN} && {SCORE}")
