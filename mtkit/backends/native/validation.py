"""The dev score of some weights, by greedy search on the same export that `translate` would use."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from torch import Tensor

from mtkit.backends.decoding.search import Search
from mtkit.backends.interface import Decoding, Job
from mtkit.backends.native.export import export
from mtkit.evaluation.metrics import corpus_score
from mtkit.text.preprocessor import Preprocessor


class Validator:
    def __init__(self, job: Job, preprocessor: Preprocessor) -> None:
        self._job, self._preprocessor = job, preprocessor
        sources = preprocessor.pieces([source for source, _ in job.dev], 0)
        self._sources = [pieces[: job.settings.max_length] or ["<unk>"] for pieces in sources]
        self._references = [target for _, target in job.dev]
        # An untrained model never ends a sentence; nothing is gained by letting it run far past the references.
        self._longest = max(map(len, preprocessor.pieces(self._references, 1)), default=0) + 10
        self.tokens = sum(map(len, self._sources))

    def __call__(self, weights: Mapping[str, Tensor]) -> float:
        job, settings = self._job, self._job.settings
        decoding = Decoding(beam=1, device=settings.device, threads=settings.threads or None)
        with tempfile.TemporaryDirectory(dir=job.folder.work, prefix=".part-") as scratch:
            export(weights, settings, self._preprocessor.vocabulary, Path(scratch, "model"))
            search = Search(Path(scratch, "model"), decoding, min(self._longest, settings.max_length + 1))
            outputs = [found[0].pieces for found in search(self._sources, "dev")]
        hypotheses = self._preprocessor.decode(outputs, 1)
        return corpus_score(settings.metric, hypotheses, self._references, job.folder.manifest.languages[1])
