"""Each worker writes its output to files of its own. These are then copied into the final files."""

import os
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple, Self

from mtkit.errors import JobError
from mtkit.streams.chunks import BLOCK_BYTES
from mtkit.streams.files import errors_named
from mtkit.streams.sink import split_sides

# A network file system may write whole pages, so two machines must never write to the same page.
_PAGE_BYTES = 1 << 16


class PartFile(NamedTuple):
    path: str
    size: int


class Copy(NamedTuple):
    """Fill `size` bytes of `target` from `offset`, with the content of `sources` after its first `skip` bytes."""

    target: Path
    offset: int
    size: int
    sources: list[PartFile]
    skip: int


def new_path(folder: Path) -> Path:
    """A random name, so that two attempts at one task never write to the same file."""
    return folder / os.urandom(8).hex()


class PartWriter:
    """Writes records to one new file in `folder`, or their sides to two."""

    def __init__(self, folder: Path, files: int) -> None:
        self._folder = folder
        self._paths = [new_path(folder) for _ in range(files)]
        self._lines = 0

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(errors_named(self._folder))
            self._handles = [stack.enter_context(path.open("xb")) for path in self._paths]
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *failure: object) -> None:
        self._stack.__exit__(*failure)  # type: ignore[arg-type]

    def write(self, records: bytes) -> None:
        parts = [records]
        if len(self._handles) == 2:
            parts, lines = split_sides(records, self._lines)
            self._lines += lines
        for handle, part in zip(self._handles, parts, strict=True):
            handle.write(part)

    @property
    def files(self) -> list[PartFile]:
        return [PartFile(str(path), path.stat().st_size) for path in self._paths]


def plan_copies(target: Path, sources: Sequence[PartFile], count: int) -> Iterator[Copy]:
    """At most `count` tasks that together write the sources, in order, to `target`."""
    bounds = [0, *accumulate(source.size for source in sources)]
    step = (bounds[-1] // count // _PAGE_BYTES + 1) * _PAGE_BYTES
    for start in range(0, bounds[-1], step):
        stop = min(start + step, bounds[-1])
        first, last = bisect_right(bounds, start) - 1, bisect_left(bounds, stop)
        yield Copy(target, start, stop - start, list(sources[first:last]), start - bounds[first])


def copy(task: Copy) -> None:
    skip, remaining = task.skip, task.size
    with errors_named(task.target), task.target.open("r+b") as target:
        target.seek(task.offset)
        for path, size in task.sources:
            with Path(path).open("rb") as source:
                if os.fstat(source.fileno()).st_size != size:
                    raise JobError(f"{path} lost data on the shared file system; run again")
                source.seek(skip)
                while data := source.read(min(remaining, BLOCK_BYTES)):
                    remaining -= target.write(data)
            skip = 0


def delete(paths: Sequence[Path]) -> None:
    for path in paths:
        path.unlink(missing_ok=True)
