"""Blocks that are fixed by line number, for work whose result depends on what shares a block."""

from collections.abc import Iterator
from dataclasses import replace

from mtkit.streams.block import Block
from mtkit.streams.source import Source


class Windows(Source):
    """The records of `source`, `lines` to a block, however they arrive."""

    def __init__(self, source: Source, lines: int) -> None:
        super().__init__(encoding=source.encoding)
        self.files, self._source, self._lines = source.files, source, lines
        self.shard = source.shard

    def unchecked_blocks(self) -> Iterator[Block]:
        waiting, first, tabs = list[bytes](), 1, 0
        for block in self._source.unchecked_blocks():
            first = block.first_line - len(waiting)
            waiting += block.lines()
            tabs += block.inner_tabs
            whole = len(waiting) - len(waiting) % self._lines
            for start in range(0, whole, self._lines):
                data = b"".join(waiting[start : start + self._lines])
                yield replace(block, data=data, first_line=first + start, inner_tabs=tabs)
                tabs = 0
            waiting, first = waiting[whole:], first + whole
        if waiting:
            yield replace(block, data=b"".join(waiting), first_line=first, inner_tabs=tabs)
