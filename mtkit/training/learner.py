"""One training step, with data parallelism over threads and gradient accumulation.

A replica is a thread with its own shard of each batch and its own gradient. Replicas synchronise twice per step.
Intra-op threads synchronise about a thousand times, and almost stop when another program takes a core.
"""

import ctypes
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from mtkit import host
from mtkit.errors import JobError, UsageError
from mtkit.models.config import Settings
from mtkit.models.networks.base import PairIds, TrainableModel
from mtkit.training.hardware import Hardware
from mtkit.training.job import Job
from mtkit.training.optimizer import Optimizer

MAX_REPLICAS = 4  # more would wait for the GIL
MIN_REPLICA_TOKENS = 512  # the smallest shard of a batch that is worth a replica

Result = TypeVar("Result")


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


def describe(job: Job, network: Callable[[Settings, int, int, torch.dtype], TrainableModel]) -> str:
    device, dtype, threads = resolve_device(job.settings)
    with torch.device("meta"):
        model = network(job.settings, len(job.tokenizer.vocabulary), 0, dtype)
    count = sum(parameter.numel() for parameter in model.parameters())
    return (
        f"# Data: {len(job.corpus):,} pairs, {len(job.corpus.ids):,} subwords\n"
        f"# Model: {count:,} parameters, trained inside mtkit on {device} in {dtype}, threads: {threads}"
    )


class Learner:
    def __init__(
        self, settings: Settings, build: Callable[[int, torch.dtype], TrainableModel], seed: int, max_replicas: int
    ) -> None:
        self.device, self.dtype, threads = resolve_device(settings)
        limit = min(max_replicas, max(1, settings.batch_tokens // MIN_REPLICA_TOKENS))
        if self.device.type == "cuda":
            limit = 1
        # The count that leaves the fewest threads idle; on a tie, the highest.
        self.replicas = max(range(1, limit + 1), key=lambda count: (threads // count * count, count))
        _tune_libraries()
        self._models = [
            build(seed * MAX_REPLICAS + replica, self.dtype).to(self.device) for replica in range(self.replicas)
        ]
        self.optimizer = Optimizer(self._models[0], settings, self.dtype)
        self._gradients = [self.optimizer.adopt(model) for model in self._models]
        self._threads_before = torch.get_num_threads()
        self._pool = ThreadPoolExecutor(
            self.replicas, initializer=_init_replica_thread, initargs=(threads // self.replicas, self.device)
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self._pool.shutdown()
        torch.set_num_threads(self._threads_before)

    def frozen(self) -> dict[str, Tensor]:
        return {name: weight.data for name, weight in self._models[0].named_parameters() if not weight.requires_grad}

    def forward_backward(self, batches: Sequence[PairIds], step: int, scale: float) -> tuple[float, int]:
        """Accumulate the gradient of the batches, times `scale`; return the loss per target token and the tokens."""
        tokens = sum(int(lengths[:, 1].sum()) + len(lengths) for _, lengths in batches)

        def work(replica: int) -> float:
            self._gradients[replica].zero_()
            self._models[replica].reseed(step)
            return self._forward_backward_shard(replica, batches, scale / tokens)

        return sum(self._on_replicas(work)) / tokens, tokens

    def update(self, step: int, learning_rate: float, scale: float) -> bool:
        """Apply the gradient, unless it overflowed fp16."""
        if self.dtype == torch.float16 and not self._gradients[0].div_(scale).sum().isfinite():
            return False
        self.optimizer.clip(self._gradients)
        self._on_replicas(lambda replica: self.optimizer.update(self._gradients, step, learning_rate, replica))
        return True

    def _forward_backward_shard(self, replica: int, batches: Sequence[PairIds], scale: float) -> float:
        shards = [shard_of(pairs, replica, self.replicas) for pairs in batches if len(pairs[1]) > replica]
        return float(sum(self._models[replica].forward_backward(*pairs, scale) for pairs in shards))

    def _on_replicas(self, work: Callable[[int], Result]) -> list[Result]:
        try:
            return list(self._pool.map(work, range(self.replicas)))
        except RuntimeError as error:
            if isinstance(error, torch.cuda.OutOfMemoryError) or "can't allocate memory" in str(error):
                raise JobError("out of memory; lower batch_tokens and raise accumulate by the same factor") from None
            raise


def shard_of(pairs: PairIds, first: int, stride: int) -> PairIds:
    """Every `stride`-th pair, starting at `first`."""
    ids, lengths = pairs
    selected = np.arange(len(lengths)) % stride == first
    return ids[np.repeat(selected, lengths.sum(axis=1))], lengths[selected]


def _init_replica_thread(threads: int, device: torch.device) -> None:
    if device.type == "cuda":  # each thread has its own current device
        torch.cuda.set_device(device)
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)  # arithmetic on denormal numbers is many times slower


def _tune_libraries() -> None:
    if not host.is_command_line():  # these settings last as long as the process
        return
    # oneDNN compiles a kernel for each shape, and its default cache is too small.
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "4096")
    # By default glibc returns each step's activations to the system, which causes page faults in the next step.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        trim_threshold, top_pad, mmap_threshold = -1, -2, -3
        for option, size in ((trim_threshold, 1 << 30), (top_pad, 1 << 26), (mmap_threshold, 1 << 25)):
            mallopt(option, size)
