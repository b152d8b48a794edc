"""Files that appear whole or not at all."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from mtkit.errors import UsageError

FilePath = str | os.PathLike[str]


@contextmanager
def atomic(path: FilePath) -> Iterator[Path]:
    """Yield a hidden path, for a file or a folder, that takes `path`'s place if the block succeeds."""
    if is_special(path):
        yield Path(path)
        return
    final = Path(path).resolve()
    if not final.parent.is_dir():
        raise UsageError(f"cannot write {path}: the folder {Path(path).parent} does not exist; create it first")
    draft = final.with_name(f".part-{os.urandom(4).hex()}-{final.name[-60:]}")
    try:
        yield draft
        if final.is_dir() and draft.is_dir():
            shutil.rmtree(final)
        elif final.exists():
            shutil.copymode(final, draft)
        draft.replace(final)
    except OSError as error:
        if str(error.filename) == str(draft):
            error.filename = os.fspath(path)
        raise
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        draft.unlink(missing_ok=True)


def write_text(path: FilePath, text: str) -> None:
    with atomic(path) as draft, blaming(path):
        draft.write_text(text, encoding="utf-8")


@contextmanager
def blaming(path: FilePath) -> Iterator[None]:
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
