"""One HTML page that compares systems: overall, by sentence length, and where they differ most."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from html import escape

import numpy as np

from mtkit.display import plots
from mtkit.display.page import element, note, page, table
from mtkit.evaluation import tables
from mtkit.evaluation.scoring import System
from mtkit.evaluation.texts import UNSPACED, Named, is_unspaced

EXAMPLES = 10  # in each list
LENGTH_GROUPS = 6
MAX_SHOWN = 2000  # characters
_PIECES = re.compile(rf"\s+|[{UNSPACED}]|[^\s{UNSPACED}!-/:-@\[-`{{-~\u2010-\u205e\u3001-\u303f\uff01-\uff20]+|.")
_STYLE = """
th, td { text-align: left; overflow-wrap: anywhere; }
summary { cursor: pointer; font-weight: 600; margin-top: 1rem; overflow-wrap: anywhere; }
.example { width: 100%; table-layout: fixed; }
.example caption { text-align: left; color: #52606d; }
.example td { text-align: start; vertical-align: top; }
.example td:first-child { width: 24%; color: #52606d; font-size: .85rem; }
.example td:nth-child(2) { width: 2.5rem; text-align: right; }
"""


def comparison_page(
    systems: Sequence[System],
    references: Sequence[Named],
    source: Named | None = None,
    seen: np.ndarray | None = None,
    notes: Sequence[str] = (),
) -> str:
    """The whole page. The first system is the baseline. Without references, there must be a source."""
    basis = references[0] if references else source  # the text whose lengths are used
    assert basis is not None
    parts = [element("h2", "Scores"), _table(tables.scores_table(systems))]
    parts += [note(line) for line in [*tables.legend(systems), *notes]]
    if seen is not None:
        parts += [element("h2", "Overlap with the training data"), element("p", tables.seen_summary(seen))]
        parts.append(_table(tables.unseen_table(systems, seen)))
    parts += _by_length(systems, basis, "reference" if references else "source")
    parts += _differences(systems, references, source, basis)
    return page(f"Scores against {', '.join(name for name, _ in references or [basis])}", parts, _STYLE)


def _by_length(systems: Sequence[System], text: Named, role: str) -> Iterator[str]:
    unit = "characters" if is_unspaced(text.lines) else "words"
    lengths = np.array([len(line if unit == "characters" else line.split()) for line in text.lines])
    limits = np.quantile(lengths, np.arange(1, LENGTH_GROUPS) / LENGTH_GROUPS, method="lower")
    group_of = np.searchsorted(limits, lengths)
    groups = [group_of == group for group in np.unique(group_of)]
    labels = ["–".join(map(str, sorted({lengths[group].min(), lengths[group].max()}))) for group in groups]

    yield element("h2", "By length")
    yield _table([[f"{unit} in the {role}", *labels], ["lines", *(f"{group.sum():,}" for group in groups)]])
    for key, first in systems[0].results.items():
        series = {system.name: [system.results[key].subset(group) or 0 for group in groups] for system in systems}
        title = first.metric.label + (" (lower is better)" if first.metric.lower_is_better else "")
        yield plots.bars(title, labels, series, f"{unit} in the {role}")


def _differences(
    systems: Sequence[System], references: Sequence[Named], source: Named | None, basis: Named
) -> Iterator[str]:
    # On single sentences, COMET is the most reliable, and then chrF.
    key = next(key for key in ("comet", "chrf", *systems[0].results) if key in systems[0].results)
    metric = systems[0].results[key].metric
    scores = [np.array(system.results[key].sentences()) for system in systems]
    signed_scores = [-score if metric.lower_is_better else score for score in scores]

    def examples(title: str, lines: np.ndarray, shown: Sequence[int]) -> Iterator[str]:
        yield f"<details{' open' if shown[-1] <= 1 else ''}>{element('summary', title)}"
        for line in lines[:EXAMPLES]:
            rows = [_row("source", "", _marked(source.lines[line]))] if source else []
            rows += [_row("reference", "", _marked(reference.lines[line])) for reference in references]
            texts = [systems[number].lines[line] for number in shown]
            others: Sequence[str | None] = texts[::-1]
            if len(shown) == 1:
                others = [references[0].lines[line] if references else None]
            for number, text, other in zip(shown, texts, others, strict=True):
                rows.append(_row(systems[number].name, metric.format(scores[number][line]), _marked(text, other)))
            yield f'<table class="example"><caption>line {line + 1}</caption>{"".join(rows)}</table>'
        yield f"{'' if len(lines) else note('No such sentence.')}</details>"

    # A gap counts for more in a longer sentence; otherwise one-word lines would fill the lists.
    weights = np.sqrt([len(line) for line in basis.lines])
    yield element("h2", "Sentences that differ most")
    explanation = f"Ranked by sentence {metric.label}, weighted by the square root of length."
    if len(systems) > 1 or references:
        compared_with = "other system" if len(systems) > 1 else "first reference"
        explanation += f" Marked words are those that the {compared_with} lacks in that place."
    yield note(explanation)
    if len(systems) == 1:
        title = "Farthest from the references" if references else "Lowest scores"
        yield from examples(title, _largest((metric.best - signed_scores[0]) * weights), [0])
    for number, system in enumerate(systems[1:], 1):
        gains = (signed_scores[number] - signed_scores[0]) * weights
        for word, gaps in ("better", gains), ("worse", -gains):
            title = f"{system.name} is {word} than {systems[0].name} on {len(_largest(gaps)):,} lines"
            yield from examples(title, _largest(gaps), [0, number])


def _largest(gaps: np.ndarray) -> np.ndarray:
    """The lines with a gap above zero, largest first."""
    order = np.argsort(-gaps, kind="stable")
    return order[gaps[order] > 1e-9]


def _marked(text: str, other: str | None = None) -> str:
    """`text` as HTML, with the words that are not in `other` marked."""
    pieces = _PIECES.findall(text[:MAX_SHOWN])
    words = [index for index, piece in enumerate(pieces) if not piece.isspace()]
    pieces = list(map(escape, pieces))
    if other is not None:
        theirs = [escape(piece) for piece in _PIECES.findall(other[:MAX_SHOWN]) if not piece.isspace()]
        for edit, start, end, *_ in SequenceMatcher(None, [pieces[i] for i in words], theirs).get_opcodes():
            if edit in ("replace", "delete"):
                first, last = words[start], words[end - 1]
                pieces[first] = "<mark>" + pieces[first]
                pieces[last] += "</mark>"
    return "".join(pieces) + (" […]" if len(text) > MAX_SHOWN else "")


def _row(name: str, score: str, html: str) -> str:
    return f'<tr>{element("td", name)}{element("td", score)}<td dir="auto">{html}</td></tr>'


def _table(rows: tables.Table) -> str:
    return table(rows[0], rows[1:])
