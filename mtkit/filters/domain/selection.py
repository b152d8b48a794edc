"""Sample the pool, score it, and write the best records in their own order."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Literal

import numpy as np

from mtkit.errors import DataError, UsageError
from mtkit.filters.domain.scorer import Scorer, coverage
from mtkit.filters.measure import Measures
from mtkit.filters.sample import sample
from mtkit.streams import Block, Filter, Outcome, Report, Source, Step, Transform, Workers, ordered_map, run
from mtkit.streams.files import FilePath, check_outputs
from mtkit.streams.replay import replayable

Side = Literal["src", "tgt", "both"]
MOST_DOMAIN, POOL_SAMPLE = 200_000, 100_000  # lines that the models learn from
LEAST_COVERAGE = 0.4  # even unlike domains of one language share more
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
    progress: Callable[[float], None] = lambda share: None,
) -> Report:
    """Write the `top` records most like `domain`; or, with None, every record with its score appended."""
    check_outputs([*(output or ["-"]), rejects], [*domain.files, *pool.files])
    own = _sampled(domain.blocks(), MOST_DOMAIN, seed)
    if not Measures(own).letters.any():
        raise DataError(f"{domain.name} has no words; give some sentences of the domain")
    with replayable(pool) as again:

        def watched(before: float, share: float) -> Iterator[Block]:
            for block in again.unchecked_blocks():
                yield block.with_blanks(block.invalid)
                progress(before + share * again.done)

        general = _sampled(watched(0, 0.15), max(POOL_SAMPLE, 2 * len(own)), seed)
        shared = coverage(own, general)
        sides = _sides(shared, side, domain.name) if general.data else {}
        scorer = Scorer(own, general, sides, seed) if general.data else None
        step: Step = _Scores(scorer)
        if top is not None:
            step = _Lines(_best(scorer, watched(0.15, 0.75), top, workers) if scorer else np.empty(0, np.int64))
        start = 0.15 if top is None else 0.9
        report = run(
            step,
            again,
            list(output),
            rejects=rejects,
            workers=workers if top is None else 1,
            progress=lambda _: progress(start + (1 - start) * again.done),
        )
    report.settings |= {"domain": list(domain.files), "top": top, "seed": seed, "sides": [n + 1 for n in sides]}
    if len(sides) < general.sides and sides and not side:
        report.notes.append(f"compared {domain.name} with column {min(sides) + 1}, which has more of its words")
    if (least := min((shared[mine, theirs] for theirs, mine in sides.items()), default=1)) < LEAST_COVERAGE:
        report.notes.append(f"the pool has only {least:.0%} of the words of {domain.name}; are they in one language?")
    return report


@dataclass
class _Scores(Transform):
    added_columns = 1

    scorer: Scorer | None = field(repr=False)

    def apply(self, block: Block) -> bytes:
        assert self.scorer
        if len(uneven := np.flatnonzero(block.widths != block.columns)):  # the score would land in another column
            raise DataError(f"{block.place(uneven[0])}: not {block.columns} columns; drop it with `mtkit clean`")
        # In one-column text a tab is white space, but the score's tab makes it a column.
        data = block.data.replace(b"\t", b" ") if block.columns == 1 else block.data
        scored = zip(data.split(b"\n")[:-1], self.scorer(block).tolist(), strict=True)
        return b"".join([b"%b\t%.4f\n" % pair for pair in scored])


@dataclass
class _Lines(Filter):
    chosen: np.ndarray = field(repr=False)  # line numbers, in order

    def work(self, block: Block, outcome: Outcome) -> None:
        first, last = np.searchsorted(self.chosen, [block.first_line, block.first_line + len(block)])
        others = np.ones(len(block), bool)
        others[self.chosen[first:last] - block.first_line] = False
        outcome.drop(others, "not-selected")


def _sampled(blocks: Iterator[Block], count: int, seed: int) -> Block:
    first = next(blocks, None)
    return Block(b"".join(sample(chain([first], blocks), count, seed)), first.columns) if first else Block(b"")


def _sides(shared: np.ndarray, asked: Side | None, name: str) -> dict[int, int]:
    """Each column of the pool to score, and the domain's column for it. `shared` is their `coverage`."""
    if shared.shape == (2, 2):
        if (shared.diagonal() < shared[::-1].diagonal()[::-1] - 0.1).all():
            raise DataError(f"{name} has its languages in the other order than the pool; swap its columns")
        return {"src": {0: 0}, "tgt": {1: 1}}.get(asked or "both", {0: 0, 1: 1})
    if asked == "both":
        raise UsageError("--side both needs pairs in the domain and in the pool; drop --side")
    chosen = int(asked == "tgt" if asked else shared.argmax()) if shared.size > 1 else 0
    return {chosen: 0} if len(shared) == 1 else {0: chosen}


def _best(scorer: Scorer, blocks: Iterator[Block], top: int, workers: Workers) -> np.ndarray:
    """The line numbers of the lowest scores, in order; a tie goes to the earlier line."""
    held, count, worst = [np.empty(0, _RANKED)], 0, np.inf

    def pruned() -> np.ndarray:
        ranked = np.concatenate(held)
        return ranked[np.argsort(ranked["score"], kind="stable")[:top]]

    for block, scores in ordered_map(scorer, blocks, workers):
        good = np.flatnonzero(scores < worst)
        held.append(np.rec.fromarrays([scores[good], block.first_line + good], _RANKED))
        if (count := count + len(good)) > 2 * top:
            held, count = [pruned()], top
            worst = held[0]["score"][-1]
    return np.sort(pruned()["line"])
