"""One translation for each line: empty lines stay empty, and long ones are split and joined."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from mtkit.backends.interface import Decoding, Hypothesis
from mtkit.errors import DataError
from mtkit.inference.runtimes.ctranslate2 import Output, Sources

WINDOW = 2000  # lines sorted and batched together; windows start at lines 1, 2001, 4001...

_BLANK = re.compile(r"[\s\u200b\ufeff]*")
_SEPARATORS = re.compile(r"[\t-\r\x1c-\x1f\x85\u2028\u2029]")  # a model with byte pieces can write these


class Codec(Protocol):
    """A model's way from source text to subwords, and from subwords to target text."""

    def encode(self, lines: Sequence[str]) -> list[list[str]]: ...

    def decode(self, outputs: Sequence[list[str]]) -> list[str]: ...


class Searcher(Protocol):
    """A model, and the way to search it."""

    decoding: Decoding
    longest_output: int

    def __call__(
        self, sources: Sources, place: str, progress: Callable[[float], None] | None = None
    ) -> list[list[Output]]: ...


@dataclass(frozen=True)
class Translation(Hypothesis):
    """A hypothesis, and what befell its line: "empty", "split" or "unfinished"."""

    notes: tuple[str, ...] = ()


@dataclass
class _Part:
    """A line, or a stretch of one, on its way through the model."""

    text: str
    pieces: list[str]
    outputs: Sequence[Output] = ()
    texts: Sequence[str] = ()


@dataclass(frozen=True)
class TextTranslator:
    search: Searcher
    codec: Codec
    longest_source: int  # subwords

    def translate(
        self, lines: Sequence[str], first_line: int = 1, progress: Callable[[float], None] | None = None
    ) -> list[list[Hypothesis]]:
        """For each line, in order, its hypotheses with the best first. `progress` hears each window's share done."""
        translations: list[list[Hypothesis]] = []
        while (start := len(translations)) < len(lines):
            number = first_line + start
            translations += self._window(lines[start : start + window_room(number)], number, progress)
        return translations

    def _window(
        self, lines: Sequence[str], first_line: int, progress: Callable[[float], None] | None
    ) -> list[list[Hypothesis]]:
        rows = [self._fit(part) for part in self._encode([line.strip() for line in lines])]
        attempt = 0
        while waiting := [part for row in rows for part in row if not part.outputs]:
            found = self.search(
                [part.pieces for part in waiting], f"{first_line}.{attempt}", None if attempt else progress
            )
            if not all(found):  # asking again would never end
                raise DataError("the model's scores are not numbers, so its weights are damaged; copy or make it again")
            self._decode(waiting, found)
            rows = [[smaller for part in row for smaller in self._fit(part)] for row in rows]
            attempt += 1
        return [self._assemble(row) for row in rows]

    def _encode(self, texts: Sequence[str]) -> list[_Part]:
        return [_Part(*pair) for pair in zip(texts, self.codec.encode(texts), strict=True)]

    def _fit(self, part: _Part) -> list[_Part]:
        """The part itself, or smaller ones if it is too long, or none if it is empty."""
        if not part.pieces or _BLANK.fullmatch(part.text):
            return []
        if not self._too_long(part) or len(part.text) == 1:
            return [part]
        from mtkit.inference.splitting import split

        return [smaller for piece in self._encode(split(part.text)) for smaller in self._fit(piece)]

    def _too_long(self, part: _Part) -> bool:
        # A short source whose output never ends has set the model looping: splitting is no cure.
        overflowed = bool(part.outputs) and not part.outputs[0].finished
        return len(part.pieces) > (self.search.longest_output // 4 if overflowed else self.longest_source)

    def _decode(self, parts: list[_Part], found: list[list[Output]]) -> None:
        texts = iter(self.codec.decode([output.pieces for outputs in found for output in outputs]))
        for part, outputs in zip(parts, found, strict=True):
            part.outputs = outputs
            part.texts = [_SEPARATORS.sub(" ", next(texts)).strip() for _ in outputs]

    def _assemble(self, parts: list[_Part]) -> list[Hypothesis]:
        if not parts:
            return [Translation("", 0.0, ("empty",))] * self.search.decoding.nbest
        ranks = range(min(len(part.outputs) for part in parts))
        return sorted((self._hypothesis(parts, rank) for rank in ranks), key=lambda found: -found.score)

    def _hypothesis(self, parts: list[_Part], rank: int) -> Hypothesis:
        """Every part's output of this rank, joined, and scored as if it had been written in one go."""
        outputs = [part.outputs[rank] for part in parts]
        penalty = sum(output.steps for output in outputs) ** self.search.decoding.length_penalty
        score = sum(output.log_probability for output in outputs) / penalty
        notes = () if all(output.finished for output in outputs) else ("unfinished",)
        if len(parts) == 1:
            return Translation(parts[0].texts[rank], score, notes)
        from mtkit.inference.splitting import join

        return Translation(join(part.texts[rank] for part in parts), score, ("split", *notes))


def window_room(line: int) -> int:
    """How many lines, from this one on, are left in its window."""
    return WINDOW - (line - 1) % WINDOW
