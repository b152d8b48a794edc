"""File locks that are never fatal, because some cluster and network file systems have none."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


def try_flock(file: IO[bytes] | int, operation: int) -> bool:
    """False if another process has the lock, or if the system or the file system has no locks."""
    try:
        fcntl.flock(file, operation)
    except (OSError, AttributeError):
        return False
    return True


@contextmanager
def waiting_for_lock(path: Path) -> Iterator[None]:
    """Wait until no other process holds this lock file, and hold it during the block. Without locks, do not wait."""
    with path.open("wb") as file:
        try_flock(file, fcntl.LOCK_EX)
        yield
