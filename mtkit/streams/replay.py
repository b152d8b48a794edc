"""Input that can be read several times, although it may come from a pipe."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO

from mtkit.streams.block import Block
from mtkit.streams.files import errors_named
from mtkit.streams.source import Source


class Replay(Source):
    """A pipe's blocks are copied to a nameless temporary file during the first reading, which must go to the end."""

    def __init__(self, source: Source, copy: IO[bytes] | None) -> None:
        super().__init__(encoding=source.encoding)
        self.files, self._source, self._copy = source.files, source, copy
        self._shells: list[tuple[Block, int]] = []  # each block without its data, and the size of that
        self.done = 0.0  # the share of the present reading, where it is known

    def unchecked_blocks(self) -> Iterator[Block]:
        if self._copy and self._shells:
            self._copy.seek(0)
            for number, (shell, size) in enumerate(self._shells, 1):
                self.done = number / len(self._shells)
                yield replace(shell, data=self._copy.read(size))
            return
        for block in self._source.unchecked_blocks():
            if self._copy:
                with errors_named(tempfile.gettempdir()):
                    self._copy.write(block.data)
                    self._copy.flush()
                self._shells.append((replace(block, data=b""), len(block.data)))
            else:
                self.done = self._source.position / (self._source.size or 1)
            yield block


@contextmanager
def replayable(source: Source) -> Iterator[Replay]:
    stored = source.files and all(file != "-" and Path(file).is_file() for file in source.files)
    with ExitStack() as stack:
        yield Replay(source, None if stored else stack.enter_context(tempfile.TemporaryFile()))
