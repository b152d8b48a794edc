"""The choice of torch's attention kernels on a GPU, for work whose shapes keep changing."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from torch.nn.attention import SDPBackend, sdpa_kernel

_lock = threading.Lock()
_users = 0  # of `attention_kernels`
_kernel_choice = ExitStack()


@contextmanager
def attention_kernels() -> Iterator[None]:
    """Use any kernel but cuDNN's, which torch prefers on recent GPUs. It is slow to build a plan for each new shape.

    The choice holds for the whole process, so the first thread to enter makes it and the last to leave undoes it.
    """
    global _users
    with _lock:
        if not _users:
            kernels = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
            _kernel_choice.enter_context(sdpa_kernel(kernels))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _kernel_choice.close()
