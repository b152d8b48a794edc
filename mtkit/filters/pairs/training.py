"""Train a pair model on a clean or noisy corpus. It needs no labels, as the negative examples are synthetic."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from mtkit.filters.pairs.classifier import Classifier, fit
from mtkit.filters.pairs.dictionary import folds_of
from mtkit.filters.pairs.features import FEATURES
from mtkit.filters.pairs.model import CorpusStatistics, PairModel
from mtkit.filters.pairs.noise import NoiseFunction, NoiseGenerator, Pair
from mtkit.filters.pairs.rescoring import FeatureModel, ModelRecord, Rescorer, fit_rescorer
from mtkit.filters.pairs.rules import RULES, rule_features
from mtkit.filters.pairs.sample import MAX_PAIRS, sample
from mtkit.filters.pairs.windows import block_of, pairs_of
from mtkit.filters.pairs.words import Words, read_words, words_of
from mtkit.streams import Block, Report, Source
from mtkit.text.languages import language_code

_EXAMPLES = 20_000  # positive ones, and as many negative ones
_CHUNK_SIZE = 5_000  # pairs matched at a time
_BEST_FRACTION = 0.7  # the best-scoring fraction of the positive examples, on which an early round is trained again
_NOISE_RECALL = 0.8  # a pair is doubtful if it scores below the threshold that rejects this fraction of negatives
_NOISY_FRACTION = 0.1  # a corpus with this fraction of doubtful pairs is noisy, and is aligned again without them
_MIN_USABLE_FRACTION = 0.5  # of the positive examples; with fewer, the corpus has its own use for placeholders
_ROUNDS = 3
_SHORT_LENGTH = 60  # characters of a source; a longer pair is sampled less often, in proportion
# Word dropout: the maximum frequency of a word that is made unknown, and the maximum rate of dropped entries.
_MAX_DROPPED_FREQUENCY = 1e-4
_MAX_MASK_RATE = 0.4


def train_pair_model(
    source: Source,
    languages: Sequence[str],
    *,
    seed: int = 1,
    max_pairs: int = MAX_PAIRS,
    feature_models: Sequence[FeatureModel] = (),
    progress: Callable[[str], None] = lambda stage: None,
) -> tuple[PairModel, Report]:
    """Each round trains on the pairs that the previous round did not find doubtful.

    With `feature_models`, the model gets a second stage that uses them.
    """
    codes = list(map(language_code, languages))
    report = Report(settings={"languages": codes, "seed": seed, "max_pairs": max_pairs})
    progress("reading")
    pairs = sample(source, max_pairs, seed, report)
    folds = np.concatenate([folds_of(read_words(block)) for _, block in _chunks(pairs)])
    trusted = np.arange(len(pairs))
    counted = np.inf  # the number of pairs that were last aligned
    noisy = False
    for number in range(1, _ROUNDS + 1):
        kept = [pairs[index] for index in trusted]
        converged = len(kept) > (1 - _NOISY_FRACTION) * counted
        if not converged:
            progress(f"round {number}: aligning words")
            statistics = CorpusStatistics.learn(_words(kept), folds[trusted])
            counted = len(kept)
        progress(f"round {number}: fitting")
        last = converged or number == _ROUNDS
        trainer = _ClassifierTrainer(kept, folds[trusted], statistics, seed, noisy)
        model = PairModel(codes, statistics, *trainer.train(last))
        if last:
            break
        odds = np.concatenate([model.log_odds(block) for _, block in _chunks(pairs)])
        noisy = noisy or bool(np.mean(odds < trainer.threshold) >= _NOISY_FRACTION)
        # In a clean corpus, most doubtful pairs are free translations, which the model should learn to accept.
        min_odds = max(trainer.threshold, 0) if noisy else trainer.threshold - 2
        trusted = np.flatnonzero(odds >= min(min_odds, np.quantile(odds, 0.7, method="lower")))
    if feature_models:
        progress("fitting the second stage")
        records = list(map(ModelRecord.of, feature_models))
        model.rescorer = Rescorer(list(languages), records, trainer.train_second_stage(model, feature_models))
        report.settings["with"] = [record.name for record in records]
    report.details |= {
        "learnt_from": len(trusted),
        "doubted": len(pairs) - len(trusted),
        "rounds": number,
        "noisy": noisy,
    }
    report.notes.append(f"trained on {len(trusted):,} pairs, and left out {len(pairs) - len(trusted):,} as doubtful")
    return model, report


def _words(pairs: list[Pair]) -> Words:
    return words_of([side for pair in pairs for side in pair])


def _chunks(pairs: list[Pair]) -> Iterator[tuple[slice, Block]]:
    for first in range(0, len(pairs), _CHUNK_SIZE):
        part = slice(first, first + _CHUNK_SIZE)
        yield part, block_of(pairs[part])


class _ClassifierTrainer:
    """Trains the two classifiers. Each example is made within one fold, and is matched without that fold's counts."""

    def __init__(
        self, pairs: list[Pair], folds: np.ndarray, statistics: CorpusStatistics, seed: int, noisy: bool
    ) -> None:
        order = np.argsort(folds, kind="stable")  # the previous pair is then the nearest one of the same fold
        self._pairs, self._folds = [pairs[index] for index in order], folds[order]
        self._statistics = statistics
        self._rng = np.random.default_rng(seed)
        # A noisy corpus is the one that will be filtered. A model of a clean one must generalise to other domains.
        self._noise = NoiseGenerator(seed, tolerant=not noisy)
        # Headings and other short pairs are the hardest to judge, and a clean corpus has few of them.
        weights = 1 / np.array([max(len(source), _SHORT_LENGTH) for source, _ in self._pairs])
        self._sampling_probabilities = None if noisy else weights / weights.sum()
        self._dropout_scale = 0.3 if noisy else 1.0
        self._weight_decay = 2e-4 if noisy else 5e-3
        self.threshold = -np.inf  # pairs with lower log odds are doubtful; set by `train`

    def train(self, last: bool) -> tuple[Classifier, Classifier]:
        """Train the word classifier on true and misaligned pairs, then the pair classifier on all kinds of noise."""
        count = min(_EXAMPLES if last else _EXAMPLES // 3, 6 * len(self._pairs))
        parts = [self._with_word_dropout(*part) for part in self._examples(count // 6, self._noise.misaligned)]
        lengths = np.concatenate([np.diff(part[0].bounds[::2]) for part in parts])
        rows = np.concatenate([self._statistics.rows(*part) for part in parts])
        good = np.arange(len(lengths)) % 2 == 0
        word_classifier = fit(
            rows, good.repeat(lengths), self._rng, units=16, steps=1000 + count // 10, weight_decay=1e-4
        )
        rows = np.concatenate([self._features(word_classifier, *part) for part in self._examples(count, None)])
        good = np.arange(len(rows)) % 2 == 0
        # A pair whose placeholders disagree is almost never good, however often the corpus has such pairs.
        usable = ~good | (rows[:, FEATURES + RULES.index("placeholder")] == 0)
        if usable[good].mean() > _MIN_USABLE_FRACTION:
            rows, good = rows[usable], good[usable]
        fit_pairs = partial(
            fit, rng=self._rng, units=24, steps=1000 + count // 6, weight_decay=self._weight_decay, monotonic=True
        )
        pair_classifier = fit_pairs(rows, good)
        if not last:  # noise that is common in the corpus is also in the positives, so retrain on the best ones
            odds = pair_classifier.log_odds(rows)
            kept = ~good | (odds >= np.quantile(odds[good], 1 - _BEST_FRACTION))
            pair_classifier = fit_pairs(rows[kept], good[kept])
        self.threshold = float(np.quantile(pair_classifier.log_odds(rows)[~good], _NOISE_RECALL))
        return word_classifier, pair_classifier

    def train_second_stage(self, model: PairModel, feature_models: Sequence[FeatureModel]) -> Classifier:
        """Its examples get full word dropout, because it is needed most where the dictionary knows little."""
        self._dropout_scale = 1.0
        block, folds = next(self._examples(_CHUNK_SIZE // 2, None))
        odds = model.pair_classifier.log_odds(self._features(model.word_classifier, block, folds))
        return fit_rescorer(odds, pairs_of(block), np.arange(len(odds)) % 2 == 0, feature_models, self._rng)

    def _features(self, word_classifier: Classifier, block: Block, folds: np.ndarray) -> np.ndarray:
        features = self._statistics.features(word_classifier, *self._with_word_dropout(block, folds))
        return np.hstack((features, rule_features(block)))

    def _examples(self, count: int, noise_function: NoiseFunction | None) -> Iterator[tuple[Block, np.ndarray]]:
        """Chunks of alternating positive and negative examples, with their folds."""
        indices = self._rng.choice(len(self._pairs), count, p=self._sampling_probabilities)
        noise = self._noise
        examples = []
        for index in indices.tolist():
            pair, other = self._pairs[index], self._pairs[index - 1]
            examples += [noise.varied(pair, other), noise.varied(noise.add_noise(pair, other, noise_function), other)]
        folds = self._folds[indices].repeat(2)
        for part, block in _chunks(examples):
            yield block, folds[part]

    def _with_word_dropout(self, block: Block, folds: np.ndarray) -> tuple[Words, np.ndarray, np.ndarray, np.ndarray]:
        """The words, their ids, the masked words, and the folds.

        To imitate another domain, rare words are made unknown, and the dictionary entries of some others are masked.
        """
        words = read_words(block)
        dictionary = self._statistics.dictionary
        ids = dictionary.look_up(words.keys)
        lengths = np.diff(words.bounds[::2])
        shift = np.repeat(np.maximum(self._rng.uniform(-0.5, 1, len(lengths)), 0) * self._dropout_scale, lengths)
        seen = dictionary.held_out.seen[0, :, :2].sum(1)[ids] / dictionary.sizes.mean()
        ids[seen * [1, 0.3] < (_MAX_DROPPED_FREQUENCY * shift**2)[:, None]] = -1
        return words, ids, (self._rng.random(len(ids)) < _MAX_MASK_RATE * shift) & (seen[:, 0] < 2e-3), folds
