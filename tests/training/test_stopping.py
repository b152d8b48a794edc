"""Finishing a stopped run, and model folders on shared file systems."""

import errno
import fcntl
import os
import shutil
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from support import mtkit, write

from mtkit.errors import DataError, JobError
from mtkit.models.folder import ModelFolder
from mtkit.recipes import locking
from mtkit.recipes.finishing import finish
from mtkit.recipes.training import data, train
from mtkit.recipes.training.planning import job_identity
from mtkit.training.schedule import TrainerState


def stop(request, step):
    def on_progress(share, status):
        if status.startswith(f"step {step},"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(request, on_progress)


@pytest.mark.parametrize("how", ["--finish", "fewer steps", "fewer minutes"])
def test_a_stopped_run_is_finished_from_its_best_checkpoint(how, request_for):
    request = request_for(steps=100_000, settings={"validate_every": 8})
    stop(request, 30)
    file = request.output / "work/native/record.json"
    record = TrainerState.load(file)
    (best,) = record.best()
    record.scores[record.validated.index(best)] = 99.0  # beyond what the last checkpoint can score
    record.save(file)
    if how == "--finish":
        mtkit("train", "--finish", "-o", request.output)
    else:
        train(replace(request, steps=5) if how == "fewer steps" else replace(request, minutes=1e-4))
    manifest = ModelFolder.open(request.output).manifest
    assert manifest.finished and manifest.result.step == best
    assert not (request.output / "work/data").exists()
    if how != "fewer minutes":
        assert train(replace(request, steps=32)).details["steps"] == 32


def test_translate_names_the_command_that_finishes(request_for):
    request = request_for(steps=100)
    stop(request, 2)
    assert (
        f"mtkit train --finish -o {request.output}" in mtkit("translate", request.output, stdin="one\n", status=1).err
    )
    shutil.rmtree(request.output / "work/native")
    with pytest.raises(DataError, match="no checkpoint"):
        finish(request.output)


@pytest.mark.parametrize("name", ["unfinished", "unfinished-child", "unfinished-rounds", "unfinished-unsupervised"])
def test_stopped_runs_of_format_1_can_be_finished(name, tmp_path):
    pytest.importorskip("torch")
    folder = shutil.copytree(Path(__file__).parent.parent / "format-1" / name, tmp_path / name, symlinks=True)
    finish(folder)
    finished = ModelFolder.open(folder)
    finished.verify(finished.preprocessing, finished.weights)
    assert finished.manifest.finished and "already trained" in finish(folder).notes[0]


def test_a_job_of_format_1_resumes_under_its_own_rules(request_for, pairs):
    """Such a job has bare language codes, and keeps the pairs that share one side with a dev pair."""
    begun = request_for(data=[*pairs[20:], (pairs[0][0], "autre chose")], steps=4)
    begun.output.mkdir()
    text = data.read(replace(begun, legacy=True), begun.output, print)
    job = job_identity(replace(begun, legacy=True), text, None)
    shutil.rmtree(begun.output)
    stop(begun, 2)
    folder = ModelFolder.open(begun.output)
    folder.manifest.job.identity = job
    folder.save()
    shutil.rmtree(folder.work / "data")
    report = train(replace(begun, languages=("en", "fr-CA")))
    assert "version" not in job and report.written == 581 and "1 pairs that share a side" in report.warnings[0]


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs /proc")
@pytest.mark.parametrize("refuses", ["mapped files", "everything"])
def test_a_folder_that_cannot_be_tidied_is_finished_all_the_same(refuses, request_for, monkeypatch):
    """NFS keeps a deleted file under another name while it is mapped, so its folder cannot be removed."""
    request, rmtree = request_for(), shutil.rmtree

    def like_nfs(path, *arguments, **options):
        inside = Path(path).is_relative_to(request.output)
        if inside and (refuses == "everything" or str(path) in Path("/proc/self/maps").read_text()):
            raise OSError(errno.ENOTEMPTY, "Directory not empty", str(path))
        rmtree(path, *arguments, **options)

    monkeypatch.setattr(shutil, "rmtree", like_nfs)
    train(request)
    assert "already trained" in train(request).notes[0]
    assert refuses == "everything" or not list(request.output.rglob("ids.bin"))


@pytest.fixture(params=["works", "absent", "one node only"])
def lock(request, tmp_path, monkeypatch):
    """A lock file on a file system with each kind of support for flock."""

    def absent(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    if request.param == "absent":
        monkeypatch.setattr(fcntl, "flock", absent)
    if request.param == "one node only":
        hosts = (f"node-{number}" for number in range(100))
        monkeypatch.setattr(fcntl, "flock", lambda *_: None)
        monkeypatch.setattr(socket, "gethostname", lambda: next(hosts))
    monkeypatch.setattr(locking, "HEARTBEAT_SECONDS", 0.05)
    return tmp_path / "lock"


def test_a_lock_has_one_owner(lock):
    with locking.locked(lock, "busy"), pytest.raises(JobError, match="busy"), locking.locked(lock, "busy"):
        pass
    assert not lock.exists()


@pytest.mark.parametrize("host", [socket.gethostname(), "another-node"])
def test_the_lock_of_a_killed_run_is_taken_over(lock, host):
    with subprocess.Popen([sys.executable, "-c", ""]) as ended:
        write(lock, f"{host} {ended.pid}")
    with locking.locked(lock, "busy"):
        assert lock.read_text().endswith(f" {os.getpid()}")
