"""Which GPUs there are, and whether they work. Only the last question needs torch, which takes seconds to import."""

import ctypes
import sys
from functools import cache
from pathlib import Path

from mtkit import host

_CUBLAS = "nvidia/cublas/lib/libcublas.so.12"  # where the package nvidia-cublas-cu12 installs it


@cache
def gpu_memories() -> list[int]:
    """The total memory of each GPU that CUDA_VISIBLE_DEVICES shows, in bytes."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return []
    count, device, size = ctypes.c_int(), ctypes.c_int(), ctypes.c_size_t()
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):  # each returns 0 if it succeeds
        return []
    memories = []
    for index in range(count.value):
        driver.cuDeviceGet(ctypes.byref(device), index)
        driver.cuDeviceTotalMem_v2(ctypes.byref(size), device)
        memories.append(size.value)
    return memories


@cache
def works_in_torch(device: str) -> bool:
    """The driver also shows a GPU that is full, or too old or too new for this build of torch."""
    import torch

    try:
        matrix = torch.ones(8, 8, dtype=torch.float16, device=device)
        (matrix @ matrix).cpu()
    except AssertionError:  # a build for the CPU alone
        return False
    except RuntimeError as error:
        host.get_logger(__name__).warning("torch cannot use the GPU (%s)", str(error).partition("\n")[0])
        return False
    return True


def load_cublas() -> None:
    """Load the cuBLAS 12 that pip has installed, if there is one.

    CTranslate2 asks the dynamic loader for it by name. The loader does not search Python's folders, but it does find
    a library that is already loaded.
    """
    for folder in sys.path:
        if (library := Path(folder, _CUBLAS).absolute()).is_file():
            ctypes.CDLL(str(library))
            return
