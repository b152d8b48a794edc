"""The pairs to learn from: a seeded sample of bounded size, without those that can teach nothing."""

import numpy as np

from mtkit.errors import DataError
from mtkit.filters.keys import letters_only, side_hashes
from mtkit.filters.measure import Measures
from mtkit.filters.pairs.faults import Pair
from mtkit.filters.shape import drop_lone_sources, require_pairs
from mtkit.streams import Block, Filter, Outcome, Report, Source
from mtkit.streams.runner import outcomes
from mtkit.streams.scramble import scramble

MOST = 200_000
LEAST = 100
_RUN = 64  # lines are sampled in runs, since a neighbour's translation is the hardest wrong one
_LONGEST = 1000  # in Latin letters


class _Usable(Filter):
    def start(self, columns: int) -> None:
        require_pairs(columns, "a pair model")

    def work(self, block: Block, outcome: Outcome) -> None:
        drop_lone_sources(block, outcome)
        measures = Measures(block)
        outcome.drop(measures.by_record(measures.letters).min(1) == 0, "no-letters")
        outcome.drop(measures.by_record(measures.length).max(1) > _LONGEST, "too-long")


def sample(source: Source, most: int, seed: int, report: Report, least: int = LEAST) -> list[Pair]:
    """At most so many pairs, in their order. The report counts the others by reason."""
    lines, texts, bar, settings = np.empty(0, np.int64), list[bytes](), np.uint64(2**64 - 1), report.settings
    for block, outcome in outcomes(_Usable(), source, report, workers=1):
        wanted = np.flatnonzero(
            outcome.kept & (scramble((np.arange(len(block)) + block.first_line) // _RUN, seed) <= bar)
        )
        lines = np.append(lines, wanted + block.first_line)
        texts += block.slices(block.spans(0)[0][wanted], block.spans(1)[1][wanted])
        if len(lines) > most:
            ranks = scramble(lines // _RUN, seed)
            kept = np.sort(np.argsort(ranks, kind="stable")[:most])
            lines, texts, bar = lines[kept], [texts[index] for index in kept.tolist()], ranks[kept].max()
    report.settings |= settings
    report.dropped["not-sampled"] = report.written - len(texts)
    pairs = _distinct(texts, report)
    report.written = len(pairs)
    if len(pairs) < least:
        raise DataError(
            f"{source.name} gave {len(pairs):,} distinct usable pairs; at least {least:,} are needed, and more help"
        )
    return pairs


def _distinct(texts: list[bytes], report: Report) -> list[Pair]:
    """Copies would teach that a word translates as itself, and repeats would pass for evidence."""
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
