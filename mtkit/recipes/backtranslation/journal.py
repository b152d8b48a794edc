"""The translations of each finished window, kept next to the output file until that is complete."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from xxhash import xxh3_128_hexdigest

from mtkit.recipes.locking import locked
from mtkit.streams.files import errors_named


class Journal:
    """One line a window: a hash of the job and the window's text, a hash of the result, and the result.

    So a line that was cut short, or one from other input or settings, is never reused.
    """

    def __init__(self, file: IO[bytes], job: str) -> None:
        self._file, self._job = file, job.encode()
        self._valid_bytes = 0  # at the start of the file; they hold this job's windows
        self._recalling = True
        self.reused = 0  # windows

    def recall(self, window: bytes) -> Any:
        """The next window's result as an earlier run left it. None once a window is missing."""
        line = self._file.readline() if self._recalling else b""
        stored = line.rpartition(b"\t")[2]
        self._recalling = stored.endswith(b"\n") and line == self._line(window, stored)
        if not self._recalling:
            return None
        self._valid_bytes += len(line)
        self.reused += 1
        return json.loads(stored)

    def record(self, window: bytes, result: Any) -> None:
        """Keep the result of the earliest window that has none yet."""
        line = self._line(window, f"{json.dumps(result, ensure_ascii=False)}\n".encode())
        with errors_named(self._file.name):
            self._file.seek(self._valid_bytes)
            self._file.truncate()
            self._valid_bytes += self._file.write(line)
            self._file.flush()

    def _line(self, window: bytes, result: bytes) -> bytes:
        return "\t".join([xxh3_128_hexdigest(self._job + window), xxh3_128_hexdigest(result), ""]).encode() + result


@contextmanager
def open_journal(output: Path, job: str) -> Iterator[Journal]:
    """Lock the journal of this file; it is deleted if the block succeeds."""
    path = output.with_name(f".{output.name[-200:]}.journal")
    with locked(path.with_suffix(".lock"), f"another run is writing {output}; wait for it, or give -o another name"):
        path.touch(mode=0o600)
        with errors_named(path), path.open("r+b") as file:  # on a full disk, closing fails too
            try:
                yield Journal(file, job)
                file.truncate(0)
            finally:
                if not path.stat().st_size:
                    path.unlink()
