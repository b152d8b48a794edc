"""Score pairs by quality estimation, with a reference-free COMET model."""

from collections.abc import Iterable
from itertools import islice

import numpy as np

from mtkit import host
from mtkit.errors import UsageError
from mtkit.external.comet.model import CometModel
from mtkit.filters.pairs.copies import is_copy
from mtkit.filters.pairs.ranking import WINDOW
from mtkit.filters.pairs.steps import PrecomputedScores
from mtkit.streams import Block

THRESHOLD = 0.5
_MAX_CLIPPED_SHARE = 0.05


class CometScorer:
    """`name` is a hub name, a checkpoint or its folder. Column 1 is the source, and column 2 the translation."""

    def __init__(self, name: str) -> None:
        self.model = CometModel(name)
        self.model.check_installed()

    def score_all(self, blocks: Iterable[Block], workers: int | None) -> PrecomputedScores:
        """These models often rate an untranslated copy highly, so it scores 0."""
        self.model.threads = workers
        pairs = (pair for block in blocks for pair in zip(block.texts(0), block.texts(1), is_copy(block), strict=True))
        parts = [np.zeros(0, np.float32)]
        copies = [np.zeros(0, bool)]
        with self.model as model:
            if model.info.needs_reference:
                raise UsageError(f"{model.name} needs a reference translation; choose a reference-free COMET model")
            while window := list(islice(pairs, WINDOW)):
                sources, targets, copied = zip(*window, strict=True)
                copies.append(np.array(copied))
                parts.append(np.where(copied, 0, model.score(sources, [targets]).scores[0, 0]).astype(np.float32))
        scores = np.concatenate(parts)
        clipped = np.count_nonzero((scores < 0) | (scores > 1))
        if clipped > _MAX_CLIPPED_SHARE * len(scores):
            host.get_logger(__name__).warning(
                f"warning: {model.name} scored {clipped:,} pairs below 0 or above 1, which count as 0 and 1; "
                "choose a model whose scores are from 0 to 1"
            )
        return PrecomputedScores(model.name, scores.clip(0, 1), THRESHOLD, {"copy": np.concatenate(copies)})
