"""Transformers on CTranslate2, in batches that depend on the input alone."""

import json
import mmap
import struct
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ctranslate2

from mtkit.errors import DataError, JobError
from mtkit.inference.options import SearchOptions
from mtkit.inference.runtimes.cuda import gpu_memories
from mtkit.inference.runtimes.devices import choose_device, open_translator
from mtkit.inference.runtimes.interface import (
    NETWORK_FEATURES,
    Feature,
    OnProgress,
    Output,
    RuntimeSpec,
    batch_options,
    batches_by_length,
    ranked,
)
from mtkit.models.tokens import Prompt
from mtkit.streams.parallel import cores

# Source subwords times beams. A CPU does best with a batch that stays in its cache.
CPU_BATCH_TOKENS = 2048
CPU_SCORING_TOKENS = 512  # scoring holds the logits of all positions, and a large buffer is slow to allocate
GPU_BATCH_TOKENS_PER_GIB = 1024
# Threads that share a batch wait for each other after every operation. That makes a small model many times slower.
MODEL_BYTES_PER_THREAD = 100 << 20
MIN_SHORTLIST_TOKENS = 256  # source subwords in a batch; the list of a smaller one misses too many rare words

_SEED_LOCK = threading.Lock()  # CTranslate2 has one seed for the whole process


class CTranslate2Runtime:
    def __init__(self, spec: RuntimeSpec) -> None:
        self.path, self.threads = spec.path, spec.options.threads or cores()
        self.features = NETWORK_FEATURES | {Feature.ATTENTION}
        if spec.shortlist:
            self.features |= {Feature.SHORTLIST}
        with self._loading():
            self.eos = json.loads((self.path / "config.json").read_bytes())["eos_token"]
        self._gpus, self.precision = choose_device(spec.options, self.path)
        self.device, self._batch_tokens = "cpu", CPU_BATCH_TOKENS
        if self._gpus:
            gibibytes = min(gpu_memories()[index] for index in self._gpus) >> 30
            self.device, self._batch_tokens = "cuda", GPU_BATCH_TOKENS_PER_GIB * max(1, gibibytes)
        self._shortlist = spec.shortlist
        self._lock = threading.Lock()
        # The model is loaded on first use, when the input shows how best to share out the cores.
        self._model: Any = None
        self._has_shortlist = self._has_attention = False

    def generate(
        self, prompts: Sequence[Prompt], options: SearchOptions, on_progress: OnProgress | None = None
    ) -> list[list[Output]]:
        with self._decoding():
            while True:
                try:
                    return self._generate(prompts, options, on_progress)
                except RuntimeError as error:
                    if "out of memory" not in str(error) or options.batch_size or self._batch_tokens == 1:
                        raise
                    self._batch_tokens //= 2

    def _generate(
        self, prompts: Sequence[Prompt], options: SearchOptions, on_progress: OnProgress | None
    ) -> list[list[Output]]:
        batches = list(batches_by_length(prompts, options, self._batch_tokens))
        shortlisted = [self._uses_shortlist([prompts[index] for index in batch], options) for batch in batches]
        # With one seed for all threads, sampled batches must run one by one.
        model = self._loaded(1 if options.sample else len(batches), any(shortlisted))
        submitted: dict[int, Any] = {}
        for number, batch in enumerate(batches):
            if on_progress:
                on_progress(len(submitted) / len(prompts))
            own = [prompts[index] for index in batch]
            if options.sample:
                with _SEED_LOCK:
                    ctranslate2.set_random_seed(options.reseeded(number).seed)
                    futures = self._submit(model, own, options, shortlisted[number])
                    futures[0].result()
            else:
                futures = self._submit(model, own, options, shortlisted[number])
            submitted.update(zip(batch, futures, strict=True))
        return [self._outputs(submitted[index].result(), prompt, options) for index, prompt in enumerate(prompts)]

    def score(self, prompts: Sequence[Prompt], targets: Sequence[Sequence[str]]) -> list[list[float]]:
        pairs = list(zip(prompts, targets, strict=True))
        with self._decoding():
            results = self._loaded(self.threads).score_batch(
                [list(prompt.source) for prompt in prompts],
                [[*prompt.target_prefix, *target] for prompt, target in pairs],
                max_batch_size=CPU_SCORING_TOKENS if self.device == "cpu" else self._batch_tokens,
                batch_type="tokens",
                max_input_length=0,
            )
        return [result.log_probs[len(prompt.target_prefix) :] for prompt, result in zip(prompts, results, strict=True)]

    def attention(self, prompts: Sequence[Prompt], targets: Sequence[Sequence[str]]) -> list[list[list[float]]]:
        batches = list(batches_by_length(prompts, SearchOptions(beam=1), self._batch_tokens))
        submitted: dict[int, Any] = {}
        with self._decoding():
            for batch in batches:
                forced = [[*prompts[index].target_prefix, *targets[index]] for index in batch]
                futures = self._loaded(len(batches), attention=True).translate_batch(
                    [list(prompts[index].source) for index in batch],
                    [[*pieces, self.eos] for pieces in forced],
                    asynchronous=True,
                    beam_size=1,
                    max_input_length=0,
                    max_decoding_length=max(map(len, forced)) + 1,
                    return_attention=True,
                )
                submitted.update(zip(batch, futures, strict=True))
            return [
                submitted[index].result().attention[0][len(prompt.target_prefix) :][: len(target)]
                for index, (prompt, target) in enumerate(zip(prompts, targets, strict=True))
            ]

    def open_model(self, parallel_batches: int, files: dict[str, bytes] | None = None) -> Any:
        """A new `ctranslate2.Translator`. `files` are read in place of the artifact's own, or in addition."""
        with self._loading():
            if files:
                files = {file.name: file.read_bytes() for file in self.path.iterdir() if file.name not in files} | files
            return open_translator(
                self.path,
                self.device,
                device_index=self._gpus or 0,
                compute_type=self.precision,
                inter_threads=parallel_batches,  # on each device
                intra_threads=self._threads_per_batch(parallel_batches),
                max_queued_batches=1,  # a queued batch is decoded even after Ctrl-C
                files=files,
            )

    def _threads_per_batch(self, parallel_batches: int) -> int:
        if self.precision != "int8":  # threads that share a matrix product add in another order, which changes floats
            return 1
        useful = (self.path / "model.bin").stat().st_size // MODEL_BYTES_PER_THREAD
        return max(1, min(useful, self.threads // parallel_batches))

    def _loaded(self, batches: int, shortlist: bool = False, attention: bool = False) -> Any:
        parallel = 1 if self.device == "cuda" else max(1, min(self.threads, batches))
        with self._lock:
            lacks_feature = (shortlist and not self._has_shortlist) or (attention and not self._has_attention)
            if self._model is None or self._model.num_translators < parallel or lacks_feature:
                if self._model and not self._gpus:
                    parallel = max(parallel, self._model.num_translators)
                self._model = None  # never two copies in memory
                self._has_shortlist |= shortlist
                self._has_attention |= attention
                files = {}
                with self._loading():
                    # The shortlist is stored outside the export, as CTranslate2 would read it even when it is not used.
                    if self._shortlist and self._has_shortlist:
                        files["vmap.txt"] = self._shortlist.read_bytes()
                    if self._has_attention:
                        files["model.bin"] = _with_alignment_heads(self.path / "model.bin")
                self._model = self.open_model(parallel, files or None)
            return self._model

    def _uses_shortlist(self, batch: Sequence[Prompt], options: SearchOptions) -> bool:
        """Samples, n-best lists and retries are meant to reach unlikely words. A GPU's batches would list them all."""
        if options.shortlist is not None:
            return options.shortlist
        if not self._shortlist or self._gpus or options.sample or options.nbest > 1:
            return False
        return sum(len(prompt.source) for prompt in batch) >= MIN_SHORTLIST_TOKENS

    def _submit(self, model: Any, batch: Sequence[Prompt], options: SearchOptions, shortlist: bool) -> list[Any]:
        prefixes = [list(prompt.target_prefix) for prompt in batch]
        return model.translate_batch(
            [list(prompt.source) for prompt in batch],
            prefixes if any(prefixes) else None,
            asynchronous=True,
            beam_size=1 if options.sample else options.width,
            patience=options.patience,
            num_hypotheses=options.width * options.patience,
            # With a penalty, CTranslate2 stops once enough hypotheses have ended, even if the best one goes on. With a
            # very confident model those are poor, short ones. Without a penalty it waits, so `ranked` applies it.
            length_penalty=0,
            sampling_topk=options.top_k if options.sample else 1,
            sampling_temperature=options.temperature if options.sample else 1,
            max_input_length=0,  # by default, CTranslate2 silently truncates long sources
            max_decoding_length=batch_options(batch, options).max_length,
            no_repeat_ngram_size=options.no_repeat_ngram,
            min_decoding_length=min(map(len, prefixes)) + 1,
            disable_unk=True,
            use_vmap=shortlist,
            return_scores=True,
            return_end_token=True,
        )

    def _outputs(self, result: Any, prompt: Prompt, options: SearchOptions) -> list[Output]:
        outputs = []
        for pieces, log_probability in zip(result.hypotheses, result.scores, strict=True):
            finished = pieces[-1:] == [self.eos]
            text = pieces[len(prompt.target_prefix) : -1 if finished else None]
            outputs.append(Output(text, log_probability, len(pieces), finished))
        return ranked(outputs, options)

    @contextmanager
    def _loading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, RuntimeError, ValueError, KeyError, TypeError) as error:
            raise DataError(f"cannot load {self.path} ({error}); copy or make the model again") from None

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:  # such as an EOS token that the vocabulary lacks
            raise DataError(f"cannot use {self.path} ({error}); copy or make the model again") from None
        except RuntimeError as error:
            other = "--device cpu" if self.device == "cuda" else "a smaller --beam"
            raise JobError(f"decoding failed ({error}); try a smaller --batch-size, or {other}") from None


def _with_alignment_heads(file: Path) -> bytes:
    """The model, set to return the mean attention of the penultimate decoder layer (Garg et al. 2019).

    By default it returns one head of the last layer, which aligns badly. Only the model file can choose another.
    """
    with file.open("rb") as stored, mmap.mmap(stored.fileno(), 0, access=mmap.ACCESS_COPY) as model:
        layer = -2 if model.find(b"decoder/layer_2/") >= 0 else -1  # the first of two layers aligns worse
        for name, value in ((b"decoder/alignment_heads\0", 0), (b"decoder/alignment_layer\0", layer)):  # 0 is all
            if (position := model.find(name)) >= 0:
                # After the name come the rank, the type and the size in bytes, and then the 16-bit value.
                struct.pack_into("h", model, position + len(name) + 6, value)
        return model[:]
