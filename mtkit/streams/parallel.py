"""The ordered parallel map."""

import os
import time
from collections.abc import Callable, Generator, Iterable
from contextvars import ContextVar
from itertools import chain
from typing import Protocol, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

WARM_UP = 0.25  # seconds of work done in this process before workers are worth their start
ALLOTTED = ContextVar("ALLOTTED", default=0)  # cores, in a cluster's worker, which shares its machine with others


class Pool(Protocol):
    """Workers that are not forked from this process: a `mtkit.streams.cluster.Cluster`."""

    @property
    def size(self) -> int:
        """How many workers there are now."""

    def map(
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Generator[tuple[Item, Result], None, None]: ...


Workers = int | Pool | None  # so many processes here, a cluster, or all cores


def cores() -> int:
    """The cores that this process may use."""
    if allotted := ALLOTTED.get():
        return allotted
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def ordered_map(
    function: Callable[[Item], Result], items: Iterable[Item], workers: Workers = None
) -> Generator[tuple[Item, Result], None, None]:
    """Yield each item with its result, in order, as soon as it is ready.

    Local workers are forked, so they inherit whatever `function` has loaded or learnt by then. A cluster's get it
    pickled, once each, with the files of any `Parcel` in it; and may do an item again if a worker dies. Workers of
    either kind take a few items each ahead of the results, which another thread draws from `items`.
    """
    if not isinstance(workers, int | None):
        yield from workers.map(function, items)
        return
    items, workers = iter(items), workers or cores()
    spent = 0.0
    for index, item in enumerate(items):
        if workers > 1 and spent > WARM_UP:
            from mtkit.streams.workers import in_workers

            yield from in_workers(function, chain([item], items), workers)
            return
        started = time.process_time()
        result = function(item)
        if index:  # the first item also pays for loading
            spent += time.process_time() - started
        yield item, result
