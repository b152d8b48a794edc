"""Training in several processes under torchrun.

Rank 0 runs the whole command. The others only follow its orders: build this model, learn your share of these
batches, update. So there is one reader, one writer and one clock, and the batches are those of a lone process.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import distributed

from mtkit.models.networks.base import PairIds
from mtkit.training.adapters.interface import ModelAdapter
from mtkit.training.distributed import ranks
from mtkit.training.distributed.group import in_touch, tell
from mtkit.training.job import Job
from mtkit.training.learner import Learner, share_of


def learner(job: Job, adapter: ModelAdapter) -> Learner:
    """One that has the other processes with it, if there are any."""
    if not distributed.is_initialized():
        return Learner(job.settings, adapter.build, job.seed, adapter.most_lanes)
    bare: Any = dict.fromkeys(["tokenizer", "corpus", "dev", "general_dev"])
    tell((_follow, replace(job, **bare), type(adapter)))
    return _Leader(job, adapter)


class _Member(Learner):
    def __init__(self, job: Job, adapter: ModelAdapter) -> None:
        self._rank, self._size = distributed.get_rank(), distributed.get_world_size()
        threads = ranks.threads(job.settings.threads)
        super().__init__(replace(job.settings, threads=threads), adapter.build, job.seed + 1000 * self._rank, 1)

    def catch_up(self) -> None:
        """Take rank 0's state, which may come from a checkpoint."""
        with in_touch():
            for tensor in (self.optimizer.weights, self.optimizer.momentum, self.optimizer.variance):
                distributed.broadcast(tensor, 0)

    def _learn_share(self, lane: int, batches: Sequence[PairIds], scale: float) -> float:
        # With fewer pairs than processes, some have no share.
        shares = [share_of(pairs, self._rank, self._size) for pairs in batches if len(pairs[1]) > self._rank]
        loss = torch.tensor(float(sum(self._models[0].learn(*share, scale) for share in shares)))
        # One sum of the whole gradient. DistributedDataParallel would need every process to use every weight,
        # and LayerDrop, as in M2M-100, skips other layers in each.
        with in_touch():
            distributed.all_reduce(self._gradients[0])
            distributed.all_reduce(loss)
        return float(loss)


class _Leader(_Member):
    _started = False

    def __exit__(self, *failure: object) -> None:
        super().__exit__(*failure)
        if not failure[0]:
            tell(None)

    def learn(self, batches: Sequence[PairIds], step: int, scale: float) -> tuple[float, int]:
        if not self._started:
            tell(("catch_up",))
            self.catch_up()
            self._started = True
        tell(("learn", batches, step, scale))
        return super().learn(batches, step, scale)

    def update(self, step: int, rate: float, scale: float) -> bool:
        tell(("update", step, rate, scale))
        return super().update(step, rate, scale)


def _follow(job: Job, adapter: type[ModelAdapter]) -> None:
    if not job.folder.preprocessing.exists() and not job.parent:
        raise ranks.unseen(job.folder.path)
    job = replace(job, tokenizer=adapter.open_tokenizer(job.folder, job.parent))
    with _Member(job, adapter(job)) as member:
        while order := tell():
            getattr(member, order[0])(*order[1:])
