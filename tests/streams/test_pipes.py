import os
import pty
import select
import shlex
import signal
import subprocess
import time
from pathlib import Path
from subprocess import PIPE

import pytest
from support import COMMAND, ROOT, check_errors_arrive_in_order, write

from mtkit.filters.clean import Clean
from mtkit.filters.dedup import Dedup
from mtkit.filters.langid import LanguageFilter
from mtkit.filters.ratio import RatioFilter
from mtkit.streams import Source, parallel, run

MTKIT = shlex.join(COMMAND)
linux = pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="reads /proc")


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


def running(pid):
    try:
        return ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return False


@pytest.fixture
def busy(tmp_path):
    """`clean` on an endless stream, and its two workers."""
    with (
        subprocess.Popen(["yes", "Sun  rises\tLe soleil"], stdout=PIPE) as endless,
        subprocess.Popen([*COMMAND, "clean", "-j2", "-o", tmp_path / "out"], stdin=endless.stdout, stderr=PIPE) as job,
    ):
        children = Path(f"/proc/{job.pid}/task/{job.pid}/children")
        try:
            wait_for(lambda: len(children.read_text().split()) == 2)
            yield job, [int(pid) for pid in children.read_text().split()]
        finally:
            job.kill()
            endless.kill()


@pytest.mark.parametrize(
    "make", [Clean, RatioFilter, Dedup, lambda: Dedup(near=True), lambda: LanguageFilter(["fr", "en"])]
)
def test_workers_and_block_size_change_nothing(tmp_path, monkeypatch, make):
    monkeypatch.setattr(parallel, "WARM_UP", -1)
    results = []
    for workers, size in [(1, 1 << 20), (3, 700)]:
        source = Source(ROOT / "examples/sample/crawl.tsv", block_bytes=size)
        report = run(make(), source, tmp_path / "out", rejects=tmp_path / "rejects", workers=workers)
        assert report.read == report.written + report.dropped.total() > report.written
        results.append([(tmp_path / "out").read_bytes(), (tmp_path / "rejects").read_bytes(), report.as_dict()])
    assert results[0] == results[1]


def test_errors_arrive_in_order_from_workers_and_from_the_input(monkeypatch):
    monkeypatch.setattr(parallel, "WARM_UP", -1)
    check_errors_arrive_in_order(3)


def test_output_flows_while_input_is_open():
    with subprocess.Popen([*COMMAND, "clean", "-q"], stdin=PIPE, stdout=PIPE, bufsize=0) as job:
        for line in (b"Sun\tSoleil\n", b"Moon\tLune\n"):
            job.stdin.write(line)
            assert select.select([job.stdout], [], [], 60)[0]
            assert job.stdout.readline() == line


def test_a_column_count_taken_early_is_checked_later():
    with subprocess.Popen([*COMMAND, "clean"], stdin=PIPE, stdout=PIPE, stderr=PIPE, bufsize=0) as job:
        job.stdin.write(b"A title\n")
        job.stdout.readline()
        assert b"--columns 2" in job.communicate(b"Sun\tSoleil\n" * 1500)[1]
        assert job.returncode == 1


def test_a_closed_pipe_ends_the_pipeline_quietly():
    line = f"yes 'Sun\tSoleil' | {MTKIT} clean | {MTKIT} tokenize en fr | head -n 1; echo ${{PIPESTATUS[@]:1}}"
    done = subprocess.run(["bash", "-c", line], capture_output=True, timeout=120)
    assert (done.stdout, done.stderr) == (b"Sun\tSoleil\n0 0 0\n", b"")


@linux
def test_a_dead_worker_is_one_line_and_no_file(busy, tmp_path):
    job, workers = busy
    os.kill(workers[0], signal.SIGKILL)
    error = job.communicate(timeout=60)[1].decode()
    assert job.returncode == 1 and "a worker died (signal 9)" in error and error.count("\n") == 1
    assert not list(tmp_path.iterdir()) and not running(workers[1])


@linux
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_command_leaves_no_worker_and_no_output(busy, tmp_path, number):
    job, workers = busy
    job.send_signal(number)
    assert not job.communicate(timeout=60)[1].strip() and job.returncode != 0
    wait_for(lambda: not any(map(running, workers)))
    assert not list(tmp_path.glob("out" if number == signal.SIGKILL else "*"))


def test_one_command_of_a_pipeline_draws_the_bar(tmp_path):
    path = write(tmp_path / "in", "Sun\tSoleil\n")
    ours, theirs = pty.openpty()
    line = f"while [ ! -e stop ]; do cat {path}; sleep 0.05; done | {MTKIT} clean | {MTKIT} ratio-filter > out"
    screen = b""
    with subprocess.Popen(["bash", "-c", line], stderr=theirs, cwd=tmp_path, env={**os.environ, "TERM": "xterm"}):
        try:
            while screen.count(b" read") < 12:
                assert select.select([ours], [], [], 60)[0]
                screen += os.read(ours, 4096)
        finally:
            (tmp_path / "stop").touch()
    assert (b"clean" in screen) != (b"ratio-filter" in screen)
