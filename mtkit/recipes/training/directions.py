"""A model with several directions: what it can be asked, and how well it does each."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from mtkit.backends.interface import Backend, Budget, Decoding, get_backend
from mtkit.errors import UsageError
from mtkit.evaluation.language import wrong_language
from mtkit.evaluation.metrics import corpus_score
from mtkit.evaluation.tables import aligned
from mtkit.models.config import Settings
from mtkit.models.folder import Manifest, ModelFolder
from mtkit.recipes.training.data import MOST_HELD_ASIDE, Data, Pair, flipped
from mtkit.recipes.training.request import Request
from mtkit.text.preprocessor import Direction

MOST_SCORED = 30  # directions
# Left alone, a model learns that a source language tells the target, and ignores the tag in a zero-shot direction.
ZERO_SHOT = {"online_backtranslation": 0.3}
SYNTHETIC_SOURCES = ("online_backtranslation", "denoising")


def defaults(request: Request, text: Data, known: list[list[str]], backend: Backend) -> dict[str, Any]:
    """The settings that these directions call for; `known` holds a parent's too."""
    languages = {source for source, _ in text.directions}
    untaught = len(text.directions) < len(languages) * (len(languages) - 1)
    able = "online-backtranslation" in backend.capabilities and "denoising" not in request.settings
    return dict(ZERO_SHOT) if untaught and able and _both_ways(text.directions) and _both_ways(known) else {}


def learnt(request: Request, text: Data, parent: ModelFolder | None) -> list[list[str]]:
    """The directions of the new model, with those of a parent whose vocabulary and weights it keeps."""
    inherited = [(source, target) for source, target in parent.manifest.directions] if parent else []
    own = text.directions or ([request.direction()] if inherited else [])
    return [list(direction) for direction in dict.fromkeys(own if request.from_scratch else [*own, *inherited])]


def check(manifest: Manifest) -> None:
    settings = Settings.of(manifest.settings)
    sources, targets = ({direction[side] for direction in manifest.directions} for side in (0, 1))
    source, target = manifest.languages
    clashes = {
        f"no corpus teaches the model to read {source} and write {target}; name a corpus's pair, or add "
        "--bidirectional": sources and (source not in sources or target not in targets),
        "online_backtranslation and denoising need every language in both directions; add --bidirectional": (
            (settings.online_backtranslation or settings.denoising) and not _both_ways(manifest.directions)
        ),
        "language_embeddings need several directions; add --bidirectional, or --corpus FILE,langs=A-B": (
            settings.language_embeddings and not sources
        ),
        "a simultaneous model has one direction; drop --simultaneous": sources and settings.simultaneous,
    }
    for clash, found in clashes.items():
        if found:
            raise UsageError(clash)


def cost(manifest: Manifest, text: Data) -> float:
    """The time that `evaluate` takes, in validations."""
    lines = sum(len(sources) for sources, _ in _tests(manifest, text).values()) if text.directions else 0
    return lines and 2 + lines / len(text.dev)


def evaluate(folder: ModelFolder, text: Data, budget: Budget) -> list[dict[str, Any]]:
    """Each direction's greedy score, where it has references, and its share of output in the wrong language."""
    manifest, settings, rows = folder.manifest, Settings.of(folder.manifest.settings), []
    decoding = Decoding(beam=1, device=settings.device, threads=settings.threads or None)
    for direction, (sources, references) in _tests(manifest, text).items():
        if budget.seconds and budget.spent() > budget.seconds - 2:
            break
        directed = replace(folder, manifest=replace(manifest, languages=list(direction)))
        lines = [found[0].text for found in get_backend(manifest.backend).load(directed, decoding).translate(sources)]
        rows.append(
            {"direction": "-".join(direction), "zero_shot": list(direction) not in manifest.directions}
            | {settings.metric: corpus_score(settings.metric, lines, references, direction[1]) if references else None}
            | {"wrong_language": wrong_language(lines, direction[1], [*manifest.spoken(0), *manifest.spoken(1)])}
        )
    return rows


def table(rows: list[dict[str, Any]]) -> list[str]:
    metric, title = ("bleu", "dev BLEU") if rows and "bleu" in rows[0] else ("chrf", "dev chrF")
    cells = [
        [
            row["direction"] + " (zero-shot)" * row["zero_shot"],
            "-" if row[metric] is None else f"{row[metric]:.1f}",
            "-" if row["wrong_language"] is None else f"{row['wrong_language']:.1%}",
        ]
        for row in rows
    ]
    return list(aligned([["direction", title, "wrong language"], *cells])) if rows else []


def _both_ways(directions: Sequence[Sequence[str]]) -> bool:
    """Is every language both read and written?"""
    return bool(directions) and {source for source, _ in directions} == {target for _, target in directions}


def _tests(manifest: Manifest, text: Data) -> dict[Direction, tuple[Sequence[str], Sequence[str]]]:
    """Sources and references for each direction; a zero-shot one borrows another's sources."""
    sets: dict[Direction, list[Pair]] = {(manifest.languages[0], manifest.languages[1]): text.dev, **text.other_devs}
    sets |= {(target, source): flipped(pairs) for (source, target), pairs in sets.items()}
    sides = {direction: list(zip(*pairs[:MOST_HELD_ASIDE], strict=True)) for direction, pairs in sets.items()}
    readable = {source: sources for (source, _), (sources, _) in sides.items()}
    tests = {
        (source, target): (readable[source], ()) if (source, target) not in sides else (*sides[source, target],)
        for source, target in product(manifest.spoken(0), manifest.spoken(1))
        if source != target and source in readable
    }
    first = sorted(tests, key=lambda direction: direction not in sides)[:MOST_SCORED]
    return {direction: (tests[direction][0], tests[direction][1]) for direction in first}
