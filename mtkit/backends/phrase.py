"""Phrase-based translation. Importing this module does not import Numba."""

from collections.abc import Sequence
from pathlib import Path

from mtkit.backends.interface import Backend
from mtkit.errors import DataError
from mtkit.models.capabilities import Capability
from mtkit.models.folder import ModelFolder
from mtkit.models.manifest import TrainResult, WordSpec
from mtkit.streams import Source
from mtkit.training.job import Job, OnEvent

MAX_BYTES = 700 * 10**6  # of training pairs


class Phrase(Backend):
    name = "phrase"
    capabilities = frozenset({Capability.TRAIN, Capability.RESUME})
    tokenizer_spec = WordSpec()
    default_steps = 6  # rounds of tuning

    def learn_tokenizer(self, pairs: Source, languages: Sequence[str], path: Path) -> None:
        from mtkit.smt.tokenizer import WordTokenizer
        from mtkit.text.preprocessor import untagged

        if (size := sum(len(block.data) for block in pairs.blocks())) > MAX_BYTES:
            raise DataError(
                f"the phrase backend trains in memory, from at most {MAX_BYTES // 10**6} MB of pairs, and these "
                f"are {size // 10**6:,} MB; select a subset with `mtkit select` or `mtkit shuffle` and head"
            )
        WordTokenizer.learn(lambda side: (untagged(block).texts(side) for block in pairs.blocks()), languages, path)

    def describe(self, job: Job) -> str:
        from mtkit.training.phrase import describe

        return describe(job)

    def has_checkpoint(self, folder: ModelFolder) -> bool:
        return folder.weights.exists()

    def train(self, job: Job, on_event: OnEvent) -> TrainResult:
        from mtkit.training.phrase import train

        return train(job, on_event)


backend = Phrase()
