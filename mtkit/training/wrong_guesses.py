"""Teach a simultaneous model to recover from a wrong guess, against exposure bias.

At a low latency, a model must often write a word before its source has arrived. If it was trained only on correct
prefixes, it then follows its guess and ignores the source. So wrong words are inserted into some targets.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from random import Random

import numpy as np

from mtkit.models.networks.base import PairIds
from mtkit.models.networks.packing import padded_grid
from mtkit.models.networks.wait_k import MultiPathWaitK
from mtkit.models.tokens import BOS

# For the first, second and third guess of a sentence: the probability that it comes before a given word.
# Each wrong word lets one more source word arrive, so the next one is less likely.
GUESS_PROBS = (0.4, 0.24, 0.15)

Word = list[int]


def add_wrong_guesses(pairs: PairIds, wait_k: MultiPathWaitK, step: int, seed: Sequence[int]) -> PairIds:
    """A guess is a word that follows the same subword elsewhere in the batch, so only the source shows it is wrong."""
    ids, lengths = pairs
    grid, random = padded_grid(ids, lengths), Random(str(seed))
    sentences = list(_target_words(grid[:, 1], wait_k.word_numbers(grid)[:, 1]))
    followers: dict[int, list[Word]] = defaultdict(list)
    for words in sentences:
        for previous, word in zip([[BOS], *words], words, strict=False):
            followers[previous[-1]].append(word)
    ends, lengths = lengths.sum(axis=1).cumsum(), lengths.copy()
    positions, inserted = [], []
    for row in np.flatnonzero(wait_k.has_guesses(grid, step)).tolist():
        position = ends[row] - sum(map(len, sentences[row]))
        for word, guesses in zip(sentences[row], _guesses(sentences[row], followers, random), strict=True):
            positions += [position] * len(guesses)
            inserted += guesses
            lengths[row, 1] += len(guesses)
            position += len(word)
    return np.insert(ids, np.array(positions, int), inserted), lengths


def _target_words(targets: np.ndarray, word_numbers: np.ndarray) -> Iterator[list[Word]]:
    """Each target's words, without its history and its EOS token."""
    for pieces, is_start in zip(targets.tolist(), np.diff(word_numbers, prepend=0), strict=True):
        starts = np.flatnonzero(is_start).tolist()
        yield [pieces[start:end] for start, end in pairwise(starts)]


def _guesses(words: list[Word], followers: dict[int, list[Word]], random: Random) -> Iterator[list[int]]:
    """For each word, the subwords to put before it."""
    count, previous = 0, BOS
    for word in words:
        guesses: list[int] = []
        while count < len(GUESS_PROBS) and followers[previous] and random.random() < GUESS_PROBS[count]:
            if (guess := random.choice(followers[previous])) == word:
                break
            guesses += guess
            count, previous = count + 1, guess[-1]
        yield guesses
        previous = word[-1]
