"""A job that can be stopped at any moment, and that the same command resumes.

It locks its output folder, refuses a folder that holds another job, counts the time of all its runs, and remembers
finished stages and decisions. A resumed run executes the same code from the start, and so takes the same path.
"""

import json
import os
import re
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from mtkit.errors import UsageError
from mtkit.models import format1
from mtkit.models.folder import MANIFEST_FILE, ModelFolder, files_in
from mtkit.models.manifest import Manifest
from mtkit.recipes.locking import locked
from mtkit.streams import stored
from mtkit.streams.files import remove, try_remove

USE_NEW_FOLDER = "give -o a new folder, or delete this one"
SAVE_EVERY = 10  # seconds; at most this much of a killed run's time goes uncounted

_LOCK = ".lock"
_SCRATCH = ".part-00000000-input"
_DRAFT = re.compile(r"\.part-[0-9a-f]{8}-.*")  # what `atomic` leaves behind after kill -9

OnProgress = Callable[[float, str], None]  # receives the share of the job that is done, and a line of status
Value = TypeVar("Value")


def no_progress(share: float, status: str) -> None:
    pass


class JobState(msgspec.Struct):
    """The content of work/state.json."""

    seconds: float = 0.0  # spent by all runs so far
    decisions: dict[str, Any] = {}
    stages: dict[str, Any] = {}  # the result of each finished stage, in order


class ResumableJob:
    def __init__(self, path: Path, started: float) -> None:
        """Use `ResumableJob.open`."""
        self.path = path
        self.work = path / "work"
        self.scratch = path / _SCRATCH  # for copies of the input; deleted when the run ends
        self._started = started
        self._state_file = self.work / "state.json"
        self.state = self._load_state()
        self.earlier_seconds = self.state.seconds  # a recipe that has its own log of time may set this

    @classmethod
    @contextmanager
    def open(cls, path: Path, started: float | None = None) -> Iterator["ResumableJob"]:
        """Lock the folder, creating it if it is missing. `started` is the time.monotonic() at which this run began."""
        created = not path.exists()
        path.mkdir(parents=True, exist_ok=True)
        try:
            with locked(path / _LOCK, f"another run is training in {path}; wait for it, or give -o a new folder"):
                _check_contained(path)
                for draft in sorted(path.rglob(".part-*")):  # none can be in use, as the lock is ours
                    if _DRAFT.fullmatch(draft.name):
                        try_remove(draft)
                job = cls(path, time.monotonic() if started is None else started)
                job.scratch.mkdir(exist_ok=True)
                try:
                    yield job
                finally:
                    try_remove(job.scratch)
        finally:
            if created:
                with suppress(OSError):  # it is not empty
                    path.rmdir()

    @property
    def started(self) -> float:
        """The time.monotonic() at which the job would have begun, had it never stopped."""
        return self._started - self.earlier_seconds

    def elapsed(self) -> float:
        return time.monotonic() - self.started

    def decide(self, name: str, value: Value) -> Value:
        """Store a JSON value that depends on the clock. A resumed run gets the stored value instead of its own."""
        value = self.state.decisions.setdefault(name, value)
        self.save()
        return value

    def stage(self, name: str, kind: type[Value], run: Callable[[], Value]) -> Value:
        """The result of a stage, which is run only if no earlier run finished it."""
        if name not in self.state.stages:
            self.state.stages[name] = msgspec.to_builtins(run())
            self.save()
        with stored.damage_reported(self._state_file, USE_NEW_FOLDER):
            return msgspec.convert(self.state.stages[name], kind)

    def stage_results(self, kind: type[Value]) -> dict[str, Value]:
        with stored.damage_reported(self._state_file, USE_NEW_FOLDER):
            return {name: msgspec.convert(result, kind) for name, result in self.state.stages.items()}

    def save(self) -> None:
        self.state.seconds = self.elapsed()
        self.work.mkdir(exist_ok=True)
        stored.save(self.state, self._state_file)

    def save_time(self) -> None:
        """Call this often in a long stage, so that the time of a killed run counts."""
        if self.elapsed() > self.state.seconds + SAVE_EVERY:
            self.save()

    def promote(self, stage: Path) -> Manifest:
        """Copy a stage's model into the output folder; return its manifest, which the caller completes and saves."""
        for entry in stage.iterdir():
            if entry.name not in (self.work.name, MANIFEST_FILE) and not is_temporary(entry):
                remove(self.path / entry.name)
                (shutil.copytree if entry.is_dir() else shutil.copy)(entry, self.path / entry.name)
        return ModelFolder.open(stage).manifest

    def abandon(self, folder: ModelFolder) -> None:
        """Remove a job that failed before its first step, so that the corrected command finds the folder free."""
        for path in (folder.work, folder.preprocessing, folder.shortlist, folder.phrase, folder.path / MANIFEST_FILE):
            try_remove(path)

    def _load_state(self) -> JobState:
        if self._state_file.exists():
            return stored.load(JobState, self._state_file, remedy=USE_NEW_FOLDER)
        manifest_file = self.path / MANIFEST_FILE
        if manifest_file.exists() and (content := stored.read_json(manifest_file))["format"] == 1:
            with stored.damage_reported(manifest_file):
                return msgspec.convert(format1.resume_state(content), JobState)
        return JobState()


def stored_model(path: Path) -> ModelFolder | None:
    """The model, finished or not, in a job's output folder. A folder that holds anything else is refused."""
    if path.exists() and not path.is_dir():
        raise UsageError(f"{path} is a file; give -o a new folder for the model")
    if (path / MANIFEST_FILE).exists():
        return ModelFolder.open(path)
    if path.exists() and not all(map(is_temporary, path.iterdir())):
        raise UsageError(f"{path} holds other files and is not a model folder; give -o a new or empty folder")
    return None


def earlier_model(path: Path, identity: Mapping[str, Any]) -> ModelFolder | None:
    """The model folder as an earlier run of the same job left it, if there was one."""
    if folder := stored_model(path):
        require_same_job(path, folder.manifest.job.identity, identity)
    return folder


def require_same_job(
    path: Path, stored_identity: Mapping[str, Any], identity: Mapping[str, Any], kind: str = "job"
) -> None:
    as_stored = json.loads(json.dumps(identity))
    if differing := [name for name, value in as_stored.items() if stored_identity.get(name) != value]:
        raise UsageError(f"{path} holds a different {kind} (it differs in {', '.join(differing)}); {USE_NEW_FOLDER}")


def is_temporary(entry: Path) -> bool:
    """NFS gives a name that starts with .nfs to a deleted file that is still open."""
    return entry.name == _LOCK or entry.name.startswith(".nfs") or bool(_DRAFT.fullmatch(entry.name))


def _check_contained(path: Path) -> None:
    """Training writes and deletes by name, so no name may lead out of the folder."""
    root = path.resolve()
    for entry in files_in(path):
        if entry.is_symlink():
            # A toolkit reads its parent's weights through a link, which is made again for each run.
            safe = Path(os.path.realpath(entry)).is_relative_to(root) or entry.match("work/*/parent.pt")
        else:
            safe = entry.is_file()
        if not safe:
            raise UsageError(f"{entry} leads out of {path}; put the file itself there, or give -o a new folder")
