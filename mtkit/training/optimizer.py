"""Muon, AdamW and RMSprop over one flat buffer of weights.

The step number, the learning rate and the loss scale are tensors, and no value is read on the host. So an update does
not wait for the device, and a CUDA graph can record it.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import groupby

import torch
from torch import Tensor, nn

from mtkit.models.config import Settings
from mtkit.training import graphs

BETA1 = 0.9
RMS_DECAY = 0.9  # the default of Keras
MOMENTUM = 0.95
ADAM_LR_FACTOR = 0.6  # with Muon, Adam trains the embeddings and norms at this fraction of the learning rate
# Minimax quintic coefficients that map singular values from 0.02..1 to 0.89..1.11; more iterations do not help.
NEWTON_SCHULZ = (7.507, -20.3126, 14.0721), (3.1689, -2.2497, 0.4402), (2.2174, -1.5317, 0.371)
INITIAL_LOSS_SCALE = 1024.0  # in fp16; it halves at each overflow
LOSS_SCALE_INTERVAL = 2000  # steps after which it doubles


class Optimizer:
    """Holds the trainable weights in one flat tensor. Matrices of one shape are adjacent, so Muon can batch them."""

    def __init__(self, model: nn.Module, settings: Settings, dtype: torch.dtype) -> None:
        self.settings = settings
        self.dtype = torch.float32 if dtype == torch.float16 else dtype
        named = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
        matrices = [name for name in named if named[name].dim() == 2 and name != "embeddings"]
        matrices.sort(key=lambda name: named[name].shape)
        vectors = [name for name in named if named[name].dim() == 1]
        embeddings = named.keys() & {"embeddings"}
        self.shapes = {name: named[name].shape for name in [*matrices, *embeddings, *vectors]}
        self.weights = torch.cat([named[name].detach().flatten() for name in self.shapes])
        self._decayed_size = len(self.weights) - sum(named[name].numel() for name in vectors)
        muon = [self.shapes[name] for name in matrices] if settings.optimizer == "muon" else []
        self._groups = [(len(list(same)), shape) for shape, same in groupby(muon)]
        self._muon_size = sum(shape.numel() for shape in muon)  # Muon before it, Adam after
        self.momentum = torch.zeros_like(self.weights)
        self.variance = torch.zeros_like(self.weights[self._muon_size :])
        self.step, self.learning_rate = self.weights.new_ones(()), self.weights.new_zeros(())
        self.loss_scale = self.weights.new_full((), INITIAL_LOSS_SCALE) if dtype == torch.float16 else None
        self._applied: Tensor | float = 1.0  # 0 skips the update
        self.use_compiler(False)
        self._frozen = torch.zeros_like(self.weights, dtype=torch.bool) if settings.freeze_embeddings else None
        if self._frozen is not None and embeddings:
            self.named(self._frozen)["embeddings"][model.get_buffer("frozen_rows")] = True

    def named(self, flat: Tensor) -> dict[str, Tensor]:
        """Views of a tensor laid out like the weights, by parameter name."""
        parts = flat.split([shape.numel() for shape in self.shapes.values()])
        return {name: part.view(shape) for (name, shape), part in zip(self.shapes.items(), parts, strict=True)}

    def adopt(self, model: nn.Module) -> Tensor:
        """Make a model use these weights, and return the flat tensor that receives its gradient."""
        gradient = torch.zeros_like(self.weights)
        weights, gradients = self.named(self.weights), self.named(gradient)
        for name, parameter in model.named_parameters():
            if parameter.requires_grad:
                parameter.data, parameter.grad = weights[name], gradients[name]
        return gradient

    def use_compiler(self, enabled: bool) -> None:
        """Compiling fuses the element-wise operations of each update rule."""
        self._muon = graphs.compiled(_muon) if enabled else _muon
        self._adam = graphs.compiled(_adam) if enabled else _adam

    def prepare(self, gradients: Sequence[Tensor]) -> None:
        """Before `update`: undo the loss scale, and clip the gradients by the norm of their sum."""
        if self.loss_scale is not None:
            is_finite = torch.stack([gradient.div_(self.loss_scale).sum() for gradient in gradients]).sum().isfinite()
            self._applied = is_finite.float()
            for gradient in gradients:
                gradient.masked_fill_(~is_finite, 0)
            growth = 1 + (self.step % LOSS_SCALE_INTERVAL == 0).float()
            self.loss_scale.mul_(torch.where(is_finite, growth, 0.5))
        if max_norm := self.settings.clip_norm:
            total = reduce(Tensor.add, gradients)
            norm = (total if self._frozen is None else total.masked_fill(self._frozen, 0)).norm()
            factor = (max_norm / norm).clamp(max=1)
            for gradient in gradients:
                gradient.mul_(factor)

    def update(self, gradients: Sequence[Tensor], shard: int = 0) -> None:
        """Update one of `len(gradients)` shards of the weights with the summed gradients, which are overwritten."""

        def summed(start: int, count: int, size: int) -> tuple[slice, Tensor]:
            first, last = (start + count * part // len(gradients) * size for part in (shard, shard + 1))
            return slice(first, last), reduce(Tensor.add_, (gradient[first:last] for gradient in gradients))

        settings, applied, start = self.settings, self._applied, 0
        learning_rate = self.learning_rate * applied
        for count, shape in self._groups:
            span, gradient = summed(start, count, shape.numel())
            weights, momentum = self.weights[span].view(-1, *shape), self.momentum[span].view(-1, *shape)
            self._muon(
                weights, momentum, gradient.view_as(weights), learning_rate, settings.weight_decay, applied, self.dtype
            )
            start += count * shape.numel()
        span, gradient = summed(start, len(self.variance), 1)
        weights, variance = self.weights[span], self.variance[span.start - start : span.stop - start]
        before = None if self._frozen is None else weights.clone()
        if self._groups:
            learning_rate = learning_rate * ADAM_LR_FACTOR
        if settings.weight_decay:
            self.weights[span.start : min(span.stop, self._decayed_size)].mul_(
                1 - learning_rate * settings.weight_decay
            )
        if settings.optimizer == "rmsprop":
            variance.lerp_(gradient.square(), (1 - RMS_DECAY) * applied)
            weights.addcdiv_(gradient.mul_(learning_rate), variance.sqrt().add_(1e-8), value=-1)
        else:
            momentum = self.momentum[span]
            self._adam(weights, momentum, variance, gradient, learning_rate, self.step, settings.adam_beta2, applied)
        if self._frozen is not None and before is not None:
            weights.copy_(torch.where(self._frozen[span], before, weights))


def _muon(
    weights: Tensor,
    momentum: Tensor,
    gradient: Tensor,
    learning_rate: Tensor,
    weight_decay: float,
    applied: Tensor | float,
    dtype: torch.dtype,
) -> None:
    """For a stack of matrices of one shape."""
    momentum.lerp_(gradient, (1 - MOMENTUM) * applied)
    direction = _orthogonalize(gradient.lerp_(momentum, MOMENTUM), dtype)
    if weight_decay:
        weights.mul_(1 - learning_rate * weight_decay)
    weights.addcmul_(direction, learning_rate * -(max(1, weights.shape[1] / weights.shape[2]) ** 0.5))


def _adam(
    weights: Tensor,
    momentum: Tensor,
    variance: Tensor,
    gradient: Tensor,
    learning_rate: Tensor,
    step: Tensor,
    beta2: float,
    applied: Tensor | float,
) -> None:
    momentum.lerp_(gradient, (1 - BETA1) * applied)
    variance.lerp_(gradient.square_(), (1 - beta2) * applied)
    correction = (1 - torch.pow(beta2, step)).sqrt()
    deviation = gradient.copy_(variance).sqrt_().add_(1e-8 * correction)
    weights.addcmul_(deviation.reciprocal_().mul_(momentum), -learning_rate * correction / (1 - torch.pow(BETA1, step)))


def _orthogonalize(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """Newton-Schulz iteration: bring each matrix's singular values close to 1."""
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.div_(torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True) + 1e-12).to(dtype)
    for a, b, c in NEWTON_SCHULZ:
        gram = x.mT @ x if tall else x @ x.mT
        factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        factor.diagonal(dim1=1, dim2=2).add_(a)
        x = x @ factor if tall else factor @ x
    return x
