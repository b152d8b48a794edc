"""Keep first copies, and remove overlap with test sets."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from mtkit.filters.key_set import KeySet
from mtkit.filters.keys import letters_only, record_keys
from mtkit.filters.overlap import cell_keys
from mtkit.filters.shape import require_pairs
from mtkit.streams import Block, Filter, Outcome, Report, Source


@dataclass
class Dedup(Filter):
    key: Literal["pair", "src", "tgt"] = "pair"
    near: bool = False  # ignore case, digits, punctuation and accents
    against: Sequence[Source] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        self._held_out = [(source.name, self._cell_set(source)) for source in self.against]
        self._overlap: Counter[str] = Counter()

    def start(self, columns: int) -> None:
        if self.key == "tgt":
            require_pairs(columns, "--key tgt")
        self._seen = KeySet()
        self._overlap.clear()

    def work(self, block: Block, outcome: Outcome) -> None:
        text = letters_only(block) if self.near else block
        first, last = {"pair": (0, block.sides - 1), "src": (0, 0), "tgt": (1, 1)}[self.key]
        overlap: Counter[str] = Counter()
        if self._held_out:
            cells = cell_keys(block, self.near)[0]
            for name, held_out in self._held_out:
                hits = held_out.holds(cells).reshape(-1, block.sides).max(axis=1)
                outcome.drop(hits, "overlap")
                overlap[name] = int(hits.sum())
        outcome.extra = record_keys(text, first, last), overlap

    def settle(self, block: Block, outcome: Outcome) -> None:
        keys, overlap = outcome.extra
        self._overlap.update(overlap)
        kept = np.flatnonzero(outcome.kept)
        outcome.drop(kept[self._seen.add(keys.take(kept))], "duplicate")

    def finish(self, report: Report) -> None:
        if self._held_out:
            report.details["overlap"] = {name: self._overlap[name] for name, _ in self._held_out}

    def settings(self) -> dict[str, Any]:
        return {**super().settings(), "against": [source.name for source in self.against]}

    def _cell_set(self, source: Source) -> KeySet:
        cells = KeySet()
        for block in source.blocks():
            keys, filled = cell_keys(block, self.near)
            cells.add(keys[filled])
        return cells
