"""The training pairs: a seeded sample of limited size, without copies, duplicates and unusable pairs."""

import numpy as np

from mtkit.errors import DataError
from mtkit.filters.keys import letters_only, side_hashes
from mtkit.filters.measure import Measures
from mtkit.filters.pairs.noise import Pair
from mtkit.filters.shape import drop_missing_targets, require_pairs
from mtkit.streams import Block, Filter, Outcome, Report, Source
from mtkit.streams.runner import outcomes
from mtkit.streams.scramble import scramble

MAX_PAIRS = 200_000
MIN_PAIRS = 100
_RUN_LENGTH = 64  # lines are sampled in runs, because a neighbour's translation is the hardest negative example
_MAX_LENGTH = 1000  # in Latin letters


class _UsablePairs(Filter):
    def start(self, columns: int) -> None:
        require_pairs(columns, "a pair model")

    def work(self, block: Block, outcome: Outcome) -> None:
        drop_missing_targets(block, outcome)
        measures = Measures(block)
        outcome.drop(measures.by_record(measures.letters).min(1) == 0, "no-letters")
        outcome.drop(measures.by_record(measures.length).max(1) > _MAX_LENGTH, "too-long")


def sample(source: Source, max_pairs: int, seed: int, report: Report, min_pairs: int = MIN_PAIRS) -> list[Pair]:
    """At most `max_pairs` pairs, in input order. The report counts the others by reason."""
    lines = np.empty(0, np.int64)
    texts: list[bytes] = []
    max_rank = np.uint64(2**64 - 1)
    settings = report.settings
    for block, outcome in outcomes(_UsablePairs(), source, report, workers=1):
        wanted = np.flatnonzero(
            outcome.kept & (scramble((np.arange(len(block)) + block.first_line) // _RUN_LENGTH, seed) <= max_rank)
        )
        lines = np.append(lines, wanted + block.first_line)
        texts += block.slices(block.spans(0)[0][wanted], block.spans(1)[1][wanted])
        if len(lines) > max_pairs:
            ranks = scramble(lines // _RUN_LENGTH, seed)
            kept = np.sort(np.argsort(ranks, kind="stable")[:max_pairs])
            lines = lines[kept]
            texts = [texts[index] for index in kept.tolist()]
            max_rank = ranks[kept].max()
    report.settings |= settings
    report.dropped["not-sampled"] = report.written - len(texts)
    pairs = _distinct(texts, report)
    report.written = len(pairs)
    if len(pairs) < min_pairs:
        raise DataError(f"{source.name} has {len(pairs):,} distinct usable pairs; at least {min_pairs:,} are needed")
    return pairs


def _distinct(texts: list[bytes], report: Report) -> list[Pair]:
    """Drop copies, which teach that a word translates as itself, and duplicates, which inflate the counts."""
    pairs: list[Pair] = []
    seen: set[tuple[int, int]] = set()
    for first in range(0, len(texts), 10_000):
        block = Block(b"\n".join([*texts[first : first + 10_000], b""]), 2)
        letters = letters_only(block)
        keys = zip(side_hashes(letters, 0).tolist(), side_hashes(letters, 1).tolist(), strict=True)
        for key, record in zip(keys, block.records(), strict=True):
            if key[0] == key[1] or key in seen:
                report.dropped["copy" if key[0] == key[1] else "duplicate"] += 1
            else:
                seen.add(key)
                pairs.append((record[0], record[1]))
    return pairs
