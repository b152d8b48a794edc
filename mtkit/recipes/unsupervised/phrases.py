"""The phrase-based stages. Each gives a model for both directions."""

import numpy as np

from mtkit.backends.phrase import mert
from mtkit.backends.phrase.decoder import decode
from mtkit.backends.phrase.extraction import extract
from mtkit.backends.phrase.links import Links
from mtkit.backends.phrase.model import FEATURES, Model, weights_of
from mtkit.backends.phrase.table import PhraseTable
from mtkit.recipes.unsupervised.ground import Ground
from mtkit.recipes.unsupervised.induction import Lexicon, phrase_tables, word_tables
from mtkit.recipes.unsupervised.judge import share
from mtkit.streams import Source

NBEST, TUNING_ROUNDS = 10, 2
REAL_WEIGHT = 5  # of a real pair, beside a synthetic one
MADE_UP_TARGET = 0.1  # the weight of the other direction's pairs
# Weights to start from. The bonus for a word must offset what the language model takes, so it follows the entropy.
INDUCED = {"phrases": 0.0, "doubt": 0.0, "distortion": -0.3}
REFINED = {"fluency": 0.4, "distortion": -0.25}


def word_by_word(ground: Ground) -> list[Model]:
    """Each word's nearest word, in the same order."""
    weights = -np.array([name == "distortion" for name in FEATURES], float)
    return _models(ground, word_tables(_lexicons(ground), len(ground.words.vocabulary)), [weights, weights])


def induced(ground: Ground, entropies: list[float]) -> list[Model]:
    """Near phrases, among which the language model chooses."""
    weights = [weights_of(**INDUCED, words=0.28 * entropy) for entropy in entropies[::-1]]
    return _models(ground, phrase_tables(_lexicons(ground), ground.sides), weights)


def tuned(ground: Ground, models: list[Model], entropies: list[float], threads: int) -> list[Model]:
    """Each direction in turn, tuned for what the judge measures: fluent output that the other can translate back."""
    models, random = list(models), np.random.default_rng(abs(ground.seed))
    for side in (0, 1):
        text, real, pool = ground.encode(ground.texts.tuning[side], side), entropies[1 - side], None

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


def refined(ground: Ground, synthetic: list[Source], entropies: list[float]) -> list[Model]:
    """Tables extracted from both directions' synthetic pairs, and from the real ones.

    Long phrases that were seen once are left out, or the next round would only repeat this one's translations.
    """
    made, real = [list(source.records()) for source in synthetic], ground.texts.real
    pairs = [*made[0], *(pair[::-1] for pair in made[1]), *real]
    sides = [ground.encode([pair[side] for pair in pairs], side) for side in (0, 1)]
    links, tables = Links.learn(*sides), []
    for side, shares in enumerate([(1, MADE_UP_TARGET), (MADE_UP_TARGET, 1)]):
        weights = np.append(np.repeat(shares, list(map(len, made))), REAL_WEIGHT * np.array(ground.texts.weights))
        tables.append(extract(sides[side], sides[1 - side], links.turned() if side else links, weights, prune=True))
    return _models(ground, tables, [weights_of(**REFINED, words=0.15 * entropy) for entropy in entropies[::-1]])


def _lexicons(ground: Ground) -> list[Lexicon]:
    return [Lexicon.of(vectors, ground.words.vocabulary) for vectors in ground.vectors]


def _models(ground: Ground, tables: list[PhraseTable], weights: list[np.ndarray]) -> list[Model]:
    return [Model(table, ground.fluency[1 - side], weights[side]) for side, table in enumerate(tables)]
