"""Incremental decoding with the Transformer of models/networks.

The KV cache is never reordered. All the hypotheses of a sentence append to one cache, and a mask shows each the
entries of its own ancestors. So a step copies no keys, and the fused attention kernel gets a whole beam at a time.

B sentences, W hypotheses of each, L length, H heads, D width, E = D / H.
"""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from mtkit.inference.runtimes.torch.network import (
    OutputLayer,
    additive_mask,
    aligned,
    load_weights,
    new_model,
    padded_sources,
)
from mtkit.models.config import Settings
from mtkit.models.networks.transformer import Transformer, angles, sinusoids
from mtkit.models.positions import ROTARY_BASE
from mtkit.models.tokens import EOS

EXPECTED_LENGTH_RATIO = 1.5  # of an output to its source; the cache of a longer one has to grow


class TransformerNetwork:
    def __init__(
        self,
        weights: Mapping[str, Tensor],
        settings: Settings,
        vocabulary: int,
        device: torch.device,
        dtype: torch.dtype,
    ) -> None:
        self.model = new_model(Transformer, settings, vocabulary, device, dtype)
        load_weights(self.model, weights)
        self.settings, self.device, self.dtype = settings, device, dtype
        self.output_weights: tuple[Tensor, Tensor | None] = self.model.embeddings, None
        self._pre_norm, self._rotary = settings.norm == "pre", settings.positions == "rotary"
        self._positions = torch.empty(0)

    def start(self, sources: list[list[int]], output: OutputLayer, width: int) -> "_DecoderState":
        return _DecoderState(self, *padded_sources([[*source, EOS] for source in sources], self.device), output, width)

    def encode(self, ids: Tensor, mask: Tensor) -> Tensor:
        """From (B, L) ids to (B, L, D) states."""
        causal = self.settings.simultaneous  # padding follows the words, so the causal mask hides it too
        x, positions = self.embed(ids, slice(0, ids.shape[1]))
        for layer in self.model.encoder.layers:
            block = layer["self_attention"]
            parts = self.query_key_value(block, x, positions)
            x = self.add(block, x, attend(parts[:, :, 0], parts[:, :, 1:], None if causal else mask))
            x = self.feed_forward(layer, x)
        return self.final_norm(self.model.encoder, x)

    def embed(self, ids: Tensor, span: slice) -> tuple[Tensor, Tensor]:
        """The inputs, and the encodings of their positions."""
        table = self._positions
        if span.stop > len(table):
            table = self._positions = self._position_table(max(2 * span.stop, 512))
        x = self.scaled_embeddings(ids)
        return x if self._rotary else x + table[span], table[span]

    def scaled_embeddings(self, ids: Tensor) -> Tensor:
        return functional.embedding(ids, self.model.embeddings) * self.settings.width**0.5

    def query_key_value(self, block: Any, x: Tensor, positions: Tensor) -> Tensor:
        """(B, L, 3, H, E)."""
        parts = self.split_heads(block.query_key_value(self.block_input(block, x)), 3)
        if self._rotary:
            pairs = parts[:, :, :2].unflatten(-1, (-1, 2))
            pairs.copy_(torch.view_as_real(torch.view_as_complex(pairs.float()) * positions))
        return parts

    def split_heads(self, x: Tensor, parts: int) -> Tensor:
        return x.view(*x.shape[:2], parts, self.settings.heads, -1)

    def feed_forward(self, layer: Any, x: Tensor) -> Tensor:
        for name in ("feed_forward", "adapter") if self.settings.adapter_width else ("feed_forward",):
            block = layer[name]
            x = self.add(block, x, block.activation(block.inner(self.block_input(block, x))))
        return x

    def block_input(self, block: Any, x: Tensor) -> Tensor:
        return block.norm(x) if self._pre_norm else x

    def add(self, block: Any, x: Tensor, branch: Tensor) -> Tensor:
        """The block's output projection and residual connection, in one kernel. It overwrites `x`."""
        x.view(-1, x.shape[2]).addmm_(branch.flatten(0, 1), block.output.weight.T)
        return x if self._pre_norm else block.norm(x)

    def final_norm(self, stack: Any, x: Tensor) -> Tensor:
        return stack.norm(x) if self._pre_norm else x

    def _position_table(self, length: int) -> Tensor:
        if not self._rotary:
            return sinusoids(length, self.settings.width).to(self.device, self.dtype)
        angle = angles(length, self.settings.width // self.settings.heads, ROTARY_BASE)
        return torch.polar(torch.ones_like(angle), angle).to(self.device)[:, None, None]


def attend(queries: Tensor, keys_values: Tensor, mask: Tensor | None) -> Tensor:
    """From (B, L, H, E) and (B, L', 2, H, E) to (B, L, D). Without a mask, attention is causal."""
    keys, values = keys_values.permute(2, 0, 3, 1, 4).unbind()
    mixed = functional.scaled_dot_product_attention(queries.transpose(1, 2), keys, values, mask, is_causal=mask is None)
    return mixed.transpose(1, 2).flatten(2)


class KVCache:
    """The self-attention keys and values of a batch, with room for more."""

    def __init__(self, like: list[Tensor], capacity: int) -> None:
        """`like` has a (B, L, 2, H, E) tensor for each layer."""
        self._layers = [one.new_empty(len(one), aligned(capacity), *one.shape[2:]) for one in like]
        self._mask = like[0].new_full((len(like[0]), aligned(capacity)), -torch.inf)  # (B * W, capacity)
        self._used = 0

    def extend(self, width: int) -> Tensor:
        """Add an entry for each hypothesis; return the (B, 1, W, entries) attention mask."""
        start, capacity = self._used, self._mask.shape[1]
        if start + width > capacity:
            larger = aligned(2 * (start + width))
            self._move(slice(None), len(self._layers[0]), larger)
            self._mask = functional.pad(self._mask, (0, larger - capacity), value=-torch.inf)
        self._used += width
        mask = self._mask.view(len(self._layers[0]), 1, width, -1)[..., : self._used]
        mask[..., start:].diagonal(dim1=2, dim2=3).zero_()
        return mask

    def store(self, layer: int, keys_values: Tensor) -> Tensor:
        """Fill the entries that `extend` added; return all the layer's entries."""
        entries = self._layers[layer][:, : self._used]
        entries[:, -keys_values.shape[1] :] = keys_values
        return entries

    def reorder(self, rows: Tensor, sentences: Tensor | None) -> None:
        self._mask = self._mask.index_select(0, rows)
        if sentences is not None:
            self._move(sentences, len(sentences), self._mask.shape[1])

    def _move(self, sentences: Tensor | slice, count: int, capacity: int) -> None:
        for index, old in enumerate(self._layers):  # a layer at a time, which needs little more memory
            self._layers[index] = old.new_empty(count, capacity, *old.shape[2:])
            self._layers[index][:, : self._used] = old[sentences, : self._used]


class _DecoderState:
    def __init__(self, network: TransformerNetwork, ids: Tensor, real: Tensor, output: OutputLayer, width: int) -> None:
        self.attention: list[Tensor] | None = None
        self._network, self._output, self._position = network, output, 0
        self._source_mask = additive_mask(real[:, None, None], network.dtype)
        memory = network.encode(ids, self._source_mask)
        layers = network.model.decoder.layers
        # The hypotheses of a sentence share its keys and values.
        self._source = [network.split_heads(layer["cross_attention"].key_value(memory), 2) for layer in layers]
        self._cache = KVCache(self._source, width * round(EXPECTED_LENGTH_RATIO * ids.shape[1]))
        self._tags = network.scaled_embeddings(ids[:, :1]) if network.settings.language_embeddings else None
        # The penultimate layer aligns best (Garg et al. 2019), unless it is the first.
        self._alignment_layer = len(layers) - (2 if len(layers) > 2 else 1)

    def step(self, ids: Tensor) -> Tensor:
        network = self._network
        ids = self._output.ids(ids).view(len(self._source_mask), -1)
        x, positions = network.embed(ids, slice(self._position, self._position + 1))  # (B, W, D)
        if self._tags is not None:
            x += self._tags
        self._position += 1
        mask = self._cache.extend(ids.shape[1])
        for index, layer in enumerate(network.model.decoder.layers):
            block = layer["self_attention"]
            parts = network.query_key_value(block, x, positions)
            x = network.add(block, x, attend(parts[:, :, 0], self._cache.store(index, parts[:, :, 1:]), mask))
            block = layer["cross_attention"]
            queries = network.split_heads(block.query(network.block_input(block, x)), 1)[:, :, 0]
            if self.attention is not None and index == self._alignment_layer:
                self.attention.append(self._mean_attention(queries, self._source[index][:, :, 0]))
            x = network.add(block, x, attend(queries, self._source[index], self._source_mask))
            x = network.feed_forward(layer, x)
        return self._output.logits(network.final_norm(network.model.decoder, x).flatten(0, 1))

    def reorder(self, rows: Tensor, sentences: Tensor | None = None) -> None:
        self._cache.reorder(rows, sentences)
        if sentences is not None:
            self._source = [keys_values[sentences] for keys_values in self._source]
            self._source_mask = self._source_mask[sentences]
            self._tags = None if self._tags is None else self._tags[sentences]

    def _mean_attention(self, queries: Tensor, keys: Tensor) -> Tensor:
        scores = torch.einsum("bwhe,blhe->bhwl", queries.float(), keys.float()) * queries.shape[3] ** -0.5
        return (scores + self._source_mask).softmax(3).mean(1).flatten(0, 1)
