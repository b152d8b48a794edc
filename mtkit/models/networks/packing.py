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
ROUND = 32


class Layout:
    """Where one side's packed tokens lie in the (B, L) grid.

    A few padding cells stay among the packed tokens. Their gradient is exactly zero, so every other
    padding cell can stand for one of them, and both directions of the move are plain gathers.
    """

    def __init__(self, real: np.ndarray, device: torch.device) -> None:
        self.sentences, self.length = real.shape
        self.real = torch.from_numpy(real).to(device)  # (B, L)
        self.count = int(real.sum())
        padding = np.flatnonzero(~real)[: ROUND - self.count % ROUND]
        self.cells = np.concatenate([np.flatnonzero(real), padding])  # (N,), the real tokens first
        self.positions = torch.from_numpy(self.cells % self.length).to(device)
        self._routes: dict[tuple[int, int], tuple[Tensor, Tensor]] = {}

    def pack(self, grid: np.ndarray) -> Tensor:
        return torch.from_numpy(grid.ravel()[self.cells]).to(self.real.device)

    def routes(self, parts: int, heads: int) -> tuple[Tensor, Tensor]:
        """Row numbers that turn (N, parts, H) into (parts, B, H, L), and those that turn it back."""
        if (parts, heads) not in self._routes:
            sentences, length, packed = self.sentences, self.length, len(self.cells)
            part, head = np.arange(parts), np.arange(heads)
            token = np.full(sentences * length, packed - 1)
            token[self.cells] = np.arange(packed)
            within = part[:, None, None, None] * heads + head[:, None]
            spread = token.reshape(sentences, 1, length) * (parts * heads) + within
            first = self.cells // length * (heads * length) + self.cells % length
            back = first[:, None] + ((part[:, None] * sentences * heads + head) * length).ravel()
            there, here = (torch.from_numpy(rows.ravel()).to(self.real.device) for rows in (spread, back))
            self._routes[parts, heads] = there, here
        return self._routes[parts, heads]


@dataclass(frozen=True)
class Batch:
    source: Layout
    target: Layout
    source_ids: Tensor  # with an end token
    inputs: Tensor  # the target after a start token
    labels: Tensor  # the target and an end token; real tokens only
    grid: np.ndarray  # (B, 2, L) sources and labels

    @classmethod
    def build(cls, ids: np.ndarray, lengths: np.ndarray, device: torch.device) -> "Batch":
        """From (B, 2) lengths, and the ids of each source and its target laid end to end."""
        places = np.arange(padded(lengths.max() + 1).item())
        grid = np.full((len(lengths), 2, len(places)), PAD)
        grid[places < lengths[..., None]] = ids
        grid[places == lengths[..., None]] = EOS
        source, target = (Layout(places <= lengths[:, side, None], device) for side in (0, 1))
        inputs = np.roll(grid[:, 1], 1, axis=1)
        inputs[:, 0] = BOS
        labels = target.pack(grid[:, 1])[: target.count]
        return cls(source, target, source.pack(grid[:, 0]), target.pack(inputs), labels, grid)
