"""Files that appear whole or not at all."""

import errno
import fcntl
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from mtkit.errors import UsageError

FilePath = str | os.PathLike[str]

_LOCK = re.compile(r"\.part-[0-9a-f]{8}-")  # and with more after it, a draft
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_ABANDONED_SECONDS = 7 * 24 * 3600


@contextmanager
def atomic(path: FilePath) -> Iterator[Path]:
    """Yield a hidden path, for a file or a folder, that takes `path`'s place if the block succeeds."""
    if is_special(path):
        yield Path(path)
        return
    final = Path(path).resolve()
    if not final.parent.is_dir():
        raise UsageError(f"cannot write {path}: the folder {Path(path).parent} does not exist; create it first")
    with _draft(final, path) as draft:
        yield draft
        if final.is_dir() and draft.is_dir():
            with _draft(final, path) as old:  # out of the way at once, and deleted afterwards
                final.replace(old)
                draft.replace(final)
            return
        if final.exists():
            with suppress(OSError):  # some network file systems have no modes
                shutil.copymode(final, draft)
        draft.replace(final)


@contextmanager
def scratch() -> Iterator[Path]:
    """A private temporary folder. If `kill -9` leaves it behind, the next one to be made clears it away."""
    with _draft(Path(tempfile.gettempdir(), "mtkit"), tempfile.gettempdir()) as folder:
        folder.mkdir(0o700)
        yield folder


def remove(path: Path) -> None:
    """Delete a file, a link or a folder, if it is there. A folder never remains in part under its name."""
    if path.is_dir() and not _LOCK.match(path.name):
        with _draft(path, path) as old:
            path.replace(old)
    _delete(path)


def try_remove(path: Path) -> None:
    """Delete what is no longer needed, if possible. On NFS, a file that is open anywhere keeps its folder in place."""
    with suppress(OSError):
        remove(path)


@contextmanager
def _draft(beside: Path, shown: FilePath) -> Iterator[Path]:
    """A hidden name, cleared when the block ends; errors call it `shown`.

    A locked file stands next to it meanwhile. So a draft whose lock is free is a killed process's, and can go.
    """
    sweep(beside.parent)
    lock = beside.with_name(f".part-{os.urandom(4).hex()}-")
    draft = lock.with_name(lock.name + beside.name[-60:])
    try:
        with _locked(lock):
            try:
                yield draft
            finally:
                _clear(lock, [draft])
    except OSError as error:
        name = str(error.filename or (draft if error.errno in _NO_ROOM else ""))
        if name.startswith(str(lock)):
            error.filename = os.fspath(shown) + name[len(str(draft)) :]
        raise


def _locked(lock: Path) -> IO[bytes]:
    """The lock file names this host, since some network file systems keep each host's locks apart."""
    while True:
        file = lock.open("xb", buffering=0)
        owner = _host() if _flock(file, fcntl.LOCK_EX) else b"not locked"
        with suppress(OSError):  # a full disk is reported by the draft
            file.write(owner)
        if lock.exists():  # or else a sweep came just before the lock was taken
            return file
        file.close()


def _flock(file: IO[bytes], operation: int) -> bool:
    """False if another process has the lock, or if the system or the file system has no locks."""
    try:
        fcntl.flock(file, operation)
    except (OSError, AttributeError):
        return False
    return True


def _host() -> bytes:
    return os.fsencode(os.uname().nodename)


def sweep(folder: Path) -> None:
    """Clear away the drafts that killed processes left in this folder. Those of other hosts get a week."""
    for lock in folder.glob(".part-????????-"):
        with suppress(OSError), open(os.open(lock, os.O_RDWR | os.O_NOFOLLOW), "rb") as file:  # noqa: PTH123
            is_ours = _LOCK.match(lock.name) and os.fstat(file.fileno()).st_uid == os.geteuid()
            if is_ours and _flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB):
                drafts = list(folder.glob(f"{lock.name}?*"))
                age = time.time() - max(path.lstat().st_mtime for path in (lock, *drafts))
                if file.read(256) in (b"", _host()) or age > _ABANDONED_SECONDS:
                    _clear(lock, drafts)


def _clear(lock: Path, drafts: list[Path]) -> None:
    """Tidying never fails. What cannot go yet, such as a mapped file on NFS, keeps its lock file for a later sweep."""
    with suppress(OSError):
        for draft in drafts:
            _delete(draft)
        if not any(draft.exists() for draft in drafts):
            lock.unlink(missing_ok=True)


def _delete(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    if not path.is_dir() or path.is_symlink():
        path.unlink(missing_ok=True)


def write_text(path: FilePath, text: str) -> None:
    with atomic(path) as draft, errors_named(path):
        draft.write_text(text, encoding="utf-8")


@contextmanager
def errors_named(path: FilePath) -> Iterator[None]:
    """Name the file in errors that lack it, such as that of a full disk."""
    try:
        yield
    except OSError as error:
        error.filename = error.filename or os.fspath(path)
        raise


def is_special(path: FilePath) -> bool:
    """Is this a device, a pipe or an open descriptor, which must be written in place?"""
    path = Path(path)
    descriptor = str(path).startswith(("/dev/std", "/dev/fd/"))
    return descriptor or (path.exists() and not path.is_file() and not path.is_dir())


def check_outputs(outputs: Iterable[FilePath | None], inputs: Iterable[FilePath | None] = ()) -> None:
    """Refuse, before any work, files that cannot be written or that would replace an input or each other."""
    read = {_identity("/dev/stdin" if path == "-" else path) for path in inputs if path}
    written = set()
    for path in outputs:
        if path == "-" and Path("/dev/stdout").is_file() and _identity("/dev/stdout") in read:
            raise UsageError("standard output goes to an input file; write to another file")
        if path is None or path == "-" or is_special(path):
            continue
        if Path(path).is_dir():
            raise UsageError(f"cannot write {path}: it is a folder; name a file")
        if not Path(path).parent.is_dir():
            raise UsageError(f"cannot write {path}: the folder {Path(path).parent} does not exist; create it first")
        if _identity(path) in read:
            raise UsageError(f"{path} is both an input and an output; write to another file")
        if _identity(path) in written:
            raise UsageError(f"{path} is named for two outputs; give each its own file")
        written.add(_identity(path))


def _identity(path: FilePath) -> tuple[int, int] | Path:
    """The same for every name of one file, links included."""
    if not Path(path).exists():
        return Path(path).resolve()
    status = Path(path).stat()
    return status.st_dev, status.st_ino
