"""The filters whose inputs, in the public API, may be paths or iterables."""

import os
from collections.abc import Iterator, Sequence
from itertools import tee
from typing import Literal

from mtkit.api.corpus import Data, as_paths, as_source
from mtkit.errors import UsageError
from mtkit.filters import dedup
from mtkit.filters.pairs import steps
from mtkit.filters.pairs.ranking import CorpusScorer
from mtkit.filters.pairs.windows import WindowScorer
from mtkit.streams import Block, Outcome, Source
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
    """Keep the pairs that score at `threshold` or above.

    `model` is from `mtkit pair-train`, a translation model, or sentence embeddings. The other arguments are the
    options of `mtkit pair-filter`: `source` is `--from`, `target` is `--to`, and `with_models` is `--with`.
    """

    def __init__(
        self,
        model: FilePath,
        threshold: float | None = None,
        *,
        source: str | None = None,
        target: str | None = None,
        reverse: FilePath | None = None,
        with_models: Sequence[FilePath] | FilePath = (),
        doubt: tuple[float, float] | None = None,
        device: str = "auto",
    ) -> None:
        from mtkit.inference.options import RuntimeOptions
        from mtkit.recipes.pair_scoring import open_scorer

        scorer = open_scorer(
            os.fspath(model),
            source=source,
            target=target,
            reverse=None if reverse is None else os.fspath(reverse),
            with_models=as_paths(with_models, "with_models"),
            doubt=doubt,
            runtime=RuntimeOptions(device),
        )
        self._window_scorer = scorer if isinstance(scorer, WindowScorer) else None
        if isinstance(scorer, WindowScorer):
            scorer = scorer.score_all([], None)  # `settled` puts the scores of each block in its place
        elif isinstance(scorer, CorpusScorer):
            raise UsageError(f"{model} scores a whole corpus at once, so it cannot be piped; use `mtkit pair-filter`")
        super().__init__(scorer, threshold)

    def work(self, block: Block, outcome: Outcome) -> None:
        if not self._window_scorer:
            super().work(block, outcome)

    def settled(self, worked: Iterator[tuple[Block, Outcome]]) -> Iterator[tuple[Block, Outcome]]:
        """A neural model runs here, in the main process, because a window of pairs may span several blocks."""
        if not self._window_scorer:
            yield from worked
            return
        worked, ahead = tee(worked)
        scored = self._window_scorer.score_blocks(block.with_blanks(block.invalid) for block, _ in ahead)
        for (original, outcome), (block, scores) in zip(worked, scored, strict=True):
            self.scorer = scores
            super().work(block, outcome)
            yield original, outcome
