"""The phrase-based stages. Each gives a model for both directions."""

import numpy as np

from mtkit.recipes.unsupervised.induction import FrequentWords, phrase_tables, word_tables
from mtkit.recipes.unsupervised.resources import SharedResources
from mtkit.recipes.unsupervised.scoring import fluency_factor
from mtkit.smt import mert
from mtkit.smt.decoder import decode
from mtkit.smt.extraction import extract
from mtkit.smt.model import FEATURES, PhraseModel, initial_weights
from mtkit.smt.symmetrization import WordAlignment
from mtkit.smt.table import PhraseTable
from mtkit.streams import Source

NBEST, TUNING_ROUNDS = 10, 2
REAL_WEIGHT = 5  # of a real pair, relative to a synthetic one
SYNTHETIC_TARGET_WEIGHT = 0.1  # of a pair from the other direction, whose target is synthetic
# Initial weights. The word bonus must offset the language model's cost per word, so it is scaled by the entropy.
INDUCED = {"phrases": 0.0, "count_penalty": 0.0, "distortion": -0.3}
REFINED = {"lm": 0.4, "distortion": -0.25}


def word_by_word(resources: SharedResources) -> list[PhraseModel]:
    """Each word's nearest word, in the same order."""
    weights = -np.array([name == "distortion" for name in FEATURES], float)
    return _models(resources, word_tables(_lexicons(resources), len(resources.words.vocabulary)), [weights, weights])


def induced(resources: SharedResources, entropies: list[float]) -> list[PhraseModel]:
    """The nearest phrases, among which the language model chooses."""
    weights = [initial_weights(**INDUCED, words=0.28 * entropy) for entropy in entropies[::-1]]
    return _models(resources, phrase_tables(_lexicons(resources), resources.sides), weights)


def tuned(
    resources: SharedResources, models: list[PhraseModel], entropies: list[float], threads: int
) -> list[PhraseModel]:
    """MERT for each direction in turn, towards fluent output that the other direction can translate back."""
    models = list(models)
    rng = np.random.default_rng(abs(resources.seed))
    for side in (0, 1):
        text = resources.encode(resources.texts.tuning[side], side)
        real = entropies[1 - side]
        pool = None

        def objective(sums: np.ndarray, real: float = real) -> np.ndarray:
            return mert.bleu(sums) * fluency_factor(sums[:, -2] / sums[:, -1], real)

        for _ in range(TUNING_ROUNDS):
            nbest = decode(models[side], text, 1, NBEST, threads)
            back = decode(models[1 - side], nbest.words, 1, 1, threads).words
            fluency = -nbest.features[:, FEATURES.index("lm")], nbest.words.lengths + 1
            counts = np.column_stack([mert.bleu_counts(back, text.take(nbest.sentences)), *fluency])
            new = mert.NBestPool(nbest.sentences, nbest.features, counts)
            pool = (pool or new).merged(new)
            models[side] = models[side]._replace(weights=mert.optimize(pool, models[side].weights, rng, objective))
    return models


def refined(resources: SharedResources, synthetic: list[Source], entropies: list[float]) -> list[PhraseModel]:
    """Tables extracted from both directions' synthetic pairs, and from the real ones.

    Long phrases that were seen once are left out, or the next round would only repeat this one's translations.
    """
    generated = [list(source.records()) for source in synthetic]
    pairs = [*generated[0], *(pair[::-1] for pair in generated[1]), *resources.texts.real]
    sides = [resources.encode([pair[side] for pair in pairs], side) for side in (0, 1)]
    alignment = WordAlignment.learn(*sides)
    tables = []
    for side, shares in enumerate([(1, SYNTHETIC_TARGET_WEIGHT), (SYNTHETIC_TARGET_WEIGHT, 1)]):
        weights = np.append(
            np.repeat(shares, list(map(len, generated))), REAL_WEIGHT * np.array(resources.texts.weights)
        )
        tables.append(
            extract(sides[side], sides[1 - side], alignment.inverted() if side else alignment, weights, prune=True)
        )
    return _models(resources, tables, [initial_weights(**REFINED, words=0.15 * entropy) for entropy in entropies[::-1]])


def _lexicons(resources: SharedResources) -> list[FrequentWords]:
    return [FrequentWords.of(vectors, resources.words.vocabulary) for vectors in resources.vectors]


def _models(resources: SharedResources, tables: list[PhraseTable], weights: list[np.ndarray]) -> list[PhraseModel]:
    return [PhraseModel(table, resources.language_models[1 - side], weights[side]) for side, table in enumerate(tables)]
