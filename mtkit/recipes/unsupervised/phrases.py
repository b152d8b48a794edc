"""The phrase-based stages. Each gives a model for both directions."""

import numpy as np

from mtkit.backends.phrase import mert
from mtkit.backends.phrase.decoder import decode
from mtkit.backends.phrase.extraction import extract
from mtkit.backends.phrase.links import Links
from mtkit.backends.phrase.model import FEATURES, LARGE, Model, weights_of
from mtkit.backends.phrase.table import PhraseTable
from mtkit.recipes.unsupervised.ground import Ground
from mtkit.recipes.unsupervised.induction import Lexicon, phrase_tables, word_tables
from mtkit.recipes.unsupervised.judge import share
from mtkit.streams import Source

TUNED, NBEST, TUNING_ROUNDS = 300, 10, 2  # sentences, and translations of each
REAL_WEIGHT = 5  # of a real pair, beside a synthetic one
INDUCED = {"words": 2.0, "phrases": 0.0, "doubt": 0.0, "distortion": -0.3}
REFINED = {}


def word_by_word(ground: Ground) -> list[Model]:
    """Each word's nearest word, in the same order."""
    weights = -np.array([name == "distortion" for name in FEATURES], float)
    return _models(ground, word_tables(_lexicons(ground), len(ground.words.vocabulary)), weights)


def induced(ground: Ground) -> list[Model]:
    """Near phrases, among which the language model chooses."""
    return _models(ground, phrase_tables(_lexicons(ground), ground.sides), weights_of(**INDUCED))


def tuned(ground: Ground, models: list[Model], entropies: list[float], threads: int) -> list[Model]:
    """Each direction in turn, tuned for what the judge measures: fluent output that the other can translate back."""
    models, random = list(models), np.random.default_rng(abs(ground.seed))
    for side in (0, 1):
        text, real, pool = ground.encode(ground.texts.held[side][:TUNED], side), entropies[1 - side], None

        def objective(sums: np.ndarray, real: float = real) -> np.ndarray:
            return mert.bleu(sums) * share(sums[:, -2] / sums[:, -1], real)

        for _ in range(TUNING_ROUNDS):
            there = decode(models[side], text, 1, NBEST, threads)
            back = decode(models[1 - side], there.words, 1, 1, threads).words
            fluency = -there.features[:, FEATURES.index("fluency")], there.words.lengths + 1
            counts = np.column_stack([mert.bleu_counts(back, text.take(there.sentences)), *fluency])
            new = mert.Pool(there.sentences, there.features, counts)
            pool = (pool or new).merged(new)
            models[side] = models[side]._replace(weights=mert.optimize(pool, models[side].weights, random, objective))
    return models


def refined(ground: Ground, synthetic: list[Source]) -> list[Model]:
    """Tables extracted from both directions' synthetic pairs, and from the real ones."""
    pairs = [*synthetic[0].records(), *(pair[::-1] for pair in synthetic[1].records())]
    weights = np.append(np.ones(len(pairs)), REAL_WEIGHT * np.array(ground.texts.weights))
    sides = [ground.encode([pair[side] for pair in (*pairs, *ground.texts.real)], side) for side in (0, 1)]
    links, prune = Links.learn(*sides), len(sides[0].ids) > LARGE
    tables = [extract(*sides, links, weights, prune), extract(sides[1], sides[0], links.turned(), weights, prune)]
    return _models(ground, tables, weights_of(**REFINED))


def _lexicons(ground: Ground) -> list[Lexicon]:
    return [Lexicon.of(vectors, ground.words.vocabulary) for vectors in ground.vectors]


def _models(ground: Ground, tables: list[PhraseTable], weights: np.ndarray) -> list[Model]:
    return [Model(table, ground.fluency[1 - side], weights) for side, table in enumerate(tables)]
