"""What needs the whole input before it can write: the best pairs, and scorers that take a corpus at once."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import IO, Protocol, runtime_checkable

import numpy as np

from mtkit.errors import UsageError
from mtkit.filters.measure import Measures
from mtkit.filters.pairs.steps import LEVELS, PairFilter, PairScores, Scored, Scorer, levels, lines_of
from mtkit.filters.shape import require_pairs
from mtkit.streams import Block, Report, Source, Step, Workers, ordered_map
from mtkit.streams.files import errors_named

WINDOW = 1024  # a corpus scorer may batch so many pairs together, so its shards begin after a multiple of this


@runtime_checkable
class CorpusScorer(Protocol):
    def score_all(self, blocks: Iterable[Block], workers: int | None) -> Scored:
        """Score every record of the blocks."""


@dataclass(frozen=True)
class Choice:
    """Which pairs to write. With nothing set, those from the scorer's own threshold up."""

    threshold: float | None = None
    share: float | None = None  # of the records read
    words: int | None = None  # of target text
    scores: bool = False  # all, each with its score

    def __post_init__(self) -> None:
        if sum(value is not None for value in (self.threshold, self.share, self.words)) + self.scores > 1:
            raise UsageError("give only one of --threshold, --share, --words and --scores")
        for name, value in (("--threshold", self.threshold), ("--share", self.share)):
            if value is not None and not 0 <= value <= 1:
                raise UsageError(f"{name} is a number from 0 to 1, such as 0.5, not {value:g}")


@contextmanager
def prepared(
    scorer: Scorer | CorpusScorer,
    source: Source,
    choice: Choice,
    workers: Workers = None,
    progress: Callable[[], None] = lambda: None,
) -> Iterator[tuple[Step, Source]]:
    """The step that makes the choice, and the source to run it on."""
    ranked = choice.share is not None or choice.words is not None
    if ranked and source.shard:
        raise UsageError(
            "--shard cannot work with --share or --words, as they rank all the pairs; give --threshold or --scores"
        )
    with closing(_Spool(source, progress)) as spool:
        if isinstance(scorer, CorpusScorer):
            if not isinstance(workers, int | None):
                raise UsageError("--cluster works with a model from pair-train; for this scorer, use --shard")
            scorer, source = scorer.score_all(spool.pairs(), workers)._replace(first_line=spool.first_line), spool
        if ranked:
            yield _best(scorer, spool, choice, workers), spool
        else:
            yield PairScores(scorer) if choice.scores else PairFilter(scorer, choice.threshold), source


@dataclass
class _Best(PairFilter):
    share: float | None = None
    words: int | None = None
    chosen: np.ndarray = field(kw_only=True, repr=False)

    def _low(self, block: Block, found: np.ndarray) -> np.ndarray:
        return ~self.chosen[lines_of(block)]

    def finish(self, report: Report) -> None:
        if report.written:
            report.notes.append(f"the lowest score kept is {self.threshold:.4f}")


def _best(scorer: Scorer, spool: "_Spool", choice: Choice, workers: Workers) -> _Best:
    """Of equal scores, the earlier pair is the better."""
    parts = (part for _, part in ordered_map(partial(_measured, scorer), spool.pairs(), workers))
    found, sizes = np.concatenate([np.zeros((2, 0), np.int32), *parts], axis=1)
    order = np.argsort(-found.astype(np.int16), kind="stable")[: np.count_nonzero(found >= 0)]
    if choice.share is None:
        order = order[np.cumsum(sizes[order]) <= choice.words]
    else:
        order = order[: round(choice.share * len(found))]
    chosen = np.zeros(len(found), bool)
    chosen[order] = True
    lowest = int(found[order].min(initial=LEVELS)) / LEVELS
    known = Scored(scorer.name, found / LEVELS, lowest, scorer.rules if isinstance(scorer, Scored) else {})
    return _Best(known, None, choice.share, choice.words, chosen=chosen)


def _measured(scorer: Scorer, block: Block) -> np.ndarray:
    return np.stack((levels(scorer, block), Measures(block).words[1::2])).astype(np.int32)


class _Spool(Source):
    """A source, even a pipe, that is copied to a nameless file as it is first read, and read from there after."""

    def __init__(self, source: Source, progress: Callable[[], None]) -> None:
        super().__init__(*source.files, encoding=source.encoding)
        self._source, self._progress, self._files = source, progress, ExitStack()
        self.shard = source.shard
        self._stored: list[tuple[Block, int]] | None = None  # blocks without their data, and its size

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
        """The blocks as a scorer takes them: lines that are not UTF-8 are blank."""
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
