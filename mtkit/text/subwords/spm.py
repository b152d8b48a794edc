"""SentencePiece models, with the library's own output."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from sentencepiece import SentencePieceProcessor

from mtkit.properties import cached_property
from mtkit.streams import Block
from mtkit.text.subwords.model import Subwords, has_outer_space

if TYPE_CHECKING:
    from mtkit.text.subwords.spm_parsed import ParsedModel

MARK = "▁"

# The library sums unigram scores along the line in 32 bits, so rounding decides between nearly equal splits
# of a word. Up to this many bytes a line, the rounding error is well below the margin.
_MAX_CACHED_LINE = 2000
_MIN_MARGIN = 0.01
_MAX_CACHED_WORD = 30  # characters; longer ones are sentences without spaces, which do not recur
_DECODE_BATCH = 1000  # lines; the pieces of a larger batch do not stay in the processor's cache


class SentencePieces(Subwords):
    """`model` is the content of a .model file."""

    cache_after = 4 << 20

    def __init__(self, model: bytes) -> None:
        self._model = model
        self._library = SentencePieceProcessor(model_proto=model, num_threads=1)
        self._has_bytes = self._library.is_byte(max(self._library.piece_to_id("<0xE2>"), 0))

    def __reduce__(self) -> tuple[Any, ...]:
        """The library's own pickle loses the limit of one thread."""
        return SentencePieces, (self._model,)

    @cached_property
    def vocabulary(self) -> list[str]:
        return self._library.id_to_piece(list(range(len(self._library))))

    @cached_property
    def _parsed(self) -> "ParsedModel":
        from mtkit.text.subwords.spm_parsed import ParsedModel

        return ParsedModel(self._model)

    @cached_property
    def _max_new_word_share(self) -> float:  # type: ignore[override]
        return 0.08 if self._parsed.is_unigram else 0.2  # a unigram model is quick, and its words must be checked

    def as_bytes(self) -> bytes:
        return self._model

    def encode_lines(self, lines: list[str]) -> list[str]:
        encode = self._library.encode
        # The library returns ids in half the time of pieces, but the id of an unknown piece loses its text.
        names = self.vocabulary
        unknown = self._library.unk_id()
        rows = encode(lines, out_type=int)
        encoded = [" ".join([names[number] for number in row]) for row in rows]
        with_unknown = [] if self._has_bytes else [index for index, row in enumerate(rows) if unknown in row]
        for index, row in zip(
            with_unknown, encode([lines[index] for index in with_unknown], out_type=str), strict=True
        ):
            encoded[index] = " ".join(row)
        for index in [index for index, line in enumerate(lines) if MARK in line]:
            # The library reads the marker as a space. Its three bytes as pieces decode to the marker itself.
            substitute = self._unused_character(lines[index])
            pieces = " ".join(encode(lines[index].replace(MARK, substitute), out_type=str))
            pieces = pieces.replace(
                _byte_pieces(substitute) if self._has_bytes else substitute, f" {_byte_pieces(MARK)} "
            )
            encoded[index] = " ".join(filter(None, pieces.split(" ")))
        return encoded

    def decode(self, lines: Sequence[str]) -> list[str]:
        decode = self._library.decode
        escape = _byte_pieces(MARK)
        batches = (lines[start : start + _DECODE_BATCH] for start in range(0, len(lines), _DECODE_BATCH))
        texts = [text for batch in batches for text in decode([line.split(" ") for line in batch])]
        for index, line in enumerate(() if self._has_bytes else lines):
            if escape in line:
                substitute = self._unused_character(line)
                texts[index] = decode(line.replace(escape, substitute).split(" ")).replace(substitute, MARK)
        return texts

    def _unused_character(self, line: str) -> str:
        """A private-use character that is neither in the line nor in the model."""
        used = set(line)
        candidates = map(chr, range(0x10FFFD, 0xFFFF, -1))
        return next(c for c in candidates if c not in used and self._library[c] == self._library.unk_id())

    def sample(self, lines: list[str], dropout: float, states: np.ndarray) -> list[str]:
        # The library's own sampling differs from run to run whatever the seed.
        return self._parsed.resplit(self.encode_lines(lines), dropout, states)

    def encodes_word_by_word(self) -> bool:
        return self._parsed.encodes_word_by_word()

    def encode_words(self, words: list[str]) -> list[str]:
        encoded = self.encode_lines([word if len(word) <= _MAX_CACHED_WORD else "" for word in words])
        if self._parsed.is_unigram:
            for index in np.flatnonzero(self._parsed.margins(encoded) < _MIN_MARGIN).tolist():
                encoded[index] = ""
        return encoded

    def exceptions(self, block: Block, side: int) -> np.ndarray:
        starts, ends = block.spans(side)
        uncached = (ends - starts > _MAX_CACHED_LINE) & self._parsed.is_unigram
        if self._parsed.keeps_spaces:
            space = block.array == ord(" ")
            cells = block.cells_at(np.flatnonzero(space[1:] & space[:-1]))
            uncached[cells[cells % block.sides == side] // block.sides] = True
            uncached |= has_outer_space(block, side)
        return uncached


def _byte_pieces(character: str) -> str:
    return " ".join(f"<0x{byte:02X}>" for byte in character.encode())
