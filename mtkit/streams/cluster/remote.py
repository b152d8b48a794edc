"""What runs in a Dask worker. Everything comes and goes pickled, so that Dask never looks into it."""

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
from mtkit.streams.block import keep_heap
from mtkit.streams.parallel import ALLOTTED
from mtkit.streams.reference import Reference
from mtkit.streams.shipping import LANDING
from mtkit.version import __version__

IDLE = 3600  # seconds after which a function is taken for one that a killed client left


@dataclass
class Reply:
    worker: str
    results: list[Any] = field(default_factory=list)
    error: Exception | None = None  # of the item after the last result
    seconds: float = 0.0
    lacks_function: bool = False
    lacks_files: bool = False


@dataclass
class _Held:
    function: Any
    parcels: TemporaryDirectory[str]
    used: float


_held: dict[str, _Held] = {}
_turn = threading.Lock()  # word tables and the decoder's seed are not safe among a worker's threads


def call(version: str, name: str, function: bytes | None, items: bytes) -> bytes:
    """Apply the function of this name, which need come only once, to each item."""
    worker = get_worker()
    reply = Reply(worker.address)
    try:
        if version != __version__:
            raise other_version(f"the worker {worker.address}", __version__, version)
        ALLOTTED.set(worker.state.nthreads)
        with _turn:
            if held := _held.get(name) or (function and _load(name, function, worker.local_directory)):
                _apply(held, pickle.loads(items), reply)
            else:
                reply.lacks_function = True
    except Exception as error:
        error.add_note(f"On the worker {worker.address}:\n{traceback.format_exc()}")
        reply.error = error
    return cloudpickle.dumps(reply)


def forget(name: str) -> None:
    """The parcels go too, once no item is using them."""
    _held.pop(name, None)


def other_version(who: str, theirs: str | None, ours: str) -> JobError:
    has = f"mtkit {theirs}" if theirs else "no mtkit"
    return JobError(f"{who} has {has}, and this is mtkit {ours}; start the cluster from the same environment")


def _load(name: str, function: bytes, folder: str) -> _Held:
    for old, held in list(_held.items()):
        if time.monotonic() - held.used > IDLE:
            forget(old)
    keep_heap()
    parcels = TemporaryDirectory(prefix="mtkit-", dir=folder, ignore_cleanup_errors=True)
    LANDING.set(parcels.name)
    held = _held[name] = _Held(pickle.loads(function), parcels, time.monotonic())
    return held


def _apply(held: _Held, items: list[Any], reply: Reply) -> None:
    started = time.monotonic()
    for item in items:
        if isinstance(item, Reference) and (item := item.read()) is None:
            reply.lacks_files = True
            return
        reply.results.append(held.function(item))
    held.used = time.monotonic()
    reply.seconds = held.used - started
