"""Dev scores during training, by greedy search, as raw text."""

import random
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from mtkit.evaluation.metrics import corpus_score
from mtkit.inference.options import SearchOptions
from mtkit.inference.runtimes.interface import Runtime
from mtkit.models.tokenizer import prompt_template
from mtkit.models.tokens import Prompt
from mtkit.text.preprocessor import GENERAL
from mtkit.training.job import Job

Scores = tuple[float, float | None]  # on the dev set, and on the general one if the job has it
Result = TypeVar("Result")

MIN_SAMPLE = 16  # lines that are decoded however little time there is


class Validator:
    """If `seconds` is set, the first scoring decodes only as many lines as fit, and later ones use the same lines."""

    def __init__(self, job: Job) -> None:
        self.job = job
        limit = job.settings.max_length
        self.seconds: float | None = None
        self.sample_sizes: list[int] = []  # for each set, once `seconds` has decided them
        (placeholder,) = job.tokenizer.pieces(["."], 0)  # replaces a source that has no subwords
        self._sets: list[tuple[list[list[str]], Sequence[str], int]] = []
        for pairs in filter(None, (job.dev, job.general_dev)):
            sources, references = zip(*pairs, strict=True)
            if self._sets and job.settings.domain_tags:
                sources = tuple(f"{GENERAL} {source}" for source in sources)
            pieces = [line[:limit] or placeholder for line in job.tokenizer.pieces(sources, 0)]
            # An untrained model never writes EOS, so stop it soon after the length of the longest reference.
            max_length = max(map(len, job.tokenizer.pieces(references, 1)))
            self._sets.append((pieces, references, min(max_length + 10, limit + 1)))
        self.tokens = sum(len(line) for pieces, _, _ in self._sets for line in pieces)

    def score(self, runtime: Runtime) -> Scores:
        settings = self.job.settings
        language = self.job.folder.manifest.languages[1]
        scores, sizes = [], []
        for number, (pieces, references, max_length) in enumerate(self._sets):
            prompts = list(map(prompt_template(self.job.tokenizer).prompt, pieces))
            decode = partial(_decode, runtime, SearchOptions(beam=1, max_length=max_length), prompts)
            if self.seconds and not self.sample_sizes:
                outputs = sample_within(self.seconds / len(self._sets), len(pieces), decode)
                sizes.append(len(outputs))
            else:
                size = self.sample_sizes[number] if self.sample_sizes else len(pieces)
                lines = sorted(_shuffled(len(pieces))[:size])
                outputs = dict(zip(lines, decode(lines), strict=True))
            texts = self.job.tokenizer.decode(list(outputs.values()), 1)
            scores.append(corpus_score(settings.metric, texts, [references[line] for line in outputs], language))
        self.sample_sizes = self.sample_sizes or sizes
        return scores[0], scores[1] if len(scores) > 1 else None


def sample_within(seconds: float, count: int, work: Callable[[list[int]], list[Result]]) -> dict[int, Result]:
    """The results of `work`, by line number, for as large a random sample of `count` lines as the time allows."""
    deadline, order = time.monotonic() + seconds, _shuffled(count)
    results = dict(zip(order[:1], work(order[:1]), strict=True))  # this loads the model, so it is not timed
    size = MIN_SAMPLE - 1
    while size >= MIN_SAMPLE // 2 and len(results) < count:
        lines, started = order[len(results) : len(results) + size], time.monotonic()
        results.update(zip(lines, work(lines), strict=True))
        now = time.monotonic()
        # Lines differ in length, so each batch aims at only part of the time that is left.
        size = min(4 * size, int(0.8 * len(lines) * (deadline - now) / max(now - started, 1e-6)))
    return dict(sorted(results.items()))


def _shuffled(count: int) -> list[int]:
    return random.Random(0).sample(range(count), count)


def _decode(runtime: Runtime, options: SearchOptions, prompts: Sequence[Prompt], lines: list[int]) -> list[list[str]]:
    return [best.pieces for best, *_ in runtime.generate([prompts[line] for line in lines], options)]
