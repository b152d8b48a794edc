"""Beam search, sampling and forced decoding for any network that can take a step and reorder its hypotheses."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from mtkit.inference.options import SearchOptions
from mtkit.models.tokens import BOS, EOS


class DecoderState(Protocol):
    """At first it has one row for each source."""

    def step(self, ids: np.ndarray) -> np.ndarray:
        """Give each row its next input; return new (rows, vocabulary) logits, -inf for what cannot be written."""

    def reorder(self, rows: np.ndarray) -> None:
        """Continue with these rows, in this order; some may come twice."""


class EncoderDecoder(Protocol):
    def start(self, sources: list[list[int]]) -> DecoderState:
        """Encode a batch. Several threads may call this at once."""


class BeamPath(NamedTuple):
    ids: list[int]  # with the EOS token, if it was reached
    log_probability: float


def beam_search(state: DecoderState, count: int, options: SearchOptions) -> list[list[BeamPath]]:
    beam = options.width
    finished: list[list[BeamPath]] = [[] for _ in range(count)]
    active, totals = np.arange(count), np.zeros((count, 1), np.float32)
    paths = np.full((count, 1), BOS)
    best_has_ended = np.zeros(count, bool)
    for step in range(1, options.max_length + 1):
        scores = _log_probabilities(state, paths, options.no_repeat_ngram)
        scores += totals.reshape(-1, 1)
        # Twice the beam, so that it stays full even if every hypothesis ends here.
        choices, best = _top_k(scores.reshape(len(totals), -1), 2 * beam)
        parents, ids = np.divmod(choices, scores.shape[1])
        parents += totals.shape[1] * np.arange(len(totals))[:, None]
        ends = (ids == EOS) | (step == options.max_length)
        for row, rank in np.argwhere((ends & np.isfinite(best))[:, :beam]):
            finished[active[row]].append(
                BeamPath([*paths[parents[row, rank], 1:], ids[row, rank]], float(best[row, rank]))
            )
        # With a very confident model, the first hypotheses to end are poor, short ones. So the best must end too.
        best_has_ended[active] |= ends[:, 0]
        continuing = np.flatnonzero([len(finished[source]) < beam or not best_has_ended[source] for source in active])
        if not len(continuing):
            break
        kept = continuing[:, None], np.argsort(ends[continuing], axis=1, kind="stable")[:, :beam]
        active, totals = active[continuing], best[kept]
        paths = np.column_stack([paths[parents[kept].ravel()], ids[kept].ravel()])
        state.reorder(parents[kept].ravel())
    return finished


def sample(
    state: DecoderState, count: int, options: SearchOptions, random: np.random.Generator
) -> list[list[BeamPath]]:
    finished: list[list[BeamPath]] = [[] for _ in range(count)]
    rows = sources = np.repeat(np.arange(count), options.width)
    paths, totals = np.full((len(rows), 1), BOS), np.zeros(len(rows))
    while len(rows):
        state.reorder(rows)
        scores = _log_probabilities(state, paths, options.no_repeat_ngram)
        ids = _draw(scores, options, random)
        paths, totals = np.column_stack([paths, ids]), totals + scores[np.arange(len(ids)), ids]
        ends = (ids == EOS) | (paths.shape[1] > options.max_length)
        for row in np.flatnonzero(ends):
            finished[sources[row]].append(BeamPath(list(paths[row, 1:]), float(totals[row])))
        rows = np.flatnonzero(~ends)
        sources, paths, totals = sources[rows], paths[rows], totals[rows]
    return finished


def score(state: DecoderState, targets: Sequence[list[int]]) -> list[list[float]]:
    """The log-probability of each id of each target."""
    longest, rows = max(map(len, targets)), np.arange(len(targets))
    paths = np.array([[BOS, *target, *[EOS] * (longest - len(target))] for target in targets])
    steps = [_log_probabilities(state, paths[:, :step])[rows, paths[:, step]] for step in range(1, longest + 1)]
    return [row[: len(target)] for row, target in zip(np.transpose(steps).tolist(), targets, strict=True)]


def _log_probabilities(state: DecoderState, paths: np.ndarray, no_repeat_ngram: int = 0) -> np.ndarray:
    scores = state.step(paths[:, -1].copy())
    if 0 < no_repeat_ngram <= paths.shape[1]:
        _block_repeats(scores, paths, no_repeat_ngram)
    if paths.shape[1] == 1:
        scores[:, EOS] = -np.inf  # no output is empty
    scores -= scores.max(1, keepdims=True)
    scores -= np.log(np.exp(scores).sum(1, keepdims=True))
    return scores


def _block_repeats(scores: np.ndarray, paths: np.ndarray, size: int) -> None:
    """Forbid each id that would complete an n-gram which its path already has."""
    ngrams = np.lib.stride_tricks.sliding_window_view(paths, size, axis=1)
    rows, starts = np.nonzero((ngrams[:, :, :-1] == ngrams[:, -1:, 1:]).all(axis=2))
    scores[rows, ngrams[rows, starts, -1]] = -np.inf


def _top_k(scores: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The columns and values of each row's best scores, which it overwrites. For usual beams it beats partitioning."""
    rows = np.arange(len(scores))
    columns, values = np.empty((len(rows), count), np.int64), np.empty((len(rows), count), np.float32)
    for rank in range(count):
        columns[:, rank] = best = scores.argmax(1)
        values[:, rank] = scores[rows, best]
        scores[rows, best] = -np.inf
    return columns, values


def _draw(scores: np.ndarray, options: SearchOptions, random: np.random.Generator) -> np.ndarray:
    weights = np.exp((scores - scores.max(1, keepdims=True)).astype(np.float64) / options.temperature)
    if 0 < options.top_k < scores.shape[1]:
        np.put_along_axis(weights, np.argpartition(-scores, options.top_k)[:, options.top_k :], 0, axis=1)
    sums = weights.cumsum(1)
    return (sums > random.random((len(sums), 1)) * sums[:, -1:]).argmax(1)
