"""The runtime for NumPy networks. It computes in float32 on the CPU."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from mtkit.inference.options import SearchOptions
from mtkit.inference.runtimes.interface import (
    Feature,
    OnProgress,
    Output,
    RuntimeSpec,
    batch_options,
    batches_by_length,
    ranked,
)
from mtkit.inference.runtimes.numpy import search
from mtkit.models.folder import WEIGHTS_FILE
from mtkit.models.tokens import EOS, UNK, Prompt
from mtkit.streams.parallel import cores

BATCH_TOKENS = 4096  # source subwords times beams


class NumpyRuntime:
    features = frozenset({Feature.SAMPLING, Feature.LENGTH_PENALTY, Feature.SCORING})
    device, precision = "cpu", "float32"

    def __init__(self, spec: RuntimeSpec) -> None:
        self._vocabulary, self._threads = spec.tokenizer.vocabulary, spec.options.threads or cores()
        self._ids = {piece: number for number, piece in enumerate(self._vocabulary)}
        self.network: search.EncoderDecoder
        if spec.config.recurrent:
            from mtkit.inference.runtimes.numpy.recurrent import load_recurrent

            self.network = load_recurrent(spec.path / WEIGHTS_FILE, spec.config, self._vocabulary)
        else:
            from mtkit.inference.runtimes.numpy.transformer import CausalTransformer

            self.network = CausalTransformer(spec.path / WEIGHTS_FILE, spec.config, self._vocabulary)

    def generate(
        self, prompts: Sequence[Prompt], options: SearchOptions, on_progress: OnProgress | None = None
    ) -> list[list[Output]]:
        def decode(batch: list[int]) -> list[list[search.BeamPath]]:
            state = self.network.start([self._to_ids(prompts[index].source) for index in batch])
            own = batch_options([prompts[index] for index in batch], options)
            if options.sample:
                return search.sample(state, len(batch), own, np.random.default_rng([options.seed, batch[0]]))
            return search.beam_search(state, len(batch), own)

        batches = list(batches_by_length(prompts, options, BATCH_TOKENS))
        found: dict[int, list[search.BeamPath]] = {}
        with ThreadPoolExecutor(self._threads) as threads:
            for batch, paths in zip(batches, threads.map(decode, batches), strict=True):
                found.update(zip(batch, paths, strict=True))
                if on_progress:
                    on_progress(len(found) / len(prompts))
        return [ranked(list(map(self._output, found[index])), options) for index in range(len(prompts))]

    def score(self, prompts: Sequence[Prompt], targets: Sequence[Sequence[str]]) -> list[list[float]]:
        scores: dict[int, list[float]] = {}
        for batch in batches_by_length(prompts, SearchOptions(beam=1), BATCH_TOKENS):
            state = self.network.start([self._to_ids(prompts[index].source) for index in batch])
            forced = [[*self._to_ids(targets[index]), EOS] for index in batch]
            scores.update(zip(batch, search.score(state, forced), strict=True))
        return [scores[index] for index in range(len(prompts))]

    def _to_ids(self, pieces: Sequence[str]) -> list[int]:
        return [self._ids.get(piece, UNK) for piece in pieces]

    def _output(self, path: search.BeamPath) -> Output:
        pieces = [self._vocabulary[number] for number in path.ids if number != EOS]
        return Output(pieces, path.log_probability, len(path.ids), finished=len(pieces) < len(path.ids))
