"""SentencePiece models, with the library's own output."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from sentencepiece import SentencePieceProcessor

from mtkit.streams import Block
from mtkit.text.subwords.model import Subwords, has_outer_space
from mtkit.text.subwords.symbols import HELD

if TYPE_CHECKING:
    from mtkit.text.subwords.spm_inside import Inside

MARK = "▁"

# The library sums unigram scores along the line in 32 bits, so rounding decides between nearly equal splits
# of a word. Up to this many bytes a line, the rounding is well below the margin.
_LONGEST_LINE, _MARGIN = 2000, 0.01
_LONGEST_WORD = 30  # characters; longer ones are unspaced sentences, which do not come again
_MANY_LINES = 2000  # to decode; fewer do not pay for a look inside the model


class SentencePieces(Subwords):
    """`model` is the content of a .model file."""

    cache_after = 4 << 20

    def __init__(self, model: bytes) -> None:
        self._model = model
        self._library = SentencePieceProcessor(model_proto=model, num_threads=1)
        self._has_bytes = self._library.is_byte(max(self._library.piece_to_id("<0xE2>"), 0))

    def __reduce__(self) -> tuple[Any, ...]:
        """The library's own pickle forgets to keep to one thread."""
        return SentencePieces, (self._model,)

    @cached_property
    def vocabulary(self) -> list[str]:
        return self._library.id_to_piece(list(range(len(self._library))))

    @cached_property
    def _inside(self) -> "Inside":
        from mtkit.text.subwords.spm_inside import Inside

        return Inside(self._model)

    @cached_property
    def _new_share(self) -> float:  # type: ignore[override]
        return 0.08 if self._inside.is_unigram else 0.2  # a unigram model is quick, and its words must be checked

    def as_bytes(self) -> bytes:
        return self._model

    def encode_lines(self, lines: list[str]) -> list[str]:
        encode = self._library.encode
        # The library gives ids in half the time of pieces, but an unknown piece's id does not say what it stands for.
        names, unknown = self.vocabulary, self._library.unk_id()
        rows = encode(lines, out_type=int)
        encoded = [" ".join([names[number] for number in row]) for row in rows]
        unnamed = [] if self._has_bytes else [index for index, row in enumerate(rows) if unknown in row]
        for index, row in zip(unnamed, encode([lines[index] for index in unnamed], out_type=str), strict=True):
            encoded[index] = " ".join(row)
        for index in [index for index, line in enumerate(lines) if MARK in line]:
            # The library reads the marker as a space. Its three bytes as pieces decode to the marker itself.
            stranger = self._stranger(lines[index])
            pieces = " ".join(encode(lines[index].replace(MARK, stranger), out_type=str))
            pieces = pieces.replace(_spelt(stranger) if self._has_bytes else stranger, f" {_spelt(MARK)} ")
            encoded[index] = " ".join(filter(None, pieces.split(" ")))
        return encoded

    def decode(self, lines: Sequence[str]) -> list[str]:
        if len(lines) < _MANY_LINES or not self._inside.spells_plainly:
            return self._decode_lines(lines)
        texts = self._inside.spelt(lines)
        others = [index for index, text in enumerate(texts) if HELD in text]
        for index, text in zip(others, self._decode_lines([lines[index] for index in others]), strict=True):
            texts[index] = text
        return texts

    def _decode_lines(self, lines: Sequence[str]) -> list[str]:
        decode, escape = self._library.decode, _spelt(MARK)
        texts = decode([line.split(" ") for line in lines]) if lines else []
        for index, line in enumerate(() if self._has_bytes else lines):
            if escape in line:
                stranger = self._stranger(line)
                texts[index] = decode(line.replace(escape, stranger).split(" ")).replace(stranger, MARK)
        return texts

    def _stranger(self, line: str) -> str:
        """A private-use character that is neither in the line nor in the model."""
        used = set(line)
        candidates = map(chr, range(0x10FFFD, 0xFFFF, -1))
        return next(c for c in candidates if c not in used and self._library[c] == self._library.unk_id())

    def sample(self, lines: list[str], dropout: float, states: np.ndarray) -> list[str]:
        # The library's own sampling differs from run to run whatever the seed.
        return self._inside.resplit(self.encode_lines(lines), dropout, states)

    def goes_by_words(self) -> bool:
        return self._inside.goes_by_words()

    def encode_words(self, words: list[str]) -> list[str]:
        encoded = self.encode_lines([word if len(word) <= _LONGEST_WORD else "" for word in words])
        if self._inside.is_unigram:
            for index in np.flatnonzero(self._inside.leads(encoded) < _MARGIN).tolist():
                encoded[index] = ""
        return encoded

    def exceptions(self, block: Block, side: int) -> np.ndarray:
        starts, ends = block.spans(side)
        odd = (ends - starts > _LONGEST_LINE) & self._inside.is_unigram
        if self._inside.keeps_spaces:
            space = block.array == ord(" ")
            cells = block.cells_at(np.flatnonzero(space[1:] & space[:-1]))
            odd[cells[cells % block.sides == side] // block.sides] = True
            odd |= has_outer_space(block, side)
        return odd


def _spelt(character: str) -> str:
    return " ".join(f"<0x{byte:02X}>" for byte in character.encode())
