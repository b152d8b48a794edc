"""The output folder: one run at a time, and never over another job's model."""

import fcntl
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mtkit.backends.folder import Manifest, ModelFolder, entries
from mtkit.errors import JobError, UsageError
from mtkit.streams.files import remove as remove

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
        _check_contained(path)
        for draft in sorted(path.rglob(".part-*")):  # none can be in use, as the lock is ours
            if _DRAFT.fullmatch(draft.name):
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
    for name, before in folder.manifest.origin.get("budget", {}).items():
        if (now := budget.get(name)) and (not before or now < before):
            was = f"--{name} {before:g}" if before else f"no --{name}"
            raise UsageError(f"{folder.path} holds this job with {was}, and a budget can only grow; {_ELSEWHERE}")
    if folder.manifest.finished and not is_done(folder, budget) and not folder.work.is_dir():
        raise UsageError(f"{folder.work} is gone, so training cannot go on; use --parent {folder.path} and a new -o")
    folder.verify(folder.preprocessing)
    if is_done(folder, budget):  # else a longer run may have been stopped as it replaced these
        folder.verify(*filter(Path.exists, (folder.weights, folder.ctranslate2)))


def is_done(folder: ModelFolder, budget: Mapping[str, float | None]) -> bool:
    return folder.manifest.finished and folder.manifest.origin.get("finished_budget") == budget


def promote(stage: Path, path: Path) -> Manifest:
    """Copy a stage's model into the output folder; return its manifest, which the caller completes and saves."""
    for entry in stage.iterdir():
        if entry.name not in ("work", "model.json"):
            remove(path / entry.name)
            (shutil.copytree if entry.is_dir() else shutil.copy)(entry, path / entry.name)
    return ModelFolder.open(stage).manifest


def abandon(folder: ModelFolder) -> None:
    """Clear away a job that failed before its first step, so that the mended command finds the folder free."""
    for path in (folder.work, folder.preprocessing, folder.shortlist, folder.path / "model.json"):
        remove(path)


def _check_contained(path: Path) -> None:
    """Training writes and deletes by name, so no name may lead elsewhere."""
    home = path.resolve()
    for entry in entries(path):
        inside = Path(os.path.realpath(entry)).is_relative_to(home)
        # A toolkit reads its parent's weights through a link, which is made anew for each run.
        if not (inside or entry.match("work/*/parent.pt") if entry.is_symlink() else entry.is_file()):
            raise UsageError(f"{entry} leads out of {path}; put the file itself there, or give -o a new folder")


def _drafts(path: Path) -> list[Path]:
    return [entry for entry in path.iterdir() if _DRAFT.fullmatch(entry.name)]
