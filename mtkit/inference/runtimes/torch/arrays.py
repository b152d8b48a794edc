"""The array operations of the search, in torch. Only `to_device` and `to_host` wait for the device."""

import numpy as np
import torch
from torch import Tensor

from mtkit.inference.options import SearchOptions
from mtkit.properties import cached_property

BLOCK = 64  # the number of logits in a row is a multiple of this, which tensor cores need too
MIN_TEMPERATURE, MAX_TEMPERATURE = 1e-30, 1e30  # what float32 can divide by


class TorchArrays:
    def __init__(self, device: torch.device, seed: int = 0) -> None:
        self.check_interval = 2 if device.type == "cpu" else 4
        self._device, self._seed = device, seed

    def to_device(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self._device)

    def to_host(self, values: Tensor) -> np.ndarray:
        return values.cpu().numpy()

    def arange(self, stop: int) -> Tensor:
        return torch.arange(stop, device=self._device)

    def where(self, condition: Tensor, values: Tensor, other: float) -> Tensor:
        return values.masked_fill(~condition, other)

    def append(self, matrix: Tensor, column: Tensor) -> Tensor:
        return torch.cat([matrix, column[..., None]], dim=-1)

    def gather(self, matrix: Tensor, columns: Tensor) -> Tensor:
        return matrix.gather(1, columns)

    def forbid(self, logits: Tensor, columns: Tensor) -> None:
        logits.scatter_(1, columns, -torch.inf)

    def log_softmax(self, logits: Tensor) -> Tensor:
        return logits.log_softmax(1, dtype=torch.float32)

    def top_k(self, scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """`topk` passes over a long row several times. The best scores lie in the blocks with the best maxima."""
        rows, columns = scores.shape
        if columns % BLOCK or columns < 2 * count * BLOCK:
            values, indices = scores.topk(count)
            return values, indices
        blocks = scores.view(rows, -1, BLOCK)
        best_blocks = blocks.amax(2).topk(count).indices
        values, indices = blocks.gather(1, best_blocks[..., None].expand(-1, -1, BLOCK)).view(rows, -1).topk(count)
        return values, best_blocks.gather(1, indices // BLOCK) * BLOCK + indices % BLOCK

    def draw(self, log_probabilities: Tensor, options: SearchOptions) -> Tensor:
        if 0 < options.top_k < log_probabilities.shape[1]:
            best, columns = self.top_k(log_probabilities, options.top_k)
            return columns.gather(1, self._draw(best, options.temperature)[:, None])[:, 0]
        return self._draw(log_probabilities, options.temperature)

    def _draw(self, scores: Tensor, temperature: float) -> Tensor:
        """The Gumbel-max trick. `multinomial` does the same, but a NaN in it leaves the GPU unusable."""
        temperature = min(max(temperature, MIN_TEMPERATURE), MAX_TEMPERATURE)
        weights = (scores - scores.amax(1, keepdim=True)).div_(temperature).exp_()
        return weights.div_(torch.empty_like(weights).exponential_(generator=self._generator)).argmax(1)

    @cached_property
    def _generator(self) -> torch.Generator:
        return torch.Generator(self._device).manual_seed(self._seed)
