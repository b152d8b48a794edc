"""Worker processes that prepare and finish windows of text while a GPU decodes others.

Threads would not do: torch takes Python's global lock between any two kernels, and would wait for the stages each
time. Only this process uses the GPU. The workers send it their prompts, and get the outputs back.
"""

import multiprocessing
import threading
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import suppress
from itertools import chain
from multiprocessing.connection import Connection
from typing import Any

from mtkit.inference.options import SearchOptions
from mtkit.inference.runtimes import cuda
from mtkit.inference.runtimes.interface import OnProgress, Output, Runtime
from mtkit.inference.translator import Translator
from mtkit.models.tokens import Prompt
from mtkit.streams.parallel import Item, Result, cores
from mtkit.streams.workers import in_workers

WORKERS_PER_GPU = 4  # one window is decoded while others are prepared, wait for their turn, or are finished


class StageWorkers:
    """A `Pool` for a function that uses `translator`. `lines` gives the number of lines in an item."""

    def __init__(self, translator: Translator, lines: Callable[[Any], int]) -> None:
        self._translator, self._lines = translator, lines
        gpus = len(translator.options.gpus(max(1, len(cuda.gpu_memories()))))
        self.size = min(WORKERS_PER_GPU * gpus, translator.options.threads or cores())

    def map(
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Generator[tuple[Item, Result], None, None]:
        """Workers start with the first window that is at least half full."""
        items = iter(items)
        for item in items:
            if self.size > 1 and 2 * self._lines(item) >= self._translator.window:
                yield from self._in_workers(function, chain([item], items))
                return
            yield item, function(item)

    def _in_workers(
        self, function: Callable[[Item], Result], items: "chain[Item]"
    ) -> Generator[tuple[Item, Result], None, None]:
        translator, runtime = self._translator, self._translator.runtime
        context = multiprocessing.get_context("fork")
        pipes = [context.Pipe() for _ in range(self.size)]
        unused_pipes = context.SimpleQueue()
        for index in range(self.size):
            unused_pipes.put(index)

        def work(item: Item) -> Result:
            if translator.runtime is runtime:  # the worker's first item
                for server_end, _ in pipes:  # so that it gets EOF if the server dies
                    server_end.close()
                translator.replace_runtime(_RuntimeClient(runtime, pipes[unused_pipes.get()][1]))
            return function(item)

        stopped = threading.Event()
        servers = [threading.Thread(target=_serve, args=(runtime, end, stopped), daemon=True) for end, _ in pipes]
        for server in servers:
            server.start()
        try:
            yield from in_workers(work, items, self.size)
        finally:
            stopped.set()
            for _, worker_end in pipes:
                worker_end.close()
            for server in servers:
                server.join()
            unused_pipes.close()


class _RuntimeClient:
    """Stands in for the runtime in a worker."""

    def __init__(self, runtime: Runtime, connection: Connection) -> None:
        self.features, self.device, self.precision = runtime.features, runtime.device, runtime.precision
        self._connection = connection

    def generate(
        self, prompts: Sequence[Prompt], options: SearchOptions, on_progress: OnProgress | None = None
    ) -> list[list[Output]]:
        return self._call("generate", prompts, options)

    def score(self, prompts: Sequence[Prompt], targets: Sequence[Sequence[str]]) -> list[list[float]]:
        return self._call("score", prompts, targets)

    def attention(self, prompts: Sequence[Prompt], targets: Sequence[Sequence[str]]) -> list[list[list[float]]]:
        return self._call("attention", prompts, targets)

    def _call(self, method: str, *arguments: Any) -> Any:
        self._connection.send((method, arguments))
        reply = self._connection.recv()
        if isinstance(reply, Exception):
            raise reply
        return reply


def _serve(runtime: Runtime, connection: Connection, stopped: threading.Event) -> None:
    """Answer one worker until it has gone."""

    def stop_if_asked(progress: float) -> None:
        if stopped.is_set():
            raise InterruptedError

    with connection, suppress(EOFError, OSError):
        while True:
            method, arguments = connection.recv()
            keywords = {"on_progress": stop_if_asked} if method == "generate" else {}
            try:
                reply = getattr(runtime, method)(*arguments, **keywords)
            except Exception as error:
                reply = error
            connection.send(reply)
