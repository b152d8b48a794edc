"""A corpus's usable pairs as a file, which is written in one pass and which workers can read in parts."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mtkit.errors import DataError
from mtkit.filters.sample import lowest_ranked, ranks
from mtkit.filters.shape import drop_missing_targets, require_pairs
from mtkit.recipes.training.overlap import WithoutHeldOut
from mtkit.recipes.training.request import Part
from mtkit.recipes.training.target_style import TargetStyle
from mtkit.streams import Block, Filter, Outcome, Report, Sink, Source
from mtkit.streams.block import Range
from mtkit.streams.chunks import read_range
from mtkit.streams.runner import kept_records, outcomes
from mtkit.text.preprocessor import TAGS, Direction, untagged

BLOCK_BYTES = 1 << 20  # as lists of subwords, a block takes about 30 times its size

# In UTF-8, a character that is white space starts and ends with one of these bytes.
_MAY_BE_SPACE = np.array([byte <= ord(" ") or byte > 127 for byte in range(256)])


@dataclass(frozen=True)
class CorpusCopy:
    """One corpus's usable pairs."""

    file: Path
    columns: int  # 3 with document ids
    weight: float
    part: Part
    direction: Direction
    both_directions: bool  # it is also used in reverse
    sha256: str = ""  # of the file, once it is written

    @property
    def source(self) -> Source:
        return Source(self.file, columns=self.columns, encoding="utf-8", block_bytes=BLOCK_BYTES)

    @property
    def size(self) -> int:
        return self.file.stat().st_size

    def ranges(self, size: int, share: float = 1.0) -> Iterator[Range]:
        """Runs of whole lines, each of about `size` bytes. They are evenly spaced, and cover `share` of the file."""
        total = self.size
        with self.file.open("rb") as file:

            def line_start(offset: int) -> int:
                file.seek(offset - 1)
                return offset - 1 + len(file.readline())

            for offset in range(0, total, round(size / share)):
                start = line_start(offset) if offset else 0
                end = line_start(min(offset + size, total))
                if start < end:
                    yield Range(str(self.file), start, end - start)

    def read(self, byte_range: Range) -> Block:
        return Block(read_range(byte_range), self.columns)


class Written(NamedTuple):
    counts: Report
    sha256: str
    sample: list[bytes]  # in order of rank, so its first lines are a uniform sample too


def write(
    step: Filter,
    source: Source,
    file: Path,
    workers: int | None,
    progress: Callable[[Report], None],
    sample_size: int = 0,
) -> Written:
    """Filter the source into the file, and hash it on the way. A sample needs the ranks that `UsablePairs` gives."""
    counts, digest = Report(), hashlib.sha256()

    def ranked_blocks() -> Iterator[tuple[Block, np.ndarray]]:
        for block, outcome in results:
            records = kept_records(block, outcome)
            sink.write(records)
            digest.update(records)
            progress(counts)
            if sample_size:
                yield Block(records), outcome.extra

    with Sink(file) as sink, closing(outcomes(step, source, counts, workers)) as results:
        sample = lowest_ranked(ranked_blocks(), sample_size)
    return Written(counts, digest.hexdigest(), sample)


@dataclass
class UsablePairs(Filter):
    """Keeps the two sides of each record that has them, reversed and tagged as its corpus asks."""

    part: Part
    columns: int
    needs_ids: bool  # else a pair without a document id is trained on without context
    without_held_out: WithoutHeldOut
    seed: int  # of the ranks, by which the kept pairs are sampled
    target_style: TargetStyle

    def start(self, columns: int) -> None:
        require_pairs(columns, f"training on {self.part.source.name}")
        if self.needs_ids and columns < self.columns:
            raise DataError(f"--history needs a document id in column 3, and {self.part.source.name} has two columns")

    def work(self, block: Block, outcome: Outcome) -> None:
        drop_missing_targets(block, outcome)
        outcome.drop(block.widths > block.columns, "extra-column")  # a stray tab would shift the sides
        pairs = _stripped(untagged(block) if self.part.reverse else block)  # a tag must not become target text
        starts, ends = pairs.cell_spans
        outcome.drop(np.flatnonzero(starts == ends) // 2, "empty")
        if self.part.reverse or self.part.tag or (pairs.widths[outcome.kept] != self.columns).any():
            pairs = self._rewritten(pairs)
        self.without_held_out.work(pairs, outcome)
        pairs = self.target_style.apply(pairs, outcome)
        if pairs is not block:  # most blocks need not be sent back
            outcome.data = pairs.data
        outcome.extra = ranks(pairs, self.seed)[outcome.kept]

    def _rewritten(self, block: Block) -> Block:
        sources, targets = block.cells(0), block.cells(1)
        if self.part.reverse:
            sources, targets = targets, sources
        if self.part.tag:
            prefix, known = f"{self.part.tag} ".encode(), tuple(f"{tag} ".encode() for tag in TAGS)
            sources = [source if source.startswith(known) else prefix + source for source in sources]
        columns = [sources, targets]
        if self.columns == 3:
            columns.append(["".join(record[2:3]).encode() for record in block.records()])
        return Block(b"\n".join(map(b"\t".join, zip(*columns, strict=True))) + b"\n", self.columns)


def _stripped(block: Block) -> Block:
    """The block without white space around its sources and targets."""
    starts, ends = block.cell_spans
    cells = np.flatnonzero(_MAY_BE_SPACE[block.array[starts]] | _MAY_BE_SPACE[block.array[ends - 1]])
    changed = {}
    for cell, text in zip(cells.tolist(), block.slices(starts[cells], ends[cells]), strict=True):
        stripped = text.decode().strip().encode()
        if stripped != text:
            changed[cell] = stripped
    return block.with_cells(changed)
