"""Phrase-based translation (Koehn, Och and Marcu 2003). Importing this package does not import Numba."""

from collections.abc import Callable, Sequence
from pathlib import Path

from mtkit.backends.interface import Decoding, Job, Progress, Translator
from mtkit.errors import DataError, UsageError
from mtkit.models.folder import ModelFolder
from mtkit.smt.tokenizer import WordTokenizer
from mtkit.streams import Source
from mtkit.text.preprocessor import untagged

MOST_BYTES = 700 * 10**6  # of training pairs


class Phrase:
    name = "phrase"
    capabilities = frozenset({"train", "resume", "words"})
    default_steps = 6  # rounds of tuning

    def state(self) -> str:
        return "ready"

    def check(self, python: Path | None) -> None:
        if python:
            raise UsageError("the phrase backend runs inside mtkit; drop --python")

    def learn_preprocessing(self, source: Source, languages: Sequence[str], folder: Path, seed: int) -> None:
        if (size := sum(len(block.data) for block in source.blocks())) > MOST_BYTES:
            raise DataError(
                f"the phrase backend learns in memory, from at most {MOST_BYTES // 10**6} MB of pairs, and these "
                f"are {size // 10**6:,} MB; take some with `mtkit select` or `mtkit shuffle` and head"
            )
        WordTokenizer.learn(lambda side: (untagged(block).texts(side) for block in source.blocks()), languages, folder)

    def preprocessing(self, folder: ModelFolder, parent: ModelFolder | None) -> WordTokenizer:
        return WordTokenizer.load(folder.preprocessing)

    def describe(self, job: Job) -> str:
        from mtkit.training.phrase import describe

        return describe(job)

    def train(self, job: Job, report: Callable[[Progress], None]) -> None:
        from mtkit.training.phrase import train

        train(job, report)

    def load(self, folder: ModelFolder, decoding: Decoding) -> Translator:
        from mtkit.inference.runtimes.phrase import PhraseTranslator

        return PhraseTranslator(folder, decoding)


backend = Phrase()
