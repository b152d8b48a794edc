"""Whether this process is one of several that torchrun started. Asking does not import torch."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mtkit.errors import JobError, require
from mtkit.streams.parallel import cores


@contextmanager
def leading() -> Iterator[bool]:
    """True in a lone process and on rank 0, which should then train. The other ranks help, and then get False."""
    if "RANK" in os.environ and os.environ.get("WORLD_SIZE", "1") != "1":
        require("torch", "train")
        from mtkit.training.distributed.group import joined

        with joined() as leads:
            yield leads
    else:
        yield True


def count() -> int:
    """The processes that train together, this one included."""
    distributed = sys.modules.get("torch.distributed")
    return distributed.get_world_size() if distributed and distributed.is_initialized() else 1


def threads(asked: int) -> int:
    """Those for each of several processes: by default, its share of this machine's cores."""
    return asked or max(1, cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))


def tell(message: Any) -> None:
    """Pass a task or an order from rank 0 to the other ranks, if there are any."""
    if count() > 1:
        from mtkit.training.distributed import group

        group.tell(message)


def unseen(folder: Path) -> JobError:
    return JobError(f"this node cannot see {folder}; give -o a folder that all nodes share")
