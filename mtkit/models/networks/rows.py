"""Sequence packing: several sentences share each row, so that every batch has the same shape.

Compiled layers and CUDA graphs need that. Each token carries the number of its sentence, and the attention masks
compare those numbers. R rows, L cells in a row, N = R * L, H heads, D width, E = D / H.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from mtkit.models.networks.packing import decoder_inputs, padded_grid
from mtkit.models.networks.shapes import RowShape
from mtkit.models.networks.wait_k import MultiPathWaitK

# Finite, because a padding cell may have nothing to attend to, and a softmax of -inf alone is NaN.
MASKED = -1e4


class Rows(NamedTuple):
    """Integer arrays of (channels, R, L), with zeros for padding. `RowBatch` names the channels."""

    source: Any
    target: Any

    @classmethod
    def empty(cls, shape: RowShape, device: torch.device) -> "Rows":
        source = torch.zeros(4, shape.rows, shape.source_length, dtype=torch.int64, device=device)
        return cls(source, source.new_zeros(6, shape.rows, shape.target_length))

    @property
    def shape(self) -> RowShape:
        return RowShape(self.source.shape[1], self.source.shape[2], self.target.shape[2])

    def take(self, rows: slice) -> "Rows":
        return Rows(self.source[:, rows], self.target[:, rows])

    def padded_to(self, rows: int) -> "Rows":
        return Rows(*(np.pad(side, ((0, 0), (0, rows - side.shape[1]), (0, 0))) for side in self))


def pack_rows(ids: np.ndarray, lengths: np.ndarray, shape: RowShape, wait_k: MultiPathWaitK | None = None) -> Rows:
    """Fill as many rows as these pairs need, in their order. Each pair must fit in a row."""
    grid, sizes = padded_grid(ids, lengths), lengths + 1
    rows, offsets = _next_fit(sizes, shape)
    positions = np.arange(grid.shape[2])
    sentences = np.arange(1, len(grid) + 1)[:, None]
    word_numbers, words_read = wait_k.path(grid) if wait_k else (0, 0)
    channels = (
        (sentences, positions, grid[:, 0], word_numbers),
        (sentences, positions, decoder_inputs(grid), words_read, grid[:, 1], grid[:, 0, :1]),
    )
    sides = []
    for side, length in enumerate((shape.source_length, shape.target_length)):
        real = positions < sizes[:, side, None]
        cells = ((rows * length + offsets[:, side])[:, None] + positions)[real]
        packed = np.zeros((len(channels[side]), (rows[-1] + 1) * length), np.int64)
        packed[:, cells] = [np.broadcast_to(channel, real.shape)[real] for channel in channels[side]]
        sides.append(packed.reshape(len(packed), -1, length))
    return Rows(*sides)


def _next_fit(sizes: np.ndarray, shape: RowShape) -> tuple[np.ndarray, np.ndarray]:
    """Each pair's row, and its two offsets in that row. A row ends when the next pair does not fit."""
    places, row, source_used, target_used = [], 0, 0, 0
    for source, target in sizes.tolist():
        if source_used + source > shape.source_length or target_used + target > shape.target_length:
            row, source_used, target_used = row + 1, 0, 0
        places.append((row, source_used, target_used))
        source_used += source
        target_used += target
    table = np.array(places)
    return table[:, 0], table[:, 1:]


@dataclass(frozen=True)
class RowAttention:
    """How one side's (N, D) states are arranged for attention."""

    length: int
    mask: Tensor  # added to the attention scores over this side
    rope: tuple[Tensor, Tensor] | None  # (L, E) cosines and signed sines

    def split_heads(self, x: Tensor, parts: int, heads: int, rotate: bool = False) -> tuple[Tensor, ...]:
        """(N, parts*D) to `parts` tensors of (R, H, L, E)."""
        split = x.view(-1, self.length, parts, heads, x.shape[1] // parts // heads).permute(2, 0, 3, 1, 4).unbind()
        if not rotate or self.rope is None:
            return split
        # Rotary scores depend only on distance, so a sentence may start anywhere in its row.
        query, key, value = split
        return _rotated(query, *self.rope), _rotated(key, *self.rope), value

    def merge_heads(self, x: Tensor) -> Tensor:
        return x.transpose(1, 2).reshape(-1, x.shape[1] * x.shape[3])


def _rotated(x: Tensor, cosines: Tensor, signed_sines: Tensor) -> Tensor:
    swapped = x.unflatten(-1, (-1, 2)).flip(-1).flatten(-2)
    return (x * cosines + swapped * signed_sines).to(x.dtype)


class RowBatch:
    """Rows on the device. Nothing here reads a value on the host, so a CUDA graph can record all of it."""

    def __init__(self, rows: Rows) -> None:
        self.shape = rows.shape
        self._source_sentences, self._target_sentences = rows.source[0], rows.target[0]
        self._word_numbers, self._words_read = rows.source[3], rows.target[3]
        _, self.source_positions, self.source_ids, _ = rows.source.flatten(1)
        sentences, self.target_positions, self.inputs, _, self.labels, self._tags = rows.target.flatten(1)
        self.label_weights = (sentences > 0).float()

    def tags(self) -> Tensor:
        return self._tags

    def source_attention(self, dtype: torch.dtype, heads: int, angles: Tensor | None, causal: bool) -> RowAttention:
        return _attention(_same_sentence(self._source_sentences, self._source_sentences, causal), dtype, angles)

    def target_attention(self, dtype: torch.dtype, heads: int, angles: Tensor | None) -> RowAttention:
        return _attention(_same_sentence(self._target_sentences, self._target_sentences, causal=True), dtype, angles)

    def cross_attention(self, dtype: torch.dtype, heads: int, wait_k: MultiPathWaitK | None) -> RowAttention:
        """The wait-k paths were drawn when the rows were packed."""
        is_read = self._word_numbers[:, None, :] <= self._words_read[:, :, None]
        return _attention(_same_sentence(self._target_sentences, self._source_sentences) & is_read, dtype, None)


def _same_sentence(queries: Tensor, keys: Tensor, causal: bool = False) -> Tensor:
    same = queries[:, :, None] == keys[:, None, :]
    return same.tril() if causal else same


def _attention(visible: Tensor, dtype: torch.dtype, angles: Tensor | None) -> RowAttention:
    length = visible.shape[2]
    mask = torch.zeros_like(visible, dtype=dtype).masked_fill_(~visible, MASKED)[:, None]
    if angles is None:
        return RowAttention(length, mask, None)
    cosines, sines = angles[:length].cos(), angles[:length].sin()
    rope = torch.stack([cosines, cosines], -1).flatten(1), torch.stack([-sines, sines], -1).flatten(1)
    return RowAttention(length, mask, rope)
