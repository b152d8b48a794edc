"""LSTM and GRU models, which CTranslate2 cannot run, in NumPy. models/networks/recurrent.py names the weights.

OpenNMT-py's have `output_embeddings` and a bias in place of the projection and the norm, and no source end token.
R rows, S source length, D width.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from mtkit.cache import library_path
from mtkit.errors import DataError
from mtkit.inference.runtimes.search import DecoderState
from mtkit.inference.runtimes.vocabulary import never_written
from mtkit.models.config import Settings
from mtkit.models.tokens import BOS, EOS, PAD, UNK

State = np.ndarray  # (R, parts, D): a layer's output and, in an LSTM, its cell


def load_recurrent(weights_file: Path, settings: Settings, vocabulary: Sequence[str]) -> "RecurrentNetwork":
    try:
        weights = load_file(library_path(weights_file))
        if len(weights["embeddings"]) != len(vocabulary):
            raise ValueError("it does not fit the subwords")
        if not all(np.isfinite(array).all() for array in weights.values()):
            raise ValueError("a weight is not a number")
        network = RecurrentNetwork(weights, settings, never_written(vocabulary))
        network.start([[UNK]]).step(np.array([BOS]))  # shows a weight that is missing or has the wrong shape
    except (OSError, SafetensorError, LookupError, TypeError, AttributeError, ValueError) as error:
        raise DataError(f"cannot load {weights_file} ({error}); copy or make the model again") from None
    return network


class RecurrentNetwork:
    def __init__(self, weights: Mapping[str, np.ndarray], settings: Settings, forbidden: list[int]) -> None:
        self.settings, self.native = settings, "output_embeddings" not in weights
        self._embeddings = weights["embeddings"]
        self.weights = {name: np.ascontiguousarray(array.T) for name, array in weights.items()}
        self._lstm, self._never_written = settings.architecture == "lstm", forbidden

    def start(self, sources: list[list[int]]) -> DecoderState:
        rows = [[*source, EOS] for source in sources] if self.native else sources
        real = np.arange(max(map(len, rows))) < np.array(list(map(len, rows)))[:, None]
        ids = np.full(real.shape, PAD)
        ids[real] = np.concatenate(rows)
        return _DecoderState(self, ids, real)

    def embed(self, ids: np.ndarray) -> np.ndarray:
        return self._embeddings[ids] * self._embeddings.shape[1] ** 0.5

    def encode(self, ids: np.ndarray, real: np.ndarray) -> tuple[np.ndarray, list[State]]:
        """The (R, S, D) memory, and the state in which each layer of the decoder starts."""
        x = self.embed(ids)
        states = []
        directions = (0, 1) if self.settings.bidirectional_encoder else (0,)
        for layer in range(self.settings.encoder_layers):
            outputs, ends = zip(
                *(self._read(f"encoder.{layer}.{direction}", x, real, direction) for direction in directions),
                strict=True,
            )
            x = np.concatenate(outputs, 2)
            states.append(np.concatenate(ends, 2))
        return x, [states[max(-len(states), layer)] for layer in range(-self.settings.decoder_layers, 0)]

    def _read(self, name: str, x: np.ndarray, real: np.ndarray, backwards: int) -> tuple[np.ndarray, State]:
        size = len(self.weights[f"{name}.state_weight"])
        state = np.zeros((len(x), 1 + self._lstm, size), np.float32)
        outputs = np.zeros((*real.shape, size), np.float32)
        inputs = self.gates(name, x.reshape(real.size, -1)).reshape(*real.shape, -1)
        for position in range(real.shape[1])[:: -1 if backwards else 1]:
            np.copyto(state, self.advance(name, inputs[:, position], state), where=real[:, position, None, None])
            outputs[:, position] = state[:, 0]
        return outputs, state

    def gates(self, name: str, x: np.ndarray, source: str = "input") -> np.ndarray:
        gates = x @ self.weights[f"{name}.{source}_weight"]
        gates += self.weights[f"{name}.{source}_bias"]
        return gates

    def advance(self, name: str, given: np.ndarray, state: State) -> State:
        """The next state, from the input's part of the gates."""
        own, size = self.gates(name, state[:, 0], "state"), state.shape[2]
        first, second = np.hsplit(_sigmoid(given[:, : 2 * size] + own[:, : 2 * size]), 2)
        if self._lstm:
            new, shown = np.hsplit(given[:, 2 * size :] + own[:, 2 * size :], 2)
            cell = second * state[:, 1] + first * np.tanh(new)
            return np.stack([_sigmoid(shown) * np.tanh(cell), cell], 1)
        new = np.tanh(given[:, 2 * size :] + first * own[:, 2 * size :])
        return (new + second * (state[:, 0] - new))[:, None]

    def attend(self, x: np.ndarray, memory: np.ndarray, real: np.ndarray) -> np.ndarray:
        scores = np.where(real, (memory @ (x @ self.weights["query.weight"])[..., None])[..., 0], -np.inf)
        shares = np.exp(scores - scores.max(1, keepdims=True))
        context = ((shares / shares.sum(1, keepdims=True))[:, None] @ memory)[:, 0]
        return np.tanh(np.hstack([context, x]) @ self.weights["combine.weight"])

    def logits(self, x: np.ndarray) -> np.ndarray:
        weights = self.weights
        if self.native:
            x = x @ weights["projection.weight"]
            x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
            logits = (x * weights["norm.weight"] + weights["norm.bias"]) @ weights["embeddings"]
        else:
            logits = x @ weights["output_embeddings"] + weights["output_embeddings_bias"]
        logits[:, self._never_written] = -np.inf
        return logits


class _DecoderState:
    def __init__(self, network: RecurrentNetwork, ids: np.ndarray, real: np.ndarray) -> None:
        self._network, self._real, self._tags, self._owners = network, real, ids[:, 0], np.arange(len(ids))
        self._memory, self._states = network.encode(ids, real)
        self._output = np.zeros_like(self._memory[:, 0])

    def step(self, ids: np.ndarray) -> np.ndarray:
        network, settings = self._network, self._network.settings
        x = network.embed(ids)
        if settings.language_embeddings:
            x += network.embed(self._tags[self._owners])
        if settings.input_feeding:
            x = np.hstack([x, self._output])
        for layer, state in enumerate(self._states):
            name = f"decoder.{layer}.0"
            self._states[layer] = network.advance(name, network.gates(name, x), state)
            x = self._states[layer][:, 0]
        self._output = network.attend(x, self._memory, self._real) if settings.attention else x
        return network.logits(self._output)

    def reorder(self, rows: np.ndarray, sentences: np.ndarray | None = None) -> None:
        self._states, self._output = [state[rows] for state in self._states], self._output[rows]
        if not np.array_equal(owners := self._owners[rows], self._owners):  # seldom: beams keep to their sentence
            self._owners, self._memory, self._real = owners, self._memory[rows], self._real[rows]


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * x)
