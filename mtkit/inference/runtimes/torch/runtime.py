"""The runtime for mtkit's own networks in torch: it cuts the input into batches, and shares them among the devices."""

import threading
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from pathlib import Path
from queue import SimpleQueue
from typing import TypeVar

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from mtkit import host
from mtkit.cache import library_path
from mtkit.errors import DataError, JobError
from mtkit.external.attention_kernels import attention_kernels
from mtkit.inference.options import GREEDY, RuntimeOptions, SearchOptions
from mtkit.inference.runtimes import search
from mtkit.inference.runtimes.interface import (
    NETWORK_FEATURES,
    Feature,
    OnProgress,
    Output,
    RuntimeSpec,
    batch_options,
    batches_by_length,
)
from mtkit.inference.runtimes.torch import devices
from mtkit.inference.runtimes.torch.arrays import TorchArrays
from mtkit.inference.runtimes.torch.network import Network, OutputLayer
from mtkit.inference.runtimes.torch.recurrent import RecurrentNetwork
from mtkit.inference.runtimes.torch.transformer import TransformerNetwork
from mtkit.inference.runtimes.vocabulary import Vocabulary, never_written
from mtkit.models.config import Settings
from mtkit.models.folder import WEIGHTS_FILE
from mtkit.models.tokenizer import Tokenizer
from mtkit.models.tokens import BOS, EOS, UNK, Prompt
from mtkit.properties import cached_property
from mtkit.streams.parallel import cores

Result = TypeVar("Result")
Work = Callable[[Network, list[int]], list[Result]]  # gives a result for each index of a batch

# Source subwords times beams. A step is over a hundred small kernels, so a GPU is busy only with thousands of rows.
MAX_BATCH_TOKENS = {"cpu": 1 << 13, "cuda": 1 << 19}
BYTES_PER_LOGIT = 14  # in half precision, as log-probabilities, and twice more for sampling
MIN_EXTRA_TOKENS = 8  # counted for each hypothesis; it keeps a batch below the 65,535 sentences that attention takes
CACHE_ENTRIES_PER_TOKEN = 4  # for the source, and for the output after its cache has grown once


def open_weights(spec: RuntimeSpec) -> "TorchRuntime":
    file, parallel_batches = spec.path / WEIGHTS_FILE, 1
    if host.is_command_line() and devices.choose_devices(spec.options)[0].type == "cpu":
        # Threads that share a matrix product add in another order, so each thread gets whole batches instead.
        torch.set_num_threads(1)
        parallel_batches = spec.options.threads or cores()
    try:
        weights = load_file(library_path(file))
        if not all(weight.sum().isfinite() for weight in weights.values()):
            raise ValueError("a weight is not a number")
        return TorchRuntime(weights, spec.config, spec.tokenizer, spec.options, spec.shortlist, parallel_batches)
    except torch.cuda.OutOfMemoryError:
        raise JobError("the GPU has no memory for this model; free some, or use --device cpu") from None
    except (OSError, SafetensorError, ValueError) as error:
        raise DataError(f"cannot load {file} ({error}); copy or make the model again") from None


class TorchRuntime:
    def __init__(
        self,
        weights: Mapping[str, Tensor],
        settings: Settings,
        tokenizer: Tokenizer,
        options: RuntimeOptions,
        shortlist: Path | None = None,
        parallel_batches: int = 1,
    ) -> None:
        """The weights may be on any device, and are copied. Each device decodes `parallel_batches` at once."""
        chosen = devices.choose_devices(options)
        self.device, self.precision = chosen[0].type, devices.choose_precision(options, chosen[0])
        self.features = NETWORK_FEATURES
        if shortlist:
            self.features |= {Feature.SHORTLIST}
        if settings.attention:
            self.features |= {Feature.ATTENTION}
        pieces, dtype = tokenizer.vocabulary, devices.DTYPES[self.precision]
        kind = RecurrentNetwork if settings.recurrent else TransformerNetwork
        networks: list[Network] = [kind(weights, settings, len(pieces), device, dtype) for device in chosen]
        self._networks = networks * parallel_batches
        self._vocabulary, self._shortlist_file = Vocabulary(pieces), shortlist
        # The same ids as in the runtime that this model has on a CPU.
        self._forbidden = never_written(pieces) if settings.recurrent or settings.simultaneous else [UNK]
        self._output_layers = {one: OutputLayer(*one.output_weights, self._forbidden) for one in networks}
        self._lock = threading.Lock()

        token_bytes = CACHE_ENTRIES_PER_TOKEN * settings.decoder_layers * 2 * settings.width * dtype.itemsize
        self._max_tokens, self._extra_tokens = MAX_BATCH_TOKENS[self.device], 0
        if self.device == "cuda":
            self._extra_tokens = max(MIN_EXTRA_TOKENS, BYTES_PER_LOGIT * len(pieces) // token_bytes)
            fitting = max(1, min(map(devices.memory_for_a_batch, chosen)) // token_bytes)
            while self._max_tokens > fitting:  # by halves, so that a little more free memory changes no batch
                self._max_tokens //= 2

    def generate(
        self, prompts: Sequence[Prompt], options: SearchOptions, on_progress: OnProgress | None = None
    ) -> list[list[Output]]:
        def decode(network: Network, batch: list[int]) -> list[list[Output]]:
            own = [prompts[index] for index in batch]
            listed = self._listed_ids(own) if options.shortlist else None
            if listed:
                output = OutputLayer(*network.output_weights, self._forbidden, listed)
                vocabulary = Vocabulary([self._vocabulary.pieces[number] for number in listed])
            else:
                output, vocabulary = self._output_layers[network], self._vocabulary
            state = network.start([self._vocabulary.ids(prompt.source) for prompt in own], output, options.width)
            arrays = TorchArrays(network.device, options.reseeded(batch[0]).seed)
            found = search.search(state, len(batch), batch_options(own, options), arrays)
            return [vocabulary.outputs(paths, options) for paths in found]

        return self._in_batches(decode, prompts, options, on_progress)

    def score(self, prompts: Sequence[Prompt], targets: Sequence[Sequence[str]]) -> list[list[float]]:
        def score_batch(network: Network, batch: list[int]) -> list[list[float]]:
            sources = [self._vocabulary.ids(prompts[index].source) for index in batch]
            state = network.start(sources, OutputLayer(*network.output_weights), 1)
            forced = [[*self._vocabulary.ids(targets[index]), EOS] for index in batch]
            return search.score(state, forced, TorchArrays(network.device))

        return self._in_batches(score_batch, prompts, GREEDY)

    def attention(self, prompts: Sequence[Prompt], targets: Sequence[Sequence[str]]) -> list[list[list[float]]]:
        def attend(network: Network, batch: list[int]) -> list[list[list[float]]]:
            sources = [self._vocabulary.ids(prompts[index].source) for index in batch]
            forced = [[*self._vocabulary.ids(targets[index]), EOS] for index in batch]
            state = network.start(sources, self._output_layers[network], 1)
            state.attention = []
            search.score(state, forced, TorchArrays(network.device))
            matrices = torch.stack(state.attention, 1).cpu().numpy()
            return [
                matrix[: len(target) - 1, : len(source)].tolist()
                for matrix, source, target in zip(matrices, sources, forced, strict=True)
            ]

        return self._in_batches(attend, prompts, GREEDY)

    def _in_batches(
        self,
        work: Work[Result],
        prompts: Sequence[Prompt],
        options: SearchOptions,
        on_progress: OnProgress | None = None,
    ) -> list[Result]:
        batches = list(batches_by_length(prompts, options, self._max_tokens, self._extra_tokens))
        found: dict[int, Result] = {}
        # Large calls take turns, as each fills the devices. A small one, such as a retry, does not wait for them.
        turn = self._lock if len(batches) > 1 else nullcontext()
        with turn, attention_kernels(), closing(self._map(work, batches)) as all_results:
            for batch, results in zip(batches, all_results, strict=True):
                found.update(zip(batch, results, strict=True))
                if on_progress:
                    on_progress(len(found) / len(prompts))
        return [found[index] for index in range(len(prompts))]

    def _map(self, work: Work[Result], batches: list[list[int]]) -> Generator[list[Result], None, None]:
        idle: SimpleQueue[Network] = SimpleQueue()
        for network in self._networks:
            idle.put(network)

        def run(batch: list[int]) -> list[Result]:
            network = idle.get()
            try:
                with torch.inference_mode():
                    return _within_memory(work, network, batch)
            finally:
                idle.put(network)

        if min(len(self._networks), len(batches)) <= 1:
            yield from map(run, batches)
            return
        with ThreadPoolExecutor(len(self._networks)) as threads:
            yield from threads.map(run, batches)

    def _listed_ids(self, prompts: Sequence[Prompt]) -> list[int]:
        """The special ids come first, so the search finds BOS and EOS in their usual columns."""
        sources = {"", *(piece for prompt in prompts for piece in prompt.source)}
        return sorted({UNK, BOS, EOS}.union(*(self._shortlist.get(piece, ()) for piece in sources)))

    @cached_property
    def _shortlist(self) -> dict[str, list[int]]:
        assert self._shortlist_file
        rows = (line.partition("\t") for line in self._shortlist_file.read_text(encoding="utf-8").split("\n")[:-1])
        return {source: self._vocabulary.ids(targets.split(" ")) for source, _, targets in rows}


def _within_memory(work: Work[Result], network: Network, batch: list[int]) -> list[Result]:
    """Halve a batch for which the device has no room."""
    try:
        return work(network, batch)
    except torch.cuda.OutOfMemoryError:
        if len(batch) == 1:
            raise JobError("the GPU has no memory for one sentence; try a smaller --beam, or --device cpu") from None
    # Only here, after the `except` block, have the tensors of the failed attempt been freed.
    middle = len(batch) // 2
    return _within_memory(work, network, batch[:middle]) + _within_memory(work, network, batch[middle:])
