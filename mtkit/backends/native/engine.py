"""A torch model as an engine for the training loop, whether it is mtkit's own or a pretrained one."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from mtkit.backends import run
from mtkit.backends.corpus import flatten
from mtkit.backends.folder import tidy
from mtkit.backends.interface import Decoding, Job, Progress
from mtkit.backends.native import checkpoint, lora, team
from mtkit.backends.native.batches import Position, batches
from mtkit.backends.native.learner import Learner, Network, Pairs
from mtkit.backends.native.remaking import REFRESH, Remaker
from mtkit.backends.validation import Searcher
from mtkit.text.preprocessor import Preprocessor


class Family(Protocol):
    """What differs between kinds of model."""

    most_lanes: int

    def build(self, seed: int, dtype: torch.dtype) -> Network:
        """A model with its parent's weights, if it has a parent."""

    def export(self, weights: Mapping[str, Tensor], path: Path) -> None:
        """Write what `search` reads into the new folder `path`."""

    def search(self, path: Path, decoding: Decoding, longest: int) -> Searcher: ...

    def deliver(self, weights: Mapping[str, Tensor], path: Path) -> dict[str, str]:
        """Put the weights, and their export in `path`, into the model folder; return the libraries' versions."""


def train(job: Job, family: Family, report: Callable[[Progress], None]) -> None:
    checkpoints = run.Checkpoints(job, ".safetensors")
    with team.learner(job, family) as learner:
        run.Run(job, _Engine(job, family, learner, checkpoints), checkpoints, report).complete()


class _Engine:
    def __init__(self, job: Job, family: Family, learner: Learner, checkpoints: run.Checkpoints) -> None:
        self.job, self.family, self.learner, self.checkpoints = job, family, learner, checkpoints
        self.tensors = {name: getattr(learner.optimizer, name) for name in ("weights", "momentum", "variance")}
        self._first = self.tensors["weights"].clone() if job.parent else None
        self._judged = "average" if job.settings.moving_average else "weights"  # what is validated and exported
        if job.settings.moving_average:
            self.tensors["average"] = self.tensors["weights"].clone()
        self._directed = cache(partial(Preprocessor.load, job.folder.preprocessing))
        self._remaker = None
        if job.settings.online_backtranslation or job.settings.denoising:
            self.tensors["teacher"] = self.tensors["weights"].clone()  # saved too, so that resuming is exact
            self._remaker = Remaker(job, self._open_teacher, checkpoints.place / "teacher")
        self.state = checkpoint.load(checkpoints.resumed, self.tensors) if checkpoints.resumed else checkpoint.State()
        self.state.loss_scale = max(self.state.loss_scale, 1024.0) if learner.dtype == torch.float16 else 1.0
        self._batches = batches(job.corpus, job.settings.batch_tokens, job.seed, self.state.position)
        self._ready: tuple[float, int, Position] | None = None  # of the gradient that the learner holds
        self._export = checkpoints.place / "export"

    def step(self, number: int, rate: float) -> tuple[float, int, float]:
        """The next gradient is formed at once, so weights are saved only after a batch has shown them sound."""
        state = self.state
        loss, tokens, state.position = self._ready or self._learn(number)
        if not self.learner.update(number, rate, state.loss_scale):
            state.loss_scale /= 2
        elif self.learner.dtype == torch.float16 and number % 2000 == 0:
            state.loss_scale *= 2
        if share := self.job.settings.moving_average:
            self.tensors["average"].lerp_(self.tensors["weights"], max(share, 9 / (number + 10)))
        self._ready = self._learn(number + 1)
        return loss if self._ready[0] < run.DIVERGED else self._ready[0], tokens, rate

    def save(self, path: Path) -> bool:
        checkpoint.save(path, self.tensors, self.state)
        return True

    def export(self, mix: run.Mix) -> None:
        mean, total = dict[str, Tensor](), 0.0
        for step, share in mix.items():  # merged first, since a mean of factors is not the mean of their products
            total += share
            for name, weight in self._named(self._weights_at(step)).items():  # lerp keeps frozen weights exact
                mean[name] = mean[name].lerp(weight, share / total) if name in mean else weight
        self._weights = mean
        tidy(self._export)
        self.family.export(self._weights, self._export)

    def search(self, decoding: Decoding, longest: int) -> Searcher:
        return self.family.search(self._export, decoding, longest)

    def deliver(self) -> dict[str, str]:
        versions = self.family.deliver(self._weights, self._export)
        tidy(self._export)
        if self._remaker:
            self._remaker.forget()
        return versions | {"torch": str(torch.__version__)}

    def _weights_at(self, step: int) -> Tensor:
        if step == run.PARENT and self._first is not None:
            return self._first
        weights = torch.empty_like(self.tensors["weights"])
        checkpoint.load(self.checkpoints.path(step), {self._judged: weights})
        return weights

    def _named(self, flat: Tensor) -> dict[str, Tensor]:
        return lora.merged(self.learner.frozen() | self.learner.optimizer.named(flat))

    def _open_teacher(self, path: Path, decoding: Decoding) -> Searcher:
        self.family.export(self._named(self.tensors["teacher"]), path)
        return self.family.search(path, decoding, self.job.settings.max_length)

    def _learn(self, number: int) -> tuple[float, int, Position]:
        if self._remaker and number % REFRESH == 0:
            self.tensors["teacher"].copy_(self.tensors["weights"])
            self._remaker.forget()
        taken = list(islice(self._batches, self.job.settings.accumulate))
        read = [self._read(pairs, number, position) for pairs, position in taken]
        return *self.learner.learn(read, number, self.state.loss_scale), taken[-1][1]

    def _read(self, pairs: np.ndarray, step: int, place: Position) -> Pairs:
        job, corpus = self.job, self.job.corpus
        if job.settings.subword_dropout:
            pairs = pairs[np.argsort(corpus.part_of(pairs), kind="stable")]
            read = self._split_anew(pairs, int(np.random.default_rng([job.seed, 4, *place]).integers(2**30)))
        else:
            read = corpus.take(pairs), corpus.lengths(pairs)
        return self._remaker.remake(read, corpus.part_of(pairs), step, [job.seed, 6, *place]) if self._remaker else read

    def _split_anew(self, pairs: np.ndarray, seed: int) -> Pairs:
        """With subword dropout. The pairs come in the order of their parts."""
        corpus, dropout, split = self.job.corpus, self.job.settings.subword_dropout, []
        parts = corpus.part_of(pairs)
        for part in np.unique(parts).tolist():
            steps = self._directed(self.job.directions[part]) if self.job.directions else self.job.preprocessing
            sides = (steps.ids(corpus.texts(pairs[parts == part], side), side, dropout, seed + part) for side in (0, 1))
            split += list(zip(*sides, strict=True))
        return flatten(split)
