"""Distributed data parallel (DDP) training under torchrun.

Rank 0 runs the whole command. The other ranks only execute its messages: build the model, compute the gradient of a
shard of the batches, update. So one process reads, writes and keeps time, and the batches do not depend on the ranks.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import distributed

from mtkit.models.networks.base import PairIds
from mtkit.training.adapters.interface import ModelAdapter
from mtkit.training.distributed import ranks
from mtkit.training.distributed.group import broadcast, connection_errors
from mtkit.training.job import Job
from mtkit.training.learner import Learner, shard_of


def learner(job: Job, adapter: ModelAdapter) -> Learner:
    """A distributed learner under torchrun, and otherwise a local one."""
    if not distributed.is_initialized():
        return Learner(job.settings, adapter.build, job.seed, adapter.max_replicas)
    omitted: Any = dict.fromkeys(["tokenizer", "corpus", "dev", "general_dev"])  # other ranks do not need these
    broadcast((_run_worker, replace(job, **omitted), type(adapter)))
    return _MainLearner(job, adapter)


class _DistributedLearner(Learner):
    def __init__(self, job: Job, adapter: ModelAdapter) -> None:
        self._rank, self._world_size = distributed.get_rank(), distributed.get_world_size()
        threads = ranks.threads(job.settings.threads)
        super().__init__(replace(job.settings, threads=threads), adapter.build, job.seed + 1000 * self._rank, 1)

    def sync_state(self) -> None:
        """Copy the weights and optimizer state of rank 0, which may come from a checkpoint."""
        with connection_errors():
            for tensor in (self.optimizer.weights, self.optimizer.momentum, self.optimizer.variance):
                distributed.broadcast(tensor, 0)

    def _forward_backward_shard(self, replica: int, batches: Sequence[PairIds], scale: float) -> float:
        # With fewer pairs than processes, some have no shard.
        shards = [shard_of(pairs, self._rank, self._world_size) for pairs in batches if len(pairs[1]) > self._rank]
        loss = torch.tensor(float(sum(self._models[0].forward_backward(*shard, scale) for shard in shards)))
        # One all-reduce of the whole gradient. DistributedDataParallel would need every process to use every weight,
        # and LayerDrop, as in M2M-100, skips different layers in each.
        with connection_errors():
            distributed.all_reduce(self._gradients[0])
            distributed.all_reduce(loss)
        return float(loss)


class _MainLearner(_DistributedLearner):
    _started = False

    def __exit__(self, *failure: object) -> None:
        super().__exit__(*failure)
        if not failure[0]:
            broadcast(None)

    def forward_backward(self, batches: Sequence[PairIds], step: int, scale: float) -> tuple[float, int]:
        if not self._started:
            broadcast(("sync_state",))
            self.sync_state()
            self._started = True
        broadcast(("forward_backward", batches, step, scale))
        return super().forward_backward(batches, step, scale)

    def update(self, step: int, learning_rate: float, scale: float) -> bool:
        broadcast(("update", step, learning_rate, scale))
        return super().update(step, learning_rate, scale)


def _run_worker(job: Job, adapter: type[ModelAdapter]) -> None:
    if not job.folder.preprocessing.exists() and not job.parent:
        raise ranks.folder_not_shared(job.folder.path)
    job = replace(job, tokenizer=adapter.open_tokenizer(job.folder, job.parent))
    with _DistributedLearner(job, adapter(job)) as worker:
        while message := broadcast():
            getattr(worker, message[0])(*message[1:])
