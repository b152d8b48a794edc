"""Incremental decoding with the LSTM and GRU models of models/networks.

OpenNMT-py's have `output_embeddings` and a bias in place of the projection and the norm, and no source end token.
B sentences, R rows, L source length, D width.
"""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from mtkit.inference.runtimes.torch.network import OutputLayer, additive_mask, load_weights, new_model, padded_sources
from mtkit.models.config import Settings
from mtkit.models.networks.recurrent import Recurrent
from mtkit.models.tokens import EOS


class RecurrentNetwork:
    def __init__(
        self,
        weights: Mapping[str, Tensor],
        settings: Settings,
        vocabulary: int,
        device: torch.device,
        dtype: torch.dtype,
    ) -> None:
        self.settings, self.device, self.dtype = settings, device, dtype
        self.model = model = new_model(Recurrent, settings, vocabulary, device, dtype)
        self._source_end = [EOS]
        self.output_weights: tuple[Tensor, Tensor | None] = model.embeddings, None
        if "output_embeddings" in weights:
            model.projection = model.norm = nn.Identity()
            model.output_embeddings = nn.Parameter(model.embeddings.new_empty(vocabulary, settings.width), False)
            model.output_embeddings_bias = nn.Parameter(model.embeddings.new_empty(vocabulary), False)
            self._source_end = []
            self.output_weights = model.output_embeddings, model.output_embeddings_bias
        load_weights(model, weights)

    def start(self, sources: list[list[int]], output: OutputLayer, width: int) -> "_DecoderState":
        ids, real = padded_sources([[*source, *self._source_end] for source in sources], self.device)
        return _DecoderState(self, ids, real, output)

    def embed(self, ids: Tensor) -> Tensor:
        return functional.embedding(ids, self.model.embeddings) * self.settings.embedding_size**0.5

    def encode(self, ids: Tensor, real: Tensor) -> tuple[Tensor, list[list[Tensor]]]:
        """The (B, L, D) memory, and the state in which each layer of the decoder starts."""
        memory, states = self.embed(ids.T), []
        for layer in self.model.encoder:
            memory, state = layer.encode(memory, real.T)
            states.append(state)
        starts = [states[max(-len(states), index)] for index in range(-self.settings.decoder_layers, 0)]
        return memory.transpose(0, 1).contiguous(), starts


class _DecoderState:
    def __init__(self, network: RecurrentNetwork, ids: Tensor, real: Tensor, output: OutputLayer) -> None:
        self.attention: list[Tensor] | None = None
        self._network, self._output = network, output
        self._memory, self._states = network.encode(ids, real)
        self._mask = additive_mask(real[:, None], network.dtype)
        self._tags = network.embed(ids[:, :1])
        self._previous = torch.zeros_like(self._memory[:, 0])

    def step(self, ids: Tensor) -> Tensor:
        model, settings = self._network.model, self._network.settings
        x = self._network.embed(self._output.ids(ids))  # (R, E)
        if settings.language_embeddings:
            x = (x.view(len(self._tags), -1, x.shape[1]) + self._tags).flatten(0, 1)
        if settings.input_feeding:
            x = torch.cat([x, self._previous], 1)
        for index, (cell,) in enumerate(model.decoder):
            state = self._states[index]
            weights = cell.input_weight, cell.state_weight, cell.input_bias, cell.state_bias
            if settings.architecture == "lstm":
                self._states[index] = list(torch.lstm_cell(x, state, *weights))
            else:
                self._states[index] = [torch.gru_cell(x, state[0], *weights)]
            x = self._states[index][0]
        self._previous = self._attend(x) if settings.attention else x
        return self._output.logits(model.norm(model.projection(self._previous)))

    def reorder(self, rows: Tensor, sentences: Tensor | None = None) -> None:
        self._states = [[part[rows] for part in state] for state in self._states]
        self._previous = self._previous[rows]
        if sentences is not None:
            self._memory, self._mask, self._tags = self._memory[sentences], self._mask[sentences], self._tags[sentences]

    def _attend(self, x: Tensor) -> Tensor:
        model = self._network.model
        queries = model.query(x).view(len(self._memory), -1, x.shape[1])
        weights = (queries @ self._memory.mT + self._mask).softmax(2, dtype=torch.float32)
        if self.attention is not None:
            self.attention.append(weights.flatten(0, 1))
        context = (weights.to(x.dtype) @ self._memory).flatten(0, 1)
        return model.combine(torch.cat([context, x], 1)).tanh()
