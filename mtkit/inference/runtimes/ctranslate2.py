"""Beam search and sampling over subwords, in batches that depend on the input alone."""

import json
import math
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import ctranslate2

from mtkit.backends.interface import Decoding
from mtkit.cache import library_path
from mtkit.errors import DataError, JobError, UsageError
from mtkit.models.folder import SHORTLIST
from mtkit.streams.parallel import cores

PRECISIONS = ("int8", "float32", "float16", "bfloat16")
# Source subwords times beams. A CPU does best with a batch that stays in its cache.
BATCH_TOKENS = {"cpu": 2048, "cuda": 16384}

Sources = Sequence[Sequence[str]]


class Frame(NamedTuple):
    """The subwords that tell a model its task."""

    before: tuple[str, ...] = ()  # the source
    after: tuple[str, ...] = ()
    opening: tuple[str, ...] = ()  # of the output; forced, then removed


class Output(NamedTuple):
    pieces: list[str]
    log_probability: float
    steps: int  # the length that the penalty counts, end token included
    finished: bool  # False if it was stopped at the length limit


class Search:
    """A CTranslate2 model, and the way to search it."""

    def __init__(self, model: Path, decoding: Decoding, longest_output: int, frame: Frame | None = None) -> None:
        check_decoding(decoding)
        self.decoding = decoding
        self.longest_output = longest_output
        self._frame = frame or Frame()
        self._device = _choose_device(decoding)
        self._beam = 1 if decoding.sample else max(decoding.beam, decoding.nbest)
        self._model = model
        self._shortlist = model.with_name(SHORTLIST) if decoding.shortlist else None
        self._engine: Any = None  # loaded once the input shows how best to share out the cores
        self._end = ""

    def __call__(
        self, sources: Sources, place: str, progress: Callable[[float], None] | None = None
    ) -> list[list[Output]]:
        """The best outputs for each source. `place` says where in the input they are, to seed sampling."""
        if self.decoding.sample:
            return self._run(sources, place, progress)
        # A search finds the same again, and real text repeats itself: headings, subtitles, menus.
        distinct = list(dict.fromkeys(map(tuple, sources)))
        found = dict(zip(distinct, self._run(distinct, place, progress), strict=True))
        return [found[tuple(source)] for source in sources]

    def _run(self, sources: Sources, place: str, progress: Callable[[float], None] | None) -> list[list[Output]]:
        started: list[tuple[int, Any]] = []
        batches = list(self._batches(sources))
        self._load(len(batches))
        try:
            for number, batch in enumerate(batches):
                if progress:
                    progress(len(started) / len(sources))
                if self.decoding.sample:
                    ctranslate2.set_random_seed(_seed(self.decoding.seed, place, number))
                futures = self._start([sources[index] for index in batch])
                if self.decoding.sample:
                    futures[0].result()  # a new seed would reach the batch that is under way too
                started.extend(zip(batch, futures, strict=True))
            found = {index: self._outputs(future.result()) for index, future in started}
        except ValueError as error:  # such as an end token that the vocabulary lacks
            raise DataError(f"cannot use {self._model} ({error}); copy or make the model again") from None
        except RuntimeError as error:
            other = "--device cpu" if self._device == "cuda" else "a smaller --beam"
            raise JobError(f"decoding failed ({error}); try a smaller --batch-size, or {other}") from None
        return [found[index] for index in range(len(sources))]

    def _load(self, batches: int) -> None:
        side_by_side, threads_each = self._threads(batches)
        if self._engine is not None and self._engine.num_translators >= side_by_side:
            return
        self._engine = None  # never two copies in memory
        try:
            self._end = json.loads((self._model / "config.json").read_bytes())["eos_token"]
            self._engine = ctranslate2.Translator(
                library_path(self._model),
                self._device,
                compute_type=self.decoding.precision,
                inter_threads=side_by_side,
                intra_threads=threads_each,
                max_queued_batches=1,  # what is queued must be decoded even after Ctrl-C
                files=self._files(),
            )
        except (OSError, RuntimeError, ValueError, KeyError, TypeError) as error:
            raise DataError(f"cannot load {self._model} ({error}); copy or make the model again") from None

    def _files(self) -> dict[str, bytes] | None:
        """The shortlist lies outside the export, since CTranslate2 would read it even when it is not used."""
        if not self._shortlist:
            return None
        return {file.name: file.read_bytes() for file in self._model.iterdir()} | {
            "vmap.txt": self._shortlist.read_bytes()
        }

    def _threads(self, batches: int) -> tuple[int, int]:
        """Batches at a time, and threads for each, such that the number of cores cannot change a result."""
        threads = self.decoding.threads or cores()
        # CTranslate2 has one seed for all of its threads, so sampled batches go one by one.
        side_by_side = 1 if self.decoding.sample or self._device == "cuda" else min(threads, batches)
        # Threads that share a product add in another order, which only integers forgive.
        return side_by_side, threads // side_by_side if self.decoding.precision == "int8" else 1

    def _batches(self, sources: Sources) -> Iterator[list[int]]:
        """Indices of sources of like length; the longest come first, so that the cores end together."""
        order = sorted(range(len(sources)), key=lambda index: -len(sources[index]))
        tokens = BATCH_TOKENS[self._device] // max(self._beam, self.decoding.nbest)
        start = 0
        while start < len(order):
            size = self.decoding.batch_size or max(1, tokens // len(sources[order[start]]))
            yield order[start : start + size]
            start += size

    def _start(self, batch: Sources) -> list[Any]:
        decoding, (before, after, opening) = self.decoding, self._frame
        return self._engine.translate_batch(
            [[*before, *source, *after] for source in batch],
            [list(opening)] * len(batch) if opening else None,
            asynchronous=True,
            beam_size=self._beam,
            num_hypotheses=decoding.nbest if decoding.sample else self._beam,
            # With a penalty, CTranslate2 stops once enough hypotheses have ended, even if the best goes on. Under a
            # very sure model those are poor ones, cut short. Without one it waits, so the penalty is applied here.
            length_penalty=0,
            sampling_topk=decoding.top_k if decoding.sample else 1,
            sampling_temperature=decoding.temperature if decoding.sample else 1,
            max_input_length=0,  # by default, CTranslate2 cuts long sources without a word
            max_decoding_length=self.longest_output,
            min_decoding_length=len(opening) + 1,
            disable_unk=True,
            use_vmap=decoding.shortlist,
            return_scores=True,
            return_end_token=True,
        )

    def _outputs(self, result: Any) -> list[Output]:
        penalty = self.decoding.length_penalty
        found = zip(result.hypotheses, result.scores, strict=True)
        outputs = []
        for pieces, total in sorted(found, key=lambda one: -one[1] / len(one[0]) ** penalty)[: self.decoding.nbest]:
            steps, finished = len(pieces), pieces[-1:] == [self._end]
            outputs.append(Output(pieces[len(self._frame.opening) : steps - finished], total, steps, finished))
        return outputs


def check_decoding(decoding: Decoding) -> None:
    """Refuse settings that mean nothing, before a model is fetched or loaded."""
    counts = (decoding.beam, decoding.nbest, 1 if decoding.batch_size is None else decoding.batch_size)
    rules = {
        "--beam, --nbest and --batch-size must be 1 or more": min(counts) >= 1,
        "--top-k must be 0 or more": decoding.top_k >= 0,
        "--temperature must be a number above 0": 0 < decoding.temperature < math.inf,
        "--length-penalty must be between -10 and 10": abs(decoding.length_penalty) <= 10,
        f"--precision must be one of {', '.join(PRECISIONS)}": decoding.precision in PRECISIONS,
        "--device must be auto, cpu or cuda": decoding.device in ("auto", "cpu", "cuda"),
        "--sample with --top-k 1 has only one outcome; raise --top-k or drop --nbest": not (
            decoding.sample and decoding.top_k == 1 and decoding.nbest > 1
        ),
    }
    for rule, kept in rules.items():
        if not kept:
            raise UsageError(rule)


def _choose_device(decoding: Decoding) -> str:
    gpu = decoding.device != "cpu" and ctranslate2.get_cuda_device_count() > 0
    if decoding.device == "cuda" and not gpu:
        raise UsageError("--device cuda finds no GPU; use --device cpu")
    device = "cuda" if gpu else "cpu"
    if decoding.precision not in ctranslate2.get_supported_compute_types(device):
        raise UsageError(f"this {device} device cannot compute in {decoding.precision}; use --precision float32")
    return device


def _seed(*parts: object) -> int:
    return zlib.crc32(repr(parts).encode()) >> 1  # CTranslate2 takes 2**32 - 1 to mean "unseeded"
