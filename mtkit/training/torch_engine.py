"""A torch model as an engine for the training loop, whether it is mtkit's own or a pretrained one."""

from contextlib import closing
from functools import cache, partial
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from mtkit.inference.runtimes.interface import Runtime
from mtkit.models.manifest import TrainResult
from mtkit.models.networks import lora
from mtkit.models.networks.base import PairIds
from mtkit.models.tokenizer import SOURCE, TARGET, Tokenizer
from mtkit.streams.files import try_remove
from mtkit.streams.parallel import cores
from mtkit.text.preprocessor import Preprocessor
from mtkit.training import checkpoint, trainer
from mtkit.training.adapters.interface import ModelAdapter
from mtkit.training.augmentation.augmenter import Augmenter
from mtkit.training.batches import Batch, Position, batches
from mtkit.training.dataset import EncodedCorpus, flatten
from mtkit.training.distributed import ddp
from mtkit.training.exports import open_export
from mtkit.training.job import Job, OnEvent
from mtkit.training.learner import Learner
from mtkit.training.online_backtranslation import REFRESH_STEPS, OnlineBackTranslator

AUGMENTATION_WORKERS = 2


def train(job: Job, adapter: ModelAdapter, on_event: OnEvent) -> TrainResult:
    checkpoints = trainer.Checkpoints(job, ".safetensors")
    with ddp.learner(job, adapter) as learner, closing(TorchEngine(job, adapter, learner, checkpoints)) as engine:
        return trainer.Trainer(job, engine, checkpoints, on_event).train()


class TorchEngine:
    def __init__(self, job: Job, adapter: ModelAdapter, learner: Learner, checkpoints: trainer.Checkpoints) -> None:
        self.job, self.adapter, self.learner, self.checkpoints = job, adapter, learner, checkpoints
        self.tensors = {name: getattr(learner.optimizer, name) for name in ("weights", "momentum", "variance")}
        self._parent_weights = self.tensors["weights"].clone() if job.parent else None
        self._exported_tensor = "average" if job.settings.moving_average else "weights"
        if job.settings.moving_average:
            self.tensors["average"] = self.tensors["weights"].clone()
        self._directed = cache(partial(Preprocessor.load, job.folder.preprocessing))
        self._back_translator = None
        if job.settings.online_backtranslation or job.settings.denoising:
            self.tensors["teacher"] = self.tensors["weights"].clone()  # saved too, so that resuming is exact
            self._back_translator = OnlineBackTranslator(job, self._open_teacher, checkpoints.dir / "teacher")
        self.state = (
            checkpoint.load(checkpoints.resumed, self.tensors) if checkpoints.resumed else checkpoint.EngineState()
        )
        self.state.loss_scale = max(self.state.loss_scale, 1024.0) if learner.dtype == torch.float16 else 1.0
        # A fast machine would otherwise wait for each window to be augmented.
        is_fast = learner.device.type == "cuda" or (job.settings.threads or cores()) >= 4
        self._augmenter = Augmenter(job, self._tokenizer_of) if job.settings.augmentation else None
        self._batches = batches(
            job.corpus,
            tokens=job.settings.batch_tokens,
            seed=job.seed,
            start=self.state.position,
            augment=self._augmenter,
            workers=AUGMENTATION_WORKERS if is_fast else 1,
        )
        self._pending: tuple[float, int, Position] | None = None  # loss, tokens and position of the next gradient
        self._export = checkpoints.export

    def close(self) -> None:
        self._batches.close()

    def step(self, number: int, rate: float) -> tuple[float, int, float]:
        """The next gradient is computed at once, so weights that have diverged are noticed before they are saved."""
        state = self.state
        loss, tokens, state.position = self._pending or self._forward_backward(number)
        if not self.learner.update(number, rate, state.loss_scale):
            state.loss_scale /= 2
        elif self.learner.dtype == torch.float16 and number % 2000 == 0:
            state.loss_scale *= 2
        if ema_rate := self.job.settings.moving_average:
            self.tensors["average"].lerp_(self.tensors["weights"], max(ema_rate, 9 / (number + 10)))
        self._pending = self._forward_backward(number + 1)
        return loss if self._pending[0] < trainer.DIVERGED else self._pending[0], tokens, rate

    def save(self, path: Path) -> bool:
        checkpoint.save(path, self.tensors, self.state)
        return True

    def export(self, mix: trainer.Mix) -> None:
        mean, total = dict[str, Tensor](), 0.0
        for step, share in mix.items():  # merged first, since LoRA factors cannot be averaged
            total += share
            for name, weight in self._named(self._weights_at(step)).items():  # lerp keeps frozen weights exact
                mean[name] = mean[name].lerp(weight, share / total) if name in mean else weight
        self._weights, self._last_step = mean, max(mix)
        try_remove(self._export)
        self.adapter.export(self._weights, self._export)

    def save_final(self) -> TrainResult:
        self.adapter.save_final(self._weights, self._export)
        try_remove(self._export)
        if self._back_translator:
            self._back_translator.invalidate()
        result = self.adapter.result()
        result.hints = self._augmenter.learnt_hints(self._last_step) if self._augmenter else []
        result.device = self.learner.device.type
        result.versions["torch"] = str(torch.__version__)
        return result

    def _weights_at(self, step: int) -> Tensor:
        if step == trainer.PARENT and self._parent_weights is not None:
            return self._parent_weights
        weights = torch.empty_like(self.tensors["weights"])
        checkpoint.load(self.checkpoints.path(step), {self._exported_tensor: weights})
        return weights

    def _named(self, flat: Tensor) -> dict[str, Tensor]:
        return lora.merged(self.learner.frozen() | self.learner.optimizer.named(flat))

    def _open_teacher(self, path: Path) -> Runtime:
        self.adapter.export(self._named(self.tensors["teacher"]), path)
        return open_export(self.job, path)

    def _forward_backward(self, number: int) -> tuple[float, int, Position]:
        if self._back_translator and number % REFRESH_STEPS == 0:
            self.tensors["teacher"].copy_(self.tensors["weights"])
            self._back_translator.invalidate()
        taken = list(islice(self._batches, self.job.settings.accumulate))
        read = [self._read(batch, number) for batch in taken]
        return *self.learner.forward_backward(read, number, self.state.loss_scale), taken[-1].position

    def _read(self, batch: Batch, step: int) -> PairIds:
        job, (corpus, pairs, position) = self.job, batch
        if job.settings.subword_dropout:
            pairs = pairs[np.argsort(corpus.part_of(pairs), kind="stable")]
            seed = int(np.random.default_rng([job.seed, 4, *position]).integers(2**30))
            ids = self._encode_with_dropout(corpus, pairs, seed)
        else:
            ids = corpus.take(pairs), corpus.lengths(pairs)
        if self._back_translator:
            return self._back_translator.replace_sources(ids, corpus.part_of(pairs), step, [job.seed, 6, *position])
        return ids

    def _encode_with_dropout(self, corpus: EncodedCorpus, pairs: np.ndarray, seed: int) -> PairIds:
        """`pairs` must be sorted by their parts."""
        dropout, parts, encoded = self.job.settings.subword_dropout, corpus.part_of(pairs), []
        for part in np.unique(parts).tolist():
            tokenizer, own = self._tokenizer_of(part), pairs[parts == part]
            sides = (tokenizer.ids(corpus.texts(own, side), side, dropout, seed + part) for side in (SOURCE, TARGET))
            encoded += list(zip(*sides, strict=True))
        return flatten(encoded)

    def _tokenizer_of(self, part: int) -> Tokenizer:
        return self._directed(self.job.directions[part]) if self.job.directions else self.job.tokenizer
