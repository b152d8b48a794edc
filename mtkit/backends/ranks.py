"""Whether this process is one of several that torchrun started. Asking does not import torch."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from mtkit.errors import require


def several() -> bool:
    return "RANK" in os.environ and os.environ.get("WORLD_SIZE", "1") != "1"


@contextmanager
def leading() -> Iterator[bool]:
    """True in a lone process and on rank 0, which should then train. The other ranks help, and then get False."""
    if several():
        require("torch", "train")
        from mtkit.backends.native.team import joined

        with joined() as leads:
            yield leads
    else:
        yield True
