"""Corpus statistics, in one pass."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mtkit.filters.clean import Clean
from mtkit.filters.key_set import KeySet
from mtkit.filters.keys import duplicate_keys, keys_of
from mtkit.filters.langid import load_identifier
from mtkit.filters.langid.steps import label_codes
from mtkit.filters.measure import Measures
from mtkit.streams import Block, Filter, Outcome, Report, Source
from mtkit.streams.report import ranked
from mtkit.streams.runner import outcomes
from mtkit.text.word_table import WordTable

WORD_BINS = (0, 1, 5, 10, 15, 20, 30, 40, 50, 75, 100, 150, 250)
RATIO_BINS = (0, 0.33, 0.5, 0.67, 0.8, 0.9, 1.0, 1.1, 1.25, 1.5, 2, 3)


def corpus_stats(
    source: Source, workers: int | None = None, progress: Callable[[Report], None] | None = None
) -> dict[str, Any]:
    """What `mtkit stats --json` prints."""
    collector = _StatsCollector()
    report = Report()
    for _ in outcomes(collector, source, report, workers):
        if progress:
            progress(report)
    columns = report.settings.get("columns", 0)
    return {
        "records": report.read,
        "columns": columns,
        "duplicates": collector.duplicates,
        "sides": [side.as_dict() for side in collector.sides[:columns]],
        "ratio_histogram": _bins(RATIO_BINS, collector.ratios) if columns > 1 else [],
        "clean": {"kept": report.written, "dropped": ranked(report.dropped), "repaired": ranked(report.repaired)},
    }


@dataclass
class _SideCounts:
    """One side of one block."""

    words: np.ndarray
    characters: int
    languages: Counter[str]
    new_types: np.ndarray  # keys of the word types that this process has not seen before


@dataclass
class _SideTotals:
    lines: int = 0
    words: int = 0
    max_words: int = 0
    characters: int = 0
    languages: Counter[str] = field(default_factory=Counter)
    lengths: np.ndarray = field(default_factory=lambda: np.zeros(len(WORD_BINS), np.int64))
    vocabulary: KeySet = field(default_factory=KeySet)

    def add(self, counts: _SideCounts) -> None:
        self.lines += len(counts.words)
        self.words += int(counts.words.sum())
        self.max_words = max(self.max_words, int(counts.words.max(initial=0)))
        self.characters += counts.characters
        self.languages += counts.languages
        self.lengths += _histogram(WORD_BINS, counts.words)
        self.vocabulary.add(counts.new_types)

    def as_dict(self) -> dict[str, Any]:
        return {
            "words": self.words,
            "characters": self.characters,
            "vocabulary": len(self.vocabulary),
            "mean_words": self.words / max(1, self.lines),
            "max_words": self.max_words,
            "languages": ranked(self.languages),
            "length_histogram": _bins(WORD_BINS, self.lengths),
        }


class _StatsCollector(Filter):
    """Counts the text before any repair. Its outcome is that of `clean`."""

    def __init__(self) -> None:
        self.sides = [_SideTotals(), _SideTotals()]
        self.ratios = np.zeros(len(RATIO_BINS), np.int64)
        self.duplicates = 0
        self._records = KeySet()
        self._clean = Clean()
        self._identifier = load_identifier()
        self._codes = label_codes(self._identifier)
        self._tables = [WordTable(), WordTable()]

    def work(self, block: Block, outcome: Outcome) -> None:
        valid = outcome.kept
        measures = Measures(block)
        sides = [self._count_side(measures, side, valid) for side in range(block.sides)]
        lengths = measures.by_record(measures.length)
        lengths = lengths[lengths.all(axis=1)]
        keys = duplicate_keys(block, 0, block.sides - 1)
        self._clean.work(block, outcome)
        outcome.extra = sides, _histogram(RATIO_BINS, lengths[:, -1] / lengths[:, 0]), keys[valid]
        outcome.data = None

    def _count_side(self, measures: Measures, side: int, valid: np.ndarray) -> _SideCounts:
        block = measures.block
        new: list[bytes] = []
        self._tables[side].look_up(block.array, *block.spans(side), lambda _, words: new.extend(words))
        # The table splits at ASCII white space only.
        types = b" ".join(new).decode().split()
        languages = Counter(self._codes[self._identifier.guess(block, side).best[valid]].tolist())
        words, characters = (measures.by_record(count)[valid, side] for count in (measures.words, measures.characters))
        return _SideCounts(words, int(characters.sum()), languages, keys_of(map(str.encode, types)))

    def settle(self, block: Block, outcome: Outcome) -> None:
        sides, ratios, keys = outcome.extra
        for side, counts in zip(self.sides, sides, strict=False):
            side.add(counts)
        self.ratios += ratios
        self.duplicates += int(self._records.add(keys).sum())


def _histogram(edges: tuple[float, ...], values: np.ndarray) -> np.ndarray:
    return np.bincount(np.searchsorted(edges, values, side="right") - 1, minlength=len(edges))


def _bins(edges: tuple[float, ...], counts: np.ndarray) -> list[dict[str, Any]]:
    return [
        {"from": low, "below": high, "count": count}
        for low, high, count in zip(edges, [*edges[1:], None], counts.tolist(), strict=True)
    ]
