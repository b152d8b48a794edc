"""Sample the pool, score it, and write the best records in their own order."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Literal

import numpy as np

from mtkit.errors import DataError, UsageError
from mtkit.filters.domain.scorer import DomainScorer, coverage
from mtkit.filters.measure import Measures
from mtkit.filters.sample import sample
from mtkit.streams import Block, Filter, Outcome, Report, Source, Step, Transform, Workers, ordered_map, run
from mtkit.streams.block import raise_mmap_threshold
from mtkit.streams.files import FilePath, check_outputs
from mtkit.streams.replay import replayable

Side = Literal["src", "tgt", "both"]
# The numbers of lines that the language models are trained on.
MAX_DOMAIN_LINES = 200_000
POOL_SAMPLE_LINES = 100_000
MIN_COVERAGE = 0.4  # even very different domains of one language share more of their words
_RANKED = np.dtype([("score", np.float32), ("line", np.int64)])


def select(
    domain: Source,
    pool: Source,
    output: Sequence[FilePath] = (),
    *,
    top: int | None,
    side: Side | None = None,
    seed: int = 1,
    rejects: FilePath | None = None,
    workers: Workers = None,
    progress: Callable[[float], None] = lambda fraction: None,
) -> Report:
    """Write the `top` records most like `domain`; or, with None, every record with its score appended."""
    check_outputs([*(output or ["-"]), rejects], [*domain.files, *pool.files])
    in_domain = _sampled(domain.blocks(), MAX_DOMAIN_LINES, seed)
    if not Measures(in_domain).letters.any():
        raise DataError(f"{domain.name} has no words; it should hold sentences of the domain")
    raise_mmap_threshold()
    with replayable(pool) as replay:

        def blocks_with_progress(before: float, fraction: float) -> Iterator[Block]:
            for block in replay.unchecked_blocks():
                yield block.with_blanks(block.invalid)
                progress(before + fraction * replay.done)

        general = _sampled(blocks_with_progress(0, 0.15), max(POOL_SAMPLE_LINES, 2 * len(in_domain)), seed)
        shared = coverage(in_domain, general)
        sides = _sides(shared, side, domain.name) if general.data else {}
        scorer = DomainScorer(in_domain, general, sides, seed) if general.data else None
        step: Step = _AppendScores(scorer)
        if top is not None:
            step = _KeepLines(
                _best_lines(scorer, blocks_with_progress(0.15, 0.75), top, workers) if scorer else np.empty(0, np.int64)
            )
        start = 0.15 if top is None else 0.9
        report = run(
            step,
            replay,
            list(output),
            rejects=rejects,
            workers=workers if top is None else 1,
            progress=lambda _: progress(start + (1 - start) * replay.done),
        )
    report.settings |= {"domain": list(domain.files), "top": top, "seed": seed, "sides": [n + 1 for n in sides]}
    if len(sides) < general.sides and sides and not side:
        report.notes.append(f"compared {domain.name} with column {min(sides) + 1}, which has more of its words")
    lowest_coverage = min((shared[domain_side, pool_side] for pool_side, domain_side in sides.items()), default=1)
    if lowest_coverage < MIN_COVERAGE:
        report.notes.append(
            f"the pool has only {lowest_coverage:.0%} of the words of {domain.name}; are they in one language?"
        )
    return report


@dataclass
class _AppendScores(Transform):
    added_columns = 1

    scorer: DomainScorer | None = field(repr=False)

    def apply(self, block: Block) -> bytes:
        assert self.scorer
        if len(uneven := np.flatnonzero(block.widths != block.columns)):  # the score would land in another column
            raise DataError(f"{block.location(uneven[0])}: not {block.columns} columns; drop it with `mtkit clean`")
        # In one-column text a tab is white space, but the score's tab makes it a column.
        data = block.data.replace(b"\t", b" ") if block.columns == 1 else block.data
        scored = zip(data.split(b"\n")[:-1], self.scorer(block).tolist(), strict=True)
        return b"".join([b"%b\t%.4f\n" % pair for pair in scored])


@dataclass
class _KeepLines(Filter):
    chosen: np.ndarray = field(repr=False)  # line numbers, in order

    def work(self, block: Block, outcome: Outcome) -> None:
        first, last = np.searchsorted(self.chosen, [block.first_line, block.first_line + len(block)])
        others = np.ones(len(block), bool)
        others[self.chosen[first:last] - block.first_line] = False
        outcome.drop(others, "not-selected")


def _sampled(blocks: Iterator[Block], count: int, seed: int) -> Block:
    first = next(blocks, None)
    return Block(b"".join(sample(chain([first], blocks), count, seed)), first.columns) if first else Block(b"")


def _sides(shared: np.ndarray, requested: Side | None, name: str) -> dict[int, int]:
    """Map each pool column to score to a domain column. `shared` is the result of `coverage`."""
    if shared.shape == (2, 2):
        if (shared.diagonal() < shared[::-1].diagonal()[::-1] - 0.1).all():
            raise DataError(f"{name} has its languages in the other order than the pool; swap its columns")
        return {"src": {0: 0}, "tgt": {1: 1}}.get(requested or "both", {0: 0, 1: 1})
    if requested == "both":
        raise UsageError("--side both needs pairs in the domain and in the pool; drop --side")
    if shared.size == 1:
        chosen = 0
    elif requested:
        chosen = 1 if requested == "tgt" else 0
    else:
        chosen = int(shared.argmax())
    return {chosen: 0} if len(shared) == 1 else {0: chosen}


def _best_lines(scorer: DomainScorer, blocks: Iterator[Block], top: int, workers: Workers) -> np.ndarray:
    """The line numbers of the lowest scores, in order; a tie goes to the earlier line."""
    candidates = [np.empty(0, _RANKED)]
    count = 0
    worst = np.inf

    def pruned() -> np.ndarray:
        ranked = np.concatenate(candidates)
        return ranked[np.argsort(ranked["score"], kind="stable")[:top]]

    for block, scores in ordered_map(scorer, blocks, workers):
        good = np.flatnonzero(scores < worst)
        candidates.append(np.rec.fromarrays([scores[good], block.first_line + good], _RANKED))
        count += len(good)
        if count > 2 * top:
            candidates = [pruned()]
            count = top
            worst = candidates[0]["score"][-1]
    return np.sort(pruned()["line"])
