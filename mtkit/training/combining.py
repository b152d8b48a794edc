"""Compare a neural model, a phrase-based one and their combination on a dev set, and tune the combination by MERT."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from mtkit.evaluation.metrics import corpus_score
from mtkit.inference.combination import FEATURES, CombinedDecoder
from mtkit.inference.decoder import Decoder
from mtkit.inference.options import SearchOptions
from mtkit.models.manifest import Manifest
from mtkit.smt import mert
from mtkit.training.validation import sample_within

MIN_TUNING_PAIRS = 100
# The combination is many times slower than either model, so it must gain this share; more on fewer dev pairs.
MIN_GAIN, RELIABLE_PAIRS = 0.01, 300
FOLDS, REPEATS = 5, 3  # the score of one cross-validation can vary by more than MIN_GAIN
# MERT finds a local optimum, so tuning starts from weights that favour the better model.
NEURAL_START = FEATURES | {"is_neural": 1.0, "neural_source_length": 0.0, "neural_score": 0.25, "words": 0.25}
SEARCH = SearchOptions(max_length_ratio=3)


class Comparison(NamedTuple):
    weights: dict[str, float] | None  # as in Manifest.combination
    scores: dict[str, float]
    lines: int | None  # set if there was time for only so many


class _Sentence(NamedTuple):
    texts: list[str]
    is_neural: np.ndarray
    features: np.ndarray
    counts: np.ndarray  # of BLEU


def compare_models(decoder: Decoder, dev: Sequence[tuple[str, str]], manifest: Manifest, seconds: float) -> Comparison:
    assert isinstance(decoder, CombinedDecoder)

    def translate(lines: list[int]) -> list[_Sentence]:
        word_ids: dict[str, int] = {}
        found = decoder.candidates([dev[line][0] for line in lines], SEARCH, word_ids)
        references = decoder.word_ids([dev[line][1] for line in lines], word_ids)
        counts = mert.bleu_counts(found.words, references.take(found.sentences))
        rows = (slice(row.start, row.stop) for row in found.rows())
        return [_Sentence(found.texts[row], found.is_neural[row], found.features[row], counts[row]) for row in rows]

    by_line = sample_within(min(0.8 * seconds, 1e6), len(dev), translate)
    sentences, references = list(by_line.values()), [dev[line][1] for line in by_line]

    def score(outputs: list[str]) -> float:
        return corpus_score(manifest.config.metric, outputs, references, manifest.languages[1])

    neural = [one.texts[one.is_neural.argmax()] if one.is_neural.any() else "" for one in sentences]
    scores = {"neural": score(neural), "phrase-based": score([one.texts[0] for one in sentences])}
    weights: dict[str, float] | None = None if scores["neural"] >= scores["phrase-based"] else {}
    if len(sentences) >= MIN_TUNING_PAIRS:
        best_alone = max(scores.values())
        start = NEURAL_START if weights is None else FEATURES
        outputs, tuned = zip(*(_cross_validate(sentences, start, seed) for seed in range(REPEATS)), strict=True)
        scores["combined"] = fmean(map(score, outputs))
        if scores["combined"] > best_alone * (1 + MIN_GAIN * max(1, RELIABLE_PAIRS / len(sentences))):
            weights = dict(zip(FEATURES, np.mean(tuned, axis=0).tolist(), strict=True))
    return Comparison(weights, scores, len(sentences) if len(sentences) < len(dev) else None)


def _cross_validate(sentences: list[_Sentence], start: dict[str, float], seed: int) -> tuple[list[str], np.ndarray]:
    """Each sentence's best translation under weights that were tuned without it, and the mean of those weights."""
    with_folds = list(zip(sentences, np.random.default_rng(seed).permutation(len(sentences)) % FOLDS, strict=True))
    weights = [_tune([one for one, fold in with_folds if fold != held_out], start) for held_out in range(FOLDS)]
    outputs = [one.texts[(one.features @ weights[fold]).argmax()] for one, fold in with_folds]
    return outputs, np.mean(weights, axis=0)


def _tune(sentences: list[_Sentence], start: dict[str, float]) -> np.ndarray:
    numbers = np.repeat(np.arange(len(sentences)), [len(one.texts) for one in sentences])
    features, counts = np.vstack([one.features for one in sentences]), np.vstack([one.counts for one in sentences])
    # MERT takes steps of one size along every feature, so they get the same spread within a sentence.
    spread = np.sqrt(np.mean([one.features.var(axis=0) for one in sentences], axis=0)) + 1e-6
    pool, random = mert.NBestPool(numbers, features / spread, counts), np.random.default_rng(0)
    weights = np.array(list(start.values())) * spread
    for _ in range(3):  # each call moves the weights only a little
        weights = mert.optimize(pool, weights, random)
    return weights / spread
