"""One training step, shared among lanes.

A lane is a thread with its own share of each batch and its own gradient. Lanes meet twice a step, whereas
threads inside each small operation meet a thousand times, and all but stop when another program takes a core.
"""

import ctypes
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from mtkit.errors import JobError, UsageError
from mtkit.models.config import Settings
from mtkit.models.networks.base import PairIds, TrainableModel
from mtkit.training.hardware import Hardware
from mtkit.training.job import Job
from mtkit.training.optimizer import Optimizer

MOST_LANES = 4  # more would queue for the interpreter
LANE_TOKENS = 512  # the least that is worth a lane

Result = TypeVar("Result")


def placement(settings: Settings) -> tuple[torch.device, torch.dtype, int]:
    """The device, the type of the activations, and the number of threads."""
    hardware = Hardware.detect(settings.device, settings.precision, settings.threads)
    if hardware.gpu and not torch.cuda.is_available():
        raise UsageError("torch finds no GPU; use --set device=cpu, or install a CUDA build of torch")
    if settings.precision == "fp16" and not hardware.gpu:
        raise UsageError("precision fp16 needs a GPU; on a CPU use bf16 or fp32")
    half = torch.float16 if hardware.gpu and settings.precision != "fp32" else torch.float32
    device = torch.device("cuda", torch.cuda.current_device()) if hardware.gpu else torch.device("cpu")
    return device, torch.bfloat16 if hardware.bf16 else half, hardware.threads


def describe(job: Job, network: Callable[[Settings, int, int, torch.dtype], TrainableModel]) -> str:
    device, dtype, threads = placement(job.settings)
    with torch.device("meta"):
        model = network(job.settings, len(job.tokenizer.vocabulary), 0, dtype)
    count = sum(parameter.numel() for parameter in model.parameters())
    return (
        f"# Data: {len(job.corpus):,} pairs, {len(job.corpus.ids):,} subwords\n"
        f"# Model: {count:,} parameters, trained inside mtkit on {device} in {dtype}, threads: {threads}"
    )


class Learner:
    def __init__(
        self, settings: Settings, build: Callable[[int, torch.dtype], TrainableModel], seed: int, most_lanes: int
    ) -> None:
        self.device, self.dtype, threads = placement(settings)
        most = 1 if self.device.type == "cuda" else min(most_lanes, max(1, settings.batch_tokens // LANE_TOKENS))
        self.lanes = max(range(1, most + 1), key=lambda lanes: (threads // lanes * lanes, lanes))
        _tune_libraries()
        self._models = [build(seed * MOST_LANES + lane, self.dtype).to(self.device) for lane in range(self.lanes)]
        self.optimizer = Optimizer(self._models[0], settings, self.dtype)
        self._gradients = [self.optimizer.adopt(model) for model in self._models]
        self._threads_before = torch.get_num_threads()
        self._pool = ThreadPoolExecutor(
            self.lanes, initializer=_start_lane, initargs=(threads // self.lanes, self.device)
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self._pool.shutdown()
        torch.set_num_threads(self._threads_before)

    def frozen(self) -> dict[str, Tensor]:
        return {name: weight.data for name, weight in self._models[0].named_parameters() if not weight.requires_grad}

    def learn(self, batches: Sequence[PairIds], step: int, scale: float) -> tuple[float, int]:
        """Form `scale` times the gradient of these batches; return the loss per target token, and their number."""
        tokens = sum(int(lengths[:, 1].sum()) + len(lengths) for _, lengths in batches)

        def work(lane: int) -> float:
            self._gradients[lane].zero_()
            self._models[lane].start(step)
            return self._learn_share(lane, batches, scale / tokens)

        return sum(self._each(work)) / tokens, tokens

    def update(self, step: int, rate: float, scale: float) -> bool:
        """Apply the gradient, unless it overflowed fp16."""
        if self.dtype == torch.float16 and not self._gradients[0].div_(scale).sum().isfinite():
            return False
        self.optimizer.clip(self._gradients)
        self._each(lambda lane: self.optimizer.update(self._gradients, step, rate, lane))
        return True

    def _learn_share(self, lane: int, batches: Sequence[PairIds], scale: float) -> float:
        shares = [share_of(pairs, lane, self.lanes) for pairs in batches if len(pairs[1]) > lane]
        return float(sum(self._models[lane].learn(*pairs, scale) for pairs in shares))

    def _each(self, work: Callable[[int], Result]) -> list[Result]:
        try:
            return list(self._pool.map(work, range(self.lanes)))
        except RuntimeError as error:
            if isinstance(error, torch.cuda.OutOfMemoryError) or "can't allocate memory" in str(error):
                raise JobError("out of memory; lower batch_tokens and raise accumulate by the same factor") from None
            raise


def share_of(pairs: PairIds, first: int, stride: int) -> PairIds:
    ids, lengths = pairs
    own = np.arange(len(lengths)) % stride == first
    return ids[np.repeat(own, lengths.sum(axis=1))], lengths[own]


def _start_lane(threads: int, device: torch.device) -> None:
    if device.type == "cuda":  # each thread has its own current device
        torch.cuda.set_device(device)
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)  # arithmetic on them is many times slower


def _tune_libraries() -> None:
    # oneDNN compiles a kernel for each shape, and by default keeps too few of them.
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "4096")
    # glibc would hand each step's activations back to the system, and fault them in again.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        trim_threshold, top_pad, mmap_threshold = -1, -2, -3
        for option, size in ((trim_threshold, 1 << 30), (top_pad, 1 << 26), (mmap_threshold, 1 << 25)):
            mallopt(option, size)
