"""The output folder: one run at a time, and never over another job's model."""

import fcntl
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mtkit.backends.folder import ModelFolder
from mtkit.errors import JobError, UsageError

_SCRATCH = ".part-00000000-input"
_DRAFT = re.compile(r"\.part-[0-9a-f]{8}-.*")  # what `atomic` leaves behind after kill -9
_ELSEWHERE = "give -o a new folder, or delete this one"


@contextmanager
def claim(path: Path) -> Iterator[Path]:
    """Lock the folder, making it if need be, and yield a scratch folder within it."""
    check_output(path)
    made = not path.exists()
    path.mkdir(parents=True, exist_ok=True)
    lock = os.open(path, os.O_RDONLY)
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise JobError(f"another run is training in {path}; wait for it, or give -o a new folder") from None
        for draft in [*_drafts(path), *path.glob("work/.part-*")]:
            remove(draft)
        (path / _SCRATCH).mkdir()
        try:
            yield path / _SCRATCH
        finally:
            remove(path / _SCRATCH)
            if made and not any(path.iterdir()):
                path.rmdir()
    finally:
        os.close(lock)


def check_output(path: Path) -> None:
    if path.exists() and not path.is_dir():
        raise UsageError(f"{path} is a file; give -o a new folder for the model")
    if (path / "model.json").exists():
        ModelFolder.open(path)
    elif path.exists() and set(path.iterdir()) - set(_drafts(path)):
        raise UsageError(f"{path} holds other files and is not a model folder; give -o a new or empty folder")


def earlier_run(path: Path, job: Mapping[str, Any]) -> ModelFolder | None:
    """The folder as a run of the same job left it, if one did."""
    if not (path / "model.json").exists():
        return None
    folder = ModelFolder.open(path)
    stored = folder.manifest.origin.get("job", {})
    if differing := [name for name in job if stored.get(name) != job[name]]:
        raise UsageError(f"{path} holds a different job (it differs in {', '.join(differing)}); {_ELSEWHERE}")
    return folder


def check_budget(folder: ModelFolder, budget: Mapping[str, float | None]) -> None:
    """A job may be lengthened, as long as its checkpoint is there."""
    for name, before in folder.manifest.origin["budget"].items():
        if (now := budget[name]) and (not before or now < before):
            was = f"--{name} {before:g}" if before else f"no --{name}"
            raise UsageError(f"{folder.path} holds this job with {was}, and a budget can only grow; {_ELSEWHERE}")
    if folder.manifest.finished and not is_done(folder, budget) and not folder.work.is_dir():
        raise UsageError(f"{folder.work} is gone, so training cannot go on; use --parent {folder.path} and a new -o")


def is_done(folder: ModelFolder, budget: Mapping[str, float | None]) -> bool:
    return folder.manifest.finished and folder.manifest.origin.get("finished_budget") == budget


def abandon(folder: ModelFolder) -> None:
    """Clear away a job that failed before its first step, so that the mended command finds the folder free."""
    for path in (folder.work, folder.preprocessing, folder.shortlist, folder.path / "model.json"):
        remove(path)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


def _drafts(path: Path) -> list[Path]:
    return [entry for entry in path.iterdir() if _DRAFT.fullmatch(entry.name)]
