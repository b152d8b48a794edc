"""The filter that keeps dev and test sentences out of the training pairs."""

from collections.abc import Mapping, Sequence

import numpy as np

from mtkit.filters.key_set import KeySet
from mtkit.filters.keys import record_keys
from mtkit.filters.overlap import HeldOut, cell_keys, comparable, inner_sentence_keys
from mtkit.streams import Block, Filter, Outcome, Report, Source
from mtkit.text.preprocessor import untagged

Sets = Mapping[str, Sequence[tuple[str, str]]]  # held-out pairs, by the reason under which their matches are counted


class WithoutHeldOut(Filter):
    """Drops each pair that shares a side with a held-out pair, or that has such a side as one of several sentences."""

    def __init__(self, sets: Sets) -> None:
        self._sets: dict[str, HeldOut] = {}
        # Parts of two lines are not compared, as they are often boilerplate, such as a speaker's title.
        self._whole_sides: dict[str, KeySet] = {}
        for reason, pairs in sets.items():
            if pairs:
                blocks = [untagged(block) for block in Source.of(pairs).blocks()]
                self._sets[reason] = HeldOut(blocks)
                self._whole_sides[reason] = KeySet()
                self._whole_sides[reason].add(np.concatenate([cell_keys(block) for block in blocks]))

    def work(self, block: Block, outcome: Outcome) -> None:
        if not self._sets:
            return
        block = untagged(block)
        keys = cell_keys(block)
        sentences, records = inner_sentence_keys(block)
        for reason, held_out in self._sets.items():
            outcome.drop(held_out.overlaps(block, keys), reason)
            outcome.drop(records[self._whole_sides[reason].contains(sentences)], reason)


class WithoutWholePairs(WithoutHeldOut):
    """The rule of jobs that mtkit 0.1.0 began: both sides must match. The overlap that it leaves is reported."""

    def __init__(self, sets: Sets, both_ways: bool) -> None:
        super().__init__(sets)
        self._pairs = {}
        for reason in self._sets:
            pairs = [*sets[reason], *(pair[::-1] for pair in sets[reason] if both_ways)]
            self._pairs[reason] = np.concatenate([_pair_keys(block) for block in Source.of(pairs).blocks()])

    def start(self, columns: int) -> None:
        self._leaks = 0

    def work(self, block: Block, outcome: Outcome) -> None:
        keys = _pair_keys(block)
        for reason, known in self._pairs.items():
            outcome.drop(np.isin(keys, known), reason)
        by_side = Outcome(len(block))
        super().work(block, by_side)
        outcome.extra = int((outcome.kept & ~by_side.kept).sum())

    def settle(self, block: Block, outcome: Outcome) -> None:
        self._leaks += outcome.extra

    def finish(self, report: Report) -> None:
        if self._leaks:
            report.warnings.append(
                f"mtkit 0.1.0 began this job, and trained on {self._leaks:,} pairs that share a side with a dev or "
                "test pair, so its scores are too high; train into a new folder to leave them out"
            )


def _pair_keys(block: Block) -> np.ndarray:
    return record_keys(comparable(untagged(block)), 0, 1)["high"]
