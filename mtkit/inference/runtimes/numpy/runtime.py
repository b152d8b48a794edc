"""The runtime for NumPy networks. It computes in float32 on the CPU."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from mtkit.inference.options import SearchOptions
from mtkit.inference.runtimes import search
from mtkit.inference.runtimes.interface import (
    NETWORK_FEATURES,
    OnProgress,
    Output,
    RuntimeSpec,
    batch_options,
    batches_by_length,
)
from mtkit.inference.runtimes.numpy.arrays import NumpyArrays
from mtkit.inference.runtimes.vocabulary import Vocabulary
from mtkit.models.folder import WEIGHTS_FILE
from mtkit.models.tokens import EOS, Prompt
from mtkit.streams.parallel import cores

BATCH_TOKENS = 4096  # source subwords times beams


class NumpyRuntime:
    features = NETWORK_FEATURES
    device, precision = "cpu", "float32"

    def __init__(self, spec: RuntimeSpec) -> None:
        self._vocabulary, self._threads = Vocabulary(spec.tokenizer.vocabulary), spec.options.threads or cores()
        self.network: search.EncoderDecoder
        if spec.config.recurrent:
            from mtkit.inference.runtimes.numpy.recurrent import load_recurrent

            self.network = load_recurrent(spec.path / WEIGHTS_FILE, spec.config, spec.tokenizer.vocabulary)
        else:
            from mtkit.inference.runtimes.numpy.transformer import CausalTransformer

            self.network = CausalTransformer(spec.path / WEIGHTS_FILE, spec.config, spec.tokenizer.vocabulary)

    def generate(
        self, prompts: Sequence[Prompt], options: SearchOptions, on_progress: OnProgress | None = None
    ) -> list[list[Output]]:
        def decode(batch: list[int]) -> list[list[search.BeamPath]]:
            state = self.network.start([self._vocabulary.ids(prompts[index].source) for index in batch])
            own = batch_options([prompts[index] for index in batch], options)
            return search.search(state, len(batch), own, NumpyArrays([options.seed, batch[0]]))

        batches = list(batches_by_length(prompts, options, BATCH_TOKENS))
        found: dict[int, list[search.BeamPath]] = {}
        with ThreadPoolExecutor(self._threads) as threads:
            for batch, paths in zip(batches, threads.map(decode, batches), strict=True):
                found.update(zip(batch, paths, strict=True))
                if on_progress:
                    on_progress(len(found) / len(prompts))
        return [self._vocabulary.outputs(found[index], options) for index in range(len(prompts))]

    def score(self, prompts: Sequence[Prompt], targets: Sequence[Sequence[str]]) -> list[list[float]]:
        scores: dict[int, list[float]] = {}
        for batch in batches_by_length(prompts, SearchOptions(beam=1), BATCH_TOKENS):
            state = self.network.start([self._vocabulary.ids(prompts[index].source) for index in batch])
            forced = [[*self._vocabulary.ids(targets[index]), EOS] for index in batch]
            scores.update(zip(batch, search.score(state, forced, NumpyArrays()), strict=True))
        return [scores[index] for index in range(len(prompts))]
