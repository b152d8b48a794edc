"""One page from the outputs of other commands: scores, latency, model folders and reports."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath
from typing import Any

from mtkit.display import funnel, plots
from mtkit.display.page import element, note, page, table
from mtkit.errors import DataError, UsageError
from mtkit.evaluation import curves
from mtkit.evaluation.latency import METRICS
from mtkit.evaluation.significance import LEVEL
from mtkit.models.folder import ModelFolder
from mtkit.recipes.training.history import MetricsLog, metric_name
from mtkit.streams.files import FilePath

Rows = list[dict[str, Any]]
SECTIONS = ("Scores", "Quality against latency", "Training", "Data")
_MAX_BYTES = 50 << 20
_MAX_POINTS = 200  # on a curve
_STYLE = f"""{funnel.STYLE}
h3 {{ font-size: 1rem; margin: 1.5rem 0 .25rem; overflow-wrap: anywhere; }}
svg {{ vertical-align: top; }}
.note {{ font-size: .8rem; }}
"""


def report_page(paths: Sequence[FilePath], title: str) -> str:
    """The kind of each path is detected from its content. Within a section, they keep their order."""
    sections: list[list[str]] = [[] for _ in SECTIONS]
    scores, latency, training, data = sections
    funnels: dict[Path, list[funnel.FunnelStage]] = {}
    for path in map(Path, paths):
        if not path.exists():
            raise UsageError(f"{path} does not exist; check the name")
        try:
            if path.is_dir():
                training += _model(ModelFolder.open(path))
            elif isinstance(content := _json(path), dict):
                funnels.setdefault(path.parent, []).append(funnel.stage(path.stem.lstrip("0123456789-"), content))
            elif "al" in content[0]:
                latency += _latency(_name(path), content)
            else:
                scores += _scores(_name(path), content)
        except (ValueError, TypeError, LookupError, AttributeError):
            raise DataError(
                f"{path} is not a model folder, a --report file, or the --json of score or stream-eval; leave it out"
            ) from None
    for folder, stages in funnels.items():
        data += [element("h3", folder.resolve().name), *funnel.as_html(stages)]
    filled = [[element("h2", name), *parts] for name, parts in zip(SECTIONS, sections, strict=True) if parts]
    return page(title, [part for parts in filled for part in parts], _STYLE)


def _json(path: Path) -> Any:
    with path.open("rb") as file:
        return json.loads(file.read(_MAX_BYTES))  # a corpus named by mistake is cut short, and so refused


def _name(path: Path) -> str:
    """In a project, the folder names the test set."""
    return path.parent.name if path.stem in ("scores", "latency") and path.parent.name else path.stem


def _short_names(rows: Rows) -> list[str]:
    """The systems' names without folder and suffix, if that tells them apart."""
    names = [row["name"] for row in rows]
    stems = [PurePath(name).stem for name in names]
    return stems if len(set(stems)) == len(set(names)) else names


def _scores(name: str, systems: Rows) -> Iterator[str]:
    names = _short_names(systems)
    first = systems[0]["details"]
    labels = {key: first[key]["metric"] for key in curves.QUALITIES if key in first}
    last = systems[-1]["details"][next(iter(labels))]
    header, columns = ["system"], [names]
    for key, label in labels.items():
        header.append(label)
        columns.append([_score(system, key) for system in systems])
        if "p_value" in last:
            header.append("p")
            columns.append([_p_value(system, key) for system in systems])
    yield element("h3", f"{name}: {first['lines']:,} lines")
    yield table(header, map(list, zip(*columns, strict=True)))
    for key in list(labels)[:2]:
        # The interval is around the resamples' mean, which is almost the score.
        values = [(row[key], row["details"][key].get("ci", 0)) for row in systems]
        yield plots.intervals(labels[key], names, values)
    marks = {
        "ci": "± and the bars give the 95% confidence interval.",
        "p_value": f"p is against {names[0]}; * marks p < {LEVEL}.",
    }
    yield note(" ".join(text for key, text in marks.items() if key in last))
    yield from map(note, first["warnings"])
    yield from (note(f"{label}|{first[key]['signature']}") for key, label in labels.items())


def _score(system: dict[str, Any], key: str) -> str:
    half_width = system["details"][key].get("ci")
    return f"{system[key]:.1f}" + ("" if half_width is None else f" ± {half_width:.1f}")


def _p_value(system: dict[str, Any], key: str) -> str:
    p_value = system["details"][key].get("p_value")
    if p_value is None:
        return ""
    return f"* {p_value:.3f}" if p_value < LEVEL else f"{p_value:.3f}"


def _latency(name: str, settings: Rows) -> Iterator[str]:
    keys = [*curves.QUALITIES, *METRICS]
    points = [
        curves.Point(short, row["policy"], row["k"], {key: row[key] for key in keys}, row["details"])
        for short, row in zip(_short_names(settings), settings, strict=True)
    ]
    yield element("h3", f"{name}: {settings[0]['details']['lines']:,} lines")
    yield from (curves.as_svg(points, score) for score in ("bleu", "chrf"))
    yield element("pre", "\n".join(curves.as_text(points)))


def _model(folder: ModelFolder) -> Iterator[str]:
    manifest = folder.manifest
    history = MetricsLog(folder)
    yield element("h3", f"{folder.path.name or folder.path.resolve().name} ({' to '.join(manifest.languages)})")
    facts = [f"{manifest.trained_by} backend"]
    if manifest.provenance.compared:
        facts = [f"The {manifest.system} model (dev scores: {manifest.provenance.describe_compared()})"]
    if manifest.provenance.pairs is not None:
        facts.append(f"{manifest.provenance.pairs:,} pairs")
    if history.entries:
        facts.append(f"{history.entries[-1].step:,} steps in {history.seconds / 60:.1f} minutes")
    if manifest.provenance.parent:
        facts.append(f"from {manifest.provenance.parent}")
    yield element("p", ", ".join(facts) + ("." if manifest.finished else "; not finished."))
    if (verdict := folder.path / "verdict.json").exists():
        found = json.loads(verdict.read_bytes())
        sets = " and ".join(dict.fromkeys(comparison["set"] for comparison in found["comparisons"]))
        yield element("p", f"On its {sets} data: {found['conclusion']}")
    if losses := [(float(entry.step), entry.loss) for entry in history.entries if entry.loss is not None]:
        yield plots.lines("Training loss", {"loss": losses[:: len(losses) // _MAX_POINTS + 1]}, "step")
    if history.scores:
        series = {"dev": history.scores} | ({"general dev": history.general_scores} if history.general_scores else {})
        yield plots.lines(f"Dev {metric_name(folder)}, by greedy search", series, "step")
