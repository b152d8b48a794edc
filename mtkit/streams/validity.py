"""Tell a few damaged lines, which a filter drops, from a file in another encoding, which stops it."""

from mtkit.errors import DataError
from mtkit.streams.block import Block
from mtkit.streams.columns import HEAD_LINES
from mtkit.streams.source import invalid_place

_ENOUGH = 100  # good lines beyond ASCII that settle the matter; no more are counted


class EncodingWatch:
    """Judges after the first lines and at the end, so the verdict does not depend on block sizes."""

    def __init__(self) -> None:
        self.lines = self.good = self.bad = 0
        self.first_bad = ""

    @property
    def settled(self) -> bool:
        """Has the input passed, whatever follows?"""
        return self.lines >= HEAD_LINES and self.good >= _ENOUGH

    def see(self, block: Block, invalid: list[int]) -> None:
        if invalid and not self.first_bad:
            self.first_bad = invalid_place(block)
        if self.settled:
            return
        if self.lines >= HEAD_LINES and block.data.isascii():
            self.lines += len(block)
            return
        bad = set(invalid)
        for index, line in enumerate(block.lines()):
            self.lines += 1
            if index in bad:
                self.bad += 1
            elif not line.isascii():
                self.good += 1
            if self.lines == HEAD_LINES:
                self.judge()

    def judge(self) -> None:
        many = self.bad >= 10 or self.bad > max(1, self.lines / 100) or 2 * self.bad > self.lines
        if many and self.good < min(self.bad, _ENOUGH):
            raise DataError(
                f"{self.first_bad}: the file is not UTF-8; name its encoding with --encoding (such as "
                "windows-1252), or give --encoding utf-8 to drop every such line"
            )
