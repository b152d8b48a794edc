"""Distributed data parallel (DDP) training under torchrun.

Rank 0 runs the whole command. The other ranks only execute its messages: build the model, compute the gradient of a
shard of the batches, update. So one process reads, writes and keeps time, and the batches do not depend on the ranks.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from torch import Tensor, distributed

from mtkit.models.networks.base import PairIds
from mtkit.models.networks.shapes import RowShape
from mtkit.training.adapters.interface import ModelAdapter
from mtkit.training.distributed import ranks
from mtkit.training.distributed.group import broadcast, connection_errors
from mtkit.training.job import Job
from mtkit.training.learner import Learner


def learner(job: Job, adapter: ModelAdapter, row_shape: RowShape | None, compile_rows: bool) -> Learner:
    """A distributed learner under torchrun, and otherwise a local one."""
    if not distributed.is_initialized():
        return Learner(job.settings, adapter.build, job.seed, adapter.max_replicas, row_shape, compile_rows)
    omitted: Any = dict.fromkeys(["tokenizer", "corpus", "dev", "general_dev"])  # other ranks do not need these
    broadcast((_run_worker, replace(job, **omitted), type(adapter), row_shape, compile_rows))
    return _MainLearner(job, adapter, row_shape, compile_rows)


class _DistributedLearner(Learner):
    def __init__(self, job: Job, adapter: ModelAdapter, row_shape: RowShape | None, compile_rows: bool) -> None:
        self._rank, self._world_size = distributed.get_rank(), distributed.get_world_size()
        settings = replace(job.settings, threads=ranks.threads(job.settings.threads))
        if row_shape:
            row_shape = row_shape._replace(rows=math.ceil(row_shape.rows / self._world_size))
        super().__init__(settings, adapter.build, job.seed + 1000 * self._rank, 1, row_shape, compile_rows)

    def sync_state(self) -> None:
        """Copy the weights and optimizer state of rank 0, which may come from a checkpoint."""
        optimizer = self.optimizer
        with connection_errors():
            for tensor in (optimizer.weights, optimizer.momentum, optimizer.variance, optimizer.loss_scale):
                if tensor is not None:
                    distributed.broadcast(tensor, 0)

    def _shard(self, replica: int) -> tuple[int, int]:
        return self._rank, self._world_size

    def _total(self, losses: list[Tensor]) -> Tensor:
        # One all-reduce of the whole gradient. DistributedDataParallel would need every process to use every weight,
        # and LayerDrop, as in M2M-100, skips different layers in each.
        (loss,) = losses
        with connection_errors():
            distributed.all_reduce(self._gradients[0])
            distributed.all_reduce(loss)
        return loss


class _MainLearner(_DistributedLearner):
    _started = False

    def __exit__(self, *failure: object) -> None:
        super().__exit__(*failure)
        if not failure[0]:
            broadcast(None)

    def forward_backward(self, batches: Sequence[PairIds], step: int) -> tuple[Tensor, int]:
        if not self._started:
            broadcast(("sync_state",))
            self.sync_state()
            self._started = True
        broadcast(("forward_backward", batches, step))
        return super().forward_backward(batches, step)

    def update(self, step: int, learning_rate: float) -> None:
        broadcast(("update", step, learning_rate))
        super().update(step, learning_rate)


def _run_worker(job: Job, adapter: type[ModelAdapter], row_shape: RowShape | None, compile_rows: bool) -> None:
    if not job.folder.preprocessing.exists() and not job.parent:
        raise ranks.folder_not_shared(job.folder.path)
    job = replace(job, tokenizer=adapter.open_tokenizer(job.folder, job.parent))
    with _DistributedLearner(job, adapter(job), row_shape, compile_rows) as worker:
        while message := broadcast():
            getattr(worker, message[0])(*message[1:])
