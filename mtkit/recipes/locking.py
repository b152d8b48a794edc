"""One run at a time in a folder, even when the runs are on different nodes of a cluster.

`flock` alone is not enough: some file systems lack it, and others honour it only within one node. So the lock file
also names its owner, who keeps updating the file's time as a heartbeat.
"""

import fcntl
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mtkit.errors import JobError
from mtkit.streams.files import errors_named
from mtkit.streams.locks import try_flock

HEARTBEAT_SECONDS = 2.0
MISSED_HEARTBEATS = 15  # after which an owner counts as dead


@contextmanager
def locked(path: Path, busy: str) -> Iterator[None]:
    """Hold the lock file `path` during the block. If a live process holds it, raise a JobError that says `busy`."""
    with errors_named(path):
        descriptor = _acquire(path, busy)
    done = threading.Event()
    heartbeat = threading.Thread(target=_send_heartbeats, args=(descriptor, done), daemon=True)
    heartbeat.start()
    try:
        yield
    finally:
        done.set()
        heartbeat.join()
        with suppress(OSError):
            if _is_same_file(descriptor, path):
                path.unlink()
        os.close(descriptor)


def _acquire(path: Path, busy: str) -> int:
    while True:
        try:
            # NFS grants an exclusive lock only on a file that is open for writing.
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666)
        except FileExistsError:
            with suppress(FileNotFoundError):  # its owner has just finished
                _remove_if_stale(path, busy)
            continue
        try:
            try_flock(descriptor, fcntl.LOCK_EX)
            os.write(descriptor, f"{socket.gethostname()} {os.getpid()}".encode())
            os.fsync(descriptor)
        except BaseException:
            path.unlink()
            os.close(descriptor)
            raise
        return descriptor


def _remove_if_stale(path: Path, busy: str) -> None:
    descriptor = os.open(path, os.O_RDWR | os.O_NOFOLLOW)
    try:
        host, _, pid = os.read(descriptor, 1000).decode(errors="replace").partition(" ")
        same_host = host == socket.gethostname() and pid.isdecimal()
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            surely_dead = same_host
        except BlockingIOError:
            raise JobError(busy) from None
        except OSError:  # this file system has no flock
            surely_dead = same_host and not _is_running(int(pid))
        if not surely_dead and _has_heartbeat(path):
            raise JobError(busy)
        if _is_same_file(descriptor, path):
            path.unlink()
    finally:
        os.close(descriptor)


def _send_heartbeats(descriptor: int, done: threading.Event) -> None:
    while not done.wait(HEARTBEAT_SECONDS):
        with suppress(OSError):
            os.utime(descriptor)


def _has_heartbeat(path: Path) -> bool:
    """Watch for a change, as the clocks of two nodes may differ."""
    first = _modified(path)
    for _ in range(MISSED_HEARTBEATS):
        time.sleep(HEARTBEAT_SECONDS)
        if _modified(path) != first:
            return True
    return False


def _modified(path: Path) -> int:
    with path.open("rb") as file:  # opening makes NFS ask the server, and not its cache
        return os.fstat(file.fileno()).st_mtime_ns


def _is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)  # sends nothing
    except (ProcessLookupError, OverflowError):
        return False
    except PermissionError:  # it is another user's
        pass
    return True


def _is_same_file(descriptor: int, path: Path) -> bool:
    return os.path.samestat(os.fstat(descriptor), path.stat())
