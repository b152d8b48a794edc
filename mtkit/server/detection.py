"""Tell which of the loaded languages a text is in."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from mtkit.errors import UsageError
from mtkit.filters.langid.builtin import BuiltInIdentifier
from mtkit.filters.langid.identifier import labels_for
from mtkit.streams import Source

SAMPLE_CHARACTERS = 5000  # of each text


class Detection(NamedTuple):
    language: str
    confidence: float  # from 0 to 1, among the loaded languages; 0 if the text seems to be in none of them
    is_foreign: bool = False  # is it clearly in none of them?


class Detector:
    """The identifier caches words and is not thread-safe, so it has one thread."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "detect")
        self._identifier = BuiltInIdentifier()
        self._labels: dict[str, list[int]] = {}

    def load(self, languages: Sequence[str]) -> None:
        """Load its compiled code now, so that the first detection is as quick as the others."""
        self._detect(["a text"], languages, None)

    async def detect(
        self, texts: Sequence[str], languages: Sequence[str], target: str | None = None
    ) -> list[Detection]:
        """Text in the `target` language is not translated, so that language is chosen only on strong evidence."""
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._detect, texts, languages, target)

    def _detect(self, texts: Sequence[str], languages: Sequence[str], target: str | None) -> list[Detection]:
        by_label = {label: language for language in reversed(languages) for label in self._labels_of(language)}
        if not by_label:
            return [Detection(languages[0], 0.0)] * len(texts)
        # Text that is in none of the languages that the identifier knows is probably in one that it does not know.
        unknown = next((language for language in languages if not self._labels_of(language)), None)
        target_labels = self._labels_of(target) if target else []
        found = []
        for block in Source.of([" ".join(text[:SAMPLE_CHARACTERS].split()) for text in texts]).blocks(with_header=True):
            overall = self._identifier.guess(block, 0, list(by_label))
            among = self._identifier.choose(block, 0, list(by_label))
            for line in range(len(block)):
                language = by_label.get(int(among.best[line]), languages[0])
                if not overall.foreign[line]:
                    found.append(Detection(language, float(among.confidence[line])))
                elif target and overall.best[line] in target_labels:
                    found.append(Detection(target, 1.0))
                else:
                    found.append(Detection(unknown or language, 0.0, is_foreign=not unknown))
        return found

    def _labels_of(self, language: str) -> list[int]:
        if language not in self._labels:
            try:
                self._labels[language] = labels_for(self._identifier, language)
            except UsageError:
                self._labels[language] = []
        return self._labels[language]
