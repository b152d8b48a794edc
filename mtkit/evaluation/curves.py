"""Quality against latency: a point for each setting, shown as a table, as JSON and as a plot."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any, TypeVar

from mtkit.display import plots
from mtkit.evaluation.latency import METRICS, Instance, Unit, corpus_latency
from mtkit.evaluation.metrics import Bleu, Chrf, Ter
from mtkit.evaluation.policies import Policy
from mtkit.evaluation.scoring import score_systems
from mtkit.evaluation.tables import aligned
from mtkit.evaluation.texts import Named
from mtkit.streams.files import atomic, errors_named

QUALITIES = {"bleu": "BLEU", "chrf": "chrF", "ter": "TER"}
_UNITS = {"word": "words", "char": "characters", "ms": "milliseconds"}
_UNPRINTABLE = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")  # a file name can hold what XML cannot

Scores = dict[str, float | None]
Image = TypeVar("Image", str, bytes)


@dataclass
class Point:
    name: str  # of the model or the file
    policy: str | None
    k: int | None
    scores: Scores
    details: dict[str, Any]
    instances: Sequence[Instance] = field(default=(), repr=False)

    def as_json(self) -> dict[str, Any]:
        return {"name": self.name, "policy": self.policy, "k": self.k, **self.scores, "details": self.details}


def quality(
    lines: Sequence[str], references: Sequence[str], unit: Unit, language: str | None
) -> tuple[Scores, dict[str, str]]:
    """BLEU, chrF and TER, and their signatures; nothing if there are no references."""
    if not any(map(str.strip, references)):
        return dict.fromkeys(QUALITIES), {}
    unspaced = unit == "char"
    metrics = [Bleu(language, "char" if unspaced and not language else None), Chrf(), Ter(asian=unspaced)]
    results = score_systems([Named("output", lines)], [Named("the reference", references)], metrics)[0].results
    return {key: one.score for key, one in results.items()}, {key: one.signature for key, one in results.items()}


def score_instances(
    name: str,
    instances: Sequence[Instance],
    unit: Unit,
    source_unit: str,
    *,
    by_reference: bool = True,
    language: str | None = None,
) -> Point:
    references = [one.reference or "" for one in instances]
    scores, signatures = quality([one.prediction for one in instances], references, unit, language)
    by_reference &= bool(signatures)
    scores |= corpus_latency(instances, unit, by_reference=by_reference, speech=source_unit == "ms")
    details = {"unit": unit, "source_unit": source_unit, "length": "reference" if by_reference else "output"}
    counts = {"lines": len(instances), "empty": sum(not one.delays for one in instances)}
    return Point(name, None, None, scores, {**details, **counts, "signatures": signatures}, instances)


def as_text(points: Sequence[Point]) -> Iterator[str]:
    rows = list(map(_cells, points))
    shown = [column for column in rows[0] if any(row[column] != "-" for row in rows)]
    yield from aligned([shown, *([row[column] for column in shown] for row in rows)])
    yield ""
    yield from dict.fromkeys(line for point in points for line in _legend(point))


def save_plot(path: Path, points: Sequence[Point], score: str = "bleu", lag: str = "al") -> None:
    """As PNG or SVG, by the file's suffix."""
    if path.suffix.lower() == ".png":
        from mtkit.display import raster

        content = _plot(raster.lines, points, score, lag)
    else:
        content = as_svg(points, score, lag).encode()
    with atomic(path) as temporary, errors_named(path):
        temporary.write_bytes(content)


def as_svg(points: Sequence[Point], score: str = "bleu", lag: str = "al") -> str:
    return _plot(plots.lines, points, score, lag)


def _plot(draw: Callable[..., Image], points: Sequence[Point], score: str, lag: str) -> Image:
    """A curve for each model and policy, and a horizontal line at each model's offline score."""
    series: dict[str, list[tuple[float, float]]] = {}
    labels: dict[str, list[str]] = {}
    levels = {}
    short: dict[str, str] = {point.name: PurePath(point.name).name for point in points}
    distinct = len(set(short.values()) - {""}) == len(short)
    for point in sorted(points, key=lambda point: point.k or 0):
        x, y = point.scores[lag], point.scores[score]
        name = _UNPRINTABLE.sub("?", short[point.name] if distinct else point.name)
        name += f", {point.policy}" if point.policy else ""
        if y is not None and point.policy == Policy.name:
            levels[name] = y
        elif x is not None and y is not None:
            series.setdefault(name, []).append((x, y))
            labels.setdefault(name, []).append("" if point.k is None else str(point.k))
    unit = "share of the source" if lag == "ap" else f"source {_UNITS[points[0].details['source_unit']]}"
    marked = "; points are marked with k" if any(point.k for point in points) else ""
    title, x_label = f"{QUALITIES[score]} against {lag.upper()}", f"{lag.upper()} ({unit}){marked}"
    return draw(title, series, x_label, labels=labels, levels=levels)


def _cells(point: Point) -> dict[str, str]:
    def number(value: float | None, decimals: int) -> str:
        return "-" if value is None else f"{value:.{decimals}f}"

    return {
        "system": point.name,
        "policy": point.policy or "-",
        "k": number(point.k, 0),
        **{label: number(point.scores[key], 1) for key, label in QUALITIES.items()},
        **{key.upper(): number(point.scores[key], 2) for key in METRICS},
        "ms/word": number(point.details.get("ms_per_word"), 2),
    }


def _legend(point: Point) -> Iterator[str]:
    details = point.details
    yield (
        f"latency is in source {_UNITS[details['source_unit']]}, over output {_UNITS[details['unit']]}; "
        f"AP and AL use the {details['length']}'s length"
    )
    if "gamma" in details:
        yield f"{point.name} catches up with gamma {details['gamma']:.3f}"
    if details["empty"]:
        yield f"{point.name}: latency leaves out {details['empty']:,} line(s) with no output"
    yield from (f"{point.name}: {warning}" for warning in details.get("warnings", ()))
    yield from (f"{QUALITIES[key]}|{signature}" for key, signature in details["signatures"].items())
