"""Drop pairs whose placeholders, tags or numbers disagree, or that look cut short or looping.

The rules are those of `mtkit.text.spans` and `mtkit.text.degenerate`. This module only finds, a block at a time, the
few pairs that need them.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat

import numpy as np

from mtkit.errors import UsageError
from mtkit.filters.measure import CharacterTable, Measures
from mtkit.filters.shape import drop_missing_targets, require_pairs
from mtkit.streams import Block, Filter, Outcome
from mtkit.streams.files import FilePath
from mtkit.text import spans
from mtkit.text.degenerate import MIN_LENGTH_RATIO, MIN_LOOP_BYTES, PROBE_BYTES, is_cut_short, is_looping
from mtkit.text.spans.finder import SIGN

RULES = ("empty", "loop", *spans.REASONS, "cut-short", "term")  # a pair is dropped for the first that it breaks
DIRECTION_SAMPLE = 300  # pairs

# Which characters can begin a match of SIGN, whatever their context.
_IS_SIGN = CharacterTable(lambda character: bool(SIGN.match(f"{character}a")))
_ASCII_SIGNS = bytes(byte < 128 and bool(SIGN.match(f"{chr(byte)}a")) for byte in range(256))
_IS_DIGIT = CharacterTable(str.isdecimal)
_HASH_WEIGHTS = np.cumprod(np.full(1024, 0x9E3779B97F4A7C15, np.uint64))


@dataclass
class Check(Filter):
    """Either side may be the translation, so it also serves back-translations and corpora of mixed origin."""

    patterns: Sequence[str] = ()  # regular expressions for further placeholders
    skip: Sequence[str] = ()  # rules to switch off
    glossary: FilePath | Mapping[str, str] | None = None
    langs: Sequence[str] = ()  # of the two sides, to choose those of the glossary

    def __post_init__(self) -> None:
        self.patterns = [self.patterns] if isinstance(self.patterns, str) else list(self.patterns)
        self.skip = [self.skip] if isinstance(self.skip, str) else list(self.skip)
        for name in self.skip:
            if name not in RULES:
                raise UsageError(f"there is no rule {name!r} to --skip; choose from {', '.join(RULES)}")
        self._finder = spans.SpanFinder(self.patterns)
        self._glossary = None
        if self.langs and (self.glossary is None or len(self.langs) != 2):
            raise UsageError("--langs takes the two languages to read from a --glossary, as in --langs fr,en")
        if self.glossary is not None:
            from mtkit.filters.terminology import open_glossary

            self._glossary = open_glossary(self.glossary, self.langs)

    def start(self, columns: int) -> None:
        require_pairs(columns, "checking")

    def work(self, block: Block, outcome: Outcome) -> None:
        drop_missing_targets(block, outcome)
        measures = Measures(block)
        broken: dict[str, list[int]] = defaultdict(list)
        has_text = measures.by_record(measures.tokens > 0)
        broken["empty"] = np.flatnonzero(has_text[:, 0] != has_text[:, 1]).tolist()
        broken["loop"] = _failing(block, _may_loop(measures), is_looping)
        broken["cut-short"] = _failing(block, _may_be_cut_short(measures), is_cut_short)
        for record, reason in span_disagreements(measures, self._finder, self._matches_pattern(block)):
            broken[reason].append(record)
        broken["term"] = self._lacking_terms(block)
        for rule in RULES:
            if rule not in self.skip:
                outcome.drop(broken[rule], rule)

    def _lacking_terms(self, block: Block) -> list[int]:
        if not self._glossary or "term" in self.skip:
            return []
        pairs = list(zip(block.texts(0), block.texts(1), strict=True))
        if block.first_line <= 2:  # the first block, with or without a header
            self._glossary.check_direction(pairs[:DIRECTION_SAMPLE])
        checked = (self._glossary.check(*pair) for pair in pairs)
        return [record for record, terms in enumerate(checked) if not all(used for _, used in terms)]

    def _matches_pattern(self, block: Block) -> np.ndarray:
        found = np.zeros(len(block), bool)
        for side in range(2 if self.patterns else 0):
            texts = block.texts(side)
            for pattern in map(re.compile, self.patterns):
                found |= np.fromiter(map(bool, map(pattern.search, texts)), bool, len(texts))
        return found


def span_disagreements(
    measures: Measures, finder: spans.SpanFinder | None = None, matches_pattern: np.ndarray | bool = False
) -> list[tuple[int, str]]:
    """Each record whose placeholders, tags or numbers disagree, once with each of its reasons."""
    suspects = _may_have_spans(measures) | _digits_may_differ(measures) | matches_pattern
    return [
        (record, reason)
        for record, source, target in _pairs(measures.block, suspects)
        for reason in spans.disagreements(source, target, finder)
    ]


def _pairs(block: Block, records: np.ndarray) -> list[tuple[int, str, str]]:
    """The index, source and target of each record in a mask."""
    cells = np.repeat(records, 2)
    starts, ends = block.cell_spans
    texts = [cell.decode() for cell in block.slices(starts[cells], ends[cells])]
    return list(zip(np.flatnonzero(records).tolist(), texts[::2], texts[1::2], strict=True))


def _failing(block: Block, cells: np.ndarray, test: Callable[[str, str], bool]) -> list[int]:
    """The records for which `test(original, translation)` is true, taking each marked cell as the translation."""
    sources = [record for record, source, target in _pairs(block, cells[::2]) if test(target, source)]
    return sources + [record for record, source, target in _pairs(block, cells[1::2]) if test(source, target)]


def _may_be_cut_short(measures: Measures) -> np.ndarray:
    sizes = measures.by_record(measures.ends - measures.starts)
    return (sizes < MIN_LENGTH_RATIO * sizes[:, ::-1]).ravel()


def _may_loop(measures: Measures) -> np.ndarray:
    """A loop covers the middle of a cell, or the middle of its second half."""
    starts, ends = measures.starts, measures.ends
    return _middle_recurs(measures.block, starts, ends) | _middle_recurs(measures.block, (starts + ends) // 2, ends)


def _middle_recurs(block: Block, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    recurs = np.zeros(len(starts), bool)
    sizes = ends - starts
    # A longer probe has fewer accidental matches, but it must stay within the middle sixth, which any loop covers.
    probe_sizes = np.where(sizes >= 12 * PROBE_BYTES, 2 * PROBE_BYTES, PROBE_BYTES)
    for probe_size in (PROBE_BYTES, 2 * PROBE_BYTES):
        cells = np.flatnonzero((probe_sizes == probe_size) & (sizes >= MIN_LOOP_BYTES))
        middles = (starts[cells] + ends[cells] - probe_size) // 2
        probes = block.array[middles[:, None] + np.arange(probe_size)].view(f"V{probe_size}").ravel().tolist()
        counts = map(bytes.count, repeat(block.data), probes, starts[cells].tolist(), ends[cells].tolist())
        recurs[cells] = np.fromiter(counts, np.int64, len(cells)) > 1
    return recurs


def _may_have_spans(measures: Measures) -> np.ndarray:
    """The records in which SIGN matches. It is searched for only where a character could begin it."""
    block, array = measures.block, measures.array
    offsets = [
        np.flatnonzero(np.frombuffer(block.data.translate(_ASCII_SIGNS), bool)),
        measures.offsets[_IS_SIGN(measures.points) > 0],
    ]
    dots = np.flatnonzero(array[:-2] == ord("."))
    offsets.append(dots[_is_letter(array[dots + 1]) & _is_letter(array[dots + 2])])
    for first, second in (b"--", b"()", b"]>"):
        found = np.flatnonzero(array[:-1] == first)
        offsets.append(found[array[found + 1] == second])
    records = np.zeros(len(block), bool)
    for cell in block.cells_at(np.concatenate(offsets)).tolist():
        if not records[cell // 2] and SIGN.search(block.cell_text(cell)):
            records[cell // 2] = True
    return records


def _digits_may_differ(measures: Measures) -> np.ndarray:
    """The records whose sides have different ASCII digits, or any other digits."""
    hashes = measures.by_record(_digit_hashes(measures))
    other_digits = measures.by_record(measures.total(_IS_DIGIT(measures.points)))
    return (hashes[:, 0] != hashes[:, 1]) | other_digits.any(axis=1)


def _is_letter(array: np.ndarray) -> np.ndarray:
    return (array | 32) - np.uint8(ord("a")) < 26


def _digit_hashes(measures: Measures) -> np.ndarray:
    """For each cell, a hash of its runs of ASCII digits, in order."""
    offsets = np.flatnonzero(measures.array - np.uint8(ord("0")) < 10)
    first, last = np.searchsorted(offsets, measures.starts), np.searchsorted(offsets, measures.ends)
    cells = np.searchsorted(measures.starts, offsets, side="right") - 1
    starts_run = np.diff(offsets, prepend=-2) > 1
    values = (measures.array[offsets] + np.where(starts_run, 64, 0)).astype(np.uint64)
    weights = _HASH_WEIGHTS.take(np.arange(len(offsets)) - first[cells], mode="wrap")
    totals = np.zeros(len(offsets) + 1, np.uint64)
    np.cumsum(values * weights, out=totals[1:])
    return totals[last] - totals[first]
