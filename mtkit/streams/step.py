"""What a stream command does to each block: filter it or transform it."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import fields, is_dataclass
from typing import Any, ClassVar

import numpy as np

from mtkit.streams.block import Block
from mtkit.streams.report import Report


class Outcome:
    """What a step decided about one block. It is kept small, because a worker sends it back."""

    def __init__(self, records: int) -> None:
        self.codes = np.zeros(records, np.uint8)  # 0 keeps a record; n drops it for reasons[n - 1]
        self.reasons: list[str] = []
        self.repaired: Counter[str] = Counter()
        self.data: bytes | None = None  # every record, dropped ones too, if any was rewritten
        self.bounds: np.ndarray | None = None  # the line offsets of the records, if the worker computed them
        self.extra: Any = None  # passed from Step.work to Step.settle

    @property
    def kept(self) -> np.ndarray:
        return self.codes == 0

    def drop(self, records: np.ndarray | Sequence[int], reason: str) -> None:
        """Drop records, given by mask or index. A record keeps the first reason that it gets."""
        if reason not in self.reasons:
            self.reasons.append(reason)
        if isinstance(records, np.ndarray) and records.dtype == bool:
            records = np.flatnonzero(records)  # few records are dropped, so indices are faster
        codes = self.codes[records]
        self.codes[records] = np.where(codes, codes, self.reasons.index(reason) + 1)

    def dropped(self) -> Counter[str]:
        counts = np.bincount(self.codes, minlength=len(self.reasons) + 1)[1:]
        return +Counter(dict(zip(self.reasons, counts.tolist(), strict=True)))

    def rejects(self, block: Block) -> bytes:
        """For each dropped record: its line number, the reason, and the record as read."""
        dropped = np.flatnonzero(self.codes)
        records = block.slices(block.bounds[dropped], block.bounds[dropped + 1])
        return b"".join(
            f"{block.first_line + index}\t{self.reasons[self.codes[index] - 1]}\t".encode() + record
            for index, record in zip(dropped.tolist(), records, strict=True)
        )


class Step(ABC):
    """Make subclasses dataclasses: their fields are the settings in the report."""

    may_drop: bool
    added_columns: ClassVar[int] = 0

    def start(self, columns: int) -> None:  # noqa: B027
        """Called before the first block, to check the number of columns and to prepare."""

    @abstractmethod
    def work(self, block: Block, outcome: Outcome) -> None:
        """Process a block of valid UTF-8. This may run in a worker, so it must not keep state between blocks."""

    def add_to_totals(self, extra: Any) -> None:  # noqa: B027
        """Add a block's `outcome.extra` to the totals that `finish` reports. This runs in the main process."""

    def settle(self, block: Block, outcome: Outcome) -> None:
        """Finish a block in the main process, in input order. Keep any state here."""
        self.add_to_totals(outcome.extra)

    @property
    def needs_blocks(self) -> bool:
        """Must the main process see every block? If not, a cluster's workers can read and write by themselves."""
        return type(self).settle is not Step.settle or type(self).settled is not Step.settled

    def settled(self, worked: Iterator[tuple[Block, Outcome]]) -> Iterator[tuple[Block, Outcome]]:
        """Call `settle` on each block. A step that needs later blocks first can override this to buffer them."""
        for block, outcome in worked:
            self.settle(block, outcome)
            yield block, outcome

    def finish(self, report: Report) -> None:  # noqa: B027
        """After the last block: add notes and details."""

    def settings(self) -> dict[str, Any]:
        public: list[str] = [field.name for field in fields(self) if field.repr] if is_dataclass(self) else []
        return {name: getattr(self, name) for name in public}


class Filter(Step):
    """May drop records, each under a named reason."""

    may_drop = True


class Transform(Step):
    """Writes exactly one line for each line read."""

    may_drop = False

    @abstractmethod
    def apply(self, block: Block) -> bytes:
        """The block's new records. `Block.with_sides` replaces the cells and keeps the extra columns."""

    def work(self, block: Block, outcome: Outcome) -> None:
        outcome.data = self.apply(block)
