"""Repair text, and drop what cannot be training data."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mtkit.errors import UsageError
from mtkit.filters import junk
from mtkit.filters.measure import Measures
from mtkit.filters.repairs import Repair, repairs
from mtkit.streams import Block, Filter, Outcome, Report
from mtkit.streams.files import FilePath
from mtkit.streams.sink import Sink

Cells = np.ndarray | Sequence[int]
MAX_ROUNDS = 12  # of repairs; real text needs three or four, even if it was wrongly encoded twice
UNDO_TOKENS = ("entities", "elision", "punctuation")  # l&apos; eau; l' eau; ( a ) ;
# A full stop or comma as a token of its own, or an apostrophe that Moses has split off and escaped.
_TOKEN_SIGNS = re.compile(r"\w [.,](?: |$)|\w&apos; | &apos;(?:s|t|re|ve|ll|d|m)\b")
_RAW_SIGNS = re.compile(r"\w, |\w[.!?]$")


@dataclass(frozen=True)
class Rule:
    """One row of `--list-rules`."""

    name: str
    action: str
    on: bool
    summary: str


class Change(NamedTuple):
    """What one repair did to one side."""

    rule: str
    before: str
    after: str


@dataclass
class Clean(Filter):
    skip: Collection[str] = ()  # names of rules to switch off
    max_words: int = 250
    min_words: int = 0
    copy_words: int = 2
    max_markup: float = junk.MAX_MARKUP
    loop_repeats: int = 5
    drop_patterns: Sequence[str] = ()
    normalize_punctuation: bool = False
    strip_tags: bool = False
    lowercase: bool = False
    languages: Sequence[str] = ()  # of each side, for normalising punctuation
    repair_only: bool = False  # write one line for each line read
    tokenized: bool = False  # leave tokens and their escapes as they are
    repairs_file: FilePath | None = None  # lists each repair: line number, rule, before, after

    def __post_init__(self) -> None:
        self.skip = [self.skip] if isinstance(self.skip, str) else sorted(self.skip)
        if isinstance(self.drop_patterns, str):
            self.drop_patterns = [self.drop_patterns]
        if isinstance(self.languages, str):
            self.languages = self.languages.split(",")
        optional_rules = {
            "punctuation": self.normalize_punctuation,
            "tags": self.strip_tags,
            "lowercase": self.lowercase,
            "too-short": self.min_words > 0,
            "pattern": bool(self.drop_patterns),
        }
        self._disabled = {*self.skip, *(name for name, enabled in optional_rules.items() if not enabled)}
        if self.tokenized:
            if self.normalize_punctuation:
                raise UsageError("--normalize-punctuation would join tokens; run it before tokenize")
            self._disabled |= set(UNDO_TOKENS)
        if self.repair_only:
            if self.min_words or self.drop_patterns:
                raise UsageError("--repair-only drops nothing; leave out --min-words and --drop-pattern")
            self._disabled |= {rule.name for rule in self.rules() if rule.action == "drop"}
            self.may_drop = False
        self._patterns = [_compile_pattern(pattern) for pattern in self.drop_patterns]
        languages = [*self.languages, None, None][:2]
        self._repairs = [
            [repair for repair in repairs(code) if repair.name not in self._disabled] for code in languages
        ]
        if "invalid-utf8" in self.skip:
            raise UsageError("output is always UTF-8, so invalid-utf8 cannot be skipped; name the --encoding instead")
        if unknown := set(self.skip) - {rule.name for rule in self.rules()}:
            raise UsageError(f"there is no rule {min(unknown)!r}; `mtkit clean --list-rules` shows the names")

    def rules(self) -> list[Rule]:
        rows = [(repair.name, "repair", repair.summary) for repair in repairs()]
        rows += [("invalid-utf8", "drop", "bytes that are not UTF-8")]
        rows += [(name, "drop", summary) for name, summary, _ in self._drop_rules()]
        rows += [("garbled", "drop", f"still changing after {MAX_ROUNDS} rounds of repairs")]
        return [Rule(name, action, name not in self._disabled, summary) for name, action, summary in rows]

    def _drop_rules(self) -> list[tuple[str, str, Callable[[Measures], Cells]]]:
        return [
            ("missing-column", "fewer columns than the rest (--columns)", _missing_column),
            ("extra-column", "more columns than the rest: a stray tab may have shifted the sides", _extra_column),
            ("empty", "a side with no text", lambda m: np.flatnonzero(m.tokens == 0)),
            ("too-long", f"over {self.max_words} words (--max-words)", lambda m: junk.too_long(m, self.max_words)),
            ("too-short", "too few words (--min-words)", lambda m: np.flatnonzero(m.words < self.min_words)),
            ("no-letters", "a side with no letter and no placeholder", junk.no_letters),
            (
                "markup",
                f"over {self.max_markup:.0%} tags (--max-markup)",
                lambda m: junk.markup(m, self.max_markup),
            ),
            (
                "loop",
                f"mostly one phrase, {self.loop_repeats} times or more in a row (--loop-repeats)",
                lambda m: junk.loops(m, self.loop_repeats),
            ),
            (
                "copy",
                f"the same on both sides, with {self.copy_words} words or more (--copy-words)",
                lambda m: junk.copies(m, self.copy_words),
            ),
            ("pattern", "a side matches a regular expression (--drop-pattern)", self._pattern_matches),
        ]

    def start(self, columns: int) -> None:
        self._tokenized_votes = np.zeros(2, np.int64)

    def work(self, block: Block, outcome: Outcome) -> None:
        measures = Measures(block)
        tokenized_votes = _count_tokenized_stops(measures)
        changes, still_changing = self._repair(measures, keep_tokens=not self.normalize_punctuation)
        outcome.extra = (tokenized_votes, changes if self.repairs_file else {})
        if changes:
            measures = Measures(_with_changes(block, changes))
            outcome.data = measures.block.data
        for name, _, test in self._drop_rules():
            if name not in self._disabled:
                outcome.drop(np.asarray(test(measures), np.int64) // block.sides, name)
        if "garbled" not in self._disabled:
            outcome.drop([cell // block.sides for cell in still_changing], "garbled")
        kept = outcome.kept
        applied = {(cell // block.sides, change.rule) for cell, history in changes.items() for change in history}
        outcome.repaired.update(name for record, name in applied if kept[record])

    def add_to_totals(self, extra: tuple[np.ndarray, dict[int, list[Change]]]) -> None:
        votes, _ = extra
        self._tokenized_votes[: len(votes)] += votes

    @property
    def needs_blocks(self) -> bool:
        return bool(self.repairs_file) or type(self).settle is not Filter.settle

    def settled(self, worked: Iterator[tuple[Block, Outcome]]) -> Iterator[tuple[Block, Outcome]]:
        if not self.repairs_file:
            yield from super().settled(worked)
            return
        with Sink(self.repairs_file) as sink:
            for block, outcome in super().settled(worked):
                sink.write(_repair_lines(block, outcome.kept, outcome.extra[1]))
                yield block, outcome

    def finish(self, report: Report) -> None:
        if self.repairs_file and not report.read:
            with Sink(self.repairs_file):  # the input was empty, so `settled` wrote no file
                pass
        undone = [name for name in UNDO_TOKENS if report.repaired[name]]
        if undone and self._tokenized_votes.max() > 0:
            report.warnings.append(
                f"the input looks tokenised, and repairs changed some of its tokens ({', '.join(undone)}); "
                "add --tokenized to keep them, or clean before tokenize"
            )

    def repaired(self, block: Block) -> Block:
        """The block with its text repaired, even in tokenised lines, and nothing dropped. For comparing texts."""
        changes, _ = self._repair(Measures(block), keep_tokens=False)
        return _with_changes(block, changes)

    def _repair(self, measures: Measures, keep_tokens: bool) -> tuple[dict[int, list[Change]], list[int]]:
        """The changes to each cell in order, and the cells that were still changing in the last round.

        One repair can make another necessary: an entity may decode to a control character. So changed cells
        are repaired again until nothing applies, which makes cleaning idempotent.
        """
        changes: dict[int, list[Change]] = {}
        cells: Sequence[int] = range(len(measures.starts))
        sides = measures.block.sides
        for _ in range(MAX_ROUNDS):
            texts: dict[int, str] = {}
            for position, repair in enumerate(self._repairs[0]):
                for index in _candidate_cells(repair, measures):
                    before = texts[index] if index in texts else measures.block.cell_text(index)
                    after = self._repairs[cells[index] % sides][position].fix(before)
                    if after == before or (keep_tokens and repair.name in UNDO_TOKENS and _is_tokenized(before)):
                        continue
                    texts[index] = after
                    changes.setdefault(cells[index], []).append(Change(repair.name, before, after))
            cells = [cells[index] for index in texts]
            if not cells:
                break
            measures = Measures(Block(("\n".join(texts.values()) + "\n").encode()))
        return changes, list(cells)

    def _pattern_matches(self, measures: Measures) -> Cells:
        cells = np.arange(len(measures.starts))
        return junk.cells_where(measures, cells, lambda text: any(pattern.search(text) for pattern in self._patterns))


def _with_changes(block: Block, changes: dict[int, list[Change]]) -> Block:
    return block.with_cells({cell: history[-1].after.encode() for cell, history in changes.items()})


def _repair_lines(block: Block, kept: np.ndarray, changes: dict[int, list[Change]]) -> bytes:
    """The lines of the repairs file for the records that are written."""
    escapes = str.maketrans({"\t": "\\t", "\r": "\\r"})
    lines = []
    for cell in sorted(changes):
        record = cell // block.sides
        if kept[record]:
            for rule, before, after in changes[cell]:
                lines.append(
                    f"{block.first_line + record}\t{rule}\t{before.translate(escapes)}\t{after.translate(escapes)}\n"
                )
    return "".join(lines).encode()


def _is_tokenized(text: str) -> bool:
    return bool(_TOKEN_SIGNS.search(text)) and not _RAW_SIGNS.search(text)


def _candidate_cells(repair: Repair, measures: Measures) -> list[int]:
    offsets = repair.candidates(measures)
    return measures.block.cells_at(offsets).tolist() if len(offsets) else []


def _count_tokenized_stops(measures: Measures) -> np.ndarray:
    """For each side: the number of final full stops that are separate tokens, minus the number that are not."""
    last, before = (measures.array.take(measures.ends - back, mode="clip") for back in (1, 2))
    votes = np.where(before == ord(" "), 1, -1)
    return measures.by_record(np.where(last == ord("."), votes, 0)).sum(axis=0)


def _missing_column(measures: Measures) -> Cells:
    block = measures.block
    has_text = measures.tokens[:: block.sides] + measures.tokens[block.sides - 1 :: block.sides] > 0
    return np.flatnonzero((block.widths < block.columns) & has_text) * block.sides


def _extra_column(measures: Measures) -> Cells:
    return np.flatnonzero(measures.block.widths > measures.block.columns) * measures.block.sides


def _compile_pattern(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise UsageError(f"--drop-pattern {pattern!r} is not a regular expression: {error}") from None
