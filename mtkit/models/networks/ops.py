"""The operations whose stock forms waste most of a training step on a CPU.

B sentences, L length, N packed tokens, H heads, D width, E = D / H, V vocabulary.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mtkit.models.networks.packing import Layout


class Dropout:
    """Masks cut from one random table, since drawing fresh ones costs more than the layers they follow."""

    PERIOD = 1_000_003  # a prime, so that rows of a long mask do not repeat

    def __init__(self, rate: float, seed: int) -> None:
        self.rate, self.seed = rate, seed
        self._table = torch.empty(0)
        self.start(0)

    def start(self, step: int) -> None:
        self._random = np.random.default_rng([self.seed, 2, step])

    def mask(self, like: Tensor) -> Tensor:
        if len(self._table) < like.numel() + self.PERIOD:
            kept = np.random.default_rng([self.seed, 3]).random(self.PERIOD) >= self.rate
            period = (torch.from_numpy(kept) / (1 - self.rate)).to(like)
            self._table = period.repeat(like.numel() // self.PERIOD + 2)
        offset = int(self._random.integers(self.PERIOD))
        return self._table[offset : offset + like.numel()].view(like.shape)

    def __call__(self, x: Tensor) -> Tensor:
        return x * self.mask(x) if self.rate else x

    def add(self, x: Tensor, branch: Tensor) -> Tensor:
        return torch.addcmul(x, branch, self.mask(branch)) if self.rate else x + branch


class _Gather(torch.autograd.Function):
    """Move rows; the gradient goes back by another gather instead of a slow scatter."""

    @staticmethod
    def forward(context: Any, rows: Tensor, there: Tensor, back: Tensor, turns: Tensor | None) -> Tensor:
        context.back, context.turns = back, turns
        moved = rows.index_select(0, there)
        if turns is not None:
            _rotate(moved, turns)
        return moved

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        if context.turns is not None:
            gradient = gradient.contiguous()  # made for us alone by `unbind`, so ours to change
            _rotate(gradient, context.turns.conj().resolve_conj())
        return gradient.index_select(0, context.back), None, None, None


def _rotate(rows: Tensor, turns: Tensor) -> None:
    """Turn the queries and keys among (3*B*H*L, E) rows in place, by (L, E/2) unit complex numbers."""
    queries_and_keys = rows[: len(rows) // 3 * 2]
    wide = queries_and_keys.float()
    torch.view_as_complex(wide.view(-1, turns.numel(), 2)).mul_(turns.flatten())
    queries_and_keys.copy_(wide)


def spread(x: Tensor, layout: Layout, parts: int, heads: int, turns: Tensor | None = None) -> tuple[Tensor, ...]:
    """(N, parts*D) to `parts` tensors of (B, H, L, E), with rotary positions if `turns` is given."""
    rows = x.view(len(x) * parts * heads, -1)
    grid = _Gather.apply(rows, *layout.routes(parts, heads), turns)
    shape = layout.sentences, heads, layout.length, -1
    return (grid.view(shape),) if parts == 1 else grid.view(parts, *shape).unbind()


def collect(x: Tensor, layout: Layout) -> Tensor:
    """(B, H, L, E) to (N, D)."""
    heads, size = x.shape[1], x.shape[3]
    there, back = layout.routes(1, heads)
    return _Gather.apply(x.reshape(-1, size), back, there, None).view(-1, heads * size)


def attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, dropout: Dropout) -> Tensor:
    """Attention over (B, H, L, E) tensors; `mask` is added to the scores."""
    if query.is_cuda:
        return functional.scaled_dot_product_attention(query, key, value, mask, dropout.rate)
    # On sentence lengths, torch's fused CPU kernel is ten times slower than this in bf16.
    scores = torch.add(mask, query @ key.mT, alpha=query.shape[-1] ** -0.5)
    weights = scores.softmax(-1, dtype=torch.float32).to(value.dtype)
    return dropout(weights) @ value


@torch.no_grad()
def output_loss(
    states: Tensor, embeddings: Tensor, labels: Tensor, smoothing: float, scale: float
) -> tuple[Tensor, Tensor]:
    """The summed negative log-likelihood, and `scale` times the smoothed loss's gradient for `states`.

    The embeddings' gradient is added to their `grad`, if they have one. The (N, V) logits exist a chunk at a time.
    """
    table = embeddings.to(states.dtype)
    rows = max(256, (1 << (27 if states.is_cuda else 21)) // len(table) // 256 * 256)
    # fp16 cannot hold small probabilities, and needs its loss scale before they are rounded.
    exact = torch.float32 if states.dtype == torch.float16 else states.dtype
    gradient = torch.empty_like(states)
    loss = states.new_zeros((), dtype=torch.float32)
    for start in range(0, len(states), rows):
        chunk, wanted = states[start : start + rows], labels[start : start + rows, None]
        error = (chunk @ table.T).softmax(-1, dtype=exact)  # (rows, V)
        right = error.gather(1, wanted).float()
        loss -= right.clamp_min(1e-37).log().sum()
        error.scatter_(1, wanted, (right - (1 - smoothing)).to(exact)).sub_(smoothing / len(table))
        error[len(wanted) :] = 0
        left = scale
        if exact != states.dtype:
            error, left = error.mul_(scale).to(states.dtype), 1.0
        torch.mul(error @ table, left, out=gradient[start : start + rows])
        if embeddings.grad is not None:
            embeddings.grad.add_(error.T @ chunk, alpha=left)
    return loss, gradient
