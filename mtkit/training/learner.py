"""One training step, with data parallelism over threads and gradient accumulation.

A replica is a thread with its own shard of each batch and its own gradient. Replicas synchronise twice per step.
Intra-op threads synchronise about a thousand times, and almost stop when another program takes a core.
"""

import gc
import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from mtkit import host
from mtkit.errors import JobError
from mtkit.models.config import Settings
from mtkit.models.networks.base import PairIds, TrainableModel
from mtkit.models.networks.shapes import RowShape
from mtkit.models.networks.transformer import Transformer
from mtkit.training import devices, graphs
from mtkit.training.job import Job
from mtkit.training.optimizer import Optimizer
from mtkit.training.row_passes import RowPasses

logger = host.get_logger(__name__)

MAX_REPLICAS = 4  # more would wait for the GIL
MIN_REPLICA_TOKENS = 512  # the smallest shard of a batch that is worth a replica
MAX_PASSES = 64

Result = TypeVar("Result")


def describe(job: Job, network: Callable[[Settings, int, int, torch.dtype], TrainableModel]) -> str:
    device, dtype, threads = devices.resolve_device(job.settings)
    with torch.device("meta"):
        model = network(job.settings, len(job.tokenizer.vocabulary), 0, dtype)
    count = sum(parameter.numel() for parameter in model.parameters())
    return (
        f"# Data: {len(job.corpus):,} pairs, {len(job.corpus.ids):,} subwords\n"
        f"# Model: {count:,} parameters, trained inside mtkit on {device} in {dtype}, threads: {threads}"
    )


class Learner:
    def __init__(
        self,
        settings: Settings,
        build: Callable[[int, torch.dtype], TrainableModel],
        seed: int,
        max_replicas: int,
        row_shape: RowShape | None = None,
        compile_rows: bool = False,
    ) -> None:
        """With `row_shape`, that of this process's share of an update, the steps are recorded in CUDA graphs."""
        self.device, self.dtype, threads = devices.resolve_device(settings)
        limit = min(max_replicas, max(1, settings.batch_tokens // MIN_REPLICA_TOKENS))
        if self.device.type == "cuda" or row_shape:
            limit = 1
        # The count that leaves the fewest threads idle; on a tie, the highest.
        self.replicas = max(range(1, limit + 1), key=lambda count: (threads // count * count, count))
        self.passes = 1  # into which each batch is split, so that it fits in memory
        devices.tune_libraries()
        self._seed, self._row_shape, self._compile_rows = seed, row_shape, compile_rows
        self._row_passes: RowPasses | None = None
        self._replay_update: Callable[[], None] | None = None
        self._threads_before = torch.get_num_threads()
        self._pool = ThreadPoolExecutor(
            self.replicas, initializer=devices.init_replica_thread, initargs=(threads // self.replicas, self.device)
        )
        with devices.memory_error_reported():
            self._models = [
                build(seed * MAX_REPLICAS + replica, self.dtype).to(self.device) for replica in range(self.replicas)
            ]
            self.optimizer = Optimizer(self._models[0], settings, self.dtype)
            self._gradients = [self.optimizer.adopt(model) for model in self._models]
        if row_shape:
            self._on_replicas(lambda _: self._record())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self._pool.shutdown()
        self._row_passes = self._replay_update = None  # frees the memory of the graphs
        if self._compile_rows:
            graphs.release_compiled()
        torch.set_num_threads(self._threads_before)

    def frozen(self) -> dict[str, Tensor]:
        return {name: weight.data for name, weight in self._models[0].named_parameters() if not weight.requires_grad}

    def forward_backward(self, batches: Sequence[PairIds], step: int) -> tuple[Tensor, int]:
        """Compute the gradient of the batches; return the loss per target token, on the device, and the tokens."""
        tokens = sum(int(lengths[:, 1].sum()) + len(lengths) for _, lengths in batches)
        loss_scale = self.optimizer.loss_scale
        scale = 1 / tokens if loss_scale is None else loss_scale / tokens
        losses = self._split_until_it_fits(
            lambda: self._on_replicas(lambda replica: self._forward_backward_shard(replica, batches, step, scale))
        )
        return self._total(losses) / tokens, tokens

    def update(self, step: int, learning_rate: float) -> None:
        """Apply the gradient, unless it overflowed fp16."""
        self.optimizer.step.fill_(step)
        self.optimizer.learning_rate.fill_(learning_rate)
        with devices.memory_error_reported():
            if replay := self._replay_update:
                self._on_replicas(lambda _: replay())
            else:
                self.optimizer.prepare(self._gradients)
                self._on_replicas(lambda replica: self.optimizer.update(self._gradients, replica))

    def _shard(self, replica: int) -> tuple[int, int]:
        """The number of this replica's shard of each batch, and the number of shards."""
        return replica, self.replicas

    def _total(self, losses: list[Tensor]) -> Tensor:
        return torch.stack(losses).sum()

    def _forward_backward_shard(
        self, replica: int, batches: Sequence[PairIds], step: int, scale: float | Tensor
    ) -> Tensor:
        model, (shard, shards) = self._models[replica], self._shard(replica)
        row_passes = self._recorded_passes() if self._row_shape else None
        self._gradients[replica].zero_()
        model.reseed(step)
        if row_passes or self.device.type == "cuda":  # dropout uses torch's generator there
            devices.reseed_generator(self.device, self._seed * 1_000_003 + step)
        losses = [torch.zeros((), device=self.device)]
        for pairs in batches:
            if row_passes:
                losses += row_passes.losses(pairs, scale, shard, shards)
                continue
            stride = shards * self.passes
            for first in range(shard, min(stride, len(pairs[1])), shards):
                losses.append(model.forward_backward(*shard_of(pairs, first, stride), scale))
        return torch.stack(losses).sum()

    def _record(self) -> None:
        """Compile and record both halves of a step. The gradient and the optimizer's state are zero, and stay so."""

        def update() -> None:
            self.optimizer.prepare(self._gradients)
            self.optimizer.update(self._gradients)

        try:
            self.optimizer.use_compiler(self._compile_rows)
            self._split_until_it_fits(self._recorded_passes)
            with devices.memory_error_reported():
                self._replay_update = graphs.recorded(update, self.device)
        except RuntimeError as error:
            cause = str(error).strip().partition("\n")[0]
            if not (self._compile_rows and graphs.is_compiler_error(error)):
                raise JobError(f"cannot train on packed rows ({cause}); use --set batching=length") from error
            logger.warning("training is slower than it could be, as torch cannot compile here (%s)", cause)
            self._compile_rows = False
            self._record()

    def _recorded_passes(self) -> RowPasses:
        if self._row_passes is None:
            model, shape = self._models[0], self._row_shape
            assert isinstance(model, Transformer) and shape
            rows = math.ceil(shape.rows / self.passes)
            self._row_passes = RowPasses(model, shape._replace(rows=rows), self._compile_rows)
        return self._row_passes

    def _split_until_it_fits(self, work: Callable[[], Result]) -> Result:
        """When memory runs out, halve the passes and try again. Gradient accumulation keeps the update the same."""
        with devices.memory_error_reported():
            while True:
                try:
                    return work()
                except RuntimeError as error:
                    if not devices.is_out_of_memory(error) or self.passes >= MAX_PASSES:
                        raise
                # Only outside the handler does the error no longer hold the tensors of the failed pass.
                self.passes *= 2
                self._row_passes = None
                gc.collect()
                torch.cuda.empty_cache()
                logger.warning("out of memory, so each batch now takes %d passes", self.passes)

    def _on_replicas(self, work: Callable[[int], Result]) -> list[Result]:
        futures = [self._pool.submit(work, replica) for replica in range(self.replicas)]
        wait(futures)  # if one fails, the others must be done before a second try
        return [future.result() for future in futures]


def shard_of(pairs: PairIds, first: int, stride: int) -> PairIds:
    """Every `stride`-th pair, starting at `first`."""
    ids, lengths = pairs
    selected = np.arange(len(lengths)) % stride == first
    return ids[np.repeat(selected, lengths.sum(axis=1))], lengths[selected]
