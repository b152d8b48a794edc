"""One ordered map on a Dask cluster."""

import os
import pickle
import threading
from collections.abc import Callable, Coroutine, Generator, Iterable, Iterator
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, Protocol, TypeVar

import cloudpickle

from mtkit.errors import UsageError
from mtkit.streams.block import Block
from mtkit.streams.cluster import remote
from mtkit.streams.reference import Reference
from mtkit.version import __version__

Result = TypeVar("Result")

TASKS_PER_WORKER = 3  # unfinished tasks for each worker
TASK_SECONDS = 0.5  # the target duration: Dask's overhead is some milliseconds a task, so blocks are batched
MAX_BLOCKS_PER_TASK = 16
MAX_PENDING_BLOCKS = 512  # unfinished blocks, which this process keeps in memory


class Connection(Protocol):
    """The part of `Cluster` that a map uses."""

    client: Any
    workers: list[str]

    def start(self, coroutine: Coroutine[Any, Any, Result]) -> Future[Result]: ...

    def wait(self, pending: Future[Result]) -> Result: ...

    def clean_up(self, request: Callable[[], Any]) -> None: ...


class Dispatch:
    """Sends batches of items to the workers, and yields the results in order.

    The pickled function is stored as a Dask result, so workers copy it from each other, and it is freed when the client
    disconnects. Only a worker's first tasks depend on it: if all did, Dask would schedule them all on the worker that
    got it first.
    """

    def __init__(self, cluster: Connection, function: Callable[[Any], Any]) -> None:
        self._cluster = cluster
        self._name = f"mtkit-{os.urandom(8).hex()}"
        try:
            pickled = cloudpickle.dumps(function)
        except (TypeError, pickle.PicklingError) as error:
            raise UsageError(f"this work cannot be sent to a cluster ({error}); use -j or --shard") from None
        self._function = cluster.wait(cluster.start(self._publish(pickled)))
        self._sent: SimpleQueue[tuple[list[Any], Future[remote.Reply]] | BaseException | None] = SimpleQueue()
        self._condition = threading.Condition()
        self._pending: dict[Future[remote.Reply], int] = {}  # the number of blocks in each unfinished task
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
                with self._condition:
                    del self._pending[pending]
                    self._condition.notify()
        finally:
            with self._condition:
                self._ended = True
                self._condition.notify()
            for pending in self._pending:
                pending.cancel()
            self._cluster.clean_up(self._release_function)

    def _feed(self, items: Iterable[Any]) -> None:
        # This runs in a thread, so that results are yielded while we wait for input.
        first_round = iter(self._cluster.workers * TASKS_PER_WORKER)
        try:
            for number, batch in enumerate(self._batches(items)):
                with self._condition:
                    self._condition.wait_for(lambda: self._ended or self._can_submit())
                    if self._ended:
                        return
                    pending = self._cluster.start(self._task(number, batch, next(first_round, None)))
                    self._pending[pending] = len(batch) if type(batch[0]) is Block else 0
                self._sent.put((batch, pending))
            self._sent.put(None)
        except BaseException as error:
            self._sent.put(error)

    def _can_submit(self) -> bool:
        return (
            len(self._pending) < TASKS_PER_WORKER * len(self._cluster.workers)
            and sum(self._pending.values()) < MAX_PENDING_BLOCKS
        )

    def _batches(self, items: Iterable[Any]) -> Iterator[list[Any]]:
        batch = []
        try:
            for item in items:
                batch.append(item)
                full = len(batch) >= MAX_BLOCKS_PER_TASK or len(batch) * self._item_seconds >= TASK_SECONDS
                # Only blocks are batched. Other items, such as windows to translate, may be slow.
                if full or type(item) is not Block or item.paused:
                    yield batch
                    batch = []
        except Exception:
            if batch:  # process the items before the bad input first, as a single process would
                yield batch
            raise
        if batch:
            yield batch

    async def _publish(self, function: bytes) -> Any:
        # A task, unlike scattered data, is done again if the workers that had it die.
        return self._cluster.client.submit(bytes, function, key=self._name, priority=1)

    async def _task(self, number: int, batch: list[Any], new_worker: str | None) -> remote.Reply:
        """`new_worker` is a worker that does not have the function yet."""
        while True:
            by_reference = self._by_reference
            items = [Reference.of(item) if by_reference and isinstance(item, Block) else item for item in batch]
            future = self._cluster.client.submit(
                remote.call,
                __version__,
                self._name,
                self._function if new_worker else None,
                cloudpickle.dumps(items),
                key=(f"{self._name}-work", number, os.urandom(4).hex()),
                priority=-number,
                workers=new_worker,
                allow_other_workers=bool(new_worker),
            )
            try:
                reply: remote.Reply = pickle.loads(await future)
            finally:
                future.release()
            if reply.lacks_files:
                self._by_reference = False
            elif not reply.lacks_function:
                return reply
            new_worker = reply.worker if reply.lacks_function else None

    async def _release_function(self) -> None:
        self._function.release()
        await self._cluster.client.run(remote.forget, self._name, on_error="ignore")
