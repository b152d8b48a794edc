"""A block without its text, for whoever can read the same files."""

from dataclasses import dataclass, replace
from pathlib import Path

from xxhash import xxh3_64_intdigest

from mtkit.streams.block import Block, Range, cut_lines
from mtkit.streams.chunks import Chunk, read_range
from mtkit.streams.source import as_blocks


@dataclass(frozen=True)
class Reference:
    shell: Block
    ranges: tuple[Range, ...]
    lines: int
    digest: int

    @staticmethod
    def of(block: Block) -> "Reference | Block":
        """The block itself if it cannot be read again."""
        if not block.ranges:
            return block
        return Reference(replace(block, data=b""), block.ranges, len(block), xxh3_64_intdigest(block.data))

    def read(self) -> Block | None:
        """The block, unless its files are missing here or hold other text."""
        try:
            if not all(Path(stored.path).is_file() for stored in self.ranges):
                return None
            sides = [cut_lines(read_range(stored), stored.skip, stored.skip + self.lines) for stored in self.ranges]
        except OSError:
            return None
        if not all(sides):
            return None
        data = next(as_blocks([iter([Chunk(side)]) for side in sides], self.shell.names, self.shell.columns)).data
        return replace(self.shell, data=data) if xxh3_64_intdigest(data) == self.digest else None
