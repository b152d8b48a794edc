"""What the trainer needs of a network."""

import numpy as np
from torch import Tensor, nn

PairIds = tuple[np.ndarray, np.ndarray]  # ids laid end to end, and (B, 2) lengths


class TrainableModel(nn.Module):
    """A model that can form its own gradient."""

    def start(self, step: int) -> None:
        """Make the coming random choices depend on the seed and the step alone, as exact resuming needs."""
        raise NotImplementedError

    def learn(self, ids: np.ndarray, lengths: np.ndarray, scale: float) -> Tensor:
        """Add `scale` times the gradient of the pairs' summed loss; return their negative log-likelihood."""
        raise NotImplementedError
