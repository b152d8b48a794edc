"""The output folder: one run at a time, and never over another job's model."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from mtkit.errors import UsageError
from mtkit.models.folder import Manifest, ModelFolder, files_in, try_remove
from mtkit.recipes.locking import locked
from mtkit.streams.files import remove

LOCK = ".lock"
_SCRATCH = ".part-00000000-input"
_DRAFT = re.compile(r"\.part-[0-9a-f]{8}-.*")  # what `atomic` leaves behind after kill -9
_ELSEWHERE = "give -o a new folder, or delete this one"


@contextmanager
def claim(path: Path) -> Iterator[Path]:
    """Lock the folder, making it if need be, and yield a scratch folder within it."""
    check_output(path)
    made = not path.exists()
    path.mkdir(parents=True, exist_ok=True)
    try:
        with locked(path / LOCK, f"another run is training in {path}; wait for it, or give -o a new folder"):
            _check_contained(path)
            for draft in sorted(path.rglob(".part-*")):  # none can be in use, as the lock is ours
                if _DRAFT.fullmatch(draft.name):
                    try_remove(draft)
            (path / _SCRATCH).mkdir(exist_ok=True)
            try:
                yield path / _SCRATCH
            finally:
                try_remove(path / _SCRATCH)
    finally:
        if made:
            with suppress(OSError):  # it is not empty
                path.rmdir()


def check_output(path: Path) -> None:
    if path.exists() and not path.is_dir():
        raise UsageError(f"{path} is a file; give -o a new folder for the model")
    if (path / "model.json").exists():
        ModelFolder.open(path)
    elif path.exists() and not all(map(_is_temporary, path.iterdir())):
        raise UsageError(f"{path} holds other files and is not a model folder; give -o a new or empty folder")


def stored_job(path: Path) -> dict[str, Any] | None:
    """The identity of the job that this folder holds, if it holds one."""
    return ModelFolder.open(path).manifest.origin.get("job", {}) if (path / "model.json").exists() else None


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
    """An unfinished job takes any budget. A finished one may be lengthened, as long as its checkpoint is there."""
    reached = folder.manifest.origin.get("finished_budget", {})
    if name := lowered_limit(reached, budget):
        was = f"--{name} {reached[name]:g}" if reached[name] else f"no --{name}"
        raise UsageError(f"{folder.path} was finished with {was}, and its budget can only grow; {_ELSEWHERE}")
    if folder.manifest.finished and not is_done(folder, budget) and not folder.work.is_dir():
        raise UsageError(f"{folder.work} is gone, so training cannot go on; use --parent {folder.path} and a new -o")
    folder.verify(folder.preprocessing)
    if is_done(folder, budget):  # else a longer run may have been stopped as it replaced these
        folder.verify(*filter(Path.exists, (folder.weights, folder.ctranslate2)))


def lowered_limit(before: Mapping[str, float | None], now: Mapping[str, float | None]) -> str | None:
    """The name of a limit that is new, or lower than it was."""
    return next((name for name, old in before.items() if (new := now.get(name)) and (not old or new < old)), None)


def is_done(folder: ModelFolder, budget: Mapping[str, float | None]) -> bool:
    return folder.manifest.finished and folder.manifest.origin.get("finished_budget") == budget


def promote(stage: Path, path: Path) -> Manifest:
    """Copy a stage's model into the output folder; return its manifest, which the caller completes and saves."""
    for entry in stage.iterdir():
        if entry.name not in ("work", "model.json") and not _is_temporary(entry):
            remove(path / entry.name)
            (shutil.copytree if entry.is_dir() else shutil.copy)(entry, path / entry.name)
    return ModelFolder.open(stage).manifest


def abandon(folder: ModelFolder) -> None:
    """Clear away a job that failed before its first step, so that the mended command finds the folder free."""
    for path in (folder.work, folder.preprocessing, folder.shortlist, folder.path / "model.json"):
        try_remove(path)


def _check_contained(path: Path) -> None:
    """Training writes and deletes by name, so no name may lead elsewhere."""
    home = path.resolve()
    for entry in files_in(path):
        inside = Path(os.path.realpath(entry)).is_relative_to(home)
        # A toolkit reads its parent's weights through a link, which is made anew for each run.
        if not (inside or entry.match("work/*/parent.pt") if entry.is_symlink() else entry.is_file()):
            raise UsageError(f"{entry} leads out of {path}; put the file itself there, or give -o a new folder")


def _is_temporary(entry: Path) -> bool:
    """NFS gives a name that starts with .nfs to a deleted file that is still open."""
    return entry.name == LOCK or entry.name.startswith(".nfs") or bool(_DRAFT.fullmatch(entry.name))
