"""A batch of any shape, as a CPU trains fastest. Tokens are packed without padding; only attention sees a grid.

B sentences, L longest length, N packed tokens, H heads, D width, E = D / H.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mtkit.models.networks.shapes import RowShape, padded
from mtkit.models.networks.wait_k import MultiPathWaitK
from mtkit.models.tokens import BOS, EOS, PAD

# The CPU's matrix library compiles a kernel for each new shape, so N takes few values.
TOKEN_MULTIPLE = 32


class Layout:
    """The positions of one side's packed tokens in the padded (B, L) grid.

    A few padding cells are kept among the packed tokens. Their gradient is exactly zero, so all other padding cells
    can map to one of them, and both packing and unpacking are plain gathers.
    """

    def __init__(self, real: np.ndarray, device: torch.device) -> None:
        self.sentences, self.length = real.shape
        self.real = torch.from_numpy(real).to(device)  # (B, L)
        self.count = int(real.sum())
        padding = np.flatnonzero(~real)[: TOKEN_MULTIPLE - self.count % TOKEN_MULTIPLE]
        self.cells = np.concatenate([np.flatnonzero(real), padding])  # (N,), the real tokens first
        self.positions = torch.from_numpy(self.cells % self.length).to(device)
        self._gather_indices: dict[tuple[int, int], tuple[Tensor, Tensor]] = {}

    def pack(self, grid: np.ndarray) -> Tensor:
        return torch.from_numpy(grid.ravel()[self.cells]).to(self.real.device)

    def gather_indices(self, parts: int, heads: int) -> tuple[Tensor, Tensor]:
        """Row indices that rearrange (N, parts, H) into (parts, B, H, L), and the inverse indices."""
        if (parts, heads) not in self._gather_indices:
            sentences, length, packed = self.sentences, self.length, len(self.cells)
            part, head = np.arange(parts), np.arange(heads)
            token = np.full(sentences * length, packed - 1)
            token[self.cells] = np.arange(packed)
            within = part[:, None, None, None] * heads + head[:, None]
            index = token.reshape(sentences, 1, length) * (parts * heads) + within
            first = self.cells // length * (heads * length) + self.cells % length
            inverse_index = first[:, None] + ((part[:, None] * sentences * heads + head) * length).ravel()
            device = self.real.device
            self._gather_indices[parts, heads] = (
                torch.from_numpy(index.ravel()).to(device),
                torch.from_numpy(inverse_index.ravel()).to(device),
            )
        return self._gather_indices[parts, heads]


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


@dataclass(frozen=True)
class GridAttention:
    """How one side's (N, D) states are arranged for attention."""

    layout: Layout
    mask: Tensor  # added to the attention scores over this side
    rope_freqs: Tensor | None  # None without RoPE

    def split_heads(self, x: Tensor, parts: int, heads: int, rotate: bool = False) -> tuple[Tensor, ...]:
        """(N, parts*D) to `parts` tensors of (B, H, L, E)."""
        rows = x.view(len(x) * parts * heads, -1)
        grid = _Gather.apply(rows, *self.layout.gather_indices(parts, heads), self.rope_freqs if rotate else None)
        shape = self.layout.sentences, heads, self.layout.length, -1
        return (grid.view(shape),) if parts == 1 else grid.view(parts, *shape).unbind()

    def merge_heads(self, x: Tensor) -> Tensor:
        """(B, H, L, E) to (N, D)."""
        heads, size = x.shape[1], x.shape[3]
        index, inverse_index = self.layout.gather_indices(1, heads)
        return _Gather.apply(x.reshape(-1, size), inverse_index, index, None).view(-1, heads * size)


@dataclass(frozen=True)
class PackedBatch:
    source: Layout
    target: Layout
    source_ids: Tensor  # with EOS
    inputs: Tensor  # the target after BOS
    labels: Tensor  # the target and EOS, and then the padding cells
    label_weights: Tensor  # 0 for those cells
    grid: np.ndarray  # (B, 2, L) sources and labels

    @classmethod
    def build(cls, ids: np.ndarray, lengths: np.ndarray, device: torch.device) -> "PackedBatch":
        grid = padded_grid(ids, lengths)
        positions = np.arange(grid.shape[2])
        source, target = (Layout(positions <= lengths[:, side, None], device) for side in (0, 1))
        weights = (torch.arange(len(target.cells), device=device) < target.count).float()
        inputs, labels = target.pack(decoder_inputs(grid)), target.pack(grid[:, 1])
        return cls(source, target, source.pack(grid[:, 0]), inputs, labels, weights, grid)

    @property
    def shape(self) -> RowShape:
        return RowShape(self.source.sentences, self.source.length, self.target.length)

    @property
    def source_positions(self) -> Tensor:
        return self.source.positions

    @property
    def target_positions(self) -> Tensor:
        return self.target.positions

    def tags(self) -> Tensor:
        """For each target token, the first id of its source."""
        return self.target.pack(self.grid[:, 0, :1].repeat(self.target.length, axis=1))

    def source_attention(self, dtype: torch.dtype, heads: int, angles: Tensor | None, causal: bool) -> GridAttention:
        visible = _causal(self.source) if causal else self.source.real[:, None, None, :]
        return _attention(self.source, visible, dtype, heads, angles)

    def target_attention(self, dtype: torch.dtype, heads: int, angles: Tensor | None) -> GridAttention:
        return _attention(self.target, _causal(self.target), dtype, heads, angles)

    def cross_attention(self, dtype: torch.dtype, heads: int, wait_k: MultiPathWaitK | None) -> GridAttention:
        visible = self.source.real[:, None, None, :]
        if wait_k:
            visible = visible & torch.from_numpy(wait_k.visible(self.grid)).to(visible.device)[:, None]
        return _attention(self.source, visible, dtype, heads, None)


def padded_grid(ids: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """(B, 2, L) sources and targets with EOS, from (B, 2) lengths and the ids of each source and then its target."""
    positions = np.arange(padded(lengths.max() + 1).item())
    grid = np.full((len(lengths), 2, len(positions)), PAD)
    grid[positions < lengths[..., None]] = ids
    grid[positions == lengths[..., None]] = EOS
    return grid


def decoder_inputs(grid: np.ndarray) -> np.ndarray:
    """The (B, L) targets, after BOS."""
    inputs = np.roll(grid[:, 1], 1, axis=1)
    inputs[:, 0] = BOS
    return inputs


def _causal(layout: Layout) -> Tensor:
    """Padding follows the words, so this mask hides it too."""
    return layout.real.new_ones(layout.length, layout.length).tril()


def _attention(layout: Layout, visible: Tensor, dtype: torch.dtype, heads: int, angles: Tensor | None) -> GridAttention:
    # Broadcasting over short rows is slow on a CPU.
    mask = torch.where(visible, 0, -torch.inf).to(dtype).expand(layout.sentences, heads, layout.length, layout.length)
    rope_freqs = None if angles is None else torch.polar(torch.ones_like(angles), angles)
    return GridAttention(layout, mask.contiguous(), rope_freqs)
