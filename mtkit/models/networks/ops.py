"""Faster forms of the torch operations that take most of a training step on a CPU.

B sentences, L length, N packed tokens, H heads, D width, E = D / H, V vocabulary.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mtkit.models.networks.packing import Layout


class Dropout:
    """Masks are slices of one random table, because sampling new ones costs more than the layers before them."""

    PERIOD = 1_000_003  # a prime, so that rows of a long mask do not repeat

    def __init__(self, probability: float, seed: int) -> None:
        self.probability, self.seed = probability, seed
        self._table = torch.empty(0)
        self.reseed(0)

    def reseed(self, step: int) -> None:
        self._random = np.random.default_rng([self.seed, 2, step])

    def mask(self, like: Tensor) -> Tensor:
        if len(self._table) < like.numel() + self.PERIOD:
            kept = np.random.default_rng([self.seed, 3]).random(self.PERIOD) >= self.probability
            period = (torch.from_numpy(kept) / (1 - self.probability)).to(like)
            self._table = period.repeat(like.numel() // self.PERIOD + 2)
        offset = int(self._random.integers(self.PERIOD))
        return self._table[offset : offset + like.numel()].view(like.shape)

    def __call__(self, x: Tensor) -> Tensor:
        return x * self.mask(x) if self.probability else x

    def add(self, x: Tensor, branch: Tensor) -> Tensor:
        """A residual connection, with dropout on the branch."""
        return torch.addcmul(x, branch, self.mask(branch)) if self.probability else x + branch


class _Gather(torch.autograd.Function):
    """Gather rows. The backward pass is another gather instead of a slow scatter."""

    @staticmethod
    def forward(context: Any, rows: Tensor, index: Tensor, inverse_index: Tensor, rope_freqs: Tensor | None) -> Tensor:
        context.inverse_index, context.rope_freqs = inverse_index, rope_freqs
        moved = rows.index_select(0, index)
        if rope_freqs is not None:
            _rotate(moved, rope_freqs)
        return moved

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        if context.rope_freqs is not None:
            gradient = gradient.contiguous()  # `unbind` made this tensor only for us, so it can be changed in place
            _rotate(gradient, context.rope_freqs.conj().resolve_conj())
        return gradient.index_select(0, context.inverse_index), None, None, None


def _rotate(rows: Tensor, rope_freqs: Tensor) -> None:
    """RoPE: rotate the queries and keys among (3*B*H*L, E) rows in place, by (L, E/2) unit complex numbers."""
    queries_and_keys = rows[: len(rows) // 3 * 2]
    as_float32 = queries_and_keys.float()
    torch.view_as_complex(as_float32.view(-1, rope_freqs.numel(), 2)).mul_(rope_freqs.flatten())
    queries_and_keys.copy_(as_float32)


def split_heads(
    x: Tensor, layout: Layout, parts: int, heads: int, rope_freqs: Tensor | None = None
) -> tuple[Tensor, ...]:
    """(N, parts*D) to `parts` tensors of (B, H, L, E), with RoPE if `rope_freqs` is given."""
    rows = x.view(len(x) * parts * heads, -1)
    grid = _Gather.apply(rows, *layout.gather_indices(parts, heads), rope_freqs)
    shape = layout.sentences, heads, layout.length, -1
    return (grid.view(shape),) if parts == 1 else grid.view(parts, *shape).unbind()


def merge_heads(x: Tensor, layout: Layout) -> Tensor:
    """(B, H, L, E) to (N, D)."""
    heads, size = x.shape[1], x.shape[3]
    index, inverse_index = layout.gather_indices(1, heads)
    return _Gather.apply(x.reshape(-1, size), inverse_index, index, None).view(-1, heads * size)


def attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, dropout: Dropout) -> Tensor:
    """Attention over (B, H, L, E) tensors; `mask` is added to the scores."""
    if query.is_cuda:
        return functional.scaled_dot_product_attention(query, key, value, mask, dropout.probability)
    # On sentence lengths, torch's fused CPU kernel is ten times slower than this in bf16.
    scores = torch.add(mask, query @ key.mT, alpha=query.shape[-1] ** -0.5)
    weights = scores.softmax(-1, dtype=torch.float32).to(value.dtype)
    return dropout(weights) @ value


@torch.no_grad()
def output_loss(
    states: Tensor, embeddings: Tensor, labels: Tensor, smoothing: float, scale: float
) -> tuple[Tensor, Tensor]:
    """The summed negative log-likelihood, and `scale` times the smoothed loss's gradient for `states`.

    The embeddings' gradient is added to their `grad`, if they have one. The (N, V) logits are computed in chunks.
    """
    table = embeddings.to(states.dtype)
    rows = max(256, (1 << (27 if states.is_cuda else 21)) // len(table) // 256 * 256)
    # fp16 cannot hold small probabilities, and needs its loss scale before they are rounded.
    softmax_dtype = torch.float32 if states.dtype == torch.float16 else states.dtype
    gradient = torch.empty_like(states)
    loss = states.new_zeros((), dtype=torch.float32)
    for start in range(0, len(states), rows):
        chunk, chunk_labels = states[start : start + rows], labels[start : start + rows, None]
        logit_gradient = (chunk @ table.T).softmax(-1, dtype=softmax_dtype)  # (rows, V)
        label_prob = logit_gradient.gather(1, chunk_labels).float()
        loss -= label_prob.clamp_min(1e-37).log().sum()
        logit_gradient.scatter_(1, chunk_labels, (label_prob - (1 - smoothing)).to(softmax_dtype)).sub_(
            smoothing / len(table)
        )
        logit_gradient[len(chunk_labels) :] = 0
        remaining_scale = scale
        if softmax_dtype != states.dtype:
            logit_gradient, remaining_scale = logit_gradient.mul_(scale).to(states.dtype), 1.0
        torch.mul(logit_gradient @ table, remaining_scale, out=gradient[start : start + rows])
        if embeddings.grad is not None:
            embeddings.grad.add_(logit_gradient.T @ chunk, alpha=remaining_scale)
    return loss, gradient
