"""Multi-path wait-k: for each sentence, a random k, and the source that each target piece may see under it."""

from collections.abc import Sequence

import numpy as np

from mtkit.models.tokens import EOS, PAD
from mtkit.text.preprocessor import SEPARATOR, TAGS
from mtkit.text.scripts import script_of

GUESSING_SHARE = 0.2  # of the pairs; see training.wrong_guesses
_HASH_BUCKETS = 1024


class MultiPathWaitK:
    def __init__(self, vocabulary: Sequence[str], subwords: str, gamma: float, seed: int) -> None:
        self.gamma, self.seed = gamma, seed
        self._separator = vocabulary.index(SEPARATOR)
        self._tag = np.array([piece in TAGS for piece in vocabulary])
        # SentencePiece marks the first piece of a word; subword-nmt marks all but the last.
        self._starts_word = np.array([piece[0] == "▁" or not script_of(piece[0]).spaced for piece in vocabulary])
        self._ends_word = np.array(
            [subwords == "bpe" and piece[-2:] != "@@" and piece[:3] != "<0x" for piece in vocabulary]
        )
        self.reseed(0)

    def reseed(self, step: int) -> None:
        self._step = step
        self._random = np.random.default_rng([self.seed, 5, step])

    def visible(self, grid: np.ndarray) -> np.ndarray:
        """From (B, 2, L) sources and labels, a (B, L, L) mask: may this label's position see that source piece?"""
        word_numbers, words_read = self.path(grid)
        return word_numbers[:, None, :] <= words_read[:, :, None]

    def path(self, grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The word number of each source piece, and how many source words have been read before each label."""
        words = self.word_numbers(grid)
        # Half of the draws show the whole source. A small k without wrong guesses teaches the model to trust its own.
        k = self._random.integers(1, 2 * words[:, 0].max(axis=1, keepdims=True, initial=1) + 1)
        k[self.has_guesses(grid, self._step)] = 1
        read = np.where(words[:, 1] > 0, np.floor(k + (words[:, 1] - 1) / self.gamma + 1e-9), 0)
        return words[:, 0], read

    @staticmethod
    def has_guesses(grid: np.ndarray, step: int) -> np.ndarray:
        """Which pairs get wrong guesses, and k = 1. Only the source and the step decide, so all replicas agree."""
        hashes = np.where(grid[:, 0] > PAD, grid[:, 0], 0).sum(axis=1) % _HASH_BUCKETS
        return np.random.default_rng(step).random(_HASH_BUCKETS)[hashes] < GUESSING_SHARE

    def word_numbers(self, grid: np.ndarray) -> np.ndarray:
        """Each piece's word number in its sentence, from 1; history and tags have 0."""
        current = (grid == self._separator)[..., ::-1].cumsum(-1)[..., ::-1] == 0
        current &= ~self._tag[grid]
        starts = self._starts_word[grid] | (current.cumsum(-1) == 1)
        starts[..., 1:] |= self._ends_word[grid[..., :-1]]
        ended = (grid == EOS).cumsum(-1) > 0
        starts &= current & ~ended
        starts[:, 1] |= grid[:, 1] == EOS  # the source's EOS comes with its last word; the target's counts as a word
        return starts.cumsum(-1)
