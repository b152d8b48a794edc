"""The steps before subword segmentation: the tokeniser and the truecaser, each imported only if it is used."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from mtkit.properties import cached_property
from mtkit.text.cache_lock import CACHE_LOCK

Rewrite = Callable[[Sequence[str]], list[str]]


@dataclass
class WordSteps:
    """For one language."""

    language: str
    tokenize: bool
    casing: Path | None  # the truecasing model
    lowercase: bool = False

    def learn_casing(self, texts: Iterable[list[str]]) -> None:
        if self.casing:
            from mtkit.text.casing import learn_casing

            learn_casing(line for lines in texts for line in self._tokens(lines)).save(self.casing)

    def do(self, lines: list[str]) -> list[str]:
        tokens = self._tokens(lines)
        if self.lowercase:
            return list(map(str.lower, tokens))
        if not self.casing:
            return tokens
        with CACHE_LOCK:
            return self._truecaser(tokens)

    def undo(self, lines: list[str]) -> list[str]:
        return self.detokenize(self.detruecase(lines))

    def detruecase(self, lines: list[str]) -> list[str]:
        if not self.casing:
            return lines
        with CACHE_LOCK:
            return self._detruecaser(lines)

    def detokenize(self, lines: list[str]) -> list[str]:
        if not self.tokenize:
            return lines
        from mtkit.text.tokens import Detokenizer

        return Detokenizer(self.language)(lines)

    def _tokens(self, lines: list[str]) -> list[str]:
        return self._tokenizer(lines) if self.tokenize else lines

    @cached_property
    def _tokenizer(self) -> Rewrite:
        from mtkit.text.tokens import Tokenizer

        return Tokenizer(self.language)

    @cached_property
    def _truecaser(self) -> Rewrite:
        from mtkit.text.casing import CasingModel, Truecaser

        assert self.casing
        return Truecaser(CasingModel.load(self.casing))

    @cached_property
    def _detruecaser(self) -> Rewrite:
        from mtkit.text.casing import Detruecaser

        return Detruecaser(language=self.language)
