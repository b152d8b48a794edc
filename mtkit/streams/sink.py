"""Atomic output to one file or two sides, compressed according to the suffix."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Self

import numpy as np

from mtkit.errors import DataError, UsageError, render
from mtkit.streams.block import Block
from mtkit.streams.chunks import decompressed, enlarge_pipe
from mtkit.streams.files import FilePath, atomic, errors_named, is_special
from mtkit.streams.suffixes import COMPRESSED, check_output_suffix


class Sink:
    """Nothing or "-" (standard output), one file, or two sides. Files appear when the `with` block succeeds.

    If `write` is never called, the input had no records, and a non-empty output file is not replaced.
    """

    def __init__(self, *files: FilePath) -> None:
        self.files = tuple(os.fspath(file) for file in files) or ("-",)
        self._lines = 0
        self._had_input = False
        if len(self.files) > 2:
            raise UsageError("-o is given once for one file, or twice for the two sides")

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            # Every draft is closed before any is renamed, so one side never appears without the other.
            self.drafts = [None if file == "-" else stack.enter_context(atomic(file)) for file in self.files]
            self._handles = [stack.enter_context(_opened(*pair)) for pair in zip(self.files, self.drafts, strict=True)]
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *failure: object) -> None:
        if failure[0] is not None:
            self._stack.__exit__(*failure)  # type: ignore[arg-type]
            return
        with self._stack:
            if not self._had_input:
                self.refuse_empty_overwrite()

    def refuse_empty_overwrite(self) -> None:
        """Raise if an output file has records.

        Empty input often means that an earlier command in the pipeline failed.
        """
        for file in filter(_has_records, self.files):
            raise DataError(
                f"there are no records to write, so {file} was left as it is; "
                "check the input and any earlier command of the pipeline, or remove the file"
            )

    def check(self, columns: int = 2) -> None:
        """Refuse a suffix of another format, and records that cannot be split into two files."""
        for file in self.files:
            check_output_suffix(file)
        if len(self.files) == 2 and columns != 2:
            raise UsageError(
                f"-o twice writes two sides, but these records have {columns} column(s); "
                "give -o once, or choose two columns with cut"
            )

    def write(self, records: bytes) -> None:
        """Write whole records, each ending in LF."""
        self._had_input = True
        parts = [records]
        if len(self.files) == 2:
            parts, lines = split_sides(records, self._lines)
            self._lines += lines
        for file, handle, part in zip(self.files, self._handles, parts, strict=True):
            with errors_named("standard output" if file == "-" else file):
                handle.write(part)
                if not file.endswith(COMPRESSED):  # flushing would make an archive depend on the block size
                    handle.flush()


class _UnevenRecordError(DataError):
    """Its arguments are the number of an output line, and the number of its columns."""

    def __str__(self) -> str:
        line, columns = self.args
        return render(
            f"output line {line} has {columns} column(s), so it cannot be split into two sides; "
            "drop such records with `mtkit clean`, or give -o once"
        )


def split_sides(records: bytes, lines_before: int) -> tuple[list[bytes], int]:
    """The lines of each side, and their number."""
    block = Block(records, 2)
    uneven = np.flatnonzero((block.widths != 2) & (np.diff(block.bounds) > 1))
    if len(uneven):
        raise _UnevenRecordError(lines_before + int(uneven[0]) + 1, int(block.widths[uneven[0]]))
    return [b"\n".join([*block.cells(side), b""]) for side in range(2)], len(block)


@contextmanager
def lines_counted_from(lines_before: Callable[[], int]) -> Iterator[None]:
    """Correct the line number in a worker's error, since a worker counts only the output of its own task."""
    try:
        yield
    except _UnevenRecordError as error:
        line, columns = error.args
        raise _UnevenRecordError(lines_before() + line, columns) from None


def _has_records(file: str) -> bool:
    if file == "-" or is_special(file) or not Path(file).is_file():
        return False
    try:
        with Path(file).open("rb") as raw, decompressed(raw, file) as content:
            return bool(content.read(1))
    except DataError:  # a damaged archive
        return Path(file).stat().st_size > 0


@contextmanager
def _opened(file: str, draft: Path | None) -> Iterator[IO[bytes]]:
    if draft is None:
        sys.stdout.flush()
        with suppress(OSError):
            enlarge_pipe(sys.stdout.fileno())
        yield sys.stdout.buffer
        return
    with ExitStack() as stack:
        handle: IO[bytes] = stack.enter_context(draft.open("ab"))
        if file.endswith(COMPRESSED):
            from xopen import xopen

            handle = stack.enter_context(xopen(handle, "wb", threads=0, format=Path(file).suffix[1:]))
        try:
            yield handle
        except BaseException:
            with suppress(OSError):  # a second failure, on closing, would hide the first
                stack.close()
            raise
        with errors_named(file):
            stack.close()
