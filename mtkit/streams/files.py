"""Atomic writes: a file or folder appears complete or not at all.

It is written under a temporary name, the "draft", and then renamed.
"""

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
from mtkit.streams.locks import try_flock

FilePath = str | os.PathLike[str]

_SCRATCH_NAME = "mtkit"
_LOCK = re.compile(r"\.part-[0-9a-f]{8}-")  # the name of a lock file; a draft has the same name plus a suffix
_DISK_FULL_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_ABANDONED_SECONDS = 7 * 24 * 3600


@contextmanager
def atomic(path: FilePath) -> Iterator[Path]:
    """Yield a temporary path for a file or a folder. It is renamed to `path` if the block succeeds."""
    if is_special(path):
        yield Path(path)
        return
    final = Path(path).resolve()
    if not final.parent.is_dir():
        raise UsageError(f"cannot write {path}: the folder {Path(path).parent} does not exist; create it first")
    with _draft(final, path) as draft:
        yield draft
        if final.is_dir() and draft.is_dir():
            _replace_folder(draft, final, path)
            return
        if final.exists():
            with suppress(OSError):  # some network file systems have no modes
                shutil.copymode(final, draft)
        draft.replace(final)


def _replace_folder(draft: Path, final: Path, shown: FilePath) -> None:
    """Move the old folder away first, and delete it last. If it cannot be deleted, as on NFS, a later sweep does it."""
    with _draft(final, shown) as old:
        try:
            final.replace(old)
            draft.replace(final)
        finally:
            if not final.exists():  # an error or Ctrl-C came between the two renames
                old.replace(final)


@contextmanager
def scratch(parent: FilePath | None = None) -> Iterator[Path]:
    """A private temporary folder, by default in $TMPDIR. If `kill -9` leaves it behind, the next call deletes it."""
    parent = parent or tempfile.gettempdir()
    with _draft(Path(parent, _SCRATCH_NAME).absolute(), parent) as folder:
        folder.mkdir(0o700)
        yield folder


def delete_scratch(folder: Path) -> None:
    """For a child process, once the owner of this `scratch` folder has been killed."""
    _delete_drafts(folder.with_name(folder.name.removesuffix(_SCRATCH_NAME)), [folder])


def remove(path: Path) -> None:
    """Delete a file, a link or a folder, if it exists. A folder is renamed first, so it is never seen half deleted."""
    if path.is_dir() and not _LOCK.match(path.name):
        with _draft(path, path) as old:
            path.replace(old)
    _delete(path)


def try_remove(path: Path) -> None:
    """Delete what is no longer needed, if possible. On NFS, a file that is open anywhere keeps its folder in place."""
    with suppress(OSError):
        remove(path)


@contextmanager
def _draft(target: Path, shown: FilePath) -> Iterator[Path]:
    """Yield a temporary path next to `target`, and delete it when the block ends. Errors name `shown` instead.

    A lock file is held meanwhile. So a draft whose lock is free belongs to a killed process, and can be deleted.
    """
    delete_stale_drafts(target.parent)
    lock = target.with_name(f".part-{os.urandom(4).hex()}-")
    draft = lock.with_name(lock.name + target.name[-60:])
    try:
        with _acquire_lock(lock):
            yield draft
    except OSError as error:
        name = str(error.filename or (draft if error.errno in _DISK_FULL_ERRORS else ""))
        if name.startswith(str(lock)):
            error.filename = os.fspath(shown) + name[len(str(draft)) :]
        raise
    finally:
        _delete_drafts(lock, [draft])


def _acquire_lock(lock: Path) -> IO[bytes]:
    """Create and lock the file. It holds the host name, since some network file systems lock per host."""
    while True:
        file = lock.open("xb", buffering=0)
        owner = _hostname() if try_flock(file, fcntl.LOCK_EX) else b"not locked"
        with suppress(OSError):  # a full disk is reported when the draft is written
            file.write(owner)
        if lock.exists():  # otherwise a sweep deleted it just before we locked it
            return file
        file.close()


def _hostname() -> bytes:
    return os.fsencode(os.uname().nodename)


def delete_stale_drafts(folder: Path) -> None:
    """Delete the drafts that killed processes left in this folder. Those of other hosts are kept for a week."""
    for lock in folder.glob(".part-????????-"):
        with suppress(OSError), open(os.open(lock, os.O_RDWR | os.O_NOFOLLOW), "rb") as file:  # noqa: PTH123
            is_ours = _LOCK.match(lock.name) and os.fstat(file.fileno()).st_uid == os.geteuid()
            if is_ours and try_flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB):
                drafts = list(folder.glob(f"{lock.name}?*"))
                age = time.time() - max(path.lstat().st_mtime for path in (lock, *drafts))
                if file.read(256) in (b"", _hostname()) or age > _ABANDONED_SECONDS:
                    _delete_drafts(lock, drafts)


def _delete_drafts(lock: Path, drafts: list[Path]) -> None:
    """Never fails. A draft that cannot be deleted yet (NFS) keeps its lock file, so a later sweep retries."""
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
    """Add the file name to an OSError that has none, such as that of a full disk."""
    try:
        yield
    except OSError as error:
        error.filename = error.filename or os.fspath(path)
        raise


def raise_if_disk_is_full(folder: Path) -> None:
    """For after another process has failed. On a full disk, its log may be cut off, or blame something else."""
    if not shutil.disk_usage(folder).free:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), os.fspath(folder))


def is_special(path: FilePath) -> bool:
    """Is this a device, a pipe or an open descriptor, which must be written in place?"""
    path = Path(path)
    descriptor = str(path).startswith(("/dev/std", "/dev/fd/"))
    return descriptor or (path.exists() and not path.is_file() and not path.is_dir())


def check_outputs(outputs: Iterable[FilePath | None], inputs: Iterable[FilePath | None] = ()) -> None:
    """Refuse, before any work, files that cannot be written or that would replace an input or each other."""
    read = {_stream_id(0) if path == "-" else _file_id(path) for path in inputs if path}
    written = set()
    for path in outputs:
        if path == "-" and Path("/dev/stdout").is_file() and _stream_id(1) in read:
            raise UsageError("standard output goes to an input file; write to another file")
        if path is None or path == "-" or is_special(path):
            continue
        if Path(path).is_dir():
            raise UsageError(f"cannot write {path}: it is a folder; name a file")
        if not Path(path).parent.is_dir():
            raise UsageError(f"cannot write {path}: the folder {Path(path).parent} does not exist; create it first")
        if _file_id(path) in read:
            raise UsageError(f"{path} is both an input and an output; write to another file")
        if _file_id(path) in written:
            raise UsageError(f"{path} is given for two outputs; give each its own file")
        written.add(_file_id(path))


def _stream_id(descriptor: int) -> tuple[int, int] | None:
    """The `_file_id` of an open file. On macOS, /dev/stdin and /dev/stdout are not links to it."""
    try:
        status = os.fstat(descriptor)
    except OSError:  # closed
        return None
    return status.st_dev, status.st_ino


def _file_id(path: FilePath) -> tuple[int, int] | Path:
    """A key that is equal for all the names of one file, links included."""
    if not Path(path).exists():
        return Path(path).resolve()
    status = Path(path).stat()
    return status.st_dev, status.st_ino
