"""Restore the capitals of names in a corpus that is partly in lower case.

A model would learn "ireland" and "Ireland" as two words, each from a part of the text, and would write both.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from mtkit.recipes.training.copies import BLOCK_BYTES, CorpusCopy
from mtkit.streams import Block, Filter, Outcome
from mtkit.text.lost_capitals import Names, find_lost_names, has_inner_capital

SAMPLE_BYTES = 8e6
MAX_CORPUS_BYTES = 1e9  # a larger corpus has enough examples of both forms, and would be slow to rewrite


@dataclass
class RestoreCapitals(Filter):
    names: Sequence[Names]  # of the source and the target

    @classmethod
    def learn(cls, copies: Sequence[CorpusCopy], dev: Sequence[tuple[str, str]]) -> "RestoreCapitals | None":
        """None if no capitals are lost. A side of the dev set that is in lower case shows that none are wanted."""
        size = sum(copy.size for copy in copies)
        if not 0 < size <= MAX_CORPUS_BYTES:
            return None
        share = min(1, SAMPLE_BYTES / size)
        blocks = [copy.read(part) for copy in copies for part in copy.ranges(BLOCK_BYTES // 16, share)]
        names = [Names({}), Names({})]
        for side in (0, 1):
            if not dev or any(has_inner_capital(pair[side]) for pair in dev):
                names[side] = find_lost_names(text for block in blocks for text in block.texts(side))
        return cls(names) if any(side.forms for side in names) else None

    def restore(self, pair: tuple[str, str]) -> tuple[str, str]:
        return self.names[0].restore(pair[0]), self.names[1].restore(pair[1])

    def work(self, block: Block, outcome: Outcome) -> None:
        changed: dict[int, bytes] = {}
        for index, pair in enumerate(zip(block.texts(0), block.texts(1), strict=True)):
            if (new := self.restore(pair)) != pair:
                changed |= {2 * index + side: text.encode() for side, text in enumerate(new)}
        outcome.repaired["capitals"] += len(changed) // 2
        outcome.data = block.with_cells(changed).data
