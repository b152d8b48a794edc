"""Answers on disk, so that a job that was stopped does not pay for them again."""

import os
import secrets
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from mtkit.cache import cache_folder
from mtkit.streams.files import errors_named, try_remove

MAX_AGE = 30 * 86_400  # seconds since a stopped job's file was last written or used


class Answer(NamedTuple):
    text: str
    finish_reason: str


class Journal:
    """Each job appends to a private file of its own, and reads those of stopped jobs with the same server and model.

    A finished job leaves nothing, as the server may have another model under that name next time.
    """

    def __init__(self, model_id: str) -> None:
        self.folder = cache_folder("journal")
        self._model_id = model_id
        self._lock = threading.Lock()
        self._file: Path | None = None
        self._places: dict[str, tuple[Path, int]] = {}  # the file and the offset of each key
        self._unused: dict[Path, set[str]] = {}  # the keys in the files of other jobs that this one has not asked for
        for file in self.folder.glob("*.jsonl"):
            with suppress(FileNotFoundError):  # its job has just finished
                if time.time() - file.stat().st_mtime > MAX_AGE:
                    try_remove(file)
                elif file.name.startswith(model_id):
                    self._read(file)

    def recall(self, key: str) -> tuple[Answer, bool] | None:
        """The answer, and whether it is the first use of one from another job."""
        with self._lock:
            if key not in self._places:
                return None
            file, offset = self._places[key]
            try:
                with file.open("rb") as stream:
                    stream.seek(offset)
                    _, answer = _decode(stream.readline())
                os.utime(file)
            except FileNotFoundError:
                return None
            is_resumed = key in self._unused.get(file, ())
            for keys in self._unused.values():
                keys.discard(key)
            return answer, is_resumed

    def record(self, key: str, answer: Answer) -> None:
        with self._lock, errors_named(self.folder):
            if self._file is None or not self._file.exists():
                self.folder.parent.mkdir(parents=True, exist_ok=True)
                self.folder.mkdir(mode=0o700, exist_ok=True)
                self._file = self.folder / f"{self._model_id}-{secrets.token_hex(8)}.jsonl"
            with open(self._file, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as stream:
                offset = stream.tell()
                stream.write(msgspec.json.encode((key, answer)) + b"\n")
            self._places[key] = self._file, offset

    def clear(self) -> None:
        """Delete this job's file, and those of the stopped jobs that it has completed."""
        with self._lock:
            finished = {file for file, keys in self._unused.items() if not keys}
            if self._file:
                finished.add(self._file)
            for file in finished:
                try_remove(file)
                self._unused.pop(file, None)
            self._places = {key: place for key, place in self._places.items() if place[0] not in finished}
            self._file = None

    def _read(self, file: Path) -> None:
        offset = 0
        with file.open("rb") as stream:
            for line in stream:
                with suppress(msgspec.DecodeError, UnicodeDecodeError):  # a killed job may have written half a line
                    key, _ = _decode(line)
                    self._places[key] = file, offset
                    self._unused.setdefault(file, set()).add(key)
                offset += len(line)


_decode = msgspec.json.Decoder(tuple[str, Answer]).decode
