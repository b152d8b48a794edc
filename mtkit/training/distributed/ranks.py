"""Whether this process is one of several that torchrun started. This module does not import torch."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mtkit.errors import JobError, require
from mtkit.streams.parallel import cores


@contextmanager
def main_process() -> Iterator[bool]:
    """True in a single process and on rank 0, which then trains. Other ranks run as workers, and then get False."""
    if "RANK" in os.environ and os.environ.get("WORLD_SIZE", "1") != "1":
        require("torch", "train")
        from mtkit.training.distributed.group import process_group

        with process_group() as is_main:
            yield is_main
    else:
        yield True


def count() -> int:
    """The world size: the number of processes that train together."""
    distributed = sys.modules.get("torch.distributed")
    return distributed.get_world_size() if distributed and distributed.is_initialized() else 1


def threads(asked: int) -> int:
    """The threads for each process: by default, its share of this machine's cores."""
    return asked or max(1, cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))


def broadcast(message: Any) -> None:
    """Send a task or a message from rank 0 to the other ranks, if there are any."""
    if count() > 1:
        from mtkit.training.distributed import group

        group.broadcast(message)


def folder_not_shared(folder: Path) -> JobError:
    return JobError(f"this node cannot see {folder}; choose a folder for -o that all nodes share")
