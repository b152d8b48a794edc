"""What the Transformer and the recurrent networks share: their weights, their sources, and the output layer."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mtkit.inference.runtimes.search import DecoderState
from mtkit.inference.runtimes.torch.arrays import BLOCK
from mtkit.models.config import Settings
from mtkit.models.tokens import PAD

# torch's memory-efficient attention copies a mask unless the length of its rows is a multiple of this.
MASK_ALIGNMENT = 8


class OutputLayer:
    """Logits for the whole vocabulary or, with a shortlist, for the `ids` on it. They must be sorted."""

    def __init__(
        self,
        embeddings: Tensor,
        bias: Tensor | None,
        forbidden: Sequence[int] = (),
        ids: Sequence[int] | None = None,
    ) -> None:
        bias = embeddings.new_zeros(len(embeddings)) if bias is None else bias.clone()
        bias[list(forbidden)] = -torch.inf
        rows = (torch.arange(len(bias)) if ids is None else torch.tensor(ids)).to(bias.device)
        padding = -len(rows) % BLOCK
        self._weight = functional.pad(embeddings[rows], (0, 0, 0, padding))
        self._bias = functional.pad(bias[rows], (0, padding), value=-torch.inf)
        # A hypothesis with no probability left may choose a column of the padding.
        self._id_of_column = functional.pad(rows, (0, padding), value=PAD)

    def logits(self, states: Tensor) -> Tensor:
        return functional.linear(states, self._weight, self._bias)

    def ids(self, columns: Tensor) -> Tensor:
        return self._id_of_column[columns]


class TorchState(DecoderState, Protocol):
    attention: list[Tensor] | None  # if it is set to a list, each step appends its (rows, source length) weights


class Network(Protocol):
    device: torch.device
    output_weights: tuple[Tensor, Tensor | None]  # the embeddings and the bias

    def start(self, sources: list[list[int]], output: OutputLayer, width: int) -> TorchState:
        """Encode a batch, for up to `width` hypotheses a sentence. Several threads may call this at once."""


def new_model(kind: type, settings: Settings, vocabulary: int, device: torch.device, dtype: torch.dtype) -> Any:
    """A network of models/networks. The random state that it seeds is restored, as a training may be using it."""
    with torch.random.fork_rng([device] if device.type == "cuda" else []), device:
        return kind(settings, vocabulary, 0, dtype).to(device, dtype).requires_grad_(False).eval()


def load_weights(model: nn.Module, weights: Mapping[str, Tensor]) -> None:
    """Copy them into the model. Raise ValueError if they do not fit it."""
    parameters = dict(model.named_parameters())
    if _shapes(parameters.items()) != _shapes(weights.items()):
        raise ValueError("it does not fit the subwords and settings")
    for name, parameter in parameters.items():
        parameter.copy_(weights[name].detach())


def padded_sources(sources: list[list[int]], device: torch.device) -> tuple[Tensor, Tensor]:
    """The (sentences, length) ids, and which of them are not padding."""
    lengths = np.array(list(map(len, sources)))
    real = np.arange(aligned(lengths.max())) < lengths[:, None]
    ids = np.full(real.shape, PAD)
    ids[real] = np.fromiter(chain.from_iterable(sources), np.int64)
    return torch.from_numpy(ids).to(device), torch.from_numpy(real).to(device)


def additive_mask(visible: Tensor, dtype: torch.dtype) -> Tensor:
    return torch.zeros_like(visible, dtype=dtype).masked_fill_(~visible, -torch.inf)


def aligned(length: int) -> int:
    return length + -length % MASK_ALIGNMENT


def _shapes(tensors: Iterable[tuple[str, Tensor]]) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in tensors}
