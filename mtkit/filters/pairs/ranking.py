"""Filtering that must read the whole input first: ranking, and scorers that score a corpus at once."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import IO, Protocol, runtime_checkable

import numpy as np

from mtkit.errors import UsageError
from mtkit.filters.measure import Measures
from mtkit.filters.pairs.steps import (
    SCALE,
    PairFilter,
    PairScores,
    PrecomputedScores,
    Scorer,
    integer_scores,
    lines_of,
    report_rescoring,
)
from mtkit.filters.shape import require_pairs
from mtkit.properties import cached_property
from mtkit.streams import Block, Report, Source, Step, Workers, ordered_map
from mtkit.streams.files import errors_named

WINDOW = 1024  # a corpus scorer may batch this many pairs, so shards must start at a multiple of it


@runtime_checkable
class CorpusScorer(Protocol):
    def score_all(self, blocks: Iterable[Block], workers: int | None) -> PrecomputedScores:
        """Score every record of the blocks."""


@dataclass(frozen=True)
class Selection:
    """Which pairs to write. By default, those that reach the scorer's own threshold."""

    threshold: float | None = None
    share: float | None = None  # of the records read
    words: int | None = None  # of target text
    scores: bool = False  # write all pairs, each with its score

    def __post_init__(self) -> None:
        options = [self.threshold is not None, self.share is not None, self.words is not None, self.scores]
        if options.count(True) > 1:
            raise UsageError("use only one of --threshold, --share, --words and --scores")
        for name, value in (("--threshold", self.threshold), ("--share", self.share)):
            if value is not None and not 0 <= value <= 1:
                raise UsageError(f"{name} is a number from 0 to 1, such as 0.5, not {value:g}")


@contextmanager
def prepare_filter(
    scorer: Scorer | CorpusScorer,
    source: Source,
    choice: Selection,
    workers: Workers = None,
    progress: Callable[[], None] = lambda: None,
) -> Iterator[tuple[Step, Source]]:
    """The step that applies `choice`, and the source to run it on."""
    ranked = choice.share is not None or choice.words is not None
    if ranked and source.shard:
        raise UsageError(
            "--shard cannot work with --share or --words, as they rank all the pairs; use --threshold or --scores"
        )
    with closing(_Spool(source, progress)) as spool:
        if isinstance(scorer, CorpusScorer):
            if not isinstance(workers, int | None):
                raise UsageError(
                    "--cluster works with a model from pair-train without --with; for this scorer, use --shard"
                )
            scorer = scorer.score_all(spool.pairs(), workers)._replace(first_line=spool.first_line)
            source = spool
        if ranked:
            yield _rank(scorer, spool, choice, workers), spool
        elif choice.scores:
            yield PairScores(scorer), source
        else:
            yield PairFilter(scorer, choice.threshold), source


@dataclass
class _KeepBest(PairFilter):
    share: float | None = None
    words: int | None = None
    chosen: np.ndarray = field(kw_only=True, repr=False)

    def _is_low(self, block: Block, scores: np.ndarray) -> np.ndarray:
        return ~self.chosen[lines_of(block)]

    def finish(self, report: Report) -> None:
        report_rescoring(self.scorer, report)
        if report.written:
            report.notes.append(f"the lowest score kept is {self.threshold:.4f}")


def _rank(scorer: Scorer, spool: "_Spool", choice: Selection, workers: Workers) -> _KeepBest:
    """Rank all pairs. A tie goes to the earlier pair."""
    parts = (part for _, part in ordered_map(partial(_scores_and_lengths, scorer), spool.pairs(), workers))
    scores, sizes = np.concatenate([np.zeros((2, 0), np.int32), *parts], axis=1)
    order = np.argsort(-scores.astype(np.int16), kind="stable")[: np.count_nonzero(scores >= 0)]
    if choice.share is None:
        order = order[np.cumsum(sizes[order]) <= choice.words]
    else:
        order = order[: round(choice.share * len(scores))]
    chosen = np.zeros(len(scores), bool)
    chosen[order] = True
    lowest = int(scores[order].min(initial=SCALE)) / SCALE
    precomputed = PrecomputedScores(scorer.name, scores / SCALE, lowest, {})
    if isinstance(scorer, PrecomputedScores):
        precomputed = precomputed._replace(rules=scorer.rules, rescored=scorer.rescored)
    return _KeepBest(precomputed, None, choice.share, choice.words, chosen=chosen)


def _scores_and_lengths(scorer: Scorer, block: Block) -> np.ndarray:
    return np.stack((integer_scores(scorer, block), Measures(block).words[1::2])).astype(np.int32)


class _Spool(Source):
    """A source that is copied to a temporary file on the first pass, so that even a pipe can be read again."""

    def __init__(self, source: Source, progress: Callable[[], None]) -> None:
        super().__init__(*source.files, encoding=source.encoding)
        self._source = source
        self._progress = progress
        self._files = ExitStack()
        self.shard = source.shard
        self._stored: list[tuple[Block, int]] | None = None  # each block without its data, and the data's size

    @cached_property
    def _file(self) -> IO[bytes]:
        return self._files.enter_context(tempfile.TemporaryFile())

    def close(self) -> None:
        with suppress(OSError):  # a full disk has been reported already
            self._files.close()

    @property
    def first_line(self) -> int:
        return self._stored[0][0].first_line if self._stored else 1

    @property
    def size(self) -> int | None:
        return sum(size for _, size in self._stored or ())

    @property
    def position(self) -> int:
        return self._file.tell()

    def pairs(self) -> Iterator[Block]:
        """The blocks for a scorer, in which lines that are not UTF-8 are blank."""
        for block in self.unchecked_blocks():
            require_pairs(block.columns, "scoring")
            yield block.with_blanks(block.invalid)

    def unchecked_blocks(self) -> Iterator[Block]:
        if self._stored is not None:
            self._file.seek(0)
            yield from (replace(block, data=self._file.read(size)) for block, size in self._stored)
            return
        stored = []
        for block in self._source.unchecked_blocks():
            with errors_named(tempfile.gettempdir()):
                self._file.write(block.data)
                self._file.flush()
            stored.append((replace(block, data=b""), len(block.data)))
            self._progress()
            yield block
        self._stored = stored
