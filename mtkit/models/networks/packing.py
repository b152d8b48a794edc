"""A batch as tensors. Tokens are packed without padding; only attention sees a padded grid.

B sentences, L longest length, N packed tokens, H heads.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from mtkit.models.networks.shapes import padded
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


@dataclass(frozen=True)
class PackedBatch:
    source: Layout
    target: Layout
    source_ids: Tensor  # with EOS
    inputs: Tensor  # the target after BOS
    labels: Tensor  # the target and EOS, without padding
    grid: np.ndarray  # (B, 2, L) sources and labels

    @classmethod
    def build(cls, ids: np.ndarray, lengths: np.ndarray, device: torch.device) -> "PackedBatch":
        """From (B, 2) lengths, and the concatenated ids of each source and its target."""
        positions = np.arange(padded(lengths.max() + 1).item())
        grid = np.full((len(lengths), 2, len(positions)), PAD)
        grid[positions < lengths[..., None]] = ids
        grid[positions == lengths[..., None]] = EOS
        source, target = (Layout(positions <= lengths[:, side, None], device) for side in (0, 1))
        inputs = np.roll(grid[:, 1], 1, axis=1)
        inputs[:, 0] = BOS
        labels = target.pack(grid[:, 1])[: target.count]
        return cls(source, target, source.pack(grid[:, 0]), target.pack(inputs), labels, grid)
