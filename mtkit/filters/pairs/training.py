"""Learn a pair model from a corpus, clean or noisy: it is told no labels, and makes its own bad examples."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from mtkit.filters.pairs.dictionary import Dictionary, folds_of
from mtkit.filters.pairs.faults import Fault, Faults, Pair
from mtkit.filters.pairs.features import summarise
from mtkit.filters.pairs.matching import match
from mtkit.filters.pairs.model import PairModel
from mtkit.filters.pairs.network import Network, fit
from mtkit.filters.pairs.sample import MOST, sample
from mtkit.filters.pairs.words import Words, totals, words_of
from mtkit.streams import Report, Source

_EXAMPLES = 20_000  # good ones, and as many bad
_CHUNK = 5_000  # pairs matched at a time
_DOUBT = -1.0  # log odds under which a pair is not learnt from again
_NOISY = 0.1  # the share of doubted pairs that makes it worth learning the dictionary again
_ROUNDS = 3
_RARE, _MUTED = 1e-4, 0.3  # at most: the frequency under which words are hidden, and the share that lose their entries


def train_pair_model(
    source: Source,
    languages: Sequence[str],
    *,
    seed: int = 1,
    max_pairs: int = MOST,
    progress: Callable[[str], None] = lambda stage: None,
) -> tuple[PairModel, Report]:
    """Each round learns from the pairs that the one before did not doubt."""
    report = Report(settings={"languages": list(languages), "seed": seed, "max_pairs": max_pairs})
    progress("reading")
    pairs = sample(source, max_pairs, seed, report)
    folds = np.concatenate([folds_of(words) for _, words in _chunks(pairs)])
    trusted, in_dictionary = np.arange(len(pairs)), np.inf
    for number in range(1, _ROUNDS + 1):
        kept = [pairs[index] for index in trusted]
        last = number == _ROUNDS or len(kept) > (1 - _NOISY) * in_dictionary
        if len(kept) <= (1 - _NOISY) * in_dictionary:
            progress(f"round {number}: aligning words")
            (dictionary, ratio), in_dictionary = _dictionary(kept, folds[trusted]), len(kept)
        progress(f"round {number}: fitting")
        judges = _Lessons(kept, folds[trusted], dictionary, ratio, seed).judges(_EXAMPLES if last else _EXAMPLES // 3)
        model = PairModel(list(languages), dictionary, ratio, *judges)
        if last:
            break
        odds = np.concatenate([model.log_odds(words, folds[part]) for part, words in _chunks(pairs)])
        trusted = np.flatnonzero(odds >= min(_DOUBT, np.quantile(odds, 0.7, method="lower")))
    report.details |= {"learnt_from": len(pairs), "doubted": len(pairs) - len(trusted), "rounds": number}
    return model, report


def _dictionary(pairs: list[Pair], folds: np.ndarray) -> tuple[Dictionary, float]:
    words = words_of([side for pair in pairs for side in pair])
    lengths = totals(words, words.sizes)
    return Dictionary.learn(words, folds), float(np.median((lengths[1::2] + 1) / (lengths[::2] + 1)))


def _chunks(pairs: list[Pair]) -> Iterator[tuple[slice, Words]]:
    for first in range(0, len(pairs), _CHUNK):
        part = slice(first, first + _CHUNK)
        yield part, words_of([side for pair in pairs[part] for side in pair])


class _Lessons:
    """Examples are made within one fold, and matched without that fold's counts."""

    def __init__(self, pairs: list[Pair], folds: np.ndarray, dictionary: Dictionary, ratio: float, seed: int) -> None:
        order = np.argsort(folds, kind="stable")  # so the next pair is the nearest one of the same fold
        self._pairs, self._folds = [pairs[index] for index in order], folds[order]
        self._dictionary, self._ratio = dictionary, ratio
        self._rng, self._faults = np.random.default_rng(seed), Faults(seed)

    def judges(self, count: int) -> tuple[Network, Network]:
        count = min(count, 6 * len(self._pairs))
        lessons = self._matched(count // 6, self._faults.misaligned)
        parts = [(rows, np.repeat(good, np.diff(words.bounds[::2]))) for words, rows, good in lessons]
        rows, good = map(np.concatenate, zip(*parts, strict=True))
        word_judge = fit(rows, good, self._rng, units=16, steps=1000 + count // 10, decay=1e-4)
        parts = [
            (summarise(words, rows, word_judge.log_odds(rows), self._ratio), good)
            for words, rows, good in self._matched(count, None)
        ]
        rows, good = map(np.concatenate, zip(*parts, strict=True))
        return word_judge, fit(rows, good, self._rng, units=24, steps=1000 + count // 6, decay=5e-3, rising=True)

    def _matched(self, count: int, fault: Fault | None) -> Iterator[tuple[Words, np.ndarray, np.ndarray]]:
        """Chunks of good and bad examples by turns: their words, the rows of `match`, and the labels."""
        places, examples, faults = self._rng.integers(len(self._pairs), size=count), [], self._faults
        for place in places.tolist():
            pair, other = self._pairs[place], self._pairs[place - 1]
            examples += [faults.varied(pair, other), faults.varied(faults.spoilt(pair, other, fault), other)]
        folds, known = self._folds[places].repeat(2), self._dictionary
        for part, words in _chunks(examples):
            rows = match(words, *self._blurred(words), folds[part], known.held_out, known.sizes)
            yield words, rows, np.arange(len(folds[part])) % 2 == 0

    def _blurred(self, words: Words) -> tuple[np.ndarray, np.ndarray]:
        """As in another domain: the rarer words are unknown, and some of the rest have other meanings."""
        ids, lengths = self._dictionary.look_up(words.keys), np.diff(words.bounds[::2])
        shift = np.repeat(np.maximum(self._rng.uniform(-0.5, 1, len(lengths)), 0), lengths)
        seen = self._dictionary.held_out.seen[0, :, :2].sum(1)[ids] / self._dictionary.sizes.mean()
        ids[seen * [1, 0.3] < (_RARE * shift**2)[:, None]] = -1
        return ids, (self._rng.random(len(ids)) < _MUTED * shift) & (seen[:, 0] < 2e-3)
