"""The phrase-based stages. Each gives a model for both directions."""

import numpy as np

from mtkit.recipes.unsupervised.induction import Lexicon, phrase_tables, word_tables
from mtkit.recipes.unsupervised.resources import SharedResources
from mtkit.recipes.unsupervised.scoring import share
from mtkit.smt import mert
from mtkit.smt.decoder import decode
from mtkit.smt.extraction import extract
from mtkit.smt.model import FEATURES, PhraseModel, weights_of
from mtkit.smt.symmetrization import WordAlignment
from mtkit.smt.table import PhraseTable
from mtkit.streams import Source

NBEST, TUNING_ROUNDS = 10, 2
REAL_WEIGHT = 5  # of a real pair, beside a synthetic one
MADE_UP_TARGET = 0.1  # the weight of the other direction's pairs
# Weights to start from. The bonus for a word must offset what the language model takes, so it follows the entropy.
INDUCED = {"phrases": 0.0, "doubt": 0.0, "distortion": -0.3}
REFINED = {"fluency": 0.4, "distortion": -0.25}


def word_by_word(resources: SharedResources) -> list[PhraseModel]:
    """Each word's nearest word, in the same order."""
    weights = -np.array([name == "distortion" for name in FEATURES], float)
    return _models(resources, word_tables(_lexicons(resources), len(resources.words.vocabulary)), [weights, weights])


def induced(resources: SharedResources, entropies: list[float]) -> list[PhraseModel]:
    """Near phrases, among which the language model chooses."""
    weights = [weights_of(**INDUCED, words=0.28 * entropy) for entropy in entropies[::-1]]
    return _models(resources, phrase_tables(_lexicons(resources), resources.sides), weights)


def tuned(
    resources: SharedResources, models: list[PhraseModel], entropies: list[float], threads: int
) -> list[PhraseModel]:
    """Each direction in turn, tuned for what the judge measures: fluent output that the other can translate back."""
    models, random = list(models), np.random.default_rng(abs(resources.seed))
    for side in (0, 1):
        text, real, pool = resources.encode(resources.texts.tuning[side], side), entropies[1 - side], None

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


def refined(resources: SharedResources, synthetic: list[Source], entropies: list[float]) -> list[PhraseModel]:
    """Tables extracted from both directions' synthetic pairs, and from the real ones.

    Long phrases that were seen once are left out, or the next round would only repeat this one's translations.
    """
    made, real = [list(source.records()) for source in synthetic], resources.texts.real
    pairs = [*made[0], *(pair[::-1] for pair in made[1]), *real]
    sides = [resources.encode([pair[side] for pair in pairs], side) for side in (0, 1)]
    links, tables = WordAlignment.learn(*sides), []
    for side, shares in enumerate([(1, MADE_UP_TARGET), (MADE_UP_TARGET, 1)]):
        weights = np.append(np.repeat(shares, list(map(len, made))), REAL_WEIGHT * np.array(resources.texts.weights))
        tables.append(extract(sides[side], sides[1 - side], links.turned() if side else links, weights, prune=True))
    return _models(resources, tables, [weights_of(**REFINED, words=0.15 * entropy) for entropy in entropies[::-1]])


def _lexicons(resources: SharedResources) -> list[Lexicon]:
    return [Lexicon.of(vectors, resources.words.vocabulary) for vectors in resources.vectors]


def _models(resources: SharedResources, tables: list[PhraseTable], weights: list[np.ndarray]) -> list[PhraseModel]:
    return [PhraseModel(table, resources.fluency[1 - side], weights[side]) for side, table in enumerate(tables)]
