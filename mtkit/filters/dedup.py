"""Remove duplicates, and overlap with test sets."""

import pickle
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from mtkit.errors import DataError
from mtkit.filters.key_set import KeySet
from mtkit.filters.keys import duplicate_keys, letters_only
from mtkit.filters.overlap import HeldOut, cell_keys
from mtkit.filters.repeats import DiskDuplicateFinder
from mtkit.filters.shape import require_pairs
from mtkit.streams import Block, Filter, Outcome, Report, Source, Step
from mtkit.streams.files import FilePath
from mtkit.streams.reference import Reference
from mtkit.streams.spill import Spill

if TYPE_CHECKING:
    from mtkit.streams.shared.job import SharedJob
    from mtkit.streams.shared.parts import Part

DEFAULT_MEMORY_MB = 1000  # MB
_BYTES_PER_KEY = 24  # peak memory, during a merge

ProcessedBlocks = Iterator[tuple[Block, Outcome]]


@dataclass
class Dedup(Filter):
    key: Literal["pair", "src", "tgt"] = "pair"
    near: bool = False  # ignore case, digits, punctuation and accents
    against: Sequence[Source] = field(default=(), repr=False)
    memory: float = field(default=DEFAULT_MEMORY_MB, repr=False)  # MB for keys; it never changes the output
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
        self._drop_overlap(block, outcome)
        outcome.extra = duplicate_keys(text, first, last), outcome.extra

    def _drop_overlap(self, block: Block, outcome: Outcome) -> None:
        overlap: Counter[str] = Counter()
        if self._held_out:
            cells = cell_keys(block, self.near)
            for name, held_out in self._held_out:
                hits = held_out.overlaps(block, cells)
                outcome.drop(hits, "overlap")
                overlap[name] = int(hits.sum())
        outcome.extra = overlap or None

    def add_to_totals(self, extra: Counter[str] | None) -> None:
        self._overlap.update(extra)

    def prepare_parts(self, job: "SharedJob") -> "Callable[[Part], Step]":
        """On a cluster with shared files, the workers compare the keys, and `settle` is not used."""
        from mtkit.filters.shared_dedup import find_duplicates

        return find_duplicates(job, self, self._drop_overlap, self.memory * 2**20)

    def settle(self, block: Block, outcome: Outcome) -> None:
        kept, keys = self._candidates(outcome)
        outcome.drop(kept[self._seen.add(keys)], "duplicate")

    def settled(self, worked: ProcessedBlocks) -> ProcessedBlocks:
        for block, outcome in worked:
            self.settle(block, outcome)
            yield block, outcome
            if _BYTES_PER_KEY * len(self._seen) > self.memory * 2**20:
                yield from self._deduplicate_on_disk(worked)

    def _candidates(self, outcome: Outcome) -> tuple[np.ndarray, np.ndarray]:
        """The records that have not been dropped yet, and their keys."""
        (keys, overlap), outcome.extra = outcome.extra, None
        self.add_to_totals(overlap)
        kept = np.flatnonzero(outcome.kept)
        return kept, keys.take(kept)

    def _deduplicate_on_disk(self, worked: ProcessedBlocks) -> ProcessedBlocks:
        """Spill the remaining blocks to disk until all keys are compared. A file that can be reread is not copied."""
        with closing(Spill(self.temp_dir)) as entries, closing(Spill(self.temp_dir)) as spilled_blocks:
            finder = DiskDuplicateFinder(entries, self.memory * 2**20)
            finder.add_seen_keys(self._seen)
            for block, outcome in worked:
                kept, keys = self._candidates(outcome)
                finder.add(keys["high"], keys["low"], block.first_line + kept)
                outcome.bounds = None
                spilled_blocks.write(0, pickle.dumps((Reference.of(block), outcome)))
            finder.find_duplicates()
            for stored, outcome in map(pickle.loads, spilled_blocks.read(0)):
                reread = stored.read() if isinstance(stored, Reference) else stored
                if reread is None:
                    raise DataError(f"{stored.shell.location(0)}: the file changed while it was being read; run again")
                kept = np.flatnonzero(outcome.kept)
                outcome.drop(kept[finder.is_duplicate(reread.first_line + kept)], "duplicate")
                yield reread, outcome

    def finish(self, report: Report) -> None:
        if self._held_out:
            report.details["overlap"] = {name: self._overlap[name] for name, _ in self._held_out}

    def settings(self) -> dict[str, Any]:
        return {**super().settings(), "against": [source.name for source in self.against]}
