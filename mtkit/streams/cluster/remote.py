"""The code that runs in a Dask worker. Arguments and results are pickled bytes, so Dask never inspects them."""

import pickle
import threading
import time
import traceback
from dataclasses import dataclass, field
from tempfile import TemporaryDirectory
from typing import Any

import cloudpickle
from distributed import get_worker

from mtkit.errors import JobError
from mtkit.streams.block import raise_mmap_threshold
from mtkit.streams.parallel import WORKER_CORES
from mtkit.streams.reference import Reference
from mtkit.streams.shipping import UNPACK_DIR
from mtkit.version import __version__

MAX_IDLE_SECONDS = 3600  # a function that is unused for this long was left by a killed client


@dataclass
class Reply:
    worker: str
    results: list[Any] = field(default_factory=list)
    error: Exception | None = None  # of the item after the last result
    seconds: float = 0.0
    lacks_function: bool = False
    lacks_files: bool = False


@dataclass
class _CachedFunction:
    function: Any
    files_dir: TemporaryDirectory[str]
    last_used: float


_cache: dict[str, _CachedFunction] = {}
_lock = threading.Lock()  # word tables and the decoder's seed are not thread-safe


def call(version: str, name: str, function: bytes | None, items: bytes) -> bytes:
    """Apply the named function to each item. `function` is sent only the first time, and then cached."""
    worker = get_worker()
    reply = Reply(worker.address)
    try:
        if version != __version__:
            raise version_error(f"the worker {worker.address}", __version__, version)
        WORKER_CORES.set(worker.state.nthreads)
        with _lock:
            if cached := _cache.get(name) or (function and _load(name, function, worker.local_directory)):
                _apply(cached, pickle.loads(items), reply)
            else:
                reply.lacks_function = True
    except Exception as error:
        error.add_note(f"On the worker {worker.address}:\n{traceback.format_exc()}")
        reply.error = error
    return cloudpickle.dumps(reply)


def forget(name: str) -> None:
    """Drop a cached function. Its shipped files are deleted once no item is using them."""
    _cache.pop(name, None)


def version_error(who: str, theirs: str | None, ours: str) -> JobError:
    has = f"mtkit {theirs}" if theirs else "no mtkit"
    return JobError(f"{who} has {has}, and this is mtkit {ours}; start the cluster from the same environment")


def _load(name: str, function: bytes, folder: str) -> _CachedFunction:
    for old, cached in list(_cache.items()):
        if time.monotonic() - cached.last_used > MAX_IDLE_SECONDS:
            forget(old)
    raise_mmap_threshold()
    files_dir = TemporaryDirectory(prefix="mtkit-", dir=folder, ignore_cleanup_errors=True)
    UNPACK_DIR.set(files_dir.name)
    cached = _cache[name] = _CachedFunction(pickle.loads(function), files_dir, time.monotonic())
    return cached


def _apply(cached: _CachedFunction, items: list[Any], reply: Reply) -> None:
    started = time.monotonic()
    for item in items:
        if isinstance(item, Reference) and (item := item.read()) is None:
            reply.lacks_files = True
            return
        reply.results.append(cached.function(item))
    cached.last_used = time.monotonic()
    reply.seconds = cached.last_used - started
