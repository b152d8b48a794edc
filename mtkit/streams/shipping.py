"""Files that travel to a cluster's workers inside the function that needs them."""

import tempfile
from collections.abc import Collection
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mtkit.streams.files import errors_named

LANDING: ContextVar[str | None] = ContextVar("LANDING", default=None)  # the folder in which a worker keeps parcels


@dataclass(frozen=True)
class ShippedFiles:
    """A file or a folder. It is pickled with its content, and unpickled as the Path of a copy of the same name.

    A worker deletes its copy when the map ends. `os.fspath` and `Path` take a parcel and its copy alike.
    """

    path: Path
    without: Collection[str] = ()  # names at the top of the folder to leave behind

    def __fspath__(self) -> str:
        return str(self.path)

    def __reduce__(self) -> tuple[Any, ...]:
        tops = [top for top in self.path.iterdir() if top.name not in self.without] if self.path.is_dir() else None
        found = [self.path] if tops is None else [file for top in tops for file in (top, *top.rglob("*"))]
        files = {str(file.relative_to(self.path)): file.read_bytes() for file in found if file.is_file()}
        return _unpacked, (self.path.resolve().name, files)


def _unpacked(name: str, files: dict[str, bytes]) -> Path:
    copy = Path(tempfile.mkdtemp(dir=LANDING.get()), name)
    for relative, content in files.items():
        (copy / relative).parent.mkdir(parents=True, exist_ok=True)
        with errors_named(copy / relative):
            (copy / relative).write_bytes(content)
    return copy
