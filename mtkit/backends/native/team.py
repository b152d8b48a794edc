"""Training in several processes under torchrun.

Rank 0 runs the whole command. The others only follow its orders: build this model, learn your share of these
batches, update. So there is one reader, one writer and one clock, and the batches are those of a lone process.
"""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from mtkit.backends import ranks
from mtkit.backends.group import in_touch, tell
from mtkit.backends.interface import Job, get_backend
from mtkit.backends.native.learner import Learner, Network, Pairs, share_of


def learner(job: Job, family: Any) -> Learner:
    """One that has the other processes with it, if there are any."""
    if not distributed.is_initialized():
        return Learner(job.settings, family.build, job.seed, family.most_lanes)
    bare: Any = dict.fromkeys(["preprocessing", "corpus", "dev", "general_dev"])
    tell((_follow, replace(job, **bare), type(family)))
    return _Leader(job, family)


class _Shell(nn.Module):
    """DistributedDataParallel needs only a forward call, after which it shares the next backward pass."""

    def __init__(self, model: Network) -> None:
        super().__init__()
        self.model = model

    def forward(self) -> None:
        pass


class _Member(Learner):
    def __init__(self, job: Job, family: Any) -> None:
        self._rank, self._size = distributed.get_rank(), distributed.get_world_size()
        threads = ranks.threads(job.settings.threads)
        super().__init__(replace(job.settings, threads=threads), family.build, job.seed + 1000 * self._rank, 1)
        with in_touch():
            self._shared = DistributedDataParallel(_Shell(self._models[0]))

    def catch_up(self) -> None:
        """Take rank 0's state, which may come from a checkpoint."""
        with in_touch():
            for tensor in (self.optimizer.weights, self.optimizer.momentum, self.optimizer.variance):
                distributed.broadcast(tensor, 0)

    def _learn_share(self, lane: int, batches: Sequence[Pairs], scale: float) -> float:
        model, loss = self._models[0], torch.zeros(())
        with in_touch():
            for number, pairs in enumerate(batches, 1):
                # With fewer pairs than processes, one without a share still has to join the backward pass.
                counts = self._rank < len(pairs[1])
                with nullcontext() if number == len(batches) else self._shared.no_sync():
                    self._shared()
                    share = share_of(pairs, self._rank * counts, self._size)
                    own: Tensor = model.learn(*share, scale * self._size * counts)  # the gradients are averaged
                loss += own.cpu() * counts
            distributed.all_reduce(loss)
        return float(loss)


class _Leader(_Member):
    _started = False

    def __exit__(self, *failure: object) -> None:
        super().__exit__(*failure)
        if not failure[0]:
            tell(None)

    def learn(self, batches: Sequence[Pairs], step: int, scale: float) -> tuple[float, int]:
        if not self._started:
            tell(("catch_up",))
            self.catch_up()
            self._started = True
        tell(("learn", batches, step, scale))
        return super().learn(batches, step, scale)

    def update(self, step: int, rate: float, scale: float) -> bool:
        tell(("update", step, rate, scale))
        return super().update(step, rate, scale)


def _follow(job: Job, family: Any) -> None:
    if not job.folder.preprocessing.exists() and not job.parent:
        raise ranks.unseen(job.folder.path)
    job = replace(job, preprocessing=get_backend(job.folder.manifest.backend).preprocessing(job.folder, job.parent))
    with _Member(job, family(job)) as member:
        while order := tell():
            getattr(member, order[0])(*order[1:])
