"""Scores as a table of text, as JSON, and line by line."""

import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mtkit.evaluation.scoring import Result, System
from mtkit.evaluation.significance import LEVEL
from mtkit.evaluation.texts import empty_lines

Table = list[list[str]]  # the first row is the header
_JSON_KEYS = ("bleu", "chrf", "ter", "comet")


def scores_table(systems: Sequence[System], width: int | None = None) -> Table:
    shares = [_shares(system) for system in systems]
    rows = [[*_header("system", systems), *shares[0]]]
    decimals = 1 if width is None else width
    for system, own in zip(systems, shares, strict=True):
        scores = [_cell(result, width) for result in system.results.values()]
        rows.append([system.name, *scores, *(f"{share:.{decimals}%}" for share in own.values())])
    return rows


def _shares(system: System) -> dict[str, float]:
    """The optional columns, by heading. A kind of span that the source lacks has none."""
    shares = {} if system.wrong_language is None else {"wrong language": system.wrong_language}
    return shares | {f"{kind} kept": kept / total for kind, (kept, total) in system.kept.items() if total}


def unseen_table(systems: Sequence[System], seen: np.ndarray, width: int | None = None) -> Table:
    rows = [_header("unseen lines only", systems)]
    for system in systems:
        scores = {result.metric: result.subset(~seen) for result in system.results.values()}
        cells = ["-" if score is None else metric.format(score, width) for metric, score in scores.items()]
        rows.append([system.name, *cells])
    return rows


def seen_summary(seen: np.ndarray) -> str:
    return f"{seen.sum():,} of {len(seen):,} test lines ({seen.mean():.1%}) are in the training data"


def legend(systems: Sequence[System]) -> list[str]:
    """What the table's marks mean, then the signatures."""
    results = list(systems[-1].results.values())
    lines = []
    if results[0].ci is not None:
        lines.append("± gives the 95% confidence interval")
    if results[0].p_value is not None:
        lines.append(f"p is against {systems[0].name}; * marks p < {LEVEL}")
    return lines + [f"{result.metric.label}|{result.signature}" for result in results]


def as_text(systems: Sequence[System], seen: np.ndarray | None = None, width: int | None = None) -> Iterator[str]:
    yield from aligned(scores_table(systems, width))
    if seen is not None:
        yield from ["", seen_summary(seen), *aligned(unseen_table(systems, seen, width))]
    yield from ["", *legend(systems)]


def as_json(
    systems: Sequence[System], seen: np.ndarray | None = None, sentences: bool = False, warnings: Sequence[str] = ()
) -> list[dict[str, Any]]:
    """One object for each system, with unrounded scores; a metric that was not asked for is null."""
    objects = []
    for system in systems:
        details: dict[str, Any] = {key: result.details() for key, result in system.results.items()}
        if sentences:
            for key, result in system.results.items():
                details[key]["sentences"] = result.sentences()
        details.update(lines=len(system.lines), empty_lines=empty_lines(system.lines), warnings=list(warnings))
        if system.wrong_language is not None:
            details["wrong_language"] = system.wrong_language
        if system.kept:
            details["kept"] = {
                kind: {"kept": kept, "total": total, "share": kept / total if total else None}
                for kind, (kept, total) in system.kept.items()
            }
        if seen is not None:
            details["seen"] = {"lines": int(seen.sum()), "share": float(seen.mean())}
            unseen = {key: result.subset(~seen) for key, result in system.results.items()}
            details["unseen"] = {"lines": int((~seen).sum()), **unseen}
        scores = {key: result.score for key, result in system.results.items()}
        objects.append({"name": system.name, **dict.fromkeys(_JSON_KEYS), **scores, "details": details})
    return objects


def as_sentences(systems: Sequence[System], width: int | None = None) -> Iterator[str]:
    """One line for each sentence, ready for `paste`: each system's metrics in turn, between tabs."""
    results = [result for system in systems for result in system.results.values()]
    columns = [[result.metric.format(score, width) for score in result.sentences()] for result in results]
    yield from map("\t".join, zip(*columns, strict=True))


def as_numbers(systems: Sequence[System], width: int | None = None) -> Iterator[str]:
    for system in systems:
        yield "\t".join(result.metric.format(result.score, width) for result in system.results.values())


def _header(first: str, systems: Sequence[System]) -> list[str]:
    return [first, *(result.metric.label for result in systems[0].results.values())]


def _cell(result: Result, width: int | None) -> str:
    text = result.metric.format(result.score, width)
    if result.ci is not None:
        text += f" ± {result.metric.format(result.ci, width)}"
    if result.p_value is not None:
        text += f" (p = {result.p_value:.4f}){'*' if result.significant else ''}"
    return text


def aligned(table: Table) -> Iterator[str]:
    widths = [max(map(_display_width, column)) for column in zip(*table, strict=True)]
    for row in table:
        padded = (cell + " " * (width - _display_width(cell)) for cell, width in zip(row, widths, strict=True))
        yield "  ".join(padded).rstrip()


def _display_width(text: str) -> int:
    return len(text) + sum(unicodedata.east_asian_width(character) in "WF" for character in text)
