"""Corpus statistics for the terminal and as a page."""

from collections.abc import Iterator
from typing import Any

from mtkit.display import plots
from mtkit.display.page import element, page, table

Stats = dict[str, Any]
Table = list[list[str]]
_BAR = 40  # characters


def as_text(stats: Stats) -> str:
    parts = [_headline(stats), *map(_aligned, _tables(stats))]
    for title, labels, series in _histograms(stats):
        for name, counts in series.items():
            scale = _BAR / max(1, *counts)
            rows = [f"{x:>10} {n:>12,} {'█' * round(n * scale)}".rstrip() for x, n in zip(labels, counts, strict=True)]
            parts.append("\n".join([f"{title}, {name}" if len(series) > 1 else title, *rows]))
    return "\n\n".join(parts) + "\n"


def as_html(stats: Stats, name: str) -> str:
    parts = [element("p", _headline(stats)), *(table(rows[0], rows[1:]) for rows in _tables(stats))]
    charts = [plots.bars(title, labels, series) for title, labels, series in _histograms(stats)]
    return page(f"Corpus statistics: {name}", [*parts, *charts], "svg { vertical-align: top; margin-top: 1.5rem; }")


def _headline(stats: Stats) -> str:
    records, duplicates, kept = stats["records"], stats["duplicates"], stats["clean"]["kept"]
    if not records:
        return "0 records"
    return (
        f"{records:,} records of {stats['columns']} column(s); {duplicates:,} duplicates ({duplicates / records:.1%}); "
        f"clean would keep {kept:,} ({kept / records:.1%})"
    )


def _side_names(stats: Stats) -> list[str]:
    return ["text"] if stats["columns"] == 1 else ["source", "target"]


def _tables(stats: Stats) -> Iterator[Table]:
    if sides := stats["sides"]:
        yield [
            ["", *_side_names(stats)],
            *([key, *(f"{side[key]:,}" for side in sides)] for key in ("words", "characters", "vocabulary")),
            ["words a line", *(f"{side['mean_words']:.1f}" for side in sides)],
            ["longest line", *(f"{side['max_words']:,}" for side in sides)],
            ["languages", *(_shares(side["languages"]) for side in sides)],
        ]
    verbs = {"dropped": "drop", "repaired": "repair"}
    changes = [[f"{verbs[key]} {rule}", f"{n:,}"] for key in verbs for rule, n in stats["clean"][key].items()]
    if changes:
        yield [["clean would", "records"], *changes]


def _shares(languages: dict[str, int]) -> str:
    total = sum(languages.values())
    return ", ".join(f"{code} {count / total:.1%}" for code, count in list(languages.items())[:3])


def _histograms(stats: Stats) -> Iterator[tuple[str, list[str], dict[str, list[int]]]]:
    if stats["sides"]:
        histograms = [side["length_histogram"] for side in stats["sides"]]
        counts = [[bar["count"] for bar in histogram] for histogram in histograms]
        yield "Words a line", _labels(histograms[0]), dict(zip(_side_names(stats), counts, strict=True))
    if ratios := stats["ratio_histogram"]:
        yield "Target length over source length", _labels(ratios), {"pairs": [bar["count"] for bar in ratios]}


def _labels(histogram: list[dict[str, Any]]) -> list[str]:
    """Each bar by its lower edge."""
    return [f"{bar['from']:g}{'+' if bar['below'] is None else '–'}" for bar in histogram]


def _aligned(rows: Table) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("   ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows)
