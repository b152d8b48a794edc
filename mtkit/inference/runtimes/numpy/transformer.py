"""A native model with a causal encoder, run without torch.

Tokens come as flat arrays, each with the row (a sentence or a hypothesis) and the position that it belongs to.
What a token adds to a `KVCache` never changes afterwards, so each state is computed once.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import chain, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from mtkit.cache import library_path
from mtkit.errors import DataError
from mtkit.inference.runtimes.numpy import kernels
from mtkit.inference.runtimes.search import DecoderState
from mtkit.inference.runtimes.vocabulary import Vocabulary, never_written
from mtkit.models.config import Settings
from mtkit.models.positions import ROTARY_BASE, SINUSOID_BASE
from mtkit.models.tokens import EOS


class TokenBatch(NamedTuple):
    ids: np.ndarray
    rows: np.ndarray
    positions: np.ndarray

    @classmethod
    def of(cls, runs: Sequence[Sequence[int]], rows: Sequence[int], starts: Sequence[int]) -> "TokenBatch":
        """Each run of ids belongs to one row, and begins at its position in `starts`."""
        lengths = np.array(list(map(len, runs)))
        ids = np.fromiter(chain.from_iterable(runs), np.int64)
        shifts = np.repeat(np.array(starts) - lengths.cumsum() + lengths, lengths)
        return cls(ids, np.repeat(rows, lengths), np.arange(len(ids)) + shifts)


class KVCache:
    """Keys and values in one growing pool. Rows hold only their slots in it, so they are cheap to reorder."""

    def __init__(self, layers: int, heads: int, size: int, rows: int) -> None:
        self.pools = [np.empty((32 * rows, 2, heads, size), np.float32) for _ in range(layers)]
        self.slots = np.zeros((rows, 32), np.int64)
        self._used = 0

    def allocate(self, tokens: TokenBatch) -> slice:
        """New entries for these tokens."""
        entries = slice(self._used, self._used + len(tokens.ids))
        if entries.stop > len(self.pools[0]):
            for layer, pool in enumerate(self.pools):
                self.pools[layer] = np.empty((2 * entries.stop, *pool.shape[1:]), np.float32)
                self.pools[layer][: self._used] = pool[: self._used]
        if (last := tokens.positions.max()) >= self.slots.shape[1]:
            self.slots = np.pad(self.slots, ((0, 0), (0, last)))
        self.slots[tokens.rows, tokens.positions] = np.arange(entries.start, entries.stop)
        self._used = entries.stop
        return entries


class CausalTransformer:
    def __init__(self, weights_file: Path, settings: Settings, vocabulary: Sequence[str]) -> None:
        try:
            stored = load_file(library_path(weights_file))
            weights = {name: array.astype(np.float32, copy=False) for name, array in stored.items()}
            _check(weights, settings, len(vocabulary))
        except (OSError, SafetensorError, TypeError, AttributeError, ValueError) as error:  # two for types NumPy lacks
            raise DataError(f"cannot load {weights_file} ({error}); copy or make the model again") from None
        self.vocabulary = list(vocabulary)
        self.ids = Vocabulary(vocabulary).ids
        self.never_written = never_written(vocabulary)
        self._embeddings = weights["embeddings"]
        self._weights = {name: np.ascontiguousarray(array.T) for name, array in weights.items()}
        self._encoders, self._decoders = settings.encoder_layers, settings.decoder_layers
        self._width, self._heads = settings.width, settings.heads
        self._size = self._width // self._heads
        self._norm_first, self._relu = settings.norm == "pre", settings.activation == "relu"
        self._rotary = settings.positions == "rotary"
        self._feed_forwards = ["feed_forward", "adapter"] if settings.adapter_width else ["feed_forward"]
        self._rope_freqs = np.empty((0, 0), np.complex64)

    def start(self, sources: list[list[int]]) -> DecoderState:
        """For whole sentences."""
        return _DecoderState(self, [[*source, EOS] for source in sources])

    def source_cache(self, rows: int) -> KVCache:
        """The encoder's own layers, then what each decoder layer attends to."""
        return KVCache(self._encoders + self._decoders, self._heads, self._size, rows)

    def target_cache(self, rows: int) -> KVCache:
        return KVCache(self._decoders, self._heads, self._size, rows)

    def encode(self, tokens: TokenBatch, source: KVCache) -> None:
        """Add source tokens to those before them."""
        entries = source.allocate(tokens)
        x, rotations = self._embed(tokens)
        for layer in range(self._encoders):
            x = self._self_attention(x, f"encoder.layers.{layer}", source, layer, entries, tokens, rotations)
            x = self._feed_forward(x, f"encoder.layers.{layer}")
        x = self._enter(x, "encoder")
        for layer in range(self._decoders):
            both = x @ self._weights[f"decoder.layers.{layer}.cross_attention.key_value.weight"]
            source.pools[self._encoders + layer][entries] = both.reshape(len(x), 2, self._heads, -1)

    def decode(
        self, tokens: TokenBatch, target: KVCache, source: KVCache, source_rows: np.ndarray, visible: np.ndarray
    ) -> np.ndarray:
        """The states of target tokens, each of which sees the first `visible` tokens of its source row."""
        entries = target.allocate(tokens)
        x, rotations = self._embed(tokens)
        for layer in range(self._decoders):
            name = f"decoder.layers.{layer}"
            x = self._self_attention(x, name, target, layer, entries, tokens, rotations)
            block = f"{name}.cross_attention"
            queries = (self._enter(x, block) @ self._weights[f"{block}.query.weight"]).reshape(len(x), self._heads, -1)
            mixed = kernels.attend(queries, source.pools[self._encoders + layer], source.slots, source_rows, visible)
            x = self._feed_forward(self._leave(x, block, mixed), name)
        return self._enter(x, "decoder")

    def logits(self, states: np.ndarray) -> np.ndarray:
        return states @ self._weights["embeddings"]

    def _embed(self, tokens: TokenBatch) -> tuple[np.ndarray, np.ndarray]:
        """The inputs, and each position's angles as unit complex numbers."""
        table = self._rope_freqs
        if (last := tokens.positions.max()) >= len(table):
            size, base = (self._size, ROTARY_BASE) if self._rotary else (self._width, SINUSOID_BASE)
            angles = np.outer(np.arange(2 * last + 64), base ** (-np.arange(0, size, 2) / size))
            table = self._rope_freqs = np.exp(1j * angles).astype(np.complex64)
        x, rotations = self._embeddings[tokens.ids] * self._width**0.5, table[tokens.positions]
        return (
            (x, np.tile(rotations, self._heads))
            if self._rotary
            else (x + np.hstack([rotations.imag, rotations.real]), rotations)
        )

    def _self_attention(
        self,
        x: np.ndarray,
        name: str,
        memory: KVCache,
        layer: int,
        entries: slice,
        tokens: TokenBatch,
        rotations: np.ndarray,
    ) -> np.ndarray:
        block, pool = f"{name}.self_attention", memory.pools[layer]
        parts = (self._enter(x, block) @ self._weights[f"{block}.query_key_value.weight"]).reshape(len(x), 3, -1)
        if self._rotary:
            parts.view(np.complex64)[:, :2] *= rotations[:, None]
        parts = parts.reshape(len(x), 3, self._heads, -1)
        pool[entries] = parts[:, 1:]
        mixed = kernels.attend(parts[:, 0].copy(), pool, memory.slots, tokens.rows, tokens.positions + 1)
        return self._leave(x, block, mixed)

    def _feed_forward(self, x: np.ndarray, name: str) -> np.ndarray:
        for block in (f"{name}.{kind}" for kind in self._feed_forwards):
            inner = self._enter(x, block) @ self._weights[f"{block}.inner.weight"]
            if self._relu:
                np.maximum(inner, 0, out=inner)
            else:
                kernels.gelu(inner)
            x = self._leave(x, block, inner)
        return x

    def _enter(self, x: np.ndarray, block: str) -> np.ndarray:
        return self._normalize(x, block) if self._norm_first else x

    def _leave(self, x: np.ndarray, block: str, branch: np.ndarray) -> np.ndarray:
        x += branch.reshape(len(x), -1) @ self._weights[f"{block}.output.weight"]
        return x if self._norm_first else self._normalize(x, block)

    def _normalize(self, x: np.ndarray, block: str) -> np.ndarray:
        return kernels.normalize(x, self._weights[f"{block}.norm.weight"], self._weights[f"{block}.norm.bias"])


class _DecoderState:
    def __init__(self, network: CausalTransformer, sources: list[list[int]]) -> None:
        count = len(sources)
        self._network, self._source, self._target = network, network.source_cache(count), network.target_cache(count)
        network.encode(TokenBatch.of(sources, range(count), [0] * count), self._source)
        self._lengths, self._owners, self._position = np.array(list(map(len, sources))), np.arange(count), 0

    def step(self, ids: np.ndarray) -> np.ndarray:
        tokens = TokenBatch(ids, np.arange(len(ids)), np.full(len(ids), self._position))
        self._position += 1
        states = self._network.decode(tokens, self._target, self._source, self._owners, self._lengths[self._owners])
        logits = self._network.logits(states)
        logits[:, self._network.never_written] = -np.inf
        return logits

    def reorder(self, rows: np.ndarray, sentences: np.ndarray | None = None) -> None:
        self._target.slots, self._owners = self._target.slots[rows], self._owners[rows]


def _check(weights: Mapping[str, np.ndarray], settings: Settings, pieces: int) -> None:
    """The compiled loops trust every shape."""
    width, square = settings.width, (settings.width, settings.width)
    inner = {"feed_forward": settings.feed_forward, "adapter": settings.adapter_width}
    blocks = {name: {"inner": (size, width), "output": (width, size)} for name, size in inner.items() if size}
    blocks["self_attention"] = {"query_key_value": (3 * width, width), "output": square}
    crossing = {"cross_attention": {"query": square, "key_value": (2 * width, width), "output": square}}
    stacks = {"encoder": (settings.encoder_layers, blocks), "decoder": (settings.decoder_layers, blocks | crossing)}
    shapes: dict[str, tuple[int, ...]] = {"embeddings": (pieces, width)}
    norms = list(stacks) if settings.norm == "pre" else []
    for stack, (layers, own) in stacks.items():
        for layer, block in product(range(layers), own):
            norms.append(f"{stack}.layers.{layer}.{block}")
            shapes |= {f"{norms[-1]}.{name}.weight": shape for name, shape in own[block].items()}
    shapes |= {f"{block}.norm.{name}": (width,) for block in norms for name in ("weight", "bias")}
    step = math.lcm(2, settings.heads * (2 if settings.positions == "rotary" else 1))
    if shapes != {name: array.shape for name, array in weights.items()} or width % step:
        raise ValueError("it does not fit the subwords and settings")
    if not all(np.isfinite(array).all() for array in weights.values()):
        raise ValueError("a weight is not a number")
