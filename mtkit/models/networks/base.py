"""What the trainer needs of a network."""

import numpy as np
from torch import Tensor, nn

from mtkit.external.attention_kernels import attention_kernels
from mtkit.models.config import Settings
from mtkit.models.networks.ops import output_loss
from mtkit.models.networks.packing import PackedBatch
from mtkit.models.networks.rows import RowBatch

PairIds = tuple[np.ndarray, np.ndarray]  # concatenated ids, and (B, 2) lengths


class TrainableModel(nn.Module):
    """A model that runs its own forward and backward pass."""

    def reseed(self, step: int) -> None:
        """Make the next random choices depend only on the seed and the step, so that resuming is exact."""
        raise NotImplementedError

    def forward_backward(self, ids: np.ndarray, lengths: np.ndarray, scale: float | Tensor) -> Tensor:
        """Accumulate `scale` times the gradient of the pairs' summed loss; return their negative log-likelihood."""
        raise NotImplementedError


class PackedModel(TrainableModel):
    """One of mtkit's own networks. It maps a PackedBatch to decoder states, and its output embeddings are tied."""

    settings: Settings
    embeddings: nn.Parameter

    def forward_backward(self, ids: np.ndarray, lengths: np.ndarray, scale: float | Tensor) -> Tensor:
        batch = PackedBatch.build(ids, lengths, self.embeddings.device)
        with attention_kernels():
            states = self(batch)
        return self.backward_from(states, batch, scale)

    def backward_from(self, states: Tensor, batch: PackedBatch | RowBatch, scale: float | Tensor) -> Tensor:
        """The second half of `forward_backward`, given the decoder's states."""
        smoothing = self.settings.label_smoothing
        loss, gradient = output_loss(states, self.embeddings, batch.labels, batch.label_weights, smoothing, scale)
        states.backward(gradient)
        return loss
