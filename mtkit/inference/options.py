"""The options of translation: where a model runs, and how its output is searched."""

import math
import re
import zlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from mtkit.errors import UsageError
from mtkit.inference.remote_options import RemoteOptions

RUNTIME_CHOICES = ("auto", "ctranslate2", "torch", "numpy")
PRECISIONS = ("auto", "int8", "float32", "float16", "bfloat16")
_DEVICE = re.compile(r"auto|cpu|cuda(:[0-9]{1,4}(,[0-9]{1,4})*)?")
_EXTRA_LENGTH = 10  # subwords beyond the ratio, as a very short source may need a longer translation
_UNREPORTED = ("max_length", "max_length_ratio", "no_repeat_ngram", "patience")


@dataclass(frozen=True)
class RuntimeOptions:
    """Fixed when a model is loaded."""

    device: str = "auto"  # "cpu", "cuda" for all GPUs, or "cuda:0,1" for some; "auto" is the first GPU, if it works
    precision: str = "auto"  # the fastest that the runtime and the device have
    threads: int | None = None  # by default, all cores
    runtime: str = "auto"  # the fastest that works
    remote: RemoteOptions | None = None  # for a language model on a server; other models ignore it

    def __post_init__(self) -> None:
        if not _DEVICE.fullmatch(self.device):
            raise UsageError("--device must be one of auto, cpu, cuda, or GPUs by their numbers, as in cuda:0,1")
        if self.precision not in PRECISIONS:
            raise UsageError(f"--precision must be one of {', '.join(PRECISIONS)}")
        if self.runtime not in RUNTIME_CHOICES:
            raise UsageError(f"--runtime must be one of {', '.join(RUNTIME_CHOICES)}")

    @property
    def device_type(self) -> str:
        """The device without its numbers."""
        return self.device.partition(":")[0]

    def gpus(self, count: int) -> list[int]:
        """The numbers of the GPUs to use, of the `count` that are visible."""
        if not count:
            raise UsageError(f"--device {self.device} finds no GPU; use --device cpu")
        if self.device == self.device_type:
            return list(range(count)) if self.device == "cuda" else [0]
        numbers = list(dict.fromkeys(map(int, self.device.partition(":")[2].split(","))))
        if max(numbers) >= count:
            raise UsageError(f"--device {self.device} finds only {count} GPU(s), which are numbered from 0")
        return numbers


@dataclass(frozen=True)
class SearchOptions:
    """Beam search or sampling, and the stages around it. Each call may have its own."""

    beam: int = 4
    length_penalty: float = 1.0
    nbest: int = 1
    sample: bool = False
    top_k: int = 0  # 0 samples from the whole distribution
    temperature: float = 1.0
    seed: int = 1
    batch_size: int | None = None  # sentences; by default, batches are sized in tokens
    shortlist: bool | None = None  # score only the subwords that are likely for a batch; by default, where it is safe
    max_length: int = 4096  # of an output, in subwords; the model's own limit applies too
    split: bool = True  # translate each sentence of a line on its own
    protect: bool = True  # normalise the input, protect its spans and numbers, and check each output
    patterns: Sequence[str] = ()  # regular expressions for further spans to protect
    # The stages set these two for the runtime.
    max_length_ratio: int = 0  # of an output to its source, in subwords; 0 is no limit
    no_repeat_ngram: int = 0  # no n-gram of this many subwords may occur twice; 0 allows all
    # For reranking: beam search goes on until this many times as many hypotheses have ended, and returns them too.
    patience: int = 1

    def __post_init__(self) -> None:
        patterns = (self.patterns,) if isinstance(self.patterns, str) else tuple(self.patterns)
        object.__setattr__(self, "patterns", patterns)
        if patterns and not self.protect:
            raise UsageError("--no-protect protects no patterns; leave out one of the two")
        if patterns:
            from mtkit.text.spans import SpanFinder

            SpanFinder(patterns)  # refuses a bad pattern before any work is done
        if min(self.beam, self.nbest, 1 if self.batch_size is None else self.batch_size) < 1:
            raise UsageError("--beam, --nbest and --batch-size must be 1 or more")
        if self.top_k < 0:
            raise UsageError("--top-k must be 0 or more")
        if not 0 < self.temperature < math.inf:
            raise UsageError("--temperature must be a number above 0")
        if not abs(self.length_penalty) <= 10:
            raise UsageError("--length-penalty must be between -10 and 10")
        if self.sample and self.top_k == 1 and self.nbest > 1:
            raise UsageError("--sample with --top-k 1 has only one outcome; raise --top-k or drop --nbest")

    @property
    def width(self) -> int:
        """The number of hypotheses that are decoded together for one sentence."""
        return self.nbest if self.sample else max(self.beam, self.nbest)

    def max_length_for(self, source_length: int) -> int:
        """The length limit of the output for a source of this many subwords."""
        if not self.max_length_ratio:
            return self.max_length
        return min(self.max_length, self.max_length_ratio * source_length + _EXTRA_LENGTH)

    def reseeded(self, *keys: int) -> "SearchOptions":
        """With a seed of its own for one part of the input, so that samples depend on nothing but their position."""
        # The result has 31 bits, as CTranslate2 takes 2**32 - 1 to mean "no seed".
        return replace(self, seed=zlib.crc32(repr((self.seed, *keys)).encode()) >> 1)


GREEDY = SearchOptions(beam=1)


def reported_options(search: SearchOptions, runtime: RuntimeOptions) -> dict[str, Any]:
    """The options as a report lists them."""
    options = asdict(search) | asdict(runtime)
    server = options.pop("remote") or {}
    return {name: value for name, value in options.items() if name not in _UNREPORTED} | server
