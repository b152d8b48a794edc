"""The device that trains, the set-up of its threads and libraries, and its memory errors."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from mtkit import host
from mtkit.errors import JobError, UsageError
from mtkit.models.config import Settings
from mtkit.training.hardware import Hardware


def resolve_device(settings: Settings) -> tuple[torch.device, torch.dtype, int]:
    """The device, the type of the activations, and the number of threads."""
    hardware = Hardware.detect(settings.device, settings.precision, settings.threads)
    if hardware.gpu and not torch.cuda.is_available():
        raise UsageError("torch finds no GPU; use --set device=cpu, or install a CUDA build of torch")
    if settings.precision == "fp16" and not hardware.gpu:
        raise UsageError("precision fp16 needs a GPU; on a CPU use bf16 or fp32")
    if hardware.bf16:
        dtype = torch.bfloat16
    elif hardware.gpu and settings.precision != "fp32":
        dtype = torch.float16
    else:
        dtype = torch.float32
    device = torch.device("cuda", torch.cuda.current_device()) if hardware.gpu else torch.device("cpu")
    return device, dtype, hardware.threads


def uses_rows(settings: Settings) -> bool:
    """Does mtkit's own network train on packed rows? On a CPU they are slower than batches by length."""
    if settings.recurrent or settings.batching == "length":
        return False
    return settings.batching == "rows" or settings.compile == "always" or resolve_device(settings)[0].type == "cuda"


def init_replica_thread(threads: int, device: torch.device) -> None:
    if device.type == "cuda":  # each thread has its own current device
        torch.cuda.set_device(device)
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)  # arithmetic on denormal numbers is many times slower


def tune_libraries() -> None:
    if not host.is_command_line():  # these settings last as long as the process
        return
    # oneDNN compiles a kernel for each shape, and its default cache is too small.
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "4096")
    # By default glibc returns each step's activations to the system, which causes page faults in the next step.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        trim_threshold, top_pad, mmap_threshold = -1, -2, -3
        for option, size in ((trim_threshold, 1 << 30), (top_pad, 1 << 26), (mmap_threshold, 1 << 25)):
            mallopt(option, size)


def is_out_of_memory(error: RuntimeError) -> bool:
    return "out of memory" in str(error) or "can't allocate memory" in str(error)


@contextmanager
def memory_error_reported() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if is_out_of_memory(error):
            raise JobError("out of memory; free some memory, or choose a smaller --preset") from None
        raise


def reseed_generator(device: torch.device, seed: int) -> None:
    """A replayed CUDA graph reads the generator's seed anew."""
    generator = torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator
    generator.manual_seed(seed)
