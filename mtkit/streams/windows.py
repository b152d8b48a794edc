"""Blocks with a fixed number of lines, for work whose result depends on how lines are batched."""

from collections.abc import Iterator
from dataclasses import replace

from mtkit.streams.block import Block
from mtkit.streams.source import Source


class Windows(Source):
    """The records of `source` in blocks of `lines` records, however the input arrives."""

    def __init__(self, source: Source, lines: int) -> None:
        super().__init__(encoding=source.encoding)
        self.files, self._source, self._lines = source.files, source, lines
        self.shard = source.shard

    def unchecked_blocks(self) -> Iterator[Block]:
        pending: list[bytes] = []
        first_line = 1
        tabs = 0
        for block in self._source.unchecked_blocks():
            first_line = block.first_line - len(pending)
            pending += block.lines()
            tabs += block.inner_tabs
            complete = len(pending) - len(pending) % self._lines
            for start in range(0, complete, self._lines):
                data = b"".join(pending[start : start + self._lines])
                yield replace(block, data=data, first_line=first_line + start, inner_tabs=tabs)
                tabs = 0
            pending = pending[complete:]
            first_line += complete
        if pending:
            yield replace(block, data=b"".join(pending), first_line=first_line, inner_tabs=tabs)
