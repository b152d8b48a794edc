"""Drop pairs by their length ratio."""

from dataclasses import dataclass

import numpy as np

from mtkit.filters.measure import Measures
from mtkit.filters.shape import drop_missing_targets, require_pairs
from mtkit.streams import Block, Filter, Outcome

SMOOTHING = 30  # letters added to both lengths, so that short pairs are treated leniently


@dataclass
class RatioFilter(Filter):
    tolerance: float = 1.55
    max_ratio: float | None = None  # of words, as in Moses's clean-corpus-n; replaces `tolerance`

    def start(self, columns: int) -> None:
        require_pairs(columns, "a length ratio")

    def work(self, block: Block, outcome: Outcome) -> None:
        drop_missing_targets(block, outcome)
        if self.max_ratio is None:
            lengths = Measures(block).length
            smoothing = SMOOTHING
            limit = self.tolerance
        else:
            lengths = _moses_words(block)
            smoothing = 0
            limit = self.max_ratio
        shorter, longer = np.minimum(lengths[::2], lengths[1::2]), np.maximum(lengths[::2], lengths[1::2])
        outcome.drop(shorter == 0, "empty")
        outcome.drop((longer + smoothing) / np.maximum(shorter + smoothing, 1) > limit, "ratio")


def _moses_words(block: Block) -> np.ndarray:
    """Moses deletes its factor separator before it counts."""
    measures = Measures(block)
    if b"|" in block.data and len(cells := block.cells_at(block.find(b"|"))):
        texts = block.slices(measures.starts[cells], measures.ends[cells])
        measures.tokens[cells] = Measures(Block(b"\n".join([*texts, b""]).replace(b"|", b""))).tokens
    return measures.tokens
