"""Beam search and sampling for any network that can take a step and reorder its hypotheses."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

import numpy as np

from mtkit.backends.interface import Decoding
from mtkit.inference.runtimes.ctranslate2 import Output, Sources, check_decoding
from mtkit.streams.parallel import cores

UNK, BOS, EOS, PAD = range(4)
BATCH_TOKENS = 4096  # source subwords times beams


class DecoderState(Protocol):
    """A decoder's state. At first it has one row for each source."""

    def step(self, ids: np.ndarray) -> np.ndarray:
        """Give each row its next input; return new (rows, vocabulary) logits, -inf for what cannot be written."""

    def reorder(self, rows: np.ndarray) -> None:
        """Go on with these rows, in this order; some may come twice."""


class SteppedSearch(ABC):
    """Stands in for `decoding.search.Search`, given a way to start a `DecoderState`."""

    def __init__(self, vocabulary: Sequence[str], decoding: Decoding, longest_output: int) -> None:
        check_decoding(decoding)
        self.vocabulary, self.decoding, self.longest_output = vocabulary, decoding, longest_output
        self._width = decoding.nbest if decoding.sample else max(decoding.beam, decoding.nbest)

    @abstractmethod
    def start(self, sources: Sources) -> DecoderState:
        """Encode a batch. Several threads may call this at once."""

    def __call__(
        self, sources: Sources, place: str, progress: Callable[[float], None] | None = None
    ) -> list[list[Output]]:
        """The best outputs for each source. `place` says where in the input they are, to seed sampling."""
        order = sorted(range(len(sources)), key=lambda index: -len(sources[index]))
        batches = []
        while order:
            size = self.decoding.batch_size or max(1, BATCH_TOKENS // self._width // (len(sources[order[0]]) + 1))
            batches.append(order[:size])
            del order[:size]

        def run(batch: list[int]) -> list[list[Output]]:
            stepper = self.start([sources[index] for index in batch])
            if not self.decoding.sample:
                return self._search(stepper, len(batch))
            random = np.random.default_rng([self.decoding.seed, zlib.crc32(place.encode()), batch[0]])
            return self._sample(stepper, len(batch), random)

        found: dict[int, list[Output]] = {}
        with ThreadPoolExecutor(self.decoding.threads or cores()) as threads:
            for batch, outputs in zip(batches, threads.map(run, batches), strict=True):
                found.update(zip(batch, outputs, strict=True))
                if progress:
                    progress(len(found) / len(sources))
        return [self._ranked(found[index]) for index in range(len(sources))]

    def _search(self, stepper: DecoderState, count: int) -> list[list[Output]]:
        found: list[list[Output]] = [[] for _ in range(count)]
        open_sources, totals = np.arange(count), np.zeros((count, 1), np.float32)
        paths, beam = np.full((count, 1), BOS), self._width
        settled = np.zeros(count, bool)
        for step in range(1, self.longest_output + 1):
            scores = _log_probabilities(stepper, paths)
            scores += totals.reshape(-1, 1)
            # Twice the beam, so that it stays full even if every hypothesis ends here.
            choices, best = _take_best(scores.reshape(len(totals), -1), 2 * beam)
            parents, ids = np.divmod(choices, scores.shape[1])
            parents += totals.shape[1] * np.arange(len(totals))[:, None]
            ends = (ids == EOS) | (step == self.longest_output)
            for row, rank in np.argwhere((ends & np.isfinite(best))[:, :beam]):
                output = self._output([*paths[parents[row, rank], 1:], ids[row, rank]], best[row, rank])
                found[open_sources[row]].append(output)
            # Under a very sure model, the first to end are poor ones, cut short; so the leader must have ended too.
            settled[open_sources] |= ends[:, 0]
            going = np.flatnonzero([len(found[source]) < beam or not settled[source] for source in open_sources])
            if not len(going):
                break
            kept = going[:, None], np.argsort(ends[going], axis=1, kind="stable")[:, :beam]
            open_sources, totals = open_sources[going], best[kept]
            paths = np.column_stack([paths[parents[kept].ravel()], ids[kept].ravel()])
            stepper.reorder(parents[kept].ravel())
        return found

    def _sample(self, stepper: DecoderState, count: int, random: np.random.Generator) -> list[list[Output]]:
        found: list[list[Output]] = [[] for _ in range(count)]
        rows = sources = np.repeat(np.arange(count), self._width)
        paths, totals = np.full((len(rows), 1), BOS), np.zeros(len(rows))
        while len(rows):
            stepper.reorder(rows)
            scores = _log_probabilities(stepper, paths)
            ids = _draw(scores, self.decoding, random)
            paths, totals = np.column_stack([paths, ids]), totals + scores[np.arange(len(ids)), ids]
            ends = (ids == EOS) | (paths.shape[1] > self.longest_output)
            for row in np.flatnonzero(ends):
                found[sources[row]].append(self._output(list(paths[row, 1:]), totals[row]))
            rows = np.flatnonzero(~ends)
            sources, paths, totals = sources[rows], paths[rows], totals[rows]
        return found

    def _output(self, ids: list[int], total: float) -> Output:
        pieces = [self.vocabulary[number] for number in ids if number != EOS]
        return Output(pieces, float(total), len(ids), len(pieces) < len(ids))

    def _ranked(self, outputs: list[Output]) -> list[Output]:
        outputs.sort(key=lambda output: -output.log_probability / output.steps**self.decoding.length_penalty)
        return outputs[: self.decoding.nbest]


def _log_probabilities(stepper: DecoderState, paths: np.ndarray) -> np.ndarray:
    scores = stepper.step(paths[:, -1].copy())
    if paths.shape[1] == 1:
        scores[:, EOS] = -np.inf  # no output is empty
    scores -= scores.max(1, keepdims=True)
    scores -= np.log(np.exp(scores).sum(1, keepdims=True))
    return scores


def _take_best(scores: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The columns and values of each row's best, which are struck out. For a usual beam this beats partitioning."""
    rows = np.arange(len(scores))
    columns, values = np.empty((len(rows), count), np.int64), np.empty((len(rows), count), np.float32)
    for rank in range(count):
        columns[:, rank] = best = scores.argmax(1)
        values[:, rank] = scores[rows, best]
        scores[rows, best] = -np.inf
    return columns, values


def _draw(scores: np.ndarray, decoding: Decoding, random: np.random.Generator) -> np.ndarray:
    weights = np.exp((scores - scores.max(1, keepdims=True)).astype(np.float64) / decoding.temperature)
    if 0 < decoding.top_k < scores.shape[1]:
        np.put_along_axis(weights, np.argpartition(-scores, decoding.top_k)[:, decoding.top_k :], 0, axis=1)
    sums = weights.cumsum(1)
    return (sums > random.random((len(sums), 1)) * sums[:, -1:]).argmax(1)
