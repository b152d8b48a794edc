"""Whole sentences through a model with a causal encoder, which CTranslate2 cannot run."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mtkit.backends.interface import Decoding
from mtkit.inference.runtimes.ctranslate2 import Sources
from mtkit.inference.runtimes.numpy.search import DecoderState, SteppedSearch
from mtkit.inference.runtimes.numpy.transformer import EOS, CausalTransformer, Tokens


class CausalSearch(SteppedSearch):
    """It computes in float32 on the CPU, whatever `decoding` says of precision and device."""

    def __init__(
        self,
        weights_file: Path,
        settings: Mapping[str, Any],
        vocabulary: Sequence[str],
        decoding: Decoding,
        longest_output: int,
    ) -> None:
        super().__init__(vocabulary, decoding, longest_output)
        self.network = CausalTransformer(weights_file, settings, vocabulary)

    def start(self, sources: Sources) -> DecoderState:
        return _Hypotheses(self.network, [[*self.network.ids(source), EOS] for source in sources])


class _Hypotheses:
    def __init__(self, network: CausalTransformer, sources: list[list[int]]) -> None:
        count = len(sources)
        self._network, self._source, self._target = network, network.source_memory(count), network.target_memory(count)
        network.encode(Tokens.of(sources, range(count), [0] * count), self._source)
        self._lengths, self._owners, self._position = np.array(list(map(len, sources))), np.arange(count), 0

    def step(self, ids: np.ndarray) -> np.ndarray:
        tokens = Tokens(ids, np.arange(len(ids)), np.full(len(ids), self._position))
        self._position += 1
        states = self._network.decode(tokens, self._target, self._source, self._owners, self._lengths[self._owners])
        logits = self._network.logits(states)
        logits[:, self._network.never_written] = -np.inf
        return logits

    def reorder(self, rows: np.ndarray) -> None:
        self._target.places, self._owners = self._target.places[rows], self._owners[rows]
