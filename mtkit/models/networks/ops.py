"""Dropout, attention and the output loss, each in the form that is fastest on its device.

B sentences, L length, N packed tokens, H heads, D width, E = D / H, V vocabulary.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

VOCABULARY_MULTIPLE = 32  # tensor cores are slow with a matrix of any other size


class Dropout:
    """On a CPU, masks are slices of one random table, as sampling them costs more than the layers before them."""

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
        if not self.probability:
            return x
        return x * self.mask(x) if _uses_table(x) else functional.dropout(x, self.probability)

    def add(self, x: Tensor, branch: Tensor) -> Tensor:
        """A residual connection, with dropout on the branch."""
        if self.probability and _uses_table(x):
            return torch.addcmul(x, branch, self.mask(branch))
        return x + self(branch)


def _uses_table(x: Tensor) -> bool:
    return x.is_cpu and not torch.compiler.is_compiling()


def attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, dropout: Dropout) -> Tensor:
    """Attention over (B, H, L, E) tensors; `mask` is added to the scores."""
    if not query.is_cpu:
        return functional.scaled_dot_product_attention(query, key, value, mask, dropout.probability)
    # On sentence lengths, torch's fused CPU kernel is ten times slower than this in bf16.
    scores = torch.add(mask, query @ key.mT, alpha=query.shape[-1] ** -0.5)
    weights = scores.softmax(-1, dtype=torch.float32).to(value.dtype)
    return dropout(weights) @ value


@torch.no_grad()
def output_loss(
    states: Tensor, embeddings: Tensor, labels: Tensor, weights: Tensor, smoothing: float, scale: float | Tensor
) -> tuple[Tensor, Tensor]:
    """The summed negative log-likelihood, and `scale` times the smoothed loss's gradient for `states`.

    `weights` is 0 for padding and otherwise 1. The embeddings' gradient is added to their `grad`, if they have one.
    The loss is fused with its gradient: the (N, V) logits are computed in chunks, and only the softmax reads them all.
    """
    size = len(embeddings)
    table = functional.pad(embeddings.to(states.dtype), (0, 0, 0, -size % VOCABULARY_MULTIPLE))
    rows = max(256, (1 << (21 if states.is_cpu else 29)) // len(table) // 256 * 256)
    # fp16 cannot hold the probability of an unlikely label.
    softmax_dtype = torch.float32 if states.dtype == torch.float16 else states.dtype
    scales = (weights * scale)[:, None]
    scaled_states = (states * scales).to(states.dtype)
    gradient, label_probs = torch.empty_like(states), torch.empty_like(scales)
    for start in range(0, len(states), rows):
        chunk = slice(start, start + rows)
        logits = states[chunk] @ table.T
        logits[:, size:].fill_(-torch.inf)
        probs = logits.softmax(-1, dtype=softmax_dtype)
        label_probs[chunk] = probs.gather(1, labels[chunk, None])
        probs.scatter_(1, labels[chunk, None], (label_probs[chunk] - (1 - smoothing)).to(softmax_dtype))
        logit_gradient = probs.to(states.dtype)  # without the uniform part of label smoothing
        torch.matmul(logit_gradient, table, out=gradient[chunk])
        if embeddings.grad is not None:
            embeddings.grad.add_((logit_gradient.T @ scaled_states[chunk])[:size])
    if embeddings.grad is not None:
        embeddings.grad.sub_(scaled_states.sum(0, dtype=torch.float32), alpha=smoothing / size)
    loss = -(label_probs[:, 0].clamp_min(1e-37).log() * weights).sum()
    return loss, ((gradient - smoothing * embeddings.mean(0)) * scales).to(states.dtype)
