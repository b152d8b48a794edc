"""Muon, AdamW and RMSprop over one flat buffer of weights."""

from collections.abc import Sequence
from functools import reduce
from itertools import groupby

import torch
from torch import Tensor, nn

from mtkit.models.config import Settings

BETA1 = 0.9
RMS_DECAY = 0.9  # Keras's
MOMENTUM = 0.95
ADAM_SHARE = 0.6  # beside Muon, the embeddings and norms learn at this share of its rate
# Minimax quintics that take singular values from 0.02..1 to 0.89..1.11; more steps train no better.
NEWTON_SCHULZ = (7.507, -20.3126, 14.0721), (3.1689, -2.2497, 0.4402), (2.2174, -1.5317, 0.371)


class Optimizer:
    """Owns the trained weights as one flat tensor. Matrices of one shape lie together, for Muon to take at once."""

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
        self._decayed = len(self.weights) - sum(named[name].numel() for name in vectors)
        muon = [self.shapes[name] for name in matrices] if settings.optimizer == "muon" else []
        self._groups = [(len(list(same)), shape) for shape, same in groupby(muon)]
        self._split = sum(shape.numel() for shape in muon)  # Muon before it, Adam after
        self.momentum = torch.zeros_like(self.weights)
        self.variance = torch.zeros_like(self.weights[self._split :])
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
        """Scale the gradients so that the norm of their sum is at most `clip_norm`."""
        if most := self.settings.clip_norm:
            total = reduce(Tensor.add, gradients)
            norm = float((total if self._frozen is None else total.masked_fill(self._frozen, 0)).norm())
            for gradient in gradients if norm > most else ():
                gradient.mul_(most / norm)

    def update(self, gradients: Sequence[Tensor], step: int, rate: float, share: int) -> None:
        """Apply the sum of the gradients, which are spoilt, to share `share` of as many shares of the weights."""

        def summed(start: int, count: int, size: int) -> tuple[slice, Tensor]:
            first, last = (start + count * part // len(gradients) * size for part in (share, share + 1))
            return slice(first, last), reduce(Tensor.add_, (gradient[first:last] for gradient in gradients))

        start = 0
        for count, shape in self._groups:
            self._muon(*summed(start, count, shape.numel()), shape, rate)
            start += count * shape.numel()
        span, gradient = summed(start, len(self.variance), 1)
        before = None if self._frozen is None else self.weights[span].clone()
        if self.settings.optimizer == "rmsprop":
            self._rmsprop(span, gradient, rate)
        else:
            self._adam(span, gradient, step, rate * ADAM_SHARE if self._groups else rate)
        if self._frozen is not None and before is not None:
            self.weights[span] = torch.where(self._frozen[span], before, self.weights[span])

    def _muon(self, span: slice, gradient: Tensor, shape: torch.Size, rate: float) -> None:
        momentum = self.momentum[span].lerp_(gradient, 1 - MOMENTUM)
        direction = _orthogonalize(gradient.lerp_(momentum, MOMENTUM).view(-1, *shape), self.dtype)
        self._decay(span, rate)
        self.weights[span].sub_(direction.flatten(), alpha=rate * max(1, shape[0] / shape[1]) ** 0.5)

    def _adam(self, span: slice, gradient: Tensor, step: int, rate: float) -> None:
        momentum = self.momentum[span].lerp_(gradient, 1 - BETA1)
        variance = self.variance[span.start - self._split : span.stop - self._split]
        variance.lerp_(gradient.square_(), 1 - self.settings.adam_beta2)
        correction = (1 - self.settings.adam_beta2**step) ** 0.5
        deviation = torch.sqrt(variance, out=gradient).add_(1e-8 * correction)
        self._decay(span, rate)
        self.weights[span].addcdiv_(momentum, deviation, value=-rate * correction / (1 - BETA1**step))

    def _rmsprop(self, span: slice, gradient: Tensor, rate: float) -> None:
        variance = self.variance[span].lerp_(gradient.square(), 1 - RMS_DECAY)
        self._decay(span, rate)
        self.weights[span].addcdiv_(gradient, variance.sqrt().add_(1e-8), value=-rate)

    def _decay(self, span: slice, rate: float) -> None:
        if self.settings.weight_decay:
            self.weights[span.start : min(span.stop, self._decayed)].mul_(1 - rate * self.settings.weight_decay)


def _orthogonalize(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """Bring each matrix's singular values near 1."""
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.div_(torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True) + 1e-12).to(dtype)
    for a, b, c in NEWTON_SCHULZ:
        gram = x.mT @ x if tall else x @ x.mT
        factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        factor.diagonal(dim1=1, dim2=2).add_(a)
        x = x @ factor if tall else factor @ x
    return x
