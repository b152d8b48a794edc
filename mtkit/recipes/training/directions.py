"""The directions of a multilingual model: their default settings, checks and scores."""

from collections.abc import Sequence
from itertools import islice, product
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
from mtkit.recipes.training.data import MAX_OTHER_DEV, Pair, TrainingData, flipped
from mtkit.recipes.training.request import Request
from mtkit.text.preprocessor import Direction
from mtkit.training.job import Budget, decoding_options

MAX_SCORED_DIRECTIONS = 30
# Without this, a model infers the target language from the source language, and zero-shot output is off-target.
ZERO_SHOT = {"online_backtranslation": 0.3}
SYNTHETIC_SOURCES = ("online_backtranslation", "denoising")


def defaults(request: Request, text: TrainingData, known: list[Direction], backend: Backend) -> dict[str, Any]:
    """The default settings for these directions. `known` also has those of a parent."""
    languages = {source for source, _ in text.directions}
    has_zero_shot = len(text.directions) < len(languages) * (len(languages) - 1)
    supported = Capability.ONLINE_BACKTRANSLATION in backend.capabilities and "denoising" not in request.settings
    return dict(ZERO_SHOT) if has_zero_shot and supported and _both_ways(text.directions) and _both_ways(known) else {}


def of_new_model(request: Request, text: TrainingData, parent: ModelFolder | None) -> list[Direction]:
    """The directions of the new model, with those of a parent whose vocabulary and weights it keeps."""
    inherited = parent.manifest.directions if parent else []
    own = text.directions
    if inherited and not own:
        own = [request.direction()]
    return list(dict.fromkeys(own if request.from_scratch else [*own, *inherited]))


def check(manifest: Manifest) -> None:
    """Refuse settings that do not suit the model's directions."""
    settings, known = manifest.config, manifest.directions
    source, target = manifest.languages
    if known and (source not in {first for first, _ in known} or target not in {second for _, second in known}):
        raise UsageError(
            f"no corpus teaches the model to read {source} and write {target}; "
            "name a corpus's pair, or add --bidirectional"
        )
    if (settings.online_backtranslation or settings.denoising) and not _both_ways(known):
        raise UsageError(
            "online_backtranslation and denoising need every language in both directions; add --bidirectional"
        )
    if settings.language_embeddings and not known:
        raise UsageError("language_embeddings need several directions; add --bidirectional, or --corpus FILE,langs=A-B")
    if settings.simultaneous and known:
        raise UsageError("a simultaneous model has one direction; drop --simultaneous")


def cost(manifest: Manifest, text: TrainingData) -> float:
    """The time that `evaluate` takes, in validations."""
    if not text.directions:
        return 0
    lines = sum(len(sources) for sources, _ in _test_sets(manifest, text).values())
    return 2 + lines / len(text.dev)


def evaluate(folder: ModelFolder, text: TrainingData, budget: Budget) -> list[DirectionScore]:
    """Each direction's greedy score, where it has references, and its share of output in the wrong language."""
    manifest = folder.manifest
    metric = manifest.config.metric
    scores = []
    # The checksums of an earlier, shorter run would not match the new weights.
    model = Translator(folder.changed(checksums={}), options=decoding_options(manifest.config))
    languages = [*manifest.languages_of(0), *manifest.languages_of(1)]
    for (source, target), (sources, references) in _test_sets(manifest, text).items():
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


def _test_sets(manifest: Manifest, text: TrainingData) -> dict[Direction, tuple[list[str], list[str]]]:
    """Sources and references for each direction. A zero-shot one has another's sources, and no references."""
    dev_sets: dict[Direction, list[Pair]] = {(manifest.languages[0], manifest.languages[1]): text.dev}
    dev_sets |= text.other_devs
    dev_sets |= {(target, source): flipped(pairs) for (source, target), pairs in dev_sets.items()}
    dev_sets = {direction: pairs[:MAX_OTHER_DEV] for direction, pairs in dev_sets.items()}
    by_source = {source: pairs for (source, _), pairs in dev_sets.items()}
    supervised, zero_shot = {}, {}
    for source, target in product(manifest.languages_of(0), manifest.languages_of(1)):
        if source == target or source not in by_source:
            continue
        if pairs := dev_sets.get((source, target)):
            supervised[source, target] = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        else:
            zero_shot[source, target] = [pair[0] for pair in by_source[source]], list[str]()
    return dict(islice((supervised | zero_shot).items(), MAX_SCORED_DIRECTIONS))
