"""Beam search, sampling and forced decoding, for any network that can take a step and reorder its hypotheses.

The same code runs on NumPy arrays and on torch tensors. A step never reads a value from the device, because that
would make the host wait for a GPU. Finished hypotheses are fetched only every few steps.

A row is one hypothesis. The rows of a sentence are adjacent, and all sentences have equally many.
"""

from collections.abc import Sequence
from math import inf
from typing import Any, NamedTuple, Protocol

import numpy as np

from mtkit.inference.options import SearchOptions
from mtkit.models.tokens import BOS, EOS, UNK

Array = Any  # a NumPy array or a torch tensor


class Arrays(Protocol):
    """The operations that NumPy and torch spell differently. Each works along the rows of a matrix."""

    check_interval: int  # steps between two checks for finished sentences

    def to_device(self, values: np.ndarray) -> Array: ...

    def to_host(self, values: Array) -> np.ndarray: ...

    def arange(self, stop: int) -> Array: ...

    def where(self, condition: Array, values: Array, other: float) -> Array: ...

    def append(self, matrix: Array, column: Array) -> Array: ...

    def gather(self, matrix: Array, columns: Array) -> Array: ...

    def forbid(self, logits: Array, columns: Array) -> None:
        """Set these columns of each row to -inf."""

    def log_softmax(self, logits: Array) -> Array:
        """In float32. It may overwrite the logits."""

    def top_k(self, scores: Array, count: int) -> tuple[Array, Array]:
        """The best scores of each row, the best first, and their columns. It may overwrite the scores."""

    def draw(self, log_probabilities: Array, options: SearchOptions) -> Array:
        """A random column for each row."""


class DecoderState(Protocol):
    """At first it has one row for each sentence."""

    def step(self, ids: Array) -> Array:
        """Give each row its next input; return new (rows, vocabulary) logits, -inf for what cannot be written."""

    def reorder(self, rows: Array, sentences: Array | None = None) -> None:
        """Continue with these rows; some may come twice. If sentences are dropped, `sentences` are those that stay."""


class EncoderDecoder(Protocol):
    def start(self, sources: list[list[int]]) -> DecoderState:
        """Encode a batch. Several threads may call this at once."""


class BeamPath(NamedTuple):
    ids: list[int]  # with the EOS token, if it was reached
    log_probability: float

    @property
    def length(self) -> int:
        return len(self.ids)


def search(state: DecoderState, count: int, options: SearchOptions, arrays: Arrays) -> list[list[BeamPath]]:
    """For each of `count` sentences, up to `options.width * options.patience` hypotheses."""
    return (_sample if options.sample else _beam_search)(state, count, options, arrays)


def score(state: DecoderState, targets: Sequence[list[int]], arrays: Arrays) -> list[list[float]]:
    """The log-probability of each id of each target."""
    longest = max(map(len, targets))
    paths = arrays.to_device(np.array([[BOS, *target, *[EOS] * (longest - len(target))] for target in targets]))
    steps = [
        arrays.gather(arrays.log_softmax(state.step(paths[:, step])), paths[:, step + 1, None])
        for step in range(longest)
    ]
    rows = np.hstack(list(map(arrays.to_host, steps))).tolist()
    return [row[: len(target)] for row, target in zip(rows, targets, strict=True)]


class _Results:
    """The finished hypotheses of a batch. They stay on the device until `collect` is called."""

    def __init__(self, count: int, arrays: Arrays) -> None:
        self.paths: list[list[BeamPath]] = [[] for _ in range(count)]
        self._active = np.arange(count)  # the sentences that are still decoded
        self._arrays = arrays
        self._waiting: list[tuple[Array, Array, Array]] = []

    def add(self, ended: Array, totals: Array, paths: Array) -> None:
        """Each argument has the shape (sentences, hypotheses, ...)."""
        self._waiting.append((ended, totals, paths))

    def collect(self, done: Array) -> Array:
        """Fetch what has been added, and drop the sentences that are `done`. Return the indices of the others."""
        to_host = self._arrays.to_host
        for ended, totals, paths in self._waiting:
            if (on_host := to_host(ended)).any():
                sentences = self._active[on_host.nonzero()[0]].tolist()
                found = map(BeamPath, to_host(paths[ended])[:, 1:].tolist(), to_host(totals)[on_host].tolist())
                for sentence, path in zip(sentences, found, strict=True):
                    self.paths[sentence].append(path)
        self._waiting.clear()
        remaining = np.flatnonzero(~to_host(done))
        self._active = self._active[remaining]
        return self._arrays.to_device(remaining)


def _beam_search(state: DecoderState, count: int, options: SearchOptions, arrays: Arrays) -> list[list[BeamPath]]:
    beam, results = options.width, _Results(count, arrays)
    wanted = beam * options.patience
    paths = arrays.to_device(np.full((count, 1), BOS))
    totals = arrays.to_device(np.zeros((count, 1), np.float32))
    ended_count = arrays.to_device(np.zeros(count, np.int64))
    best_has_ended = done = arrays.to_device(np.zeros(count, bool))
    for step in range(1, options.max_length + 1):
        # Twice the beam, so that it stays full even if every hypothesis ends here.
        totals, parents, ids = _candidates(_log_probabilities(state, paths, options, arrays), totals, 2 * beam, arrays)
        paths = arrays.append(paths[parents], ids)
        is_last = step == options.max_length
        ends = (ids == EOS) | is_last
        ended = (ends & (totals > -inf) & ~done[:, None])[:, :beam]
        results.add(ended, totals[:, :beam], paths[:, :beam])
        # With a very confident model, the first hypotheses to end are poor, short ones. So the best must end too.
        ended_count, best_has_ended = ended_count + ended.sum(1), best_has_ended | ends[:, 0]
        done = best_has_ended & (ended_count >= wanted)

        totals, kept = arrays.top_k(arrays.where(~ends, totals, -inf), min(beam, totals.shape[1]))
        parents, paths = arrays.gather(parents, kept), paths[arrays.arange(len(kept))[:, None], kept]
        sentences = None
        if is_last or step % arrays.check_interval == 0:
            remaining = results.collect(done)
            if is_last or not len(remaining):
                break
            if len(remaining) < len(done):
                sentences, parents, paths, totals = remaining, parents[remaining], paths[remaining], totals[remaining]
                ended_count, best_has_ended, done = ended_count[remaining], best_has_ended[remaining], done[remaining]
        paths = paths.reshape(-1, step + 1)
        state.reorder(parents.reshape(-1), sentences)
    return [sorted(own, key=lambda path: -path.log_probability)[:wanted] for own in results.paths]


def _candidates(scores: Array, totals: Array, count: int, arrays: Arrays) -> tuple[Array, Array, Array]:
    """The best continuations of each sentence: their log-probabilities, the rows that they extend, and their ids."""
    sentences, width = totals.shape
    per_row = min(count, scores.shape[1])
    scores, ids = arrays.top_k(scores, per_row)
    scores = (scores + totals.reshape(-1, 1)).reshape(sentences, -1)
    totals, chosen = arrays.top_k(scores, min(count, scores.shape[1]))
    parents = chosen // per_row + width * arrays.arange(sentences)[:, None]
    return totals, parents, arrays.gather(ids.reshape(sentences, -1), chosen)


def _sample(state: DecoderState, count: int, options: SearchOptions, arrays: Arrays) -> list[list[BeamPath]]:
    width, results = options.width, _Results(count, arrays)
    state.reorder(arrays.arange(count * width) // width)
    paths = arrays.to_device(np.full((count, width, 1), BOS))
    totals = arrays.to_device(np.zeros((count, width), np.float32))
    has_ended = arrays.to_device(np.zeros((count, width), bool))
    for step in range(1, options.max_length + 1):
        scores = _log_probabilities(state, paths.reshape(-1, step), options, arrays)
        ids = arrays.draw(scores, options)
        totals = totals + arrays.gather(scores, ids[:, None]).reshape(-1, width)
        ids = ids.reshape(-1, width)
        paths = arrays.append(paths, ids)
        is_last = step == options.max_length
        ends = (ids == EOS) | is_last
        results.add(ends & ~has_ended & (totals > -inf), totals, paths)
        has_ended = has_ended | ends
        if is_last or step % arrays.check_interval == 0:
            remaining = results.collect(has_ended.all(1))
            if not len(remaining):
                break
            if len(remaining) < len(paths):
                state.reorder((width * remaining[:, None] + arrays.arange(width)).reshape(-1), remaining)
                paths, totals, has_ended = paths[remaining], totals[remaining], has_ended[remaining]
    return results.paths


def _log_probabilities(state: DecoderState, paths: Array, options: SearchOptions, arrays: Arrays) -> Array:
    logits = state.step(paths[:, -1])
    if 0 < options.no_repeat_ngram < paths.shape[1]:
        arrays.forbid(logits, repeating_ids(paths[:, 1:], options.no_repeat_ngram, arrays))
    if paths.shape[1] == 1:
        logits[:, EOS] = -inf  # no output is empty
    return arrays.log_softmax(logits)


def repeating_ids(paths: Array, size: int, arrays: Arrays) -> Array:
    """For each path, the ids that would complete an n-gram which it already has. UNK, never written, fills the rest."""
    ngrams = paths.shape[1] - size + 1
    ids = paths[:, size - 1 :]
    for offset in range(size - 1):
        ids = arrays.where(paths[:, offset : offset + ngrams] == paths[:, ngrams + offset, None], ids, UNK)
    return ids
