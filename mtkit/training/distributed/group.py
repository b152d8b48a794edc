"""The process group that torchrun started. Rank 0 runs the whole command, and broadcasts tasks to the others."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch

# Its functions take the default group as a default argument. Imported later, as Transformers does, it would keep the
# group's threads alive until Python exits, and they can abort the process then.
import torch.distributed.nn
from torch import distributed

from mtkit.errors import JobError

TIMEOUT = timedelta(days=7)  # the others wait while rank 0 prepares a large corpus


class _ConnectionLost(JobError):
    pass


@contextmanager
def process_group() -> Iterator[bool]:
    """Rank 0 gets True at once. The others call each (function, *arguments) that it broadcasts, then get False."""
    if os.environ.get("LOCAL_WORLD_SIZE") == os.environ["WORLD_SIZE"]:  # one machine needs no outside port
        for library in ("GLOO", "NCCL"):
            os.environ.setdefault(f"{library}_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    if gpu := torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
    with connection_errors():
        distributed.init_process_group("cpu:gloo,cuda:nccl" if gpu else "gloo", timeout=TIMEOUT)
    try:
        if distributed.get_rank():
            # A job scheduler signals every process, but rank 0 needs the others to finish its step and save.
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            while task := broadcast():
                task[0](*task[1:])
            yield False
        else:
            yield True
            broadcast(None)
    except _ConnectionLost:
        if not distributed.get_rank():
            raise
        raise SystemExit(1) from None  # rank 0 reports the cause
    distributed.destroy_process_group()  # otherwise one of its threads may still run at exit, and abort the process


def broadcast(message: Any = None) -> Any:
    """Rank 0's message, on every rank."""
    objects = [message]
    with connection_errors():
        distributed.broadcast_object_list(objects, 0, device=torch.device("cpu"))
    return objects[0]


@contextmanager
def connection_errors() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if not isinstance(error, distributed.DistError) and "gloo" not in str(error).lower():
            raise
        raise _ConnectionLost(
            "lost the connection to another training process; run the command again to resume"
        ) from None
