"""Byte-pair encoding for a network, which needs a closed vocabulary with byte fallback."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from mtkit.streams import Block
from mtkit.text.subwords.bpe import MARK, BytePairs, piece_name
from mtkit.text.subwords.bpe_training import BpeTrainer, count_words
from mtkit.text.subwords.symbols import END, SPECIALS, is_forbidden

_BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
_SPECIAL_BYTES = {
    **dict.fromkeys(SPECIALS, b""),
    **{name: bytes([byte]) for byte, name in enumerate(_BYTES)},
    END: b" ",
}


class ClosedBytePairs:
    """A piece outside `vocabulary` is split into characters and bytes; END ends such a word, or an empty one."""

    def __init__(self, model: BytePairs, vocabulary: list[str]) -> None:
        self.model = model
        self.vocabulary = vocabulary
        self._known = set(vocabulary) - _SPECIAL_BYTES.keys()

    @classmethod
    def learn(cls, blocks: Iterable[Block], merges: int) -> "ClosedBytePairs":
        (counts,), _ = count_words(blocks)
        separators = re.compile(f"[ {''.join(filter(is_forbidden, set(''.join(counts))))}]")
        words: Counter[str] = Counter()
        for word, count in counts.items():
            for part in filter(None, separators.split(word)):
                words[part] += count
        model = BpeTrainer(merges).from_counts(words)
        letters = {letter for word in words for letter in word[:-1]} | {word[-1] + END for word in words}
        pieces = map(piece_name, [*sorted(letters), *map("".join, model.merges)])
        return cls(model, list(dict.fromkeys([*_SPECIAL_BYTES, *filter(None, pieces)])))

    def encode(self, lines: Sequence[str], dropout: float = 0.0, seed: int = 1) -> list[str]:
        encoded = self.model.encode(lines, dropout, seed)
        for index, line in enumerate(lines):
            if line and ("  " in line or not self._known.issuperset(encoded[index].split(" "))):
                encoded[index] = " ".join(self._with_fallback(line, encoded[index]))
        return encoded

    def _with_fallback(self, line: str, encoded: str) -> Iterable[str]:
        pieces = filter(None, encoded.split(" "))
        for word in line.split(" "):
            piece = MARK
            while piece.endswith(MARK):
                piece = next(pieces) if word else ""
                yield from [piece] if piece in self._known else self._fallback(piece)

    def _fallback(self, piece: str) -> Iterable[str]:
        for letter in piece.removesuffix(MARK):
            yield from [letter + MARK] if letter + MARK in self._known else [_BYTES[b] for b in letter.encode()]
        if not piece.endswith(MARK):
            yield END

    def decode(self, lines: Sequence[str]) -> list[str]:
        return [b"".join(map(_surface, line.split(" "))).removesuffix(b" ").decode(errors="replace") for line in lines]


def _surface(piece: str) -> bytes:
    if piece in _SPECIAL_BYTES:
        return _SPECIAL_BYTES[piece]
    return (piece.removesuffix(MARK) if piece.endswith(MARK) else piece + " ").encode()
