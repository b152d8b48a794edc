"""The ordered parallel map."""

import math
import os
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from itertools import chain
from pathlib import Path
from typing import Protocol, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

WARM_UP = 0.25  # CPU seconds of work in this process before workers are started
WORKER_CORES = ContextVar("WORKER_CORES", default=0)  # the cores of a cluster worker, which shares its machine


class Pool(Protocol):
    """Workers that are not forked from this process: a `mtkit.streams.cluster.Cluster`."""

    @property
    def size(self) -> int:
        """The current number of workers."""

    def map(
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Generator[tuple[Item, Result], None, None]: ...


Workers = int | Pool | None  # a number of local processes, a cluster, or None for all cores


def cores() -> int:
    """The cores that this process may use."""
    if worker_cores := WORKER_CORES.get():
        return worker_cores
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([visible, *map(math.ceil, cpu_quotas())])


def cpu_quotas(membership: Path = Path("/proc/self/cgroup"), mount: Path = Path("/sys/fs/cgroup")) -> Iterator[float]:
    """The limits, in cores, of this process's control groups and their ancestors. `docker run --cpus` sets one."""
    try:
        lines = os.fsdecode(membership.read_bytes()).splitlines()
    except OSError:  # not Linux
        return
    for line in lines:
        _, controllers, group = line.split(":", 2)
        if not controllers:  # cgroup v2
            root, files = mount, ["cpu.max"]
        elif "cpu" in controllers.split(","):
            root, files = mount / "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            with suppress(OSError, ValueError):  # no limit is a missing file, "max" or -1
                quota, period = map(int, " ".join((root / folder / name).read_text() for name in files).split())
                if quota > 0:
                    yield quota / period


def ordered_map(
    function: Callable[[Item], Result], items: Iterable[Item], workers: Workers = None
) -> Generator[tuple[Item, Result], None, None]:
    """Yield each item with its result, in order, as soon as it is ready.

    Local workers are forked, so they inherit whatever `function` has loaded by then. A cluster sends it pickled, once
    to each worker, with any `ShippedFiles` in it, and repeats an item if its worker dies. In both cases another thread
    reads a few items per worker ahead from `items`.
    """
    if not isinstance(workers, int | None):
        yield from workers.map(function, items)
        return
    items = iter(items)
    workers = workers or cores()
    cpu_seconds = 0.0
    for index, item in enumerate(items):
        if workers > 1 and cpu_seconds > WARM_UP:
            from mtkit.streams.workers import in_workers

            yield from in_workers(function, chain([item], items), workers)
            return
        started = time.process_time()
        result = function(item)
        if index:  # the time of the first item includes loading
            cpu_seconds += time.process_time() - started
        yield item, result
