"""Training targets get the quotation marks and apostrophes of the dev set, which shows how translations should look."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mtkit.streams import Block, Outcome, Report
from mtkit.text.clitics import SPLIT_APOSTROPHES, Clitics, find_clitics
from mtkit.text.quotes import QuoteStyle, dominant_style, has_plain_quotations

_REMEDY = "--set match_quotes=false keeps those of the corpus"


class TargetStyle(NamedTuple):
    """The default changes nothing."""

    quotes: QuoteStyle | None = None
    clitics: Clitics | None = None

    @classmethod
    def of(cls, targets: Sequence[str]) -> "TargetStyle":
        return cls(dominant_style(targets), find_clitics(targets))

    def apply(self, pairs: Block, outcome: Outcome) -> Block:
        if self.clitics and any(mark.encode() in pairs.data for mark in SPLIT_APOSTROPHES):
            pairs = _with_joined_clitics(pairs, self.clitics, outcome)
        return _with_quote_style(pairs, self.quotes, outcome) if self.quotes else pairs

    def notes(self, report: Report) -> Iterator[str]:
        if self.quotes and (count := report.repaired["quotes"]):
            yield f"{count:,} targets got the dev set's quotation marks, {'...'.join(self.quotes)}; {_REMEDY}"
        if count := report.repaired["apostrophes"]:
            yield f"{count:,} targets lost the spaces around an apostrophe, as the dev set has none; {_REMEDY}"


def _with_joined_clitics(pairs: Block, clitics: Clitics, outcome: Outcome) -> Block:
    changed = {}
    for index, target in _kept_targets(pairs, outcome):
        if any(mark in target for mark in SPLIT_APOSTROPHES) and (new := clitics.join(target)) != target:
            changed[2 * index + 1] = new.encode()
    outcome.repaired["apostrophes"] += len(changed)
    return pairs.with_cells(changed)


def _with_quote_style(pairs: Block, style: QuoteStyle, outcome: Outcome) -> Block:
    """A target changes only if its source has a quotation too, since two apostrophes can look like one."""
    changed = {}
    for index, target in _kept_targets(pairs, outcome):
        if (new := style.apply(target)) != target and has_plain_quotations(pairs.cell_text(2 * index)):
            changed[2 * index + 1] = new.encode()
    outcome.repaired["quotes"] += len(changed)
    return pairs.with_cells(changed)


def _kept_targets(pairs: Block, outcome: Outcome) -> Iterator[tuple[int, str]]:
    kept = outcome.kept.tolist()
    return ((index, target) for index, target in enumerate(pairs.texts(1)) if kept[index])
