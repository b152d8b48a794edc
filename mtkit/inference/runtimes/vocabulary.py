"""From pieces to ids and back, for the runtimes that use mtkit's own search."""

from collections.abc import Sequence

from mtkit.inference.options import SearchOptions
from mtkit.inference.runtimes.interface import Output, ranked
from mtkit.inference.runtimes.search import BeamPath
from mtkit.models.tokens import BOS, EOS, PAD, UNK
from mtkit.text.preprocessor import SEPARATOR


class Vocabulary:
    def __init__(self, pieces: Sequence[str]) -> None:
        self.pieces = pieces
        self._ids = {piece: number for number, piece in enumerate(pieces)}

    def ids(self, pieces: Sequence[str]) -> list[int]:
        return [self._ids.get(piece, UNK) for piece in pieces]

    def outputs(self, paths: list[BeamPath], options: SearchOptions) -> list[Output]:
        """The n-best list."""
        outputs = []
        for path in ranked(paths, options):
            finished = path.ids[-1] == EOS
            pieces = list(map(self.pieces.__getitem__, path.ids[:-1] if finished else path.ids))
            outputs.append(Output(pieces, path.log_probability, path.length, finished))
        return outputs


def never_written(pieces: Sequence[str]) -> list[int]:
    """The ids that are no part of any translation."""
    return [UNK, BOS, PAD, pieces.index(SEPARATOR) if SEPARATOR in pieces else PAD]
