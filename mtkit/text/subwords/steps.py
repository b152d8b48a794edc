"""Encoding and decoding as stream steps."""

from collections.abc import Sequence
from dataclasses import dataclass

from mtkit.errors import UsageError
from mtkit.streams import Block, Transform
from mtkit.streams.files import FilePath
from mtkit.text.subwords.files import load, read_vocabulary


@dataclass
class Encode(Transform):
    """`vocabularies` is one file for all text, or one for each side."""

    model: FilePath
    dropout: float = 0.0
    seed: int = 1
    merges: int | None = None
    vocabularies: Sequence[FilePath] = ()
    threshold: int = 0
    glossaries: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.threshold and not self.vocabularies:
            raise UsageError("--vocabulary-threshold needs the counts in a file; add --vocabulary")
        allowed = [read_vocabulary(file, self.threshold) for file in self.vocabularies] or [set()]
        self._models = [
            load(self.model, merges=self.merges, vocabulary=pieces, glossaries=self.glossaries) for pieces in allowed
        ]

    def start(self, columns: int) -> None:
        if len(self._models) > min(columns, 2):
            raise UsageError("there are more vocabularies than sides; use --vocabulary once, or once for each side")

    def apply(self, block: Block) -> bytes:
        models = (self._models * 2)[: block.sides]
        return block.with_sides(
            [model.encode_side(block, side, self.dropout, self.seed) for side, model in enumerate(models)]
        )


@dataclass
class Decode(Transform):
    model: FilePath

    def __post_init__(self) -> None:
        self._model = load(self.model)

    def apply(self, block: Block) -> bytes:
        # Byte pieces can decode to a line feed or a tab, which must not start a record or a column.
        tab = "\t" if block.columns == 1 else " "
        sides = [self._model.decode(block.texts(side)) for side in range(block.sides)]
        return block.with_sides(
            [[text.replace("\n", " ").replace("\t", tab).encode() for text in texts] for texts in sides]
        )
