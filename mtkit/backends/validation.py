"""Dev scores during training, by greedy search, as raw text."""

from collections.abc import Callable, Sequence

from mtkit.backends.decoding.search import Output
from mtkit.backends.interface import Decoding, Job
from mtkit.evaluation.metrics import corpus_score
from mtkit.text.languages import known_code
from mtkit.text.preprocessor import GENERAL

Searcher = Callable[[Sequence[Sequence[str]], str], list[list[Output]]]
Scores = tuple[float, float | None]  # on the dev set, and on the general one if the job has it


class Dev:
    def __init__(self, job: Job) -> None:
        self.job, limit = job, job.settings.max_length
        (blank,) = job.preprocessing.pieces(["."], 0)  # stands for a source with no subword
        self._sets: list[tuple[list[list[str]], Sequence[str], int]] = []
        for pairs in filter(None, (job.dev, job.general_dev)):
            sources, references = zip(*pairs, strict=True)
            if self._sets and job.settings.domain_tags:
                sources = tuple(f"{GENERAL} {source}" for source in sources)
            pieces = [line[:limit] or blank for line in job.preprocessing.pieces(sources, 0)]
            # An untrained model never ends a sentence, and need not run far past the references.
            longest = max(map(len, job.preprocessing.pieces(references, 1)))
            self._sets.append((pieces, references, min(longest + 10, limit + 1)))
        self.tokens = sum(len(line) for pieces, _, _ in self._sets for line in pieces)

    def score(self, open_search: Callable[[Decoding, int], Searcher]) -> Scores:
        settings, language = self.job.settings, known_code(self.job.folder.manifest.languages[1])
        decoding = Decoding(beam=1, device=settings.device, threads=settings.threads or None)
        scores = []
        for pieces, references, longest in self._sets:
            outputs = [found[0].pieces for found in open_search(decoding, longest)(pieces, "dev")]
            scores.append(
                corpus_score(settings.metric, self.job.preprocessing.decode(outputs, 1), references, language)
            )
        return scores[0], scores[1] if len(scores) > 1 else None
