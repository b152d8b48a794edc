"""Forked workers that take items in turn, so that their results come back in order."""

import multiprocessing
import os
import resource
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from itertools import cycle
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any, TypeVar

from mtkit.errors import JobError
from mtkit.streams.chunks import widen

Item = TypeVar("Item")
Result = TypeVar("Result")

_FILES_PER_WORKER = 4  # open in the parent: an end of each of our two pipes, and of multiprocessing's two


class _Worker:
    """A process with pipes of its own: when either side dies, the other sees their end at once."""

    def __init__(self, function: Callable[[Any], Any], elders: list["_Worker"]) -> None:
        context = multiprocessing.get_context("fork")
        inbox, self.tasks = context.Pipe(duplex=False)
        self.results, outbox = context.Pipe(duplex=False)
        widen(inbox.fileno())
        widen(outbox.fileno())
        foreign = [end for worker in (*elders, self) for end in (worker.tasks, worker.results)]
        self.process = context.Process(target=_serve, args=(function, inbox, outbox, foreign), daemon=True)
        # Python would swallow a Ctrl-C that came within its hooks around a fork.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            self.process.start()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)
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


def _serve(function: Callable[[Any], Any], inbox: Connection, outbox: Connection, foreign: list[Connection]) -> None:
    for number in signal.SIGINT, signal.SIGHUP:  # a terminal sends these to all, and the parent alone answers
        signal.signal(number, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    for end in foreign:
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
        os._exit(0)  # the parent has gone; its buffers and drafts are not ours to flush or remove


def _max_workers() -> int:
    """As many as take half of the open files that `ulimit -n` allows. The job itself needs the others."""
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return sys.maxsize if limit == resource.RLIM_INFINITY else max(1, limit // 2 // _FILES_PER_WORKER)


def in_workers(function: Callable[[Item], Result], items: Iterator[Item], count: int) -> Iterator[tuple[Item, Result]]:
    count = min(count, _max_workers())
    workers: list[_Worker] = []
    sent: SimpleQueue[tuple[_Worker, Item] | BaseException | None] = SimpleQueue()
    room = threading.Semaphore(3 * count)

    def feed() -> None:
        # In a thread, so that results go out while the input keeps us waiting.
        try:
            for worker, item in zip(cycle(workers), items):
                room.acquire()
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
            yield task[1], task[0].result()
            room.release()
    finally:
        for worker in workers:
            worker.process.kill()
            worker.process.join()
        room.release()  # lets a waiting feeder find the closed pipe and end
