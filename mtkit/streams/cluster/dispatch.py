"""One ordered map on a Dask cluster."""

import os
import pickle
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any

import cloudpickle

from mtkit.errors import UsageError
from mtkit.streams.block import Block
from mtkit.streams.cluster import Cluster, remote
from mtkit.streams.reference import Reference
from mtkit.version import __version__

AHEAD = 3  # tasks under way, for each worker
TASK_SECONDS = 0.5  # a task costs Dask some milliseconds, so quick blocks share one
MOST_IN_TASK = 16  # blocks
MOST_HELD = 512  # blocks under way, which this process keeps in memory


class Dispatch:
    """The function is one result in Dask's keeping, so it goes from worker to worker and ends with the client.

    Only a worker's first tasks depend on it: if all did, Dask would crowd them onto whichever worker had it first.
    """

    def __init__(self, cluster: Cluster, function: Callable[[Any], Any]) -> None:
        self._cluster, self._name = cluster, f"mtkit-{os.urandom(8).hex()}"
        try:
            pickled = cloudpickle.dumps(function)
        except (TypeError, pickle.PicklingError) as error:
            raise UsageError(f"this work cannot be sent to a cluster ({error}); use -j or --shard") from None
        self._function = cluster.wait(cluster.start(self._publish(pickled)))
        self._sent: SimpleQueue[tuple[list[Any], Future[remote.Reply]] | BaseException | None] = SimpleQueue()
        self._room = threading.Condition()
        self._pending: dict[Future[remote.Reply], int] = {}  # each task under way, and its number of blocks
        self._ended = False
        self._by_reference = True  # until a worker finds that it cannot read the input
        self._item_seconds = TASK_SECONDS

    def map(self, items: Iterable[Any]) -> Generator[tuple[Any, Any], None, None]:
        try:
            threading.Thread(target=self._feed, args=(items,), daemon=True).start()
            while (task := self._sent.get()) is not None:
                if isinstance(task, BaseException):
                    raise task
                batch, pending = task
                reply = self._cluster.wait(pending)
                self._item_seconds = (self._item_seconds + reply.seconds / len(batch)) / 2
                yield from zip(batch, reply.results, strict=False)
                if reply.error:
                    raise reply.error
                with self._room:
                    del self._pending[pending]
                    self._room.notify()
        finally:
            with self._room:
                self._ended = True
                self._room.notify()
            for pending in self._pending:
                pending.cancel()
            self._cluster.tidy(self._withdraw)

    def _feed(self, items: Iterable[Any]) -> None:
        # In a thread, so that results go out while the input keeps us waiting.
        first_round = iter(self._cluster.workers * AHEAD)
        try:
            for number, batch in enumerate(self._batches(items)):
                with self._room:
                    self._room.wait_for(lambda: self._ended or self._has_room())
                    if self._ended:
                        return
                    pending = self._cluster.start(self._task(number, batch, next(first_round, None)))
                    self._pending[pending] = len(batch) if type(batch[0]) is Block else 0
                self._sent.put((batch, pending))
            self._sent.put(None)
        except BaseException as error:
            self._sent.put(error)

    def _has_room(self) -> bool:
        return len(self._pending) < AHEAD * self._cluster.size and sum(self._pending.values()) < MOST_HELD

    def _batches(self, items: Iterable[Any]) -> Iterator[list[Any]]:
        batch = []
        try:
            for item in items:
                batch.append(item)
                full = len(batch) >= MOST_IN_TASK or len(batch) * self._item_seconds >= TASK_SECONDS
                # Other items, such as windows to translate, may take any time.
                if full or type(item) is not Block or item.paused:
                    yield batch
                    batch = []
        except Exception:
            yield from filter(None, [batch])  # what came before bad input is done first, as in one process
            raise
        yield from filter(None, [batch])

    async def _publish(self, function: bytes) -> Any:
        # A task, unlike scattered data, is done again if the workers that had it die.
        return self._cluster.client.submit(bytes, function, key=self._name, priority=1)

    async def _task(self, number: int, batch: list[Any], newcomer: str | None) -> remote.Reply:
        """`newcomer` is a worker that has yet to get the function."""
        while True:
            refer = self._by_reference
            items = [Reference.of(item) if refer and isinstance(item, Block) else item for item in batch]
            future = self._cluster.client.submit(
                remote.call,
                __version__,
                self._name,
                self._function if newcomer else None,
                cloudpickle.dumps(items),
                key=(f"{self._name}-work", number, os.urandom(4).hex()),
                priority=-number,
                workers=newcomer,
                allow_other_workers=bool(newcomer),
            )
            try:
                reply: remote.Reply = pickle.loads(await future)
            finally:
                future.release()
            if reply.lacks_files:
                self._by_reference = False
            elif not reply.lacks_function:
                return reply
            newcomer = reply.worker if reply.lacks_function else None

    async def _withdraw(self) -> None:
        self._function.release()
        await self._cluster.client.run(remote.forget, self._name, on_error="ignore")
