"""A reference to a block: its byte ranges and hash, from which another process can read it again."""

from dataclasses import dataclass, replace
from pathlib import Path

from xxhash import xxh3_64_intdigest

from mtkit.streams.block import Block, Range, cut_lines
from mtkit.streams.chunks import Chunk, read_range
from mtkit.streams.source import make_blocks


@dataclass(frozen=True)
class Reference:
    shell: Block  # the block without its data
    ranges: tuple[Range, ...]
    lines: int
    digest: int

    @staticmethod
    def of(block: Block) -> "Reference | Block":
        """A reference, or the block itself if it cannot be read again from its files."""
        if not block.ranges:
            return block
        return Reference(replace(block, data=b""), block.ranges, len(block), xxh3_64_intdigest(block.data))

    def read(self) -> Block | None:
        """The block, or None if its files are missing on this machine or have other content."""
        try:
            if not all(Path(byte_range.path).is_file() for byte_range in self.ranges):
                return None
            sides = [
                cut_lines(read_range(byte_range), byte_range.skip, byte_range.skip + self.lines)
                for byte_range in self.ranges
            ]
        except OSError:
            return None
        if not all(sides):
            return None
        data = next(make_blocks([iter([Chunk(side)]) for side in sides], self.shell.names, self.shell.columns)).data
        return replace(self.shell, data=data) if xxh3_64_intdigest(data) == self.digest else None
