"""The filters whose inputs, in the public API, may be paths or iterables."""

import os
from collections.abc import Sequence
from typing import Literal

from mtkit.api.corpus import Data, as_source
from mtkit.errors import UsageError
from mtkit.filters import dedup
from mtkit.filters.pairs import steps
from mtkit.filters.pairs.loading import load_scorer
from mtkit.filters.pairs.ranking import CorpusScorer
from mtkit.streams import Source
from mtkit.streams.files import FilePath


class Dedup(dedup.Dedup):
    """Keep the first copy of each record, and drop those with a side that is in one of the sets in `against`."""

    def __init__(
        self,
        key: Literal["pair", "src", "tgt"] = "pair",
        near: bool = False,
        against: Sequence[Data] | FilePath | Source = (),
        memory: float = dedup.DEFAULT_MEMORY_MB,
        temp_dir: FilePath | None = None,
    ) -> None:
        if key not in ("pair", "src", "tgt"):
            raise UsageError(f"--key must be pair, src or tgt, not {key!r}")
        sets = [against] if isinstance(against, str | os.PathLike | Source) else against
        super().__init__(key, near, [as_source(data, "against") for data in sets], memory, temp_dir)


class PairFilter(steps.PairFilter):
    """Keep the pairs that a model from `mtkit pair-train` scores at `threshold` or above."""

    def __init__(self, model: FilePath, threshold: float | None = None) -> None:
        scorer = load_scorer(os.fspath(model))
        if isinstance(scorer, CorpusScorer):
            raise UsageError(f"{model} scores a whole corpus at once, so it cannot be piped; use `mtkit pair-filter`")
        super().__init__(scorer, threshold)
