"""Distinguish a few invalid lines, which a filter drops, from a file in another encoding, which is an error."""

from mtkit.errors import DataError
from mtkit.streams.block import Block
from mtkit.streams.columns import HEAD_LINES
from mtkit.streams.source import invalid_location

_MIN_VALID_LINES = 100  # this many valid non-ASCII lines prove that the file is UTF-8


class EncodingCheck:
    """Checks after the first `HEAD_LINES` lines and at the end, so the result does not depend on the block size."""

    def __init__(self) -> None:
        self.lines = self.valid_lines = self.invalid_lines = 0
        self.first_invalid = ""

    @property
    def passed(self) -> bool:
        """Is the input accepted, whatever lines follow?"""
        return self.lines >= HEAD_LINES and self.valid_lines >= _MIN_VALID_LINES

    def update(self, block: Block, invalid: list[int]) -> None:
        if invalid and not self.first_invalid:
            self.first_invalid = invalid_location(block)
        if self.passed:
            return
        if self.lines >= HEAD_LINES and block.data.isascii():
            self.lines += len(block)
            return
        invalid_indices = set(invalid)
        for index, line in enumerate(block.lines()):
            self.lines += 1
            if index in invalid_indices:
                self.invalid_lines += 1
            elif not line.isascii():
                self.valid_lines += 1
            if self.lines == HEAD_LINES:
                self.check()

    def add(self, other: "EncodingCheck") -> None:
        """Add the findings in a later part of the input. A part stops counting only if the whole input passes."""
        self.valid_lines += other.valid_lines
        self.invalid_lines += other.invalid_lines
        self.first_invalid = self.first_invalid or other.first_invalid

    def check(self) -> None:
        many = (
            self.invalid_lines >= 10
            or self.invalid_lines > max(1, self.lines / 100)
            or 2 * self.invalid_lines > self.lines
        )
        if many and self.valid_lines < min(self.invalid_lines, _MIN_VALID_LINES):
            raise DataError(
                f"{self.first_invalid}: the file is not UTF-8; give its encoding with --encoding (such as "
                "windows-1252), or give --encoding utf-8 to drop every such line"
            )
