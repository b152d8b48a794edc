"""The dev score of an export, by greedy search, as raw text."""

from pathlib import Path

from mtkit.backends.decoding.search import Search
from mtkit.backends.interface import Decoding, Job
from mtkit.evaluation.metrics import corpus_score
from mtkit.text.preprocessor import Preprocessor


class Dev:
    def __init__(self, job: Job, preprocessor: Preprocessor) -> None:
        self.job, self.preprocessor = job, preprocessor
        sources = preprocessor.pieces([source for source, _ in job.dev], 0)
        self.sources = [pieces[: job.settings.max_length] or ["<unk>"] for pieces in sources]
        self.references = [target for _, target in job.dev]
        self.tokens = sum(map(len, self.sources))
        # An untrained model never ends a sentence, and need not run far past the references.
        longest = max(map(len, preprocessor.pieces(self.references, 1)), default=0)
        self.longest = min(longest + 10, job.settings.max_length + 1)

    def score(self, export: Path) -> float:
        settings = self.job.settings
        decoding = Decoding(beam=1, device=settings.device, threads=settings.threads or None)
        outputs = Search(export, decoding, self.longest)(self.sources, "dev")
        hypotheses = self.preprocessor.decode([found[0].pieces for found in outputs], 1)
        return corpus_score(settings.metric, hypotheses, self.references, self.job.folder.manifest.languages[1])
