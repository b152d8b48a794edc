"""Where an export goes. It appears whole or not at all, and replaces only an earlier export."""

import hashlib
import json
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mtkit.errors import UsageError
from mtkit.models.folder import EXPORT_FILE, files_in
from mtkit.streams.files import atomic, errors_named, is_special, scratch

ARCHIVE_SUFFIX = ".argosmodel"
_ARCHIVE_COMMENT = b"Exported by mtkit"


def check(path: Path, is_archive: bool) -> None:
    """Refuse a path that cannot be written, or that holds anything but an earlier export."""
    if str(path) == "-" or is_special(path):
        raise UsageError(f"an export cannot go to {path}; give -o a new {'file' if is_archive else 'folder'}")
    if not path.resolve().parent.is_dir():
        raise UsageError(f"cannot write {path}: the folder {path.parent} does not exist; create it first")
    if is_archive and path.suffix != ARCHIVE_SUFFIX:
        raise UsageError(f"Argos looks for files that end in {ARCHIVE_SUFFIX}; add that ending to {path}")
    if not path.exists():
        return
    if path.is_dir() == is_archive or (is_archive and not _is_exported_archive(path)):
        raise UsageError(f"{path} exists and is not an earlier export of this kind; choose another path, or delete it")
    if path.resolve() == Path.cwd():
        raise UsageError("an export cannot replace the current folder; give -o a new folder")
    if not is_archive and (name := _first_foreign_file(path)):
        raise UsageError(
            f"{path} holds {name!r}, which no export wrote or which has been edited; choose another path, or move it"
        )


@contextmanager
def writing(path: Path, is_archive: bool) -> Iterator[Path]:
    """Yield an empty folder. If the block succeeds, its content becomes the folder or the zip archive `path`."""
    with atomic(path) as draft, errors_named(path):
        if is_archive:
            with scratch() as folder:
                yield folder
                _write_archive(folder, draft)
        else:
            draft.mkdir()
            yield draft
            checksums = {file.relative_to(draft).as_posix(): _checksum(file) for file in files_in(draft)}
            write_json(draft / EXPORT_FILE, checksums)
        check(path, is_archive)  # something may have been put there in the meantime


def write_json(path: Path, content: object) -> None:
    """In ASCII, because Argos reads JSON in the encoding of the locale."""
    path.write_text(json.dumps(content, indent=2) + "\n", encoding="ascii")


def _write_archive(folder: Path, path: Path) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        archive.comment = _ARCHIVE_COMMENT
        for file in files_in(folder):
            entry = zipfile.ZipInfo(file.relative_to(folder).as_posix())  # with a fixed date, so the bytes repeat
            entry.compress_type, entry.file_size = zipfile.ZIP_DEFLATED, file.stat().st_size
            entry.external_attr = 0o100644 << 16  # a plain file that everybody may read
            with file.open("rb") as reader, archive.open(entry, "w") as writer:
                shutil.copyfileobj(reader, writer)


def _is_exported_archive(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.comment == _ARCHIVE_COMMENT
    except zipfile.BadZipFile:
        return False


def _first_foreign_file(folder: Path) -> str | None:
    """The first file that is not as an export left it."""
    try:
        checksums = dict(json.loads((folder / EXPORT_FILE).read_bytes()))
    except (OSError, ValueError, TypeError):
        checksums = {}
    for file in files_in(folder):
        name = file.relative_to(folder).as_posix()
        if checksums and (name == EXPORT_FILE or name.startswith("__pycache__/translate.")):
            continue
        if name not in checksums or not file.is_file() or checksums[name] != _checksum(file):
            return name
    return None


def _checksum(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
