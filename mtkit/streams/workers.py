"""Forked workers that get items round-robin, so that their results come back in order."""

import gc
import multiprocessing
import os
import resource
import signal
import sys
import threading
from collections.abc import Callable, Generator, Iterator
from itertools import cycle
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any, TypeVar

from mtkit.errors import JobError
from mtkit.streams.chunks import enlarge_pipe

Item = TypeVar("Item")
Result = TypeVar("Result")

_FILES_PER_WORKER = 4  # file descriptors in the parent: two for our pipes, and two for multiprocessing's


class _Worker:
    """A process with its own pipes, so that each end gets EOF at once if the other dies."""

    def __init__(self, function: Callable[[Any], Any], earlier_workers: list["_Worker"]) -> None:
        context = multiprocessing.get_context("fork")
        inbox, self.tasks = context.Pipe(duplex=False)
        self.results, outbox = context.Pipe(duplex=False)
        enlarge_pipe(inbox.fileno())
        enlarge_pipe(outbox.fileno())
        parent_ends = [end for worker in (*earlier_workers, self) for end in (worker.tasks, worker.results)]
        self.process = context.Process(target=_serve, args=(function, inbox, outbox, parent_ends), daemon=True)
        # Python would ignore a Ctrl-C that arrives while its fork hooks run.
        old_mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        was_collecting = gc.isenabled()
        gc.disable()  # see `_serve`
        try:
            self.process.start()
        finally:
            if was_collecting:
                gc.enable()
            signal.pthread_sigmask(signal.SIG_SETMASK, old_mask)
        inbox.close()
        outbox.close()

    def result(self) -> Any:
        try:
            result, error = self.results.recv()
        except (EOFError, OSError):
            self.process.join()
            code = self.process.exitcode or 0
            cause = f"signal {-code}" if code < 0 else f"status {code}"
            raise JobError(f"a worker died ({cause}), perhaps for lack of memory; try a lower -j") from None
        if error:
            raise error
        return result


def _serve(
    function: Callable[[Any], Any], inbox: Connection, outbox: Connection, parent_ends: list[Connection]
) -> None:
    # The parent's garbage is never collected here: a model in it would wait for threads that only the parent has.
    gc.freeze()
    gc.enable()
    for number in signal.SIGINT, signal.SIGHUP:  # a terminal sends these to every process; the parent handles them
        signal.signal(number, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    for end in parent_ends:
        end.close()
    try:
        while True:
            item = inbox.recv()
            try:
                reply: tuple[Any, Exception | None] = function(item), None
            except Exception as error:
                reply = None, error
            outbox.send(reply)
    finally:
        os._exit(0)  # the parent has exited; do not flush its buffers or delete its drafts


def _max_workers() -> int:
    """Workers may use half of the open files that `ulimit -n` allows. The job itself needs the rest."""
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return sys.maxsize if limit == resource.RLIM_INFINITY else max(1, limit // 2 // _FILES_PER_WORKER)


def in_workers(
    function: Callable[[Item], Result], items: Iterator[Item], count: int
) -> Generator[tuple[Item, Result], None, None]:
    count = min(count, _max_workers())
    workers: list[_Worker] = []
    sent: SimpleQueue[tuple[_Worker, Item] | BaseException | None] = SimpleQueue()
    free_slots = threading.Semaphore(3 * count)

    def feed() -> None:
        # This runs in a thread, so that results are yielded while we wait for input.
        try:
            for worker, item in zip(cycle(workers), items):
                free_slots.acquire()
                sent.put((worker, item))
                worker.tasks.send(item)
            sent.put(None)
        except BaseException as error:
            sent.put(error)

    try:
        for _ in range(count):
            workers.append(_Worker(function, workers))
        threading.Thread(target=feed, daemon=True).start()
        while (task := sent.get()) is not None:
            if isinstance(task, BaseException):
                raise task
            worker, item = task
            yield item, worker.result()
            free_slots.release()
    finally:
        for worker in workers:
            worker.process.kill()
            worker.process.join()
        free_slots.release()  # wakes the feeder thread, which finds the pipe closed and ends
