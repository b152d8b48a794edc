"""Training sources get the normalisation that `translate` gives its input. Targets are left as they are."""

import unicodedata
from collections.abc import Iterator
from dataclasses import replace

from mtkit.inference.stages.normalising import Alphabet, normalize_characters, normalize_spaces
from mtkit.models.config import Settings
from mtkit.models.tokenizer import SOURCE, TARGET, Tokenizer
from mtkit.streams import Block, Source
from mtkit.text.languages import language_code

_STRAIGHT_QUOTES = str.maketrans("‘’“”", "''\"\"")


class SourceNormalizer:
    """Simultaneous models are exempt, because live input reaches them as it is."""

    def __init__(self, settings: Settings, tokenizer: Tokenizer, language: str, pretrained: bool) -> None:
        self._is_exempt = settings.simultaneous
        self._alphabet = Alphabet(tokenizer.vocabulary, language, pretrained)

    def __call__(self, sources: list[str]) -> list[str]:
        if self._is_exempt:
            return sources
        plain, with_known_forms = self._alphabet.plain, self._alphabet.with_known_forms
        return [text if plain.issuperset(text) else with_known_forms(text) for text in map(_normalize, sources)]


class NormalizedSource(Source):
    """Pairs to learn a vocabulary from, with the part of the normalisation that needs no vocabulary."""

    def __init__(self, pairs: Source, language: str) -> None:
        super().__init__(*pairs.files)
        self._pairs = pairs
        self._is_english = language_code(language) == "en"  # its quotes are always straightened

    def unchecked_blocks(self) -> Iterator[Block]:
        for block in self._pairs.unchecked_blocks():
            sources = list(map(_normalize, block.texts(SOURCE)))
            if self._is_english:
                sources = [text if text.isascii() else text.translate(_STRAIGHT_QUOTES) for text in sources]
            yield with_sources(block, sources)


def with_sources(block: Block, sources: list[str]) -> Block:
    data = block.with_sides([list(map(str.encode, sources)), block.cells(TARGET)])
    return replace(block, data=data)


def _normalize(text: str) -> str:
    if text.isprintable() and "  " not in text and unicodedata.is_normalized("NFC", text):
        return text
    return normalize_spaces(normalize_characters(text)).strip() or text
