"""Learn a pair model from a corpus, clean or noisy: it is told no labels, and makes its own bad examples."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from mtkit.filters.pairs.dictionary import folds_of
from mtkit.filters.pairs.faults import Fault, Faults, Pair
from mtkit.filters.pairs.model import Knowledge, PairModel
from mtkit.filters.pairs.network import Network, fit
from mtkit.filters.pairs.sample import MOST, sample
from mtkit.filters.pairs.words import Words, words_of
from mtkit.streams import Report, Source
from mtkit.text.languages import language_code

_EXAMPLES = 20_000  # good ones, and as many bad
_CHUNK = 5_000  # pairs matched at a time
_BETTER = 0.7  # the share of the pairs that is taken for good while the others are sought
_CAUGHT = 0.8  # a pair is doubted if it scores under a bar that catches this share of the spoilt examples
_NOISY = 0.1  # the share of doubted pairs that makes a corpus noisy, and worth counting again
_ROUNDS = 3
_RARE, _MUTED = 1e-4, 0.4  # at most: the frequency under which words are hidden, and the share that lose their entries


def train_pair_model(
    source: Source,
    languages: Sequence[str],
    *,
    seed: int = 1,
    max_pairs: int = MOST,
    progress: Callable[[str], None] = lambda stage: None,
) -> tuple[PairModel, Report]:
    """Each round learns from the pairs that the one before did not doubt."""
    codes = list(map(language_code, languages))
    report = Report(settings={"languages": codes, "seed": seed, "max_pairs": max_pairs})
    progress("reading")
    pairs = sample(source, max_pairs, seed, report)
    folds = np.concatenate([folds_of(words) for _, words in _chunks(pairs)])
    trusted, counted, noisy = np.arange(len(pairs)), np.inf, False
    for number in range(1, _ROUNDS + 1):
        kept = [pairs[index] for index in trusted]
        settled = len(kept) > (1 - _NOISY) * counted
        if not settled:
            progress(f"round {number}: aligning words")
            knowledge, counted = Knowledge.learn(_words(kept), folds[trusted]), len(kept)
        progress(f"round {number}: fitting")
        last, lessons = settled or number == _ROUNDS, _Lessons(kept, folds[trusted], knowledge, seed, noisy)
        model = PairModel(codes, knowledge, *lessons.judges(last))
        if last:
            break
        odds = np.concatenate([model.log_odds(words, folds[part]) for part, words in _chunks(pairs)])
        noisy = noisy or bool(np.mean(odds < lessons.bar) >= _NOISY)
        # Most doubted pairs of a clean corpus are free translations, which the model should learn to allow.
        least = max(lessons.bar, 0) if noisy else lessons.bar - 2
        trusted = np.flatnonzero(odds >= min(least, np.quantile(odds, 0.7, method="lower")))
    report.details |= {
        "learnt_from": len(trusted),
        "doubted": len(pairs) - len(trusted),
        "rounds": number,
        "noisy": noisy,
    }
    report.notes.append(f"learnt from {len(trusted):,} pairs, and set {len(pairs) - len(trusted):,} aside as doubtful")
    return model, report


def _words(pairs: list[Pair]) -> Words:
    return words_of([side for pair in pairs for side in pair])


def _chunks(pairs: list[Pair]) -> Iterator[tuple[slice, Words]]:
    for first in range(0, len(pairs), _CHUNK):
        yield slice(first, first + _CHUNK), _words(pairs[first : first + _CHUNK])


class _Lessons:
    """Examples are made within one fold, and matched without that fold's counts."""

    def __init__(self, pairs: list[Pair], folds: np.ndarray, knowledge: Knowledge, seed: int, noisy: bool) -> None:
        order = np.argsort(folds, kind="stable")  # so the pair before is the nearest one of the same fold
        self._pairs, self._folds = [pairs[index] for index in order], folds[order]
        self._knowledge, self._rng, self._faults = knowledge, np.random.default_rng(seed), Faults(seed)
        # A noisy corpus is the one to be filtered, and can be fitted closely; a clean one stands for another.
        self._reach, self._decay = (0.3, 2e-4) if noisy else (1.0, 5e-3)
        self.bar = -np.inf  # of doubt, once there are judges

    def judges(self, last: bool) -> tuple[Network, Network]:
        """First of words, on true and misaligned pairs; then of pairs, on every fault."""
        count, known = min(_EXAMPLES if last else _EXAMPLES // 3, 6 * len(self._pairs)), self._knowledge
        parts = list(self._examples(count // 6, self._faults.misaligned))
        lengths = np.concatenate([np.diff(part[0].bounds[::2]) for part in parts])
        rows, good = np.concatenate([known.rows(*part) for part in parts]), np.arange(len(lengths)) % 2 == 0
        word_judge = fit(rows, good.repeat(lengths), self._rng, units=16, steps=1000 + count // 10, decay=1e-4)
        rows = np.concatenate([known.features(word_judge, *part) for part in self._examples(count, None)])
        good = np.arange(len(rows)) % 2 == 0
        fitted = partial(fit, rng=self._rng, units=24, steps=1000 + count // 6, decay=self._decay, rising=True)
        pair_judge = fitted(rows, good)
        if not last:  # a fault that the corpus is full of has got even odds, so learn again from the better pairs
            odds = pair_judge.log_odds(rows)
            kept = ~good | (odds >= np.quantile(odds[good], 1 - _BETTER))
            pair_judge = fitted(rows[kept], good[kept])
        self.bar = float(np.quantile(pair_judge.log_odds(rows)[~good], _CAUGHT))
        return word_judge, pair_judge

    def _examples(self, count: int, fault: Fault | None) -> Iterator[tuple[Words, np.ndarray, np.ndarray, np.ndarray]]:
        """Chunks of good and bad examples by turns: their words, ids, muted words and folds."""
        places, examples, faults = self._rng.integers(len(self._pairs), size=count), [], self._faults
        for place in places.tolist():
            pair, other = self._pairs[place], self._pairs[place - 1]
            examples += [faults.varied(pair, other), faults.varied(faults.spoilt(pair, other, fault), other)]
        folds = self._folds[places].repeat(2)
        for part, words in _chunks(examples):
            yield words, *self._blurred(words), folds[part]

    def _blurred(self, words: Words) -> tuple[np.ndarray, np.ndarray]:
        """As in another domain: the rarer words are unknown, and some of the rest have other meanings."""
        dictionary = self._knowledge.dictionary
        ids, lengths = dictionary.look_up(words.keys), np.diff(words.bounds[::2])
        shift = np.repeat(np.maximum(self._rng.uniform(-0.5, 1, len(lengths)), 0) * self._reach, lengths)
        seen = dictionary.held_out.seen[0, :, :2].sum(1)[ids] / dictionary.sizes.mean()
        ids[seen * [1, 0.3] < (_RARE * shift**2)[:, None]] = -1
        return ids, (self._rng.random(len(ids)) < _MUTED * shift) & (seen[:, 0] < 2e-3)
