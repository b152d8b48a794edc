"""Line-by-line rewriting, of a Python list or of each side of a stream."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

from mtkit.errors import UsageError
from mtkit.streams import Block, Transform


class Rewriter(ABC):
    """Make subclasses dataclasses: their fields are the settings in the report."""

    @abstractmethod
    def rewrite(self, text: str) -> str:
        """Rewrite lines that each end in LF."""

    def __call__(self, lines: Sequence[str]) -> list[str]:
        return self.rewrite(as_text(lines)).split("\n")[:-1]


def as_text(lines: Sequence[str]) -> str:
    """Join lines into LF-terminated text. An LF within a line becomes a space."""
    if isinstance(lines, str):
        raise TypeError("expected a list of lines, not one string")
    return "\n".join([*(line.replace("\n", " ") for line in lines), ""])


def side_text(block: Block, side: int) -> str:
    return (block.data if block.columns == 1 else b"\n".join([*block.cells(side), b""])).decode()


def check_sides(given: int, columns: int, noun: str) -> None:
    """Refuse one language or model for pairs, and two for plain text."""
    if given < min(columns, 2):
        raise UsageError(
            f"the input has {columns} columns, so name two {noun}s, source and target; "
            "if its tabs are only white space, add --columns 1"
        )
    if given > columns:
        raise UsageError(f"the input has one column, so name one {noun}; for pairs give TSV or two files")


@dataclass
class EachSide(Transform):
    """A stream step that applies one rewriter to each side.

    `noun` is what the user gives for each side, for error messages. If it is None, one rewriter is used for both.
    """

    rewriters: Sequence[Rewriter]
    noun: str | None = "language"

    def start(self, columns: int) -> None:
        if self.noun:
            check_sides(len(self.rewriters), columns, self.noun)

    def apply(self, block: Block) -> bytes:
        rewriters = [self.rewriters[0], self.rewriters[-1]]
        sides = [rewriters[side].rewrite(side_text(block, side)).encode() for side in range(block.sides)]
        return sides[0] if block.columns == 1 else block.with_sides([side.split(b"\n")[:-1] for side in sides])

    def settings(self) -> dict[str, Any]:
        return {"sides": [_options(rewriter) for rewriter in self.rewriters]}


def _options(rewriter: Any) -> dict[str, Any]:
    return {field.name: getattr(rewriter, field.name) for field in fields(rewriter) if field.repr}
