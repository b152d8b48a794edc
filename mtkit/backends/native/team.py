"""Training in several processes under torchrun.

Rank 0 runs the whole command. The others only follow its orders: build this model, learn your share of these
batches, update. So there is one reader, one writer and one clock, and the batches are those of a lone process.
"""

import os
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from mtkit.backends.interface import Job, get_backend
from mtkit.backends.native.learner import Learner, Network, Pairs, share_of
from mtkit.errors import JobError
from mtkit.streams.parallel import cores

PATIENCE = timedelta(days=7)  # the others wait while rank 0 prepares a large corpus


@contextmanager
def joined() -> Iterator[bool]:
    """Join the other processes. Rank 0 gets True at once; the others get False when all its work is done."""
    if os.environ.get("LOCAL_WORLD_SIZE") == os.environ["WORLD_SIZE"]:  # one machine needs no outside port
        for library in ("GLOO", "NCCL"):
            os.environ.setdefault(f"{library}_SOCKET_IFNAME", "lo")
    if gpu := torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
    with _in_touch():
        distributed.init_process_group("cpu:gloo,cuda:nccl" if gpu else "gloo", timeout=PATIENCE)
    try:
        if distributed.get_rank():
            # A scheduler warns every process, but rank 0 needs the others to end its step and save.
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            while task := _tell():
                _follow(*task)
            yield False
        else:
            yield True
            _tell(None)
    except _Lost:
        if not distributed.get_rank():
            raise
        raise SystemExit(1) from None  # rank 0 says why


def learner(job: Job, family: Any) -> Learner:
    """One that has the other processes with it, if there are any."""
    if not distributed.is_initialized():
        return Learner(job.settings, family.build, job.seed, family.most_lanes)
    bare: Any = dict.fromkeys(["preprocessing", "corpus", "dev", "general_dev"])
    _tell((replace(job, **bare), type(family)))
    return _Leader(job, family)


class _Lost(JobError):
    pass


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
        threads = job.settings.threads or max(1, cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))
        super().__init__(replace(job.settings, threads=threads), family.build, job.seed + 1000 * self._rank, 1)
        with _in_touch():
            self._shared = DistributedDataParallel(_Shell(self._models[0]))

    def catch_up(self) -> None:
        """Take rank 0's state, which may come from a checkpoint."""
        with _in_touch():
            for tensor in (self.optimizer.weights, self.optimizer.momentum, self.optimizer.variance):
                distributed.broadcast(tensor, 0)

    def _learn_share(self, lane: int, batches: Sequence[Pairs], scale: float) -> float:
        model, loss = self._models[0], torch.zeros(())
        with _in_touch():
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
            _tell(None)

    def learn(self, batches: Sequence[Pairs], step: int, scale: float) -> tuple[float, int]:
        if not self._started:
            _tell(("catch_up",))
            self.catch_up()
            self._started = True
        _tell(("learn", batches, step, scale))
        return super().learn(batches, step, scale)

    def update(self, step: int, rate: float, scale: float) -> bool:
        _tell(("update", step, rate, scale))
        return super().update(step, rate, scale)


def _follow(job: Job, family: Any) -> None:
    if not job.folder.preprocessing.exists() and not job.parent:
        raise JobError(f"this node cannot see {job.folder.path}; give -o a folder that all nodes share")
    job = replace(job, preprocessing=get_backend(job.folder.manifest.backend).preprocessing(job.folder, job.parent))
    with _Member(job, family(job)) as member:
        while order := _tell():
            getattr(member, order[0])(*order[1:])


def _tell(message: Any = None) -> Any:
    """Rank 0's message, on every rank."""
    carried = [message]
    with _in_touch():
        distributed.broadcast_object_list(carried, 0, device=torch.device("cpu"))
    return carried[0]


@contextmanager
def _in_touch() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if not isinstance(error, distributed.DistError) and "gloo" not in str(error).lower():
            raise
        raise _Lost("lost touch with another training process; run the command again to resume") from None
