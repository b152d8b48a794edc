"""The processes that torchrun started. Rank 0 runs the whole command, and hands the others tasks and orders."""

import os
import signal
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

PATIENCE = timedelta(days=7)  # the others wait while rank 0 prepares a large corpus


class _Lost(JobError):
    pass


@contextmanager
def joined() -> Iterator[bool]:
    """Rank 0 gets True at once. The others call each (function, *arguments) that it tells them, then get False."""
    if os.environ.get("LOCAL_WORLD_SIZE") == os.environ["WORLD_SIZE"]:  # one machine needs no outside port
        for library in ("GLOO", "NCCL"):
            os.environ.setdefault(f"{library}_SOCKET_IFNAME", "lo")
    if gpu := torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
    with in_touch():
        distributed.init_process_group("cpu:gloo,cuda:nccl" if gpu else "gloo", timeout=PATIENCE)
    try:
        if distributed.get_rank():
            # A scheduler warns every process, but rank 0 needs the others to end its step and save.
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            while task := tell():
                task[0](*task[1:])
            yield False
        else:
            yield True
            tell(None)
    except _Lost:
        if not distributed.get_rank():
            raise
        raise SystemExit(1) from None  # rank 0 says why
    distributed.destroy_process_group()  # a thread of its own that is still busy as Python exits would abort it


def tell(message: Any = None) -> Any:
    """Rank 0's message, on every rank."""
    carried = [message]
    with in_touch():
        distributed.broadcast_object_list(carried, 0, device=torch.device("cpu"))
    return carried[0]


@contextmanager
def in_touch() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if not isinstance(error, distributed.DistError) and "gloo" not in str(error).lower():
            raise
        raise _Lost("lost touch with another training process; run the command again to resume") from None
