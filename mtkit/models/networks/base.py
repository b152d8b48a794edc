"""What the trainer needs of a network."""

import numpy as np
from torch import Tensor, nn

PairIds = tuple[np.ndarray, np.ndarray]  # concatenated ids, and (B, 2) lengths


class TrainableModel(nn.Module):
    """A model that runs its own forward and backward pass."""

    def reseed(self, step: int) -> None:
        """Make the next random choices depend only on the seed and the step, so that resuming is exact."""
        raise NotImplementedError

    def forward_backward(self, ids: np.ndarray, lengths: np.ndarray, scale: float) -> Tensor:
        """Accumulate `scale` times the gradient of the pairs' summed loss; return their negative log-likelihood."""
        raise NotImplementedError
