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
    """A pipe is copied to an unnamed temporary file during the first pass, which must read to the end."""

    def __init__(self, source: Source, copy: IO[bytes] | None) -> None:
        super().__init__(encoding=source.encoding)
        self.files, self._source, self._copy = source.files, source, copy
        self._block_infos: list[tuple[Block, int]] = []  # each block without its data, and the data's size
        self.done = 0.0  # the fraction of the current pass that is done, if known

    def unchecked_blocks(self) -> Iterator[Block]:
        if self._copy and self._block_infos:
            self._copy.seek(0)
            for number, (info, size) in enumerate(self._block_infos, 1):
                self.done = number / len(self._block_infos)
                yield replace(info, data=self._copy.read(size))
            return
        for block in self._source.unchecked_blocks():
            if self._copy:
                with errors_named(tempfile.gettempdir()):
                    self._copy.write(block.data)
                    self._copy.flush()
                self._block_infos.append((replace(block, data=b""), len(block.data)))
            else:
                self.done = self._source.position / (self._source.size or 1)
            yield block


@contextmanager
def replayable(source: Source) -> Iterator[Replay]:
    is_regular_file = source.files and all(file != "-" and Path(file).is_file() for file in source.files)
    with ExitStack() as stack:
        yield Replay(source, None if is_regular_file else stack.enter_context(tempfile.TemporaryFile()))
