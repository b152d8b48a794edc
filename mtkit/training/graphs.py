"""Compilation and CUDA graphs. Both need fixed shapes, and neither gains much without the other."""

import os
from collections.abc import Callable
from typing import TypeVar

import torch

from mtkit import host
from mtkit.cache import cache_folder

WARM_UP_CALLS = 3  # libraries choose kernels and allocate workspaces on first use, which a graph cannot record

Function = TypeVar("Function", bound=Callable)
Result = TypeVar("Result")


def compiled(function: Function) -> Function:
    """It is compiled on its first call. The code is cached on disk for later jobs with the same shapes."""
    if host.is_command_line():
        os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(cache_folder("compiled")))
    return torch.compile(function, dynamic=False)  # type: ignore[return-value]


def release_compiled() -> None:
    """torch compiles a function for only a few shapes, and a command may train many models."""
    if host.is_command_line():
        torch.compiler.reset()


def is_compiler_error(error: BaseException) -> bool:
    """Compiling needs Triton and a C compiler, and an installation of torch may have neither."""
    from torch._dynamo.exc import TorchDynamoException

    return isinstance(error, TorchDynamoException)


def recorded(function: Callable[[], Result], device: torch.device) -> Callable[[], Result]:
    """On a GPU, a replay of the function's kernels. The function is first called a few times, on any device.

    A replay reads and writes the same tensors each time, its result included, and repeats every Python value.
    """
    if device.type != "cuda":
        function()
        return function
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(WARM_UP_CALLS):
            function()
    torch.cuda.current_stream().wait_stream(stream)
    graph = torch.cuda.CUDAGraph()
    # In the default mode, a call from another thread, such as the watchdog of NCCL, would end the recording.
    with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
        result = function()

    def replay() -> Result:
        graph.replay()
        return result

    return replay
