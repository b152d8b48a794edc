"""Files that are sent to a cluster's workers together with the function that needs them."""

import tempfile
from collections.abc import Collection
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mtkit.streams.files import errors_named

# The folder in which a worker keeps its copies.
UNPACK_DIR: ContextVar[str | None] = ContextVar("unpack_dir", default=None)


@dataclass(frozen=True)
class ShippedFiles:
    """A file or a folder. It is pickled with its content, and unpickled as the Path of a copy of the same name.

    A worker deletes its copy when the map ends. `os.fspath` and `Path` accept both this object and its copy.
    """

    path: Path
    without: Collection[str] = ()  # top-level names in the folder that are not sent

    def __fspath__(self) -> str:
        return str(self.path)

    def __reduce__(self) -> tuple[Any, ...]:
        found = [self.path]
        if self.path.is_dir():
            entries = [entry for entry in self.path.iterdir() if entry.name not in self.without]
            found = [file for entry in entries for file in (entry, *entry.rglob("*"))]
        files = {str(file.relative_to(self.path)): file.read_bytes() for file in found if file.is_file()}
        return _unpack, (self.path.resolve().name, files)


def _unpack(name: str, files: dict[str, bytes]) -> Path:
    copy = Path(tempfile.mkdtemp(dir=UNPACK_DIR.get()), name)
    for relative, content in files.items():
        (copy / relative).parent.mkdir(parents=True, exist_ok=True)
        with errors_named(copy / relative):
            (copy / relative).write_bytes(content)
    return copy
