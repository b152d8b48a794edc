"""A torch model as an engine for the training loop, whether it is mtkit's own or a pretrained one."""

import math
from collections.abc import Mapping
from contextlib import closing
from functools import cache, partial
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from mtkit.inference.options import RuntimeOptions
from mtkit.inference.runtimes.interface import Runtime
from mtkit.models.manifest import TrainResult
from mtkit.models.networks import lora
from mtkit.models.networks.base import PairIds
from mtkit.models.networks.shapes import RowShape
from mtkit.models.networks.wait_k import MultiPathWaitK
from mtkit.models.tokenizer import SOURCE, TARGET, Tokenizer
from mtkit.streams.files import try_remove
from mtkit.streams.parallel import cores
from mtkit.text.preprocessor import Preprocessor
from mtkit.training import checkpoint, speed, trainer
from mtkit.training.adapters.interface import ModelAdapter
from mtkit.training.augmentation.augmenter import Augmenter
from mtkit.training.batches import Batch, Position, batches
from mtkit.training.dataset import EncodedCorpus, flatten
from mtkit.training.devices import resolve_device, uses_rows
from mtkit.training.distributed import ddp
from mtkit.training.exports import open_export
from mtkit.training.job import Job, OnEvent
from mtkit.training.learner import Learner
from mtkit.training.online_backtranslation import REFRESH_STEPS, OnlineBackTranslator
from mtkit.training.presets import MIN_COMPILED_SECONDS, step_tokens
from mtkit.training.wrong_guesses import add_wrong_guesses

GPU_BATCH_WORKERS = 8
GPU_LOG_EVERY = 50  # steps; the host waits for the GPU only at a log line
SHAPE_SAMPLE = 100_000  # pairs
# BPE-dropout, online back-translation and wrong guesses change the pairs after their rows are planned,
# so some rows are kept spare.
PLANNED_ROW_SHARE = 0.75


def train(job: Job, adapter: ModelAdapter, on_event: OnEvent) -> TrainResult:
    checkpoints = trainer.Checkpoints(job, ".safetensors")
    shape = _row_shape(job) if adapter.packs_rows and uses_rows(job.settings) else None
    compile_rows = shape is not None and _should_compile(job, checkpoints.state.step if checkpoints.state else 0)
    with (
        ddp.learner(job, adapter, shape, compile_rows) as learner,
        closing(TorchEngine(job, adapter, learner, checkpoints, shape)) as engine,
    ):
        log_every = GPU_LOG_EVERY if learner.device.type == "cuda" else trainer.LOG_EVERY
        return trainer.Trainer(job, engine, checkpoints, on_event, log_every).train()


def _row_shape(job: Job) -> RowShape:
    """A whole update is one batch. The learner splits it if the memory is too small."""
    sample = np.linspace(0, len(job.corpus) - 1, min(len(job.corpus), SHAPE_SAMPLE), dtype=np.int64)
    return RowShape.fitted(job.corpus.lengths(sample), step_tokens(job.settings))


def _should_compile(job: Job, steps_done: int) -> bool:
    """Only if the rest of the job is long enough to repay it."""
    settings, budget = job.settings, job.budget
    if settings.compile != "auto":
        return settings.compile == "always"
    # Each layer with LoRA has a class of its own, and so would be compiled separately.
    if resolve_device(settings)[0].type != "cuda" or settings.trains == "lora":
        return False
    limits = [budget.seconds - budget.spent()] if budget.seconds else []
    if budget.steps:
        limits.append((budget.steps - steps_done) * speed.measure(settings).seconds(step_tokens(settings)))
    return min(limits, default=math.inf) >= MIN_COMPILED_SECONDS


class TorchEngine:
    def __init__(
        self,
        job: Job,
        adapter: ModelAdapter,
        learner: Learner,
        checkpoints: trainer.Checkpoints,
        row_shape: RowShape | None,
    ) -> None:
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
        self._wait_k = None
        if job.settings.simultaneous:
            self._wait_k = MultiPathWaitK(job.tokenizer.vocabulary, job.settings.subwords, 1, job.seed)
        self.state = (
            checkpoint.load(checkpoints.resumed, self.tensors) if checkpoints.resumed else checkpoint.EngineState()
        )
        if learner.optimizer.loss_scale is not None and self.state.loss_scale != 1:
            learner.optimizer.loss_scale.fill_(self.state.loss_scale)
        self._batches_per_step = 1 if row_shape else job.settings.accumulate
        if row_shape and (job.settings.subword_dropout or self._back_translator or self._wait_k):
            row_shape = row_shape._replace(rows=math.ceil(PLANNED_ROW_SHARE * row_shape.rows))
        # A fast machine would otherwise wait for each window to be augmented.
        threads = job.settings.threads or cores()
        if learner.device.type == "cuda":
            workers = min(GPU_BATCH_WORKERS, max(2, threads - 2))
        else:
            workers = 2 if threads >= 4 else 1
        self._augmenter = Augmenter(job, self._tokenizer_of) if job.settings.augmentation else None
        self._batches = batches(
            job.corpus,
            tokens=job.settings.batch_tokens,
            seed=job.seed,
            start=self.state.position,
            augment=self._augmenter,
            workers=workers,
            row_shape=row_shape,
        )
        self._pending: tuple[Tensor, int, Position] | None = None  # loss, tokens and position of the next gradient
        self._export = checkpoints.export
        # On a CPU, CTranslate2 decodes fast enough to repay an export. Only it runs pretrained models.
        self._decodes_in_memory = not job.folder.manifest.pretrained and (
            learner.device.type == "cuda" or row_shape is not None
        )

    def close(self) -> None:
        self._batches.close()

    def step(self, number: int, learning_rate: float) -> tuple[Tensor, int, float]:
        """The next gradient is computed at once, so weights that have diverged are noticed before they are saved."""
        loss, tokens, self.state.position = self._pending or self._forward_backward(number)
        self.learner.update(number, learning_rate)
        if ema_rate := self.job.settings.moving_average:
            self.tensors["average"].lerp_(self.tensors["weights"], max(ema_rate, 9 / (number + 10)))
        self._pending = self._forward_backward(number + 1)
        next_loss = self._pending[0]
        return torch.where(next_loss < trainer.DIVERGED, loss, next_loss), tokens, learning_rate

    def save(self, path: Path) -> bool:
        loss_scale = self.learner.optimizer.loss_scale
        self.state.loss_scale = 1.0 if loss_scale is None else float(loss_scale)
        checkpoint.save(path, self.tensors, self.state)
        return True

    def export(self, mix: trainer.Mix) -> None:
        mean, total = dict[str, Tensor](), 0.0
        for step, share in mix.items():  # merged first, since LoRA factors cannot be averaged
            total += share
            for name, weight in self._named(self._weights_at(step)).items():  # lerp keeps frozen weights exact
                mean[name] = mean[name].lerp(weight, share / total) if name in mean else weight
        self._weights, self._last_step = mean, max(mix)
        if not self._decodes_in_memory:
            self._write_export(self._weights, self._export)

    def open_runtime(self) -> Runtime:
        return (
            self._runtime_in_memory(self._weights) if self._decodes_in_memory else open_export(self.job, self._export)
        )

    def save_final(self) -> TrainResult:
        if self._decodes_in_memory:
            self._write_export(self._weights, self._export)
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
        weights = self._named(self.tensors["teacher"])
        if self._decodes_in_memory:
            return self._runtime_in_memory(weights)
        self._write_export(weights, path)
        return open_export(self.job, path)

    def _write_export(self, weights: Mapping[str, Tensor], path: Path) -> None:
        try_remove(path)
        self.adapter.export(weights, path)

    def _runtime_in_memory(self, weights: Mapping[str, Tensor]) -> Runtime:
        from mtkit.inference.runtimes.torch.runtime import TorchRuntime

        precision = "bfloat16" if self.learner.dtype == torch.bfloat16 else "auto"  # such weights may overflow fp16
        options = RuntimeOptions(device=str(self.learner.device), precision=precision)
        return TorchRuntime(weights, self.job.settings, self.job.tokenizer, options)

    def _forward_backward(self, number: int) -> tuple[Tensor, int, Position]:
        if self._back_translator and number % REFRESH_STEPS == 0:
            self.tensors["teacher"].copy_(self.tensors["weights"])
            self._back_translator.invalidate()
        taken = list(islice(self._batches, self._batches_per_step))
        read = [self._read(batch, number) for batch in taken]
        return *self.learner.forward_backward(read, number), taken[-1].position

    def _read(self, batch: Batch, step: int) -> PairIds:
        job, (corpus, pairs, position) = self.job, batch
        if job.settings.subword_dropout:
            pairs = pairs[np.argsort(corpus.part_of(pairs), kind="stable")]
            seed = int(np.random.default_rng([job.seed, 4, *position]).integers(2**30))
            ids = self._encode_with_dropout(corpus, pairs, seed)
        else:
            ids = corpus.take(pairs), corpus.lengths(pairs)
        if self._back_translator:
            ids = self._back_translator.replace_sources(ids, corpus.part_of(pairs), step, [job.seed, 6, *position])
        if self._wait_k:
            ids = add_wrong_guesses(ids, self._wait_k, step, [job.seed, 8, *position])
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
