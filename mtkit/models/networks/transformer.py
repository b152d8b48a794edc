"""The Transformer: tied embeddings, no biases in linear layers, float32 weights.

B sentences, L length, N packed tokens, H heads, D width, E = D / H.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from mtkit.models.config import Settings
from mtkit.models.networks.base import PackedModel
from mtkit.models.networks.ops import Dropout, attend
from mtkit.models.networks.packing import GridAttention, PackedBatch
from mtkit.models.networks.rows import RowAttention, RowBatch
from mtkit.models.networks.wait_k import MultiPathWaitK
from mtkit.models.positions import ROTARY_BASE, SINUSOID_BASE

Attention = GridAttention | RowAttention
RunLayer = Callable[..., Tensor]


def angles(length: int, size: int, base: float, device: torch.device | None = None) -> Tensor:
    """(length, size / 2)."""
    frequencies = torch.exp(torch.arange(0, size, 2, device=device) * (-math.log(base) / size))
    return torch.outer(torch.arange(length, device=device), frequencies)


def sinusoids(length: int, width: int, device: torch.device | None = None) -> Tensor:
    angle = angles(length, width, SINUSOID_BASE, device)
    return torch.cat([angle.sin(), angle.cos()], dim=1)


class Linear(nn.Module):
    def __init__(self, inputs: int, outputs: int, gain: float = 1.0) -> None:
        super().__init__()
        bound = gain * inputs**-0.5
        self.weight = nn.Parameter(torch.empty(outputs, inputs).uniform_(-bound, bound))

    def forward(self, x: Tensor) -> Tensor:
        return functional.linear(x, self.weight.to(x.dtype))


class Norm(nn.LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        dtype = torch.float32 if x.is_cpu else x.dtype  # only the CPU kernel takes mixed types
        return functional.layer_norm(x, self.normalized_shape, self.weight.to(dtype), self.bias.to(dtype))


class SelfAttention(nn.Module):
    def __init__(self, settings: Settings, dropout: Dropout) -> None:
        super().__init__()
        self.heads, self.dropout = settings.heads, dropout
        self.norm = Norm(settings.width)
        self.query_key_value = Linear(settings.width, 3 * settings.width)
        self.output = Linear(settings.width, settings.width)

    def forward(self, x: Tensor, own: Attention, source: Attention, memory: Tensor | None) -> Tensor:
        query, key, value = own.split_heads(self.query_key_value(x), 3, self.heads, rotate=True)
        return self.output(own.merge_heads(attend(query, key, value, own.mask, self.dropout)))


class CrossAttention(nn.Module):
    def __init__(self, settings: Settings, dropout: Dropout) -> None:
        super().__init__()
        self.heads, self.dropout = settings.heads, dropout
        self.norm = Norm(settings.width)
        self.query = Linear(settings.width, settings.width)
        self.key_value = Linear(settings.width, 2 * settings.width)
        self.output = Linear(settings.width, settings.width)

    def forward(self, x: Tensor, own: Attention, source: Attention, memory: Tensor | None) -> Tensor:
        (query,) = own.split_heads(self.query(x), 1, self.heads)
        key, value = source.split_heads(self.key_value(memory), 2, self.heads)
        return self.output(own.merge_heads(attend(query, key, value, source.mask, self.dropout)))


class FeedForward(nn.Module):
    def __init__(self, settings: Settings, size: int, gain: float = 1.0) -> None:
        super().__init__()
        self.activation = functional.relu_ if settings.activation == "relu" else functional.gelu
        self.norm = Norm(settings.width)
        self.inner = Linear(settings.width, size)
        self.output = Linear(size, settings.width, gain)

    def forward(self, x: Tensor, own: Attention, source: Attention, memory: Tensor | None) -> Tensor:
        return self.output(self.activation(self.inner(x)))


class Layer(nn.ModuleDict):
    """Residual blocks, in order."""

    def __init__(self, settings: Settings, decoder: bool, dropout: Dropout, attention: Dropout) -> None:
        super().__init__({"self_attention": SelfAttention(settings, attention)})
        self.dropout, self.pre_norm = dropout, settings.norm == "pre"
        if decoder:
            self["cross_attention"] = CrossAttention(settings, attention)
        self["feed_forward"] = FeedForward(settings, settings.feed_forward)
        if settings.adapter_width:  # its output starts at zero
            self["adapter"] = FeedForward(settings, settings.adapter_width, gain=0)

    def forward(self, x: Tensor, own: Attention, source: Attention | None, memory: Tensor | None) -> Tensor:
        block: Any
        for block in self.values():
            if self.pre_norm:
                x = self.dropout.add(x, block(block.norm(x), own, source, memory))
            else:
                x = block.norm(self.dropout.add(x, block(x, own, source, memory)))
        return x


class Stack(nn.Module):
    """The encoder or the decoder."""

    def __init__(self, settings: Settings, decoder: bool, dropout: Dropout, attention: Dropout) -> None:
        super().__init__()
        self.dropout = dropout
        depth = settings.decoder_layers if decoder else settings.encoder_layers
        self.layers = nn.ModuleList(Layer(settings, decoder, dropout, attention) for _ in range(depth))
        self.norm = Norm(settings.width) if settings.norm == "pre" else None

    def forward(
        self,
        run_layer: RunLayer,
        x: Tensor,
        own: Attention,
        source: Attention | None = None,
        memory: Tensor | None = None,
    ) -> Tensor:
        x = self.dropout(x)  # (N, D) throughout
        for layer in self.layers:
            x = run_layer(layer, x, own, source, memory)
        return self.norm(x) if self.norm else x


class Transformer(PackedModel):
    def __init__(self, settings: Settings, vocabulary: int, seed: int, dtype: torch.dtype) -> None:
        """`dtype` is that of the activations."""
        super().__init__()
        torch.manual_seed(seed)
        self.settings, self.dtype = settings, dtype
        self.dropouts = Dropout(settings.dropout, 2 * seed), Dropout(settings.attention_dropout, 2 * seed + 1)
        self.embeddings = nn.Parameter(torch.randn(vocabulary, settings.width) * settings.width**-0.5)
        self.encoder = Stack(settings, False, *self.dropouts)
        self.decoder = Stack(settings, True, *self.dropouts)
        self.wait_k: MultiPathWaitK | None = None  # without it, a simultaneous model's decoder sees the whole source

    def forward(self, batch: PackedBatch | RowBatch, run_layer: RunLayer = Layer.forward) -> Tensor:
        """The decoder's (N, D) states. `run_layer` may be a compiled form of its default."""
        settings, dtype, heads = self.settings, self.dtype, self.settings.heads
        length = max(batch.shape.source_length, batch.shape.target_length)
        rope = None
        if settings.positions == "rotary":
            rope = angles(length, settings.width // heads, ROTARY_BASE, self.embeddings.device)
        x = self._embed(batch.source_ids, batch.source_positions, length)
        memory = self.encoder(run_layer, x, batch.source_attention(dtype, heads, rope, causal=settings.simultaneous))
        x = self._embed(batch.inputs, batch.target_positions, length)
        if settings.language_embeddings:  # add the embedding of the tag that starts each source
            x = x + (self.embeddings.index_select(0, batch.tags()) * settings.width**0.5).to(dtype)
        own, source = batch.target_attention(dtype, heads, rope), batch.cross_attention(dtype, heads, self.wait_k)
        return self.decoder(run_layer, x, own, source, memory)

    def reseed(self, step: int) -> None:
        for dropout in self.dropouts:
            dropout.reseed(step)
        if self.wait_k:
            self.wait_k.reseed(step)

    def _embed(self, ids: Tensor, positions: Tensor, length: int) -> Tensor:
        x = self.embeddings.index_select(0, ids) * self.settings.width**0.5
        if self.settings.positions == "sinusoidal":
            x += sinusoids(length, self.settings.width, x.device).index_select(0, positions)
        return x.to(self.dtype)
