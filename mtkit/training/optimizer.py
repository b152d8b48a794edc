"""Muon, AdamW and RMSprop over one flat buffer of weights."""

from collections.abc import Sequence
from functools import reduce
from itertools import groupby

import torch
from torch import Tensor, nn

from mtkit.models.config import Settings

BETA1 = 0.9
RMS_DECAY = 0.9  # the default of Keras
MOMENTUM = 0.95
ADAM_LR_FACTOR = 0.6  # with Muon, Adam trains the embeddings and norms at this fraction of the learning rate
# Minimax quintic coefficients that map singular values from 0.02..1 to 0.89..1.11; more iterations do not help.
NEWTON_SCHULZ = (7.507, -20.3126, 14.0721), (3.1689, -2.2497, 0.4402), (2.2174, -1.5317, 0.371)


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

    def clip(self, gradients: Sequence[Tensor]) -> None:
        """Gradient clipping: scale the gradients so that the norm of their sum is at most `clip_norm`."""
        if max_norm := self.settings.clip_norm:
            total = reduce(Tensor.add, gradients)
            norm = float((total if self._frozen is None else total.masked_fill(self._frozen, 0)).norm())
            if norm > max_norm:
                for gradient in gradients:
                    gradient.mul_(max_norm / norm)

    def update(self, gradients: Sequence[Tensor], step: int, learning_rate: float, shard: int) -> None:
        """Update one of `len(gradients)` shards of the weights with the summed gradients, which are overwritten."""

        def summed(start: int, count: int, size: int) -> tuple[slice, Tensor]:
            first, last = (start + count * part // len(gradients) * size for part in (shard, shard + 1))
            return slice(first, last), reduce(Tensor.add_, (gradient[first:last] for gradient in gradients))

        start = 0
        for count, shape in self._groups:
            self._muon(*summed(start, count, shape.numel()), shape, learning_rate)
            start += count * shape.numel()
        span, gradient = summed(start, len(self.variance), 1)
        before = None if self._frozen is None else self.weights[span].clone()
        if self.settings.optimizer == "rmsprop":
            self._rmsprop(span, gradient, learning_rate)
        else:
            self._adam(span, gradient, step, learning_rate * ADAM_LR_FACTOR if self._groups else learning_rate)
        if self._frozen is not None and before is not None:
            self.weights[span] = torch.where(self._frozen[span], before, self.weights[span])

    def _muon(self, span: slice, gradient: Tensor, shape: torch.Size, learning_rate: float) -> None:
        momentum = self.momentum[span].lerp_(gradient, 1 - MOMENTUM)
        direction = _orthogonalize(gradient.lerp_(momentum, MOMENTUM).view(-1, *shape), self.dtype)
        self._decay(span, learning_rate)
        self.weights[span].sub_(direction.flatten(), alpha=learning_rate * max(1, shape[0] / shape[1]) ** 0.5)

    def _adam(self, span: slice, gradient: Tensor, step: int, learning_rate: float) -> None:
        momentum = self.momentum[span].lerp_(gradient, 1 - BETA1)
        variance = self.variance[span.start - self._muon_size : span.stop - self._muon_size]
        variance.lerp_(gradient.square_(), 1 - self.settings.adam_beta2)
        correction = (1 - self.settings.adam_beta2**step) ** 0.5
        deviation = torch.sqrt(variance, out=gradient).add_(1e-8 * correction)
        self._decay(span, learning_rate)
        self.weights[span].addcdiv_(momentum, deviation, value=-learning_rate * correction / (1 - BETA1**step))

    def _rmsprop(self, span: slice, gradient: Tensor, learning_rate: float) -> None:
        variance = self.variance[span].lerp_(gradient.square(), 1 - RMS_DECAY)
        self._decay(span, learning_rate)
        self.weights[span].addcdiv_(gradient, variance.sqrt().add_(1e-8), value=-learning_rate)

    def _decay(self, span: slice, learning_rate: float) -> None:
        if self.settings.weight_decay:
            self.weights[span.start : min(span.stop, self._decayed_size)].mul_(
                1 - learning_rate * self.settings.weight_decay
            )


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
