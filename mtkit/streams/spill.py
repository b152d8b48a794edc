"""Spill data that does not fit in memory to one unnamed file, which disappears however the process ends."""

import tempfile
from array import array
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

from mtkit.streams.files import FilePath, errors_named

BUCKETS = 256  # one for each value of a hash's byte


class Spill:
    """Pieces of bytes in numbered buckets. All are written before any is read."""

    def __init__(self, folder: FilePath | None) -> None:
        self._folder = folder
        self._file: IO[bytes] | None = None
        self._index: dict[int, array[int]] = defaultdict(lambda: array("q"))  # offset, size, ...

    @property
    def used(self) -> bool:
        return self._file is not None

    def write(self, bucket: int, *pieces: bytes) -> None:
        with errors_named(self._folder or tempfile.gettempdir()):
            file = self._file = self._file or self._create_file()
            for piece in pieces:
                self._index[bucket].extend((file.tell(), file.write(piece)))
            file.flush()

    def _create_file(self) -> IO[bytes]:
        return tempfile.TemporaryFile(dir=self._folder)

    def read(self, bucket: int) -> Iterator[bytes]:
        """A bucket's pieces, in the order in which they were written."""
        index = self._index[bucket]
        for offset, size in zip(index[::2], index[1::2], strict=True):
            assert self._file
            self._file.seek(offset)
            yield self._file.read(size)

    def close(self) -> None:
        if self._file:
            with suppress(OSError):  # a full disk has been reported already
                self._file.close()
