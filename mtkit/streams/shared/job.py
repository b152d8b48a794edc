"""The client's side of a job on shared files."""

import math
import os
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TypeVar

from mtkit.errors import DataError
from mtkit.streams.block import Range
from mtkit.streams.files import FilePath, errors_named, is_special, scratch
from mtkit.streams.parallel import Pool
from mtkit.streams.shared.outputs import Copy, PartFile, copy, delete, plan_copies
from mtkit.streams.shared.parts import ChunkSizes, FileIndex, Part, check_head, divide, scan
from mtkit.streams.sink import Sink
from mtkit.streams.source import Source
from mtkit.streams.suffixes import COMPRESSED

Item = TypeVar("Item")
Result = TypeVar("Result")

# A task costs the client and the scheduler some milliseconds, so tasks are large.
MAX_PART_BYTES = 256 << 20
PARTS_PER_WORKER = 4  # at least, so that the workers finish at about the same time
MAX_IO_TASK_BYTES = 2 << 30  # for tasks that only count lines or copy


def can_share(source: Source, outputs: Sequence[FilePath]) -> bool:
    """Are the input and the outputs all named, uncompressed files? A subclass of `Source` reads in its own way."""
    files = [os.fspath(file) for file in (*source.files, *(outputs or ["-"]))]
    are_plain = not any(file == "-" or file.endswith(COMPRESSED) or is_special(file) for file in files)
    return type(source) is Source and are_plain


@contextmanager
def shared_job(
    source: Source, sinks: Sequence[Sink], pool: Pool, temp_dir: FilePath | None = None
) -> Iterator["SharedJob | None"]:
    """Yield a job whose input is divided into parts, or None if the client has to read and write instead.

    That is so if a worker does not see the files, and for bad input, which the client then reports with its line.
    The sinks must be open. Temporary files go next to the first output, unless `temp_dir` is given.
    """
    outputs = [file for sink in sinks for file in sink.files]
    columns = check_head(source) if can_share(source, outputs) else None
    if columns is None:
        yield None
        return
    with scratch(temp_dir or Path(outputs[0]).resolve().parent) as folder:
        job = SharedJob(source, columns, [draft for sink in sinks for draft in sink.drafts if draft], pool, folder)
        yield job if job.divide_input() else None


class SharedJob:
    def __init__(self, source: Source, columns: int, drafts: list[Path], pool: Pool, folder: Path) -> None:
        self.source = source
        self.columns = columns
        self.folder = folder  # for temporary files
        self.parts: list[Part] = []
        self.on_part: Callable[[], None] = lambda: None  # called when `source.position` has changed
        self._drafts = drafts
        self._pool = pool
        self._paths = [str(Path(file).resolve()) for file in source.files]
        self._view = _View(self._paths, [folder, *drafts])

    def divide_input(self) -> bool:
        """Let the workers count the lines, and set `parts`. False if the input is bad, or a worker cannot read it."""
        is_table = len(self._paths) == 1 and not isinstance(self.source.columns, int)
        work = partial(scan, block_bytes=self.source.block_bytes, table_columns=self.columns if is_table else None)
        indexes = []
        for path in self._paths:
            size = Path(path).stat().st_size
            step = math.ceil(size / self._io_tasks(size))
            spans = [Range(path, offset, step) for offset in range(0, size, step)]
            scanned: list[ChunkSizes] = []
            with closing(self._pool.map(partial(self._view.call, work), spans)) as results:
                for _, (is_visible, sizes) in results:
                    if not is_visible or sizes is None:
                        return False
                    scanned.append(sizes)
            indexes.append(FileIndex.of(path, scanned))
        if indexes[0].lines_before[-1] != indexes[-1].lines_before[-1]:
            return False
        count = max(PARTS_PER_WORKER * self._pool.size, math.ceil((self.source.size or 0) / MAX_PART_BYTES))
        self.parts = divide(self.source, self.columns, indexes, count)
        return True

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Generator[Result, None, None]:
        """The results in order. If a worker that joined later does not see the files, its task is done here."""
        call = partial(self._view.call, function)
        with closing(self._pool.map(call, items)) as results:
            for item, (is_visible, result) in results:
                if not is_visible:
                    is_visible, result = call(item)
                if not is_visible:
                    raise DataError(f"{self.source.name} or a temporary file changed during the run; run again")
                if isinstance(item, Part):
                    self.source.set_position(item.stop, [index.offsets[-1] for index in item.indexes])
                    self.on_part()
                yield result

    def join_outputs(self, written: Sequence[Sequence[PartFile]]) -> None:
        """Fill the sinks. `written` has, for each task in order, a file for each output."""
        copies: list[Copy] = []
        for draft, files in zip(self._drafts, zip(*written, strict=True), strict=True):
            size = sum(file.size for file in files)
            with errors_named(draft):
                os.truncate(draft, size)
            copies += plan_copies(draft, files, self._io_tasks(size))
        list(self.map(copy, copies))
        # Deleting large files takes processor time too.
        paths, count = list(self.folder.iterdir()), self._pool.size
        list(self.map(delete, [paths[start::count] for start in range(count)]))

    def _io_tasks(self, size: int) -> int:
        return max(self._pool.size, math.ceil(size / MAX_IO_TASK_BYTES))


class _View:
    """The files as the client sees them. A worker may have other files at the same paths, or none."""

    def __init__(self, inputs: list[str], outputs: list[Path]) -> None:
        self._inputs = inputs
        self._outputs = outputs  # their names are random, so it is enough that they exist
        self._identities = self._input_identities()

    def call(self, function: Callable[[Item], Result], item: Item) -> tuple[bool, Result]:
        """Whether this process saw the client's files before and after the call, and if so the result."""
        if not self._is_visible():
            return False, None  # type: ignore[return-value]
        result = function(item)
        return self._is_visible(), result

    def _is_visible(self) -> bool:
        try:
            is_writable = all(os.access(path, os.R_OK | os.W_OK) for path in self._outputs)
            return is_writable and self._input_identities() == self._identities
        except OSError:
            return False

    def _input_identities(self) -> list[tuple[int, int, int]]:
        """Device numbers differ between machines, so they are left out."""
        identities = []
        for path in self._inputs:
            with Path(path).open("rb") as file:  # on NFS, only opening a file refreshes its status
                status = os.fstat(file.fileno())
            identities.append((status.st_ino, status.st_size, status.st_mtime_ns))
        return identities
