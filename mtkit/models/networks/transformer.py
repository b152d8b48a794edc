"""The Transformer: tied embeddings, no biases in linear layers, float32 weights.

B sentences, L length, N packed tokens, H heads, D width, E = D / H.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from mtkit.models.config import Settings
from mtkit.models.networks.base import PackedModel
from mtkit.models.networks.ops import Dropout, attend, merge_heads, split_heads
from mtkit.models.networks.packing import Layout, PackedBatch
from mtkit.models.networks.wait_k import MultiPathWaitK
from mtkit.models.positions import ROTARY_BASE, SINUSOID_BASE


def angles(length: int, size: int, base: float) -> Tensor:
    """(length, size / 2)."""
    return torch.outer(torch.arange(length), base ** (-torch.arange(0, size, 2) / size))


def sinusoids(length: int, width: int) -> Tensor:
    angle = angles(length, width, SINUSOID_BASE)
    return torch.cat([angle.sin(), angle.cos()], dim=1)


@dataclass(frozen=True)
class AttentionContext:
    """What attention needs to know of one side of a batch."""

    layout: Layout
    mask: Tensor  # added to the attention scores over this side
    rope_freqs: Tensor | None  # None without RoPE


class Linear(nn.Module):
    def __init__(self, inputs: int, outputs: int, gain: float = 1.0) -> None:
        super().__init__()
        bound = gain * inputs**-0.5
        self.weight = nn.Parameter(torch.empty(outputs, inputs).uniform_(-bound, bound))

    def forward(self, x: Tensor) -> Tensor:
        return functional.linear(x, self.weight.to(x.dtype))


class Norm(nn.LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        dtype = x.dtype if x.is_cuda else torch.float32  # only the CPU kernel takes mixed types
        return functional.layer_norm(x, self.normalized_shape, self.weight.to(dtype), self.bias.to(dtype))


class SelfAttention(nn.Module):
    def __init__(self, settings: Settings, dropout: Dropout) -> None:
        super().__init__()
        self.heads, self.dropout = settings.heads, dropout
        self.norm = Norm(settings.width)
        self.query_key_value = Linear(settings.width, 3 * settings.width)
        self.output = Linear(settings.width, settings.width)

    def forward(self, x: Tensor, own: AttentionContext, source: AttentionContext, memory: Tensor | None) -> Tensor:
        query, key, value = split_heads(self.query_key_value(x), own.layout, 3, self.heads, own.rope_freqs)
        return self.output(merge_heads(attend(query, key, value, own.mask, self.dropout), own.layout))


class CrossAttention(nn.Module):
    def __init__(self, settings: Settings, dropout: Dropout) -> None:
        super().__init__()
        self.heads, self.dropout = settings.heads, dropout
        self.norm = Norm(settings.width)
        self.query = Linear(settings.width, settings.width)
        self.key_value = Linear(settings.width, 2 * settings.width)
        self.output = Linear(settings.width, settings.width)

    def forward(self, x: Tensor, own: AttentionContext, source: AttentionContext, memory: Tensor | None) -> Tensor:
        (query,) = split_heads(self.query(x), own.layout, 1, self.heads)
        key, value = split_heads(self.key_value(memory), source.layout, 2, self.heads)
        return self.output(merge_heads(attend(query, key, value, source.mask, self.dropout), own.layout))


class FeedForward(nn.Module):
    def __init__(self, settings: Settings, size: int, gain: float = 1.0) -> None:
        super().__init__()
        self.activation = functional.relu_ if settings.activation == "relu" else functional.gelu
        self.norm = Norm(settings.width)
        self.inner = Linear(settings.width, size)
        self.output = Linear(size, settings.width, gain)

    def forward(self, x: Tensor, own: AttentionContext, source: AttentionContext, memory: Tensor | None) -> Tensor:
        return self.output(self.activation(self.inner(x)))


class Stack(nn.Module):
    """The encoder or the decoder: layers of residual blocks."""

    def __init__(self, settings: Settings, decoder: bool, dropout: Dropout, attention: Dropout) -> None:
        super().__init__()
        self.dropout = dropout
        self.layers = nn.ModuleList()
        for _ in range(settings.decoder_layers if decoder else settings.encoder_layers):
            layer = nn.ModuleDict({"self_attention": SelfAttention(settings, attention)})
            if decoder:
                layer["cross_attention"] = CrossAttention(settings, attention)
            layer["feed_forward"] = FeedForward(settings, settings.feed_forward)
            if settings.adapter_width:  # its output starts at zero
                layer["adapter"] = FeedForward(settings, settings.adapter_width, gain=0)
            self.layers.append(layer)
        self.norm = Norm(settings.width) if settings.norm == "pre" else None

    def forward(
        self, x: Tensor, own: AttentionContext, source: AttentionContext, memory: Tensor | None = None
    ) -> Tensor:
        x = self.dropout(x)  # (N, D) throughout
        for layer in self.layers:
            for block in layer.children():
                norm = block.get_submodule("norm")
                if self.norm:
                    x = self.dropout.add(x, block(norm(x), own, source, memory))
                else:
                    x = norm(self.dropout.add(x, block(x, own, source, memory)))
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

    def forward(self, batch: PackedBatch) -> Tensor:
        """The decoder's (N, D) states."""
        source, target = (
            self._attention_context(batch.source, causal=False),
            self._attention_context(batch.target, causal=True),
        )
        own = self._attention_context(batch.source, causal=True) if self.settings.simultaneous else source
        memory = self.encoder(self._embed(batch.source_ids, batch.source), own, own)
        if self.wait_k:
            visible = torch.from_numpy(self.wait_k.visible(batch.grid)).to(memory.device)
            source = replace(source, mask=torch.where(visible[:, None], source.mask, -torch.inf))
        inputs = self._embed(batch.inputs, batch.target)
        if self.settings.language_embeddings:  # add the embedding of the tag that starts each source
            tags = batch.target.pack(batch.grid[:, 0, :1].repeat(batch.target.length, axis=1))
            inputs = inputs + (self.embeddings.index_select(0, tags) * self.settings.width**0.5).to(self.dtype)
        return self.decoder(inputs, target, source, memory)

    def reseed(self, step: int) -> None:
        for dropout in self.dropouts:
            dropout.reseed(step)
        if self.wait_k:
            self.wait_k.reseed(step)

    def _embed(self, ids: Tensor, layout: Layout) -> Tensor:
        x = self.embeddings.index_select(0, ids) * self.settings.width**0.5
        if self.settings.positions == "sinusoidal":
            x += sinusoids(layout.length, self.settings.width).to(x.device).index_select(0, layout.positions)
        return x.to(self.dtype)

    def _attention_context(self, layout: Layout, causal: bool) -> AttentionContext:
        device, length = layout.real.device, layout.length
        # Padding follows the words, so the causal mask hides it too.
        visible = layout.real.new_ones(length, length).tril() if causal else layout.real[:, None, None, :]
        mask = torch.where(visible, 0, -torch.inf).to(self.dtype)
        if device.type == "cpu":  # where broadcasting over short rows is slow
            mask = mask.expand(layout.sentences, self.settings.heads, length, length).contiguous()
        if self.settings.positions != "rotary":
            return AttentionContext(layout, mask, None)
        angle = angles(length, self.settings.width // self.settings.heads, ROTARY_BASE).to(device)
        return AttentionContext(layout, mask, torch.polar(torch.ones_like(angle), angle))
