"""Training sources get the normalisation that `translate` gives its input."""

import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

from mtkit.inference.stages.normalising import Alphabet, normalize_characters, normalize_spaces
from mtkit.models.config import Settings
from mtkit.models.tokenizer import SOURCE, TARGET, Tokenizer
from mtkit.recipes.training.copies import CorpusCopy
from mtkit.streams import Block, Source, ordered_map
from mtkit.streams.block import Range
from mtkit.text.languages import language_code

_SAMPLE_RUN_BYTES = 1 << 17  # a sample is made of runs of lines that are this long
_STRAIGHT_QUOTES = str.maketrans("‘’“”", "''\"\"")


class SourceNormalizer:
    """Simultaneous models are exempt, because live input reaches them as it is."""

    def __init__(self, settings: Settings, tokenizer: Tokenizer, language: str, pretrained: bool) -> None:
        self._is_exempt = settings.simultaneous
        self._alphabet = Alphabet(tokenizer.vocabulary, language, pretrained, settings.lowercase)

    def __call__(self, sources: list[str]) -> list[str]:
        if self._is_exempt:
            return sources
        plain, with_known_forms = self._alphabet.plain, self._alphabet.with_known_forms
        return [text if plain.issuperset(text) else with_known_forms(text) for text in map(_normalize, sources)]


class NormalizedSource(Source):
    """Pairs to learn a vocabulary from, with the part of the normalisation that needs no vocabulary.

    They are `share` of each corpus, from all along it. The rest is never read.
    """

    def __init__(self, parts: Sequence[CorpusCopy], language: str, settings: Settings, share: float = 1.0) -> None:
        super().__init__(parts[0].file)
        self._parts, self._settings, self._share = parts, settings, share
        self._is_english = language_code(language) == "en"  # its quotes are always straightened

    def unchecked_blocks(self) -> Iterator[Block]:
        for part in self._parts:
            ranges = part.ranges(_SAMPLE_RUN_BYTES, self._share)
            with closing(ordered_map(partial(self._read, part), ranges, self._settings.threads)) as results:
                yield from (block for _, block in results)

    def _read(self, part: CorpusCopy, byte_range: Range) -> Block:
        block = part.read(byte_range)
        if self._settings.simultaneous:
            return block
        sources = list(map(_normalize, block.texts(SOURCE)))
        if self._is_english:
            sources = [text if text.isascii() else text.translate(_STRAIGHT_QUOTES) for text in sources]
        return with_sources(block, sources)


def with_sources(block: Block, sources: list[str]) -> Block:
    data = block.with_sides([list(map(str.encode, sources)), block.cells(TARGET)])
    return replace(block, data=data)


def _normalize(text: str) -> str:
    if text.isprintable() and "  " not in text and unicodedata.is_normalized("NFC", text):
        return text
    return normalize_spaces(normalize_characters(text)).strip() or text
