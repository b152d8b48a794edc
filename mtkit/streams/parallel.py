"""The ordered parallel map."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

WARM_UP = 0.25  # seconds of work done in this process before workers are worth their start


def cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def ordered_map(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int | None = None
) -> Iterator[tuple[Item, Result]]:
    """Yield each item with its result, in order, as soon as it is ready.

    Workers are forked, so they inherit whatever `function` has loaded or learnt by then.
    """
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
