"""How many columns an input has: the commonest count in its first lines."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain

from mtkit.errors import DataError
from mtkit.streams.chunks import Chunk

HEAD_LINES = 1000


class Census:
    """Votes of the first lines. Blank lines have none, and a tie goes to more columns."""

    def __init__(self) -> None:
        self.votes: Counter[int] = Counter()
        self.lines = 0

    def add(self, data: bytes) -> None:
        lines = data.split(b"\n", HEAD_LINES - self.lines)[:-1]
        self.lines += len(lines)
        self.votes.update(line.count(b"\t") + 1 for line in lines if line.strip(b" "))

    @property
    def full(self) -> bool:
        return self.lines == HEAD_LINES

    @property
    def columns(self) -> int:
        return max(self.votes, key=lambda count: (self.votes[count], count), default=1)


def count_columns(name: str, chunks: Iterator[Chunk]) -> tuple[Census, Iterator[Chunk]]:
    """Read as far as the count needs; return it with all the chunks.

    Input that pauses while its lines all agree is not kept waiting. If later lines outvote
    those, reading stops with an error, so a result never depends on timing.
    """
    census, head = Census(), []
    for chunk in chunks:
        head.append(chunk)
        census.add(chunk.data)
        if census.full or (chunk.paused and len(census.votes) == 1):
            break
    return census, chain(head, _confirmed(name, chunks, census, census.columns))


def _confirmed(name: str, chunks: Iterator[Chunk], census: Census, assumed: int) -> Iterator[Chunk]:
    for chunk in chunks:
        if not census.full:
            census.add(chunk.data)
        if census.full and census.columns != assumed:
            break
        yield chunk
    if census.columns != assumed:
        raise DataError(
            f"{name} began with lines of {assumed} column(s), but most have {census.columns}; "
            f"run again with --columns {census.columns}"
        )
