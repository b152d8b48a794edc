"""Join the lines of many clients into batches for one model.

Nothing waits for a batch to fill: an idle model starts at once, and what arrives meanwhile is the next batch.
Long requests have a queue and a thread of their own, so that short ones never wait behind them.
"""

import asyncio
import math
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

from mtkit.errors import MtkitError
from mtkit.inference.decoder import Hypothesis
from mtkit.inference.options import SearchOptions
from mtkit.inference.translator import Translator
from mtkit.server.errors import HttpError, log_failure
from mtkit.streams.parallel import cores

SHORT_CHARACTERS = 2000  # a request with more is a long one
BATCH_CHARACTERS = 8000  # for each core
MAX_BATCH_REQUESTS = 256
MIN_SENTENCES_PER_CORE = 8  # smaller batches are much slower for each sentence


class _Abandoned(Exception):
    """Every client of a batch has gone."""


@dataclass(eq=False)
class _Request:
    translator: Translator
    options: SearchOptions
    waiting: list[str]  # the longest first, so that a slice from the end has lines of similar length
    found: dict[str, list[Hypothesis]]
    finished: "asyncio.Future[None]"  # is cancelled when the client has gone

    def take(self, characters: int) -> list[str]:
        """The next lines, and at least one."""
        lines: list[str] = []
        while self.waiting and (not lines or len(self.waiting[-1]) <= characters):
            lines.append(self.waiting.pop())
            characters -= len(lines[-1])
        return lines


_Batch = list[tuple[_Request, list[str]]]
_Outcome = list[list[Hypothesis]] | HttpError  # of one request's lines


class Batcher:
    """Use it from the thread of the event loop."""

    def __init__(self, model: Translator) -> None:
        threads = model.options.threads or cores()
        if model.is_remote and model.options.remote:  # a slow answer must not hold up the requests that follow it
            workers, threads = model.options.remote.concurrency, 1
        else:  # with two batches in progress, one is decoded while Python prepares the other
            workers = min(threads, 2)
        on_cpu = model.runtime.device == "cpu"
        self._short, self._long = _Queue(workers, threads, on_cpu), _Queue(1, threads, on_cpu)

    async def search(
        self, translator: Translator, lines: Sequence[str], options: SearchOptions
    ) -> list[list[Hypothesis]]:
        """What `translator.search` gives. If the caller is cancelled, its lines leave the queue."""
        distinct = sorted(dict.fromkeys(lines), key=len, reverse=True)
        if not distinct:
            return []
        queue = self._long if is_long(distinct) else self._short
        request = _Request(translator, options, distinct, {}, asyncio.get_running_loop().create_future())
        queue.add(request)
        try:
            await request.finished
        finally:
            queue.discard(request)
        return [request.found[line] for line in lines]


def is_long(texts: Sequence[str]) -> bool:
    return sum(map(len, texts)) > SHORT_CHARACTERS


class _Queue:
    """The requests in a batch get equal shares of it. One that has lines left then goes to the back."""

    def __init__(self, workers: int, threads: int, on_cpu: bool) -> None:
        self._requests: deque[_Request] = deque()
        self._idle_workers, self._threads, self._on_cpu = workers, threads, on_cpu
        self._executor = ThreadPoolExecutor(workers, "translate")

    def add(self, request: _Request) -> None:
        self._requests.append(request)
        asyncio.get_running_loop().call_soon(self._start)  # after the other requests that are already here

    def discard(self, request: _Request) -> None:
        if request.waiting and request in self._requests:
            self._requests.remove(request)

    def _start(self) -> None:
        while self._idle_workers and self._requests:
            batch = self._next_batch()
            self._idle_workers -= 1
            running = asyncio.get_running_loop().run_in_executor(self._executor, self._translate, batch)
            running.add_done_callback(partial(self._finish, batch))

    def _next_batch(self) -> _Batch:
        first = self._requests[0]
        alike = (one for one in self._requests if one.translator is first.translator and one.options == first.options)
        chosen = list(islice(alike, MAX_BATCH_REQUESTS))
        for request in chosen:
            self._requests.remove(request)
        return [(request, request.take(BATCH_CHARACTERS * self._threads // len(chosen))) for request in chosen]

    def _finish(self, batch: _Batch, running: "asyncio.Future[list[_Outcome]]") -> None:
        self._idle_workers += 1
        for (request, lines), outcome in zip(batch, running.result(), strict=True):
            if request.finished.done():
                continue
            if isinstance(outcome, HttpError):
                request.finished.set_exception(outcome)
                continue
            request.found.update(zip(lines, outcome, strict=True))
            if request.waiting:
                self._requests.append(request)
            else:
                request.finished.set_result(None)
        self._start()

    def _translate(self, batch: _Batch) -> list[_Outcome]:
        """In a worker thread. If a batch fails, each request is tried alone, so that only the one at fault fails."""

        def stop_if_abandoned(fraction: float) -> None:
            if all(request.finished.done() for request, _ in batch):
                raise _Abandoned

        first, lines = batch[0][0], [line for _, own in batch for line in own]
        try:
            stop_if_abandoned(0)
            options = self._spread_over_cores(first.options, lines)
            found = iter(first.translator.search(lines, options, on_progress=stop_if_abandoned))
        except _Abandoned:
            return [[] for _ in batch]
        except Exception as error:
            if len(batch) > 1:
                return [outcome for part in batch for outcome in self._translate([part])]
            log_failure(f"{first.translator.name} could not translate a request", error)
            cause = error.args[0] if isinstance(error, MtkitError) else type(error).__name__
            return [HttpError(502, f"the model could not translate this text: {cause}")]
        return [list(islice(found, len(own))) for _, own in batch]

    def _spread_over_cores(self, options: SearchOptions, lines: list[str]) -> SearchOptions:
        """A runtime gives each of its own batches to one core, and would make just one from a few lines."""
        size = max(MIN_SENTENCES_PER_CORE, math.ceil(len(lines) / self._threads))
        if not self._on_cpu or size >= len(lines) or sum(map(len, lines)) > SHORT_CHARACTERS * self._threads:
            return options
        return replace(options, batch_size=size)
