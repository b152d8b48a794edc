"""Learn a pair model from a corpus, clean or noisy: it is told no labels, and makes its own bad examples."""

from collections.abc import Callable, Iterator, Sequence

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
_DOUBT = -1.0  # log odds under which a pair is not learnt from again
_NOISY = 0.1  # the share of doubted pairs that makes it worth counting again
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
    codes = list(map(language_code, languages))
    report = Report(settings={"languages": codes, "seed": seed, "max_pairs": max_pairs})
    progress("reading")
    pairs = sample(source, max_pairs, seed, report)
    folds = np.concatenate([folds_of(words) for _, words in _chunks(pairs)])
    trusted, counted = np.arange(len(pairs)), np.inf
    for number in range(1, _ROUNDS + 1):
        kept = [pairs[index] for index in trusted]
        settled = len(kept) > (1 - _NOISY) * counted
        if not settled:
            progress(f"round {number}: aligning words")
            knowledge, counted = Knowledge.learn(_words(kept), folds[trusted]), len(kept)
        progress(f"round {number}: fitting")
        last, lessons = settled or number == _ROUNDS, _Lessons(kept, folds[trusted], knowledge, seed)
        model = PairModel(codes, knowledge, *lessons.judges(_EXAMPLES if last else _EXAMPLES // 3))
        if last:
            break
        odds = np.concatenate([model.log_odds(words, folds[part]) for part, words in _chunks(pairs)])
        trusted = np.flatnonzero(odds >= min(_DOUBT, np.quantile(odds, 0.7, method="lower")))
    report.details |= {"learnt_from": len(trusted), "doubted": len(pairs) - len(trusted), "rounds": number}
    report.notes.append(f"learnt from {len(trusted):,} pairs, and set {len(pairs) - len(trusted):,} aside as doubtful")
    return model, report


def _words(pairs: list[Pair]) -> Words:
    return words_of([side for pair in pairs for side in pair])


def _chunks(pairs: list[Pair]) -> Iterator[tuple[slice, Words]]:
    for first in range(0, len(pairs), _CHUNK):
        yield slice(first, first + _CHUNK), _words(pairs[first : first + _CHUNK])


class _Lessons:
    """Examples are made within one fold, and matched without that fold's counts."""

    def __init__(self, pairs: list[Pair], folds: np.ndarray, knowledge: Knowledge, seed: int) -> None:
        order = np.argsort(folds, kind="stable")  # so the pair before is the nearest one of the same fold
        self._pairs, self._folds = [pairs[index] for index in order], folds[order]
        self._knowledge, self._rng, self._faults = knowledge, np.random.default_rng(seed), Faults(seed)

    def judges(self, count: int) -> tuple[Network, Network]:
        """First of words, on true and misaligned pairs; then of pairs, on every fault."""
        count, known = min(count, 6 * len(self._pairs)), self._knowledge
        parts = list(self._examples(count // 6, self._faults.misaligned))
        lengths = np.concatenate([np.diff(part[0].bounds[::2]) for part in parts])
        rows, good = np.concatenate([known.rows(*part) for part in parts]), np.arange(len(lengths)) % 2 == 0
        word_judge = fit(rows, good.repeat(lengths), self._rng, units=16, steps=1000 + count // 10, decay=1e-4)
        rows = np.concatenate([known.features(word_judge, *part) for part in self._examples(count, None)])
        good = np.arange(len(rows)) % 2 == 0
        return word_judge, fit(rows, good, self._rng, units=24, steps=1000 + count // 6, decay=5e-3, rising=True)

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
        shift = np.repeat(np.maximum(self._rng.uniform(-0.5, 1, len(lengths)), 0), lengths)
        seen = dictionary.held_out.seen[0, :, :2].sum(1)[ids] / dictionary.sizes.mean()
        ids[seen * [1, 0.3] < (_RARE * shift**2)[:, None]] = -1
        return ids, (self._rng.random(len(ids)) < _MUTED * shift) & (seen[:, 0] < 2e-3)
