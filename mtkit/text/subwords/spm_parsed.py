"""What the library does not expose of a SentencePiece model: its settings, seeded dropout and score margins."""

import numpy as np
from sentencepiece import sentencepiece_model_pb2

from mtkit.errors import UsageError
from mtkit.properties import cached_property
from mtkit.text.points import code_points
from mtkit.text.subwords import loops
from mtkit.text.subwords.symbols import FIRST, HELD, Pairs, alphabet, line_ends, restore_held, with_marks

_NORMAL, _USER_DEFINED, _UNUSED = 1, 4, 5
_UNIGRAM, _BPE = 1, 2
_BUILT_IN_RULES = {"identity", "nfkc", "nfkc_cf", "nmt_nfkc", "nmt_nfkc_cf"}  # none has a rule that spans a space


class ParsedModel:
    def __init__(self, model: bytes) -> None:
        self._proto = sentencepiece_model_pb2.ModelProto.FromString(model)  # type: ignore[attr-defined]
        self._kind = self._proto.trainer_spec.model_type
        self.is_unigram = self._kind == _UNIGRAM
        self.keeps_spaces = not self._proto.normalizer_spec.remove_extra_whitespaces
        pieces = self._proto.pieces
        self._reserved = {entry.piece for entry in pieces if entry.type == _USER_DEFINED}
        normal = {entry.piece: entry.score for entry in pieces if entry.type == _NORMAL}
        letters = {piece for piece in normal if len(piece) == 1}
        # Only these pieces are split and merged here; all others stay as the library returned them.
        self._scores = {piece: score for piece, score in normal.items() if letters.issuperset(piece)}
        self._all_splittable = len(self._scores) == len(normal)
        self._numbers = {piece: number for number, piece in enumerate(self._scores, FIRST)}
        self._alphabet = alphabet(self._numbers, "\n")

    def encodes_word_by_word(self) -> bool:
        """Does each word start a piece, and is it normalised alone?"""
        rules = self._proto.normalizer_spec
        return (
            self._kind in (_UNIGRAM, _BPE)
            and rules.name in _BUILT_IN_RULES
            and rules.add_dummy_prefix
            and rules.escape_whitespaces
            and not self._proto.trainer_spec.treat_whitespace_as_suffix
            and "▁" in self._scores
            and (self._all_splittable or not self.is_unigram)
            and not any("▁" in p.piece[1:] or " " in p.piece or p.type == _UNUSED for p in self._proto.pieces)
        )

    def resplit(self, encoded: list[str], dropout: float, states: np.ndarray) -> list[str]:
        """Encoded lines, split again with dropout."""
        points, held = self._joined(encoded)
        symbols, ends = self._alphabet[points], line_ends(points)
        if self.is_unigram:
            loops.best_path(symbols, ends, *self._trie, float(dropout), states, np.empty(len(ends)))
        elif self._kind == _BPE:
            loops.merge(symbols, ends, *self._merges, float(dropout), states, False)
        else:
            raise UsageError("dropout needs a BPE or unigram model, not one of whole words or characters")
        return restore_held(with_marks(points, symbols, " "), held).split("\n")[:-1]

    def margins(self, encoded: list[str]) -> np.ndarray:
        """The unigram score of each word's best split minus that of the second best; 0 if that is unknown."""
        points, held = self._joined(encoded)
        margins, states = np.empty(len(encoded)), np.ones(len(encoded), np.int64)
        loops.best_path(self._alphabet[points], line_ends(points), *self._trie, 0.0, states, margins)
        if self._reserved.intersection(held):  # reserved symbols can overlap, unless one is the whole word
            for index, pieces in enumerate(word.split(" ") for word in encoded):
                if pieces[:-1] != ["▁"] and self._reserved.intersection(pieces):
                    margins[index] = 0
        return margins

    def _joined(self, encoded: list[str]) -> tuple[np.ndarray, list[str]]:
        """The normalised text of these lines, and the pieces that HELD replaces in it."""
        pieces, known = " \n ".join([*encoded, ""]).split(" "), self._plain
        text = "".join([piece if piece in known else HELD for piece in pieces])
        return code_points(text), [piece for piece in pieces if piece not in known]

    @cached_property
    def _plain(self) -> set[str]:
        return {"", "\n", *self._scores}

    @cached_property
    def _merges(self) -> tuple[np.ndarray, ...]:
        """Any two pieces whose concatenation is a piece may merge, the best score first."""
        numbers = self._numbers
        ranked = sorted(self._scores, key=self._scores.__getitem__, reverse=True)
        rows = [
            (numbers[piece[:cut]], numbers[piece[cut:]], rank)
            for rank, piece in enumerate(ranked)
            for cut in range(1, len(piece))
            if piece[:cut] in numbers and piece[cut:] in numbers
        ]
        return *Pairs.of(np.array(rows), FIRST + len(numbers)), np.array([numbers[p] for p in ranked], np.int64)

    @cached_property
    def _trie(self) -> tuple[np.ndarray, ...]:
        numbers = dict(self._numbers)
        for piece in self._scores:
            while (piece := piece[:-1]) and piece not in numbers:
                numbers[piece] = FIRST + len(numbers)
        rows = [(numbers[p[:-1]], numbers[p[-1]], number) for p, number in numbers.items() if len(p) > 1]
        scores = np.array([0.0] * FIRST + [self._scores.get(prefix, -np.inf) for prefix in numbers])
        return *Pairs.of(np.array(rows), len(scores)), scores
