"""`--backend auto`: train a phrase-based model beside the neural one, and deliver what is best on the dev set.

The job is a native one, so that it resumes, grows and fine-tunes like any other. The phrase-based model is a complete
model folder inside it, and the manifest's `combination` says how `translate` uses the two.
"""

import math
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from mtkit import backends
from mtkit.backends import Backend
from mtkit.errors import DataError
from mtkit.models.folder import MANIFEST_FILE, ModelFolder
from mtkit.models.manifest import Manifest
from mtkit.recipes.job import OnProgress
from mtkit.recipes.training.copies import BLOCK_BYTES, CorpusCopy
from mtkit.recipes.training.data import Pair, TrainingData
from mtkit.recipes.training.history import metric_name
from mtkit.recipes.training.request import PHRASE_SETTINGS, Part, Request
from mtkit.streams import Report, Source
from mtkit.streams.files import atomic, errors_named, try_remove
from mtkit.training.distributed import ranks
from mtkit.training.job import Budget, decoding_options
from mtkit.training.presets import BYTES_PER_TOKEN, step_tokens

# A neural model wins clearly only if the corpus is larger than this, and it is trained on this much in all.
SMALL_CORPUS_TOKENS, SHORT_TRAINING_TOKENS = 10e6, 300e6
MIN_SECONDS = 60  # a shorter budget goes to the neural model alone
# Shares of the time for the phrase-based model: as planned; on a slow machine; and beside a GPU, which waits for it.
PHRASE_SHARE, PHRASE_LIMIT, GPU_PHRASE_SHARE = 0.4, 0.75, 0.1
PHRASE_BYTES_PER_SECOND, PHRASE_FIXED_SECONDS = 700e3, 10
MAX_PHRASE_BYTES = 400e6  # the phrase-based model is trained in memory
TUNING_ROUNDS = 8
MAX_DEV_PAIRS = 1000
COMPARISON_SHARE, MAX_COMPARISON_SECONDS = 0.07, 120  # of the time, for comparing the models and tuning the weights
PLAN = "# A phrase-based model is trained too. The best on dev of the two and their combination is delivered."


def phrase_seconds(
    request: Request, backend: Backend, text: TrainingData, neural: Manifest, parent: ModelFolder | None
) -> float | None:
    """The time that the phrase-based model will take, or None if it is not worth trying."""
    if request.plan and parent and parent.manifest.combination is not None:  # fine-tuning keeps the parent's
        return 0
    if not request.allows_phrase_model or (request.seconds and request.seconds < MIN_SECONDS):
        return None
    size = sum(part.size for part in text.parts)
    tokens_seen = neural.job.planned_steps * step_tokens(neural.config)
    if size / BYTES_PER_TOKEN > SMALL_CORPUS_TOKENS and tokens_seen > SHORT_TRAINING_TOKENS:
        return None
    seconds = PHRASE_FIXED_SECONDS + _phrase_bytes(request, size) / PHRASE_BYTES_PER_SECOND
    if request.seconds and seconds > GPU_PHRASE_SHARE * request.seconds and backend.hardware(neural.config, None).gpu:
        return None
    return seconds


def comparison_seconds(seconds: float | None) -> float:
    """Of a budget of this many seconds."""
    return min(MAX_COMPARISON_SECONDS, COMPARISON_SHARE * seconds) if seconds else math.inf


def without_comparison(budget: Budget) -> Budget:
    return replace(budget, seconds=budget.seconds and budget.seconds - comparison_seconds(budget.seconds))


def needs_phrase_model(manifest: Manifest) -> bool:
    """It is also the teacher of recombined pairs, even if it will not be delivered."""
    needs_teacher = manifest.config.recombination > 0 and not manifest.directions
    return (manifest.job.tries_phrase or needs_teacher) and ranks.count() == 1


def add_phrase_model(
    request: Request,
    folder: ModelFolder,
    text: TrainingData,
    parent: ModelFolder | None,
    scratch: Path,
    train: Callable[[Request, OnProgress], object],
    on_progress: OnProgress,
) -> None:
    """Train it, or copy the parent's, unless an earlier run has done so. `train` runs a training job."""
    if not has_phrase_model(folder):
        try_remove(folder.phrase)  # its sample depends on the budget, so it starts again
        if request.plan and parent and parent.manifest.combination is not None:
            parent.verify(parent.phrase)
            with atomic(folder.phrase) as draft:
                shutil.copytree(parent.phrase, draft)
            return
        try:
            train(
                _phrase_request(request, folder, text, scratch), lambda _, status: on_progress(0, f"phrase: {status}")
            )
        except DataError as error:
            text.report.notes.append(f"no phrase-based model could be trained: {error}")
            try_remove(folder.phrase)
    try_remove(folder.phrase / "work")


def _phrase_request(request: Request, folder: ModelFolder, text: TrainingData, scratch: Path) -> Request:
    size = sum(part.size for part in text.parts)
    share = _phrase_bytes(request, size) / size
    return Request(
        request.languages,
        None,
        folder.phrase,
        dev=Source.of(_tuning_pairs(text.dev)),
        backend=backends.PHRASE,
        settings={name: value for name, value in request.settings.items() if name in PHRASE_SETTINGS},
        minutes=request.minutes and PHRASE_LIMIT * request.minutes,
        steps=TUNING_ROUNDS,
        seed=request.seed,
        corpora=[Part(_sample(part, share, scratch), part.weight) for part in text.parts],
        check_columns=False,
    )


def has_phrase_model(folder: ModelFolder) -> bool:
    return (folder.phrase / MANIFEST_FILE).exists() and ModelFolder.open(folder.phrase).manifest.finished


def choose_model(folder: ModelFolder, dev: Sequence[Pair], seconds: float, on_progress: OnProgress) -> None:
    """Record in the manifest whether the neural model, the phrase-based one or their combination translates."""
    manifest = folder.manifest
    manifest.combination, manifest.provenance.compared = None, {}
    if not (manifest.job.tries_phrase and dev and has_phrase_model(folder)):
        manifest.job.tries_phrase = False
        return
    from mtkit.inference.translator import Translator
    from mtkit.training.combining import compare_models

    on_progress(1, "comparing with the phrase-based model")
    # The checksums are those of an earlier run, if any.
    unfinished = folder.changed(checksums={}, combination={})
    decoder = Translator(unfinished, options=decoding_options(manifest.config)).decoder
    found = compare_models(decoder, _tuning_pairs(dev), manifest, seconds)
    manifest.combination, manifest.provenance.compared = found.weights, found.scores
    manifest.job.tries_phrase = found.weights is not None
    assert manifest.result
    manifest.result.dev_score, manifest.result.dev_lines = found.scores[manifest.system], found.lines


def remove_unused(folder: ModelFolder) -> None:
    """A phrase-based model that has lost, or was only a teacher. More training would not make it win."""
    if folder.manifest.combination is None:
        try_remove(folder.phrase)


def describe_choice(report: Report, folder: ModelFolder) -> None:
    manifest = folder.manifest
    if not (scores := manifest.provenance.compared):
        return
    kind = manifest.system
    report.details |= {"chosen": kind, "compared": scores}
    listed = manifest.provenance.describe_compared()
    reason = "it is the best" if scores[kind] == max(scores.values()) else "combining is slower, and gains too little"
    report.notes.append(f"translate uses the {kind} model, as {reason} (dev {metric_name(folder)}: {listed})")


def _tuning_pairs(dev: Sequence[Pair]) -> Sequence[Pair]:
    """A sample without untranslated lines, which would reward a model for copying."""
    pairs = [pair for pair in dev if pair[0] != pair[1]] or dev
    return pairs[:: (len(pairs) - 1) // MAX_DEV_PAIRS + 1]


def _phrase_bytes(request: Request, size: int) -> float:
    affordable = PHRASE_SHARE * request.seconds * PHRASE_BYTES_PER_SECOND if request.seconds else size
    return min(size, affordable, MAX_PHRASE_BYTES)


def _sample(part: CorpusCopy, share: float, scratch: Path) -> Source:
    if share == 1:
        return part.source
    file = scratch / f"sample-{part.file.name}"
    with errors_named(file), file.open("wb") as sample:
        for byte_range in part.ranges(BLOCK_BYTES // 16, share):
            sample.write(part.read(byte_range).data)
    return replace(part, file=file).source
