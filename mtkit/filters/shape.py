"""Records that lack a column."""

from mtkit.errors import UsageError
from mtkit.streams import Block, Outcome


def require_pairs(columns: int, what: str) -> None:
    if columns < 2:
        raise UsageError(
            f"{what} needs pairs, but the input has one column; give source TAB target on each line, or two files"
        )


def drop_missing_targets(block: Block, outcome: Outcome) -> None:
    """Drop records that have no target column."""
    lone = block.widths < block.sides
    starts, ends = block.spans(0)
    outcome.drop(lone & (starts == ends), "empty")
    outcome.drop(lone, "missing-column")
