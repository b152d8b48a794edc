"""From subwords to whole words. A draft is a tentative continuation, which a policy may commit."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple, Protocol

from mtkit.evaluation.latency import Unit, units
from mtkit.evaluation.resegment import unit_ends
from mtkit.models.tokenizer import SOURCE, TARGET, Tokenizer
from mtkit.text.subwords.bpe import MARK as JOINED
from mtkit.text.subwords.spm import MARK as SPACE

Pieces = tuple[str, ...]

_BYTE, _CONTINUATION_BYTE = re.compile(r"<0x[0-9A-F]{2}>"), re.compile(r"<0x[89AB][0-9A-F]>")
_CLOSING_PUNCTUATION = re.compile(r"[.,;:!?…)\]»”،؟।]+")


class Word(NamedTuple):
    """The unit of output: a word or, in unspaced text, the characters of a subword."""

    end: int  # in the output's subwords
    text: str
    units: list[str]


class WordBoundaries:
    """Where a model's output breaks into words."""

    def __init__(self, tokenizer: Tokenizer, unit: Unit, *, marks_joins: bool = False, rewritten: bool = False) -> None:
        """`marks_joins` is for subword-nmt's "@@"; `rewritten`, for output that is detokenised or recased."""
        self.unit, self._marks_joins = unit, marks_joins
        self._in_context = rewritten or unit == "char"
        self._text = lru_cache(1 << 14)(lambda pieces: tokenizer.decode([pieces], TARGET)[0])
        self._endings = tokenizer.pieces(["X", 'X "'], SOURCE) if rewritten and unit == "word" else []

    def can_follow_word(self, piece: str) -> bool:
        """Can this follow a written word, which must not be extended? Late punctuation is a separate word."""
        if self.unit == "char":
            return not _CONTINUATION_BYTE.fullmatch(piece)
        return self._marks_joins or piece.startswith(SPACE) or bool(_CLOSING_PUNCTUATION.fullmatch(piece))

    def word_end(self, pieces: list[str], start: int, piece: str | None) -> int:
        """Where the word at `start` ends, if the next piece (None for EOS) shows that; or else 0."""
        if piece is not None and not self._is_boundary(pieces[-1], piece):
            return 0
        if not self._endings:
            return len(pieces)
        # A token such as a comma is not a word, and that is known only when it is complete. The spacing of quotation
        # marks depends on their pairs, so the detokeniser gets a sentence that continues and closes any open one.
        token = next((n for n in range(len(pieces) - 1, start, -1) if self._is_boundary(pieces[n - 1], pieces[n])), 0)
        continued = (*pieces, *self._endings[self._text(tuple(pieces)).count('"') % 2])
        return token if token and self._text_after(pieces[:token], continued)[:1].isspace() else 0

    def word(self, pieces: list[str], start: int) -> Word:
        """The text that `pieces[start:]` adds."""
        if not self._in_context:
            text = self._text(tuple(pieces[start:]))
        elif self.unit == "word":
            text = "".join(self._text_after(pieces[:start], tuple(pieces)).split())
        else:
            text = self._text_after(pieces[:start], tuple(pieces)).rstrip()  # with any space before it
        return Word(len(pieces), text, units(text, self.unit))

    def _is_boundary(self, last: str, piece: str) -> bool:
        """Do these neighbours belong to different tokens or, in unspaced text, characters?"""
        if self.unit == "char":
            return last != SPACE and not _CONTINUATION_BYTE.fullmatch(piece)
        return not (last.endswith(JOINED) or _BYTE.fullmatch(last)) if self._marks_joins else piece.startswith(SPACE)

    def _text_after(self, first: list[str], whole: Pieces) -> str:
        """The text of `whole` beyond that of its first pieces, whose spacing and case may have changed."""
        text, count = self._text(whole), len(units(self._text(tuple(first)), "char"))
        return text[[0, *unit_ends(text, "char")[:count]][-1] :]


@dataclass(slots=True)
class Draft:
    """A request for more words, which an engine fills piece by piece."""

    sentence: int
    stream: int
    source: Pieces
    ended: bool
    pieces: list[str]  # those already written, then the new ones
    wanted: int  # units
    limit: int  # pieces
    word_boundaries: WordBoundaries
    start: int  # of the current word
    words: list[Word] = field(default_factory=list)  # new and complete
    steps: int = 0  # of the decoder, for attributing the batch's time

    @property
    def after_word(self) -> bool:
        """Is the next piece the first after written text, and so bound by `WordBoundaries.can_follow_word`?"""
        return 0 < self.start == len(self.pieces)

    def add_piece(self, piece: str | None) -> bool:
        """Add the model's next piece, or None for EOS. True once the draft is done."""
        self.steps += 1
        if len(self.pieces) > self.start:
            self._close(self.word_boundaries.word_end(self.pieces, self.start, piece))
        if self.wanted <= 0:
            return True
        if piece is not None:
            self.pieces.append(piece)
            if len(self.pieces) < self.limit:
                return False
        if piece is None or self.ended:
            self._close(len(self.pieces))
        return True

    def _close(self, end: int) -> None:
        if end > self.start:
            self.words.append(word := self.word_boundaries.word(self.pieces[:end], self.start))
            self.start, self.wanted = end, self.wanted - len(word.units)


class History(NamedTuple):
    """Earlier sentences, as they go before the source and before the output."""

    source: Pieces = ()
    target: Pieces = ()


class Session(Protocol):
    def fill(self, drafts: Sequence[Draft]) -> None:
        """Feed each draft greedy pieces until it is done. A stream's next draft starts with a part of its last."""


class StreamingEngine(Protocol):
    max_streams: int  # the number of streams in an efficient batch

    def open(self, histories: Sequence[Sequence[History]]) -> Session:
        """Start on new sentences, each with a history for each of its streams. Stream numbers are global."""
