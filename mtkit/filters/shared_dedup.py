"""Find duplicates on a cluster with shared files.

Workers partition the keys of their parts into buckets, and then each searches a range of the buckets.
"""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np

from mtkit.filters.repeats import DiskDuplicateFinder, duplicate_lines
from mtkit.streams import Block, Filter, Outcome, Step
from mtkit.streams.processing import process_block
from mtkit.streams.shared.exchange import SavedSpills, SharedSpill, bucket_groups
from mtkit.streams.shared.job import SharedJob
from mtkit.streams.shared.parts import Part

Work = Callable[[Block, Outcome], None]


def find_duplicates(job: SharedJob, hashing: Step, other_work: Work, memory_bytes: float) -> Callable[[Part], Step]:
    """Return a function that gives each part's filter, which does `other_work` and then drops the duplicates.

    `hashing` leaves the keys of a block's records in `outcome.extra[0]`.
    """
    keys = list(job.map(partial(_partition_keys, job.folder, hashing, memory_bytes), job.parts))
    search = partial(_search_buckets, job.folder, keys, [part.stop for part in job.parts])
    duplicates = list(job.map(search, bucket_groups(len(job.parts))))
    return partial(_DropDuplicates, other_work, duplicates)


def _partition_keys(folder: Path, hashing: Step, memory_bytes: float, part: Part) -> str:
    with closing(SharedSpill(folder)) as spill:
        finder = DiskDuplicateFinder(spill, memory_bytes)
        for block in part.unchecked_blocks():
            outcome, _ = process_block(hashing, block)
            kept = np.flatnonzero(outcome.kept)
            keys = outcome.extra[0].take(kept)
            finder.add(keys["high"], keys["low"], block.first_line + kept)
        finder.flush()
        return spill.save()


def _search_buckets(folder: Path, keys: list[str], last_lines: list[int], buckets: range) -> str:
    """Save the line numbers of the duplicates, with a bucket for each part."""
    entries = SavedSpills(keys)
    with closing(SharedSpill(folder)) as spill:
        for bucket in buckets:
            lines = np.concatenate(list(duplicate_lines(entries.read(bucket))))  # in ascending order
            for part, own in enumerate(np.split(lines, np.searchsorted(lines, last_lines[:-1], side="right"))):
                if len(own):
                    spill.write(part, own.tobytes())
        return spill.save()


class _DropDuplicates(Filter):
    def __init__(self, other_work: Work, duplicates: list[str], part: Part) -> None:
        self._other_work = other_work
        self._first_line = part.start + 1
        self._is_duplicate = np.zeros(part.stop - part.start, bool)
        for lines in SavedSpills(duplicates).read(part.number):
            self._is_duplicate[np.frombuffer(lines, "<i8") - self._first_line] = True

    def work(self, block: Block, outcome: Outcome) -> None:
        self._other_work(block, outcome)
        start = block.first_line - self._first_line
        outcome.drop(self._is_duplicate[start : start + len(block)], "duplicate")
