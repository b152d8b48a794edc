"""Buckets that one worker writes and others read, to partition records or keys across a cluster."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np

from mtkit.streams.files import errors_named
from mtkit.streams.shared.outputs import new_path
from mtkit.streams.spill import BUCKETS, Spill


class SharedSpill(Spill):
    """A spill in a named file. After `save`, any process can read it with `SavedSpills`."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._path = new_path(folder)

    def _create_file(self) -> IO[bytes]:
        return self._path.open("xb")

    def save(self) -> str:
        """Write the index next to the data, and return the path."""
        rows = [
            (bucket, offset, size)
            for bucket, index in self._index.items()
            for offset, size in zip(index[::2], index[1::2], strict=True)
        ]
        with errors_named(self._path.parent):
            if self._file:
                self._file.close()  # a network file system may report a full disk only now
            Path(f"{self._path}.index").write_bytes(np.array(rows, "<i8").tobytes())
        return str(self._path)


class SavedSpills:
    """Several saved spills, read as one."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._indexes = {path: np.fromfile(f"{path}.index", "<i8").reshape(-1, 3) for path in paths}

    def read(self, bucket: int) -> Iterator[bytes]:
        """A bucket's pieces, in the order of the spills and then in the order in which they were written."""
        for path, index in self._indexes.items():
            if pieces := index[index[:, 0] == bucket].tolist():
                with Path(path).open("rb") as file:
                    for _, offset, size in pieces:
                        file.seek(offset)
                        yield file.read(size)


def bucket_groups(count: int) -> list[range]:
    """All buckets in order, in at most `count` groups."""
    count = min(count, BUCKETS)
    return [range(BUCKETS * number // count, BUCKETS * (number + 1) // count) for number in range(count)]
