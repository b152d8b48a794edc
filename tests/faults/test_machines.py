"""Containers, clusters and terminals: read-only installs, quotas, signals, and names that are not UTF-8."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
from support import COMMAND, ROOT, mtkit, write

from mtkit.cache import cache_folder, library_path
from mtkit.display import page, plots
from mtkit.errors import UsageError
from mtkit.models.config import read_settings
from mtkit.streams import parallel
from mtkit.training.hardware import Hardware

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
LATIN_1_NAME = os.fsdecode(b"caf\xe9")
CACHE_VARIABLES = ("MTKIT_CACHE", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR", "HF_HOME")


def python(code, **options):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    """The temporary folder of a user without a home. Not even root can make a folder inside a file."""
    (tmp_path / "tmp").mkdir()
    for name in CACHE_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(write(tmp_path / "home", "")))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setattr(tempfile, "tempdir", None)
    return tmp_path / "tmp"


@pytest.fixture
def read_only_install(tmp_path):
    """A folder in which Python finds a copy of mtkit that has no room for compiled code."""
    package = shutil.copytree(ROOT / "mtkit", tmp_path / "site/mtkit", ignore=shutil.ignore_patterns("__pycache__"))
    for module in package.rglob("__init__.py"):
        write(module.with_name("__pycache__"), "")
    return package.parent


def test_a_read_only_install_runs_without_a_home(temporary, read_only_install):
    line = "Le gouvernement a adopté une nouvelle loi sur la protection de la nature.\n"
    assert mtkit("langid", "fr", stdin=line, cwd=read_only_install).out == line
    (cache,) = temporary.iterdir()
    assert cache.stat().st_mode & 0o777 == 0o700 and list(cache.glob("numba/*/*.nbi"))

    code = "import os, numba, mtkit.lexicon.neighbours; print(os.environ['NUMBA_CACHE_DIR'], os.environ['HF_HOME'])"
    assert python(code, cwd=read_only_install).split() == [str(cache / "numba"), str(cache / "huggingface")]
    chosen = os.environ | {"MTKIT_CACHE": str(temporary / "mine")}
    assert python(code, cwd=read_only_install, env=chosen).startswith(str(temporary / "mine"))


def test_a_folder_that_others_could_fill_is_never_the_cache(temporary, tmp_path):
    (temporary / "mtkit-cache-0").mkdir()
    (temporary / "mtkit-cache-0").chmod(0o777)
    (tmp_path / "private").mkdir(0o700)
    (temporary / "mtkit-cache-00").symlink_to(tmp_path / "private")
    if os.geteuid() == 0:
        (temporary / "mtkit-cache-000").mkdir(0o700)
        os.chown(temporary / "mtkit-cache-000", 1, 1)
    planted = set(temporary.iterdir())
    assert cache_folder().parent == temporary and cache_folder() not in planted
    assert len(list(temporary.iterdir())) == len(planted) + 1


def test_a_usual_machine_keeps_its_environment(tmp_path):
    variables = {name: value for name, value in os.environ.items() if name not in CACHE_VARIABLES}
    code = "import os; before = dict(os.environ); import mtkit; print(os.environ == before)"
    assert python(code, env=variables | {"HOME": str(tmp_path)}) == "True\n"


@pytest.mark.parametrize(
    ("membership", "files", "quotas"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, [1.5]),
        ("0::/job/step", {"job/step/cpu.max": "max 100000", "job/cpu.max": "400000 100000"}, [4]),
        ("3:cpu,cpuacct:/docker/abc", {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, [0.5]),
        ("3:cpu:/\n0::/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, []),
    ],
)
def test_cpu_quotas_of_both_cgroup_versions(tmp_path, membership, files, quotas):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        write(tmp_path / name, f"{text}\n")
    assert list(parallel.cpu_quotas(write(tmp_path / "cgroup", f"{membership}\n"), tmp_path)) == quotas


def test_a_quota_lowers_the_default_number_of_workers(monkeypatch):
    monkeypatch.setattr(parallel, "cpu_quotas", lambda: [64, 0.5])
    assert parallel.cores() == 1


def test_workers_stay_within_the_limit_on_open_files():
    code = "from mtkit.streams.workers import *; print(sum(n for _, n in in_workers(abs, iter(range(100)), 256)))"
    assert python(code, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))) == "4950\n"


@pytest.mark.parametrize(
    ("number", "inherited", "status"),
    [
        (signal.SIGHUP, signal.SIG_DFL, 128 + signal.SIGHUP),
        (signal.SIGUSR2, signal.SIG_DFL, 128 + signal.SIGUSR2),
        (signal.SIGHUP, signal.SIG_IGN, 0),  # as under nohup
    ],
)
def test_a_closed_terminal_leaves_no_draft(tmp_path, number, inherited, status):
    options = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "cwd": tmp_path}
    options["preexec_fn"] = lambda: signal.signal(number, inherited)
    with subprocess.Popen([*COMMAND, "clean", "-o", "out.tsv"], **options) as run:
        while not any(tmp_path.glob(".part-*out.tsv")):
            run.stdin.write(b"A dog runs.\tUn chien court.\n" * 5000)
            run.stdin.flush()
            time.sleep(0.02)
        run.send_signal(number)
        assert b"Traceback" not in run.communicate()[1]
    assert run.returncode == status
    assert [file.name for file in tmp_path.iterdir()] == ([] if status else ["out.tsv"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_as_windows_saves_it(tmp_path, encoding):
    config = write(tmp_path / "config.toml", "# réglages\r\ndropout = 0.2\r\n".encode(encoding))
    assert read_settings(config) == {"dropout": 0.2}


def test_a_config_in_another_encoding_is_named(tmp_path):
    with pytest.raises(UsageError, match=r"config\.toml: this file is not UTF-8; save it as UTF-8"):
        read_settings(write(tmp_path / "config.toml", "# réglages\n".encode("cp1252")))


@linux
def test_a_name_that_is_not_utf8_is_printed_and_drawn(tmp_path):
    names = ["reference", "other", LATIN_1_NAME]
    for name in names:
        write(tmp_path / name, "A dog runs in the park.\n")
    strict = os.environ | {"PYTHONIOENCODING": "utf-8:strict"}  # as in any locale but C
    assert b"caf" in mtkit("score", *names, cwd=tmp_path, env=strict).raw
    assert rb"caf\udce9" in page.page(LATIN_1_NAME, []).encode()
    assert rb"caf\udce9" in plots.intervals("BLEU", [LATIN_1_NAME], [(1, 0)]).encode()


@linux
def test_libraries_get_a_utf8_name_for_any_path(temporary, tmp_path):
    file = write(tmp_path / LATIN_1_NAME, "weights")
    assert Path(library_path(file).encode().decode()).read_text() == "weights"
    assert library_path(tmp_path / "plain") == str(tmp_path / "plain")


def test_a_phrase_model_never_imports_torch(tmp_path):
    write(tmp_path / "torch.py", "raise SystemExit('torch was imported')")  # `python -m` looks here first
    sample = ROOT / "examples/sample/dev.tsv"
    mtkit("train", "fr", "en", sample, "--backend", "phrase", "--steps", 1, "-o", "model", cwd=tmp_path)
    assert mtkit("translate", "model", stdin="Un homme.\n", cwd=tmp_path).lines


@linux
def test_a_model_in_a_folder_whose_name_is_not_utf8(tmp_path):
    pytest.importorskip("torch")
    sample, model = ROOT / "examples/sample/dev.tsv", tmp_path / LATIN_1_NAME
    mtkit("train", "fr", "en", sample, "--steps", 1, "--set", "threads=1", "--set", "max_length=40", "-o", model)
    assert len(mtkit("translate", model, "--beam", 1, stdin="Un homme.\n").lines) == 1


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="AVX2 is an x86 instruction set")
def test_bf16_is_not_chosen_when_torch_is_held_to_avx2():
    pytest.importorskip("torch")
    code = "from mtkit.training.hardware import Hardware; print(Hardware.detect('cpu').bf16)"
    assert python(code, env=os.environ | {"ATEN_CPU_CAPABILITY": "avx2"}) == "False\n"
    assert Hardware.detect("cpu", "bf16").bf16


def test_auto_trains_on_the_cpu_if_the_gpu_that_the_driver_shows_does_not_work():
    pytest.importorskip("torch")
    code = "import torch; torch.cuda.is_available = lambda: True; from mtkit.training.hardware import Hardware; "
    code += "torch.ones = lambda *_, **__: torch.empty(-1); "  # it raises RuntimeError, as a broken GPU does
    no_gpu = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(
        [sys.executable, "-c", code + "print(Hardware.detect().gpu)"], env=no_gpu, capture_output=True
    )
    assert done.stdout == b"False\n" and b"torch cannot use the GPU" in done.stderr
