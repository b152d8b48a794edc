"""Installing and finding the toolkits, and the life of a child process."""

import errno
import fcntl
import os
import select
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import mtkit, write

from mtkit.backends import get_backend
from mtkit.cache import cache_folder
from mtkit.errors import JobError, UsageError
from mtkit.external import environment, process
from mtkit.models.config import Settings

PINNED = ".".join(map(str, sys.version_info[:2])) == environment.PYTHON


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MTKIT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def fake_python(path, version):
    write(path, f"#!/bin/sh\necho {version}; echo $0\n").chmod(0o755)
    return str(path)


def test_the_cache_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    a, b = tmp_path / "a", tmp_path / "b"
    for mine, xdg, expected in (a, b, a), ("", b, b / "mtkit"), ("", "b", tmp_path / ".cache/mtkit"):
        monkeypatch.setenv("MTKIT_CACHE", str(mine))
        monkeypatch.setenv("XDG_CACHE_HOME", str(xdg))
        assert cache_folder() == expected


def test_a_half_made_environment_is_listed_with_its_remedy(cache):
    python = get_backend("fairseq").environment.python
    python.parent.mkdir(parents=True)
    python.symlink_to(sys.executable)
    listed = {row["name"]: row for row in mtkit("backend", "list", "--json").json}
    assert (listed["fairseq"]["ready"], listed["fairseq"]["state"]) == (False, "mtkit backend install fairseq")
    assert "post-norm" in set(listed["fairseq"]["abilities"]) - set(listed["opennmt"]["abilities"])
    assert "run: mtkit backend install opennmt" in mtkit("backend", "list").out


def test_training_on_a_missing_backend_gives_the_command(cache, tmp_path):
    result = mtkit("train", "en", "fr", "--backend", "opennmt", "-o", tmp_path / "model", stdin="a\tb\n", status=1)
    assert "run: mtkit backend install opennmt" in result.err and not (tmp_path / "model").exists()


def test_installing_again_does_nothing(task):
    assert mtkit("backend", "install", task.backend).err.count("\n") == 1


def test_every_installed_package_is_pinned(task):
    pinned = get_backend(task.backend).environment
    pins = f"{environment.BASE} {environment.LIBRARIES} {pinned.pins} {pinned.build_pins} {pinned.package}=="
    names = {pin.partition("==")[0].lower().replace("-", "_") for pin in pins.split()}
    found = {path.name.partition("-")[0].lower() for path in pinned.folder.glob("lib/*/site-packages/*.dist-info")}
    assert {name for name in found if not name.startswith(("nvidia_", "cuda_", "triton"))} == names


@pytest.mark.skipif(not PINNED, reason="needs the toolkits' Python")
def test_a_failed_install_names_its_cause_and_leaves_nothing(cache, monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    message = mtkit("backend", "install", "opennmt", status=1).err.splitlines()[-1]
    assert "No matching distribution" in message and Path(message.split("the log is ")[1]).is_file()
    assert not (cache / "environments" / "opennmt").exists()


def test_installing_works_on_a_file_system_without_locks(cache, monkeypatch):
    def no_locks(*arguments):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", no_locks)
    with pytest.raises(UsageError, match="needs Python"):  # which is checked under the lock
        get_backend("opennmt").environment.install(cache / "no-python")


def test_on_a_newer_python_the_pinned_one_is_sought(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "executable", fake_python(tmp_path / "python3.13", "3.13"))
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UsageError, match=r"needs Python 3\.11.*install fairseq --python PATH"):
        environment._base_python(None, "mtkit backend install fairseq")
    wanted = fake_python(tmp_path / "python3.11", "3.11")
    assert environment._base_python(None, "") == wanted


def test_bad_arguments(cache, tmp_path):
    assert "choose from" in mtkit("backend", "install", "marian", status=2).err
    assert "needs Python 3.11" in mtkit("backend", "install", "opennmt", "--python", tmp_path, status=2).err
    with pytest.raises(UsageError, match="is not a Python"):
        get_backend("fairseq").check(tmp_path / "nothing")
    with pytest.raises(UsageError, match=r"needs fairseq 0\.12 and has none"):
        get_backend("fairseq").check(Path(sys.executable))


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("raise ValueError('bad\\nadvice')", "ValueError: bad"),
        ("import os; os.kill(os.getpid(), 9)", "it was ended by signal 9, perhaps for lack of memory"),
        ("raise SystemExit('last words')", "last words"),
        ("raise SystemExit(3)", "exit status 3"),
    ],
)
def test_the_cause_comes_from_this_run_of_the_log(tmp_path, code, cause):
    log = write(tmp_path / "log", "OSError: from an earlier run\n")
    with pytest.raises(JobError) as raised:
        process.run("work", [sys.executable, "-c", code], log)
    assert str(raised.value) == f"work failed: {cause}; the log is {log}"


def test_kill_9_ends_a_busy_child_and_its_own_children(tmp_path):
    """They hold a pipe open, so reading it ends only when all are gone."""
    reading, writing = os.pipe()
    work = f"import os, time; os.fork() or os.write({writing}, b'!'); time.sleep(600)"
    code = (
        f"from {process.__name__} import *; run('', [{sys.executable!r}, '-c', {work!r}], Path('log'), close_fds=False)"
    )
    with subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path, pass_fds=[writing]) as parent:
        os.close(writing)
        assert os.read(reading, 1) == b"!"
        parent.send_signal(signal.SIGKILL)
    assert select.select([reading], [], [], 10)[0] and os.read(reading, 1) == b""
    os.close(reading)


@pytest.mark.parametrize("name", ["fairseq", "opennmt"])
@pytest.mark.parametrize("gpu", [True, False])
def test_a_toolkit_job_is_sized_by_the_torch_of_its_own_environment(name, gpu, tmp_path):
    imports = tmp_path / "imports"
    fake_torch = f"open({str(imports)!r}, 'a').write('x')\nclass cuda:\n    is_available = lambda: {gpu}\n"
    write(tmp_path / "torch.py", fake_torch)
    python = write(tmp_path / "python", f'#!/bin/sh\nPYTHONPATH="{tmp_path}" exec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    backend = get_backend(name)
    assert [backend.hardware(Settings(), python).gpu for _ in range(2)] == [gpu, gpu]
    assert not backend.hardware(Settings(device="cpu"), python).gpu
    assert not backend.hardware(Settings(), tmp_path / "missing").gpu
    assert imports.read_text() == "x"
