"""LSTM and GRU models with Luong's attention and tied embeddings.

B sentences, L length, N packed tokens, D width, E embedding width. Sequences are (L, B, ...), padded at the end.
"""

import warnings

import torch
from torch import Tensor, nn
from torch.nn import functional

from mtkit.models.config import Settings
from mtkit.models.networks.base import PackedModel
from mtkit.models.networks.ops import Dropout
from mtkit.models.networks.packing import PackedBatch
from mtkit.models.networks.transformer import Linear, Norm
from mtkit.models.tokens import BOS

GATE_SATURATION = 40.0  # a bias that makes a sigmoid gate exactly 1, or almost 0 if it is negative

State = list[Tensor]  # a layer's (B, D) output and, in an LSTM, its cell

# The optimiser lays out the weights in its own way, so cuDNN must copy them.
warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous chunk")


class RecurrentCell(nn.Module):
    """The gates are in torch's order: an LSTM's input, forget, cell, output; a GRU's reset, update, new."""

    def __init__(self, lstm: bool, inputs: int, size: int) -> None:
        super().__init__()
        gates = (4 if lstm else 3) * size
        self.input_weight = nn.Parameter(torch.randn(gates, inputs) * (2 * inputs) ** -0.5)
        self.state_weight = nn.Parameter(torch.randn(gates, size) * (2 * size) ** -0.5)
        self.input_bias, self.state_bias = nn.Parameter(torch.zeros(gates)), nn.Parameter(torch.zeros(gates))
        self.input_bias.data[size : 2 * size] = 1.0 if lstm else 0.0  # the usual initial bias of the forget gate

    def weights(self, dtype: torch.dtype, padding_gates: Tensor | None) -> list[Tensor]:
        first = self.input_weight if padding_gates is None else torch.cat([self.input_weight, padding_gates], 1)
        return [weight.to(dtype) for weight in (first, self.state_weight, self.input_bias, self.state_bias)]


class Layer(nn.ModuleList):
    """One direction or two, which share the width."""

    padding_gates: Tensor

    def __init__(self, lstm: bool, inputs: int, width: int, directions: int = 1) -> None:
        self.lstm, self.size = lstm, width // directions
        super().__init__(RecurrentCell(lstm, inputs, self.size) for _ in range(directions))
        gates = torch.tensor([-GATE_SATURATION, GATE_SATURATION, 0, 0] if lstm else [0, GATE_SATURATION, 0])
        self.register_buffer("padding_gates", gates.repeat_interleave(self.size)[:, None])

    def encode(self, x: Tensor, real: Tensor) -> tuple[Tensor, State]:
        """The (L, B, D) outputs and the last state; `real` is (L, B).

        torch's fused CPU kernel takes no packed sequences. Instead, one more input marks padding, and its fixed
        weights set the gates so that the state passes through unchanged.
        """
        marked = torch.cat([x, ~real[..., None]], 2)
        zero = x.new_zeros(len(self), x.shape[1], self.size)
        zeros = [zero, zero] if self.lstm else [zero]
        outputs, _, *cell = self._run(marked, zeros, self.padding_gates)
        last = outputs[real.sum(0) - 1, torch.arange(x.shape[1], device=x.device), : self.size]
        return outputs, [torch.cat([last, outputs[0, :, self.size :]], 1), *(torch.cat(list(c), 1) for c in cell)]

    def decode(self, x: Tensor, state: State) -> tuple[Tensor, State]:
        outputs, *after = self._run(x, [part[None] for part in state], None)
        return outputs, [part[0] for part in after]

    def _run(self, x: Tensor, state: list[Tensor], padding_gates: Tensor | None) -> tuple[Tensor, ...]:
        weights = [
            weight for one in self if isinstance(one, RecurrentCell) for weight in one.weights(x.dtype, padding_gates)
        ]
        options = True, 1, 0.0, True, len(self) == 2, False  # biases, layers, dropout, training, two-way, batch first
        return torch.lstm(x, state, weights, *options) if self.lstm else torch.gru(x, state[0], weights, *options)


class Recurrent(PackedModel):
    def __init__(self, settings: Settings, vocabulary: int, seed: int, dtype: torch.dtype) -> None:
        """`dtype` is that of the activations."""
        super().__init__()
        torch.manual_seed(seed)
        self.settings, self.dtype = settings, dtype
        self.dropout = Dropout(settings.dropout, 2 * seed)
        lstm, width, embedding_size = settings.architecture == "lstm", settings.width, settings.embedding_size
        self.embeddings = nn.Parameter(torch.randn(vocabulary, embedding_size) * embedding_size**-0.5)
        self.encoder = nn.ModuleList(
            Layer(lstm, width if layer else embedding_size, width, 2 if settings.bidirectional_encoder else 1)
            for layer in range(settings.encoder_layers)
        )
        decoder_input = embedding_size + width if settings.input_feeding else embedding_size
        self.decoder = nn.ModuleList(
            Layer(lstm, width if layer else decoder_input, width) for layer in range(settings.decoder_layers)
        )
        if settings.attention:
            self.query, self.combine = Linear(width, width), Linear(2 * width, width)
        self.projection, self.norm = Linear(width, embedding_size), Norm(embedding_size)

    def forward(self, batch: PackedBatch) -> Tensor:
        """The decoder's (N, E) states."""
        sources, labels = torch.from_numpy(batch.grid).to(self.embeddings.device).permute(1, 2, 0)  # (L, B) each
        memory, states = self._embed(sources), []
        for layer in self.encoder:
            assert isinstance(layer, Layer)
            memory, state = layer.encode(self.dropout(memory), batch.source.real.T)
            states.append(state)
        # Layers are matched from the top. Extra decoder layers start from the final state of the lowest encoder layer.
        states = [states[max(-len(states), index)] for index in range(-len(self.decoder), 0)]
        memory = memory.transpose(0, 1).contiguous()
        mask = torch.where(batch.source.real, 0, -torch.inf).to(self.dtype)[:, None]
        x = self._embed(functional.pad(labels[:-1], (0, 0, 1, 0), value=BOS))
        x = self.dropout(x + self._embed(sources[:1]) if self.settings.language_embeddings else x)
        if self.settings.input_feeding:
            steps = [torch.zeros_like(memory[:, :1])]
            for one in x.split(1):
                steps.append(self._decode(torch.cat([one, steps[-1].transpose(0, 1)], 2), states, memory, mask))
            x = torch.cat(steps[1:], 1)
        else:
            x = self._decode(x, states, memory, mask)
        cells = torch.from_numpy(batch.target.cells).to(x.device)
        return self.norm(self.projection(x.flatten(0, 1).index_select(0, cells)))

    def reseed(self, step: int) -> None:
        self.dropout.reseed(step)

    def _embed(self, ids: Tensor) -> Tensor:
        x = self.embeddings.index_select(0, ids.flatten()) * self.embeddings.shape[1] ** 0.5
        return x.to(self.dtype).view(*ids.shape, -1)

    def _decode(self, x: Tensor, states: list[State], memory: Tensor, mask: Tensor) -> Tensor:
        """(B, L, D) outputs, given the (B, L, D) memory. `states` is updated in place."""
        for index, layer in enumerate(self.decoder):
            assert isinstance(layer, Layer)
            x, states[index] = layer.decode(self.dropout(x) if index else x, states[index])
        x = x.transpose(0, 1).contiguous()
        if self.settings.attention:
            weights = (self.query(x) @ memory.mT + mask).softmax(-1, dtype=torch.float32).to(x.dtype)
            x = self.combine(torch.cat([weights @ memory, x], 2)).tanh()
        return self.dropout(x)
