"""Keep first copies, and remove overlap with test sets."""

import pickle
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from mtkit.errors import DataError
from mtkit.filters.key_set import KeySet
from mtkit.filters.keys import duplicate_keys, letters_only
from mtkit.filters.overlap import HeldOut, cell_keys
from mtkit.filters.repeats import Repeats
from mtkit.filters.shape import require_pairs
from mtkit.streams import Block, Filter, Outcome, Report, Source
from mtkit.streams.files import FilePath
from mtkit.streams.reference import Reference
from mtkit.streams.spill import Spill

MEMORY = 1000  # MB
_PER_KEY = 24  # bytes, at the peak of a merge

Worked = Iterator[tuple[Block, Outcome]]


@dataclass
class Dedup(Filter):
    key: Literal["pair", "src", "tgt"] = "pair"
    near: bool = False  # ignore case, digits, punctuation and accents
    against: Sequence[Source] = field(default=(), repr=False)
    memory: float = field(default=MEMORY, repr=False)  # MB for keys; it never changes the output
    temp_dir: FilePath | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        self._held_out = [(source.name, HeldOut(source.blocks(), self.near)) for source in self.against]
        self._overlap: Counter[str] = Counter()

    def __getstate__(self) -> dict[str, Any]:
        """Workers need the keys of the other sets, not their sources."""
        return {**vars(self), "against": ()}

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
            cells = cell_keys(block, self.near)
            for name, held_out in self._held_out:
                hits = held_out.overlaps(block, cells)
                outcome.drop(hits, "overlap")
                overlap[name] = int(hits.sum())
        outcome.extra = duplicate_keys(text, first, last), overlap

    def settle(self, block: Block, outcome: Outcome) -> None:
        kept, keys = self._candidates(outcome)
        outcome.drop(kept[self._seen.add(keys)], "duplicate")

    def settled(self, worked: Worked) -> Worked:
        for block, outcome in worked:
            self.settle(block, outcome)
            yield block, outcome
            if _PER_KEY * len(self._seen) > self.memory * 2**20:
                yield from self._through_disk(worked)

    def _candidates(self, outcome: Outcome) -> tuple[np.ndarray, np.ndarray]:
        """The records that have not been dropped yet, and their keys."""
        (keys, overlap), outcome.extra = outcome.extra, None
        self._overlap.update(overlap)
        kept = np.flatnonzero(outcome.kept)
        return kept, keys.take(kept)

    def _through_disk(self, worked: Worked) -> Worked:
        """Hold all further blocks back until their keys have met. Text that can be read again is not copied."""
        with closing(Spill(self.temp_dir)) as entries, closing(Spill(self.temp_dir)) as held:
            repeats = Repeats(entries, self.memory * 2**20)
            repeats.inherit(self._seen)
            for block, outcome in worked:
                kept, keys = self._candidates(outcome)
                repeats.add(keys["high"], keys["low"], block.first_line + kept)
                outcome.bounds = None
                held.write(0, pickle.dumps((Reference.of(block), outcome)))
            repeats.decide()
            for stored, outcome in map(pickle.loads, held.read(0)):
                again = stored.read() if isinstance(stored, Reference) else stored
                if again is None:
                    raise DataError(f"{stored.shell.place(0)}: the file changed while it was being read; run again")
                kept = np.flatnonzero(outcome.kept)
                outcome.drop(kept[repeats.among(again.first_line + kept)], "duplicate")
                yield again, outcome

    def finish(self, report: Report) -> None:
        if self._held_out:
            report.details["overlap"] = {name: self._overlap[name] for name, _ in self._held_out}

    def settings(self) -> dict[str, Any]:
        return {**super().settings(), "against": [source.name for source in self.against]}
