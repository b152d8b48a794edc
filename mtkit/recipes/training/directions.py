"""A model with several directions: what it can be asked, and how well it does each."""

from collections.abc import Sequence
from itertools import product
from typing import Any

from msgspec import UNSET

from mtkit.backends import Backend
from mtkit.errors import UsageError
from mtkit.evaluation.language import wrong_language
from mtkit.evaluation.metrics import corpus_score
from mtkit.evaluation.tables import aligned
from mtkit.inference.translator import Translator
from mtkit.models.capabilities import Capability
from mtkit.models.folder import ModelFolder
from mtkit.models.manifest import DirectionScore, Manifest
from mtkit.recipes.training.data import MOST_HELD_ASIDE, Data, Pair, flipped
from mtkit.recipes.training.request import Request
from mtkit.text.preprocessor import Direction
from mtkit.training.job import Budget, decoding_options

MOST_SCORED = 30  # directions
# Left alone, a model learns that a source language tells the target, and ignores the tag in a zero-shot direction.
ZERO_SHOT = {"online_backtranslation": 0.3}
SYNTHETIC_SOURCES = ("online_backtranslation", "denoising")


def defaults(request: Request, text: Data, known: list[Direction], backend: Backend) -> dict[str, Any]:
    """The settings that these directions call for; `known` holds a parent's too."""
    languages = {source for source, _ in text.directions}
    untaught = len(text.directions) < len(languages) * (len(languages) - 1)
    able = Capability.ONLINE_BACKTRANSLATION in backend.capabilities and "denoising" not in request.settings
    return dict(ZERO_SHOT) if untaught and able and _both_ways(text.directions) and _both_ways(known) else {}


def learnt(request: Request, text: Data, parent: ModelFolder | None) -> list[Direction]:
    """The directions of the new model, with those of a parent whose vocabulary and weights it keeps."""
    inherited = parent.manifest.directions if parent else []
    own = text.directions or ([request.direction()] if inherited else [])
    return list(dict.fromkeys(own if request.from_scratch else [*own, *inherited]))


def check(manifest: Manifest) -> None:
    settings = manifest.config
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


def evaluate(folder: ModelFolder, text: Data, budget: Budget) -> list[DirectionScore]:
    """Each direction's greedy score, where it has references, and its share of output in the wrong language."""
    manifest, metric, scores = folder.manifest, folder.manifest.config.metric, []
    # The checksums of an earlier, shorter run would not match the new weights.
    model = Translator(folder.changed(checksums={}), options=decoding_options(manifest.config))
    languages = [*manifest.languages_of(0), *manifest.languages_of(1)]
    for (source, target), (sources, references) in _tests(manifest, text).items():
        if budget.seconds and budget.spent() > budget.seconds - 2:
            break
        lines = model.with_direction(source, target).translate(sources, beam=1)
        score = DirectionScore(
            direction=f"{source}-{target}",
            zero_shot=(source, target) not in manifest.directions,
            wrong_language=wrong_language(lines, target, languages),
        )
        setattr(score, metric, corpus_score(metric, lines, references, target) if references else None)
        scores.append(score)
    return scores


def table(scores: list[DirectionScore]) -> list[str]:
    if not scores:
        return []
    metric, title = ("chrf", "dev chrF") if scores[0].bleu is UNSET else ("bleu", "dev BLEU")
    rows = [
        [
            f"{score.direction} (zero-shot)" if score.zero_shot else score.direction,
            "-" if getattr(score, metric) is None else f"{getattr(score, metric):.1f}",
            "-" if score.wrong_language is None else f"{score.wrong_language:.1%}",
        ]
        for score in scores
    ]
    return list(aligned([["direction", title, "wrong language"], *rows]))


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
        for source, target in product(manifest.languages_of(0), manifest.languages_of(1))
        if source != target and source in readable
    }
    first = sorted(tests, key=lambda direction: direction not in sides)[:MOST_SCORED]
    return {direction: (tests[direction][0], tests[direction][1]) for direction in first}
