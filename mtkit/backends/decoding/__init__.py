"""Raw text to raw text with a CTranslate2 model, whichever backend made it."""

from collections.abc import Sequence
from dataclasses import dataclass

from mtkit.backends.decoding.search import Search
from mtkit.backends.decoding.translator import TextTranslator
from mtkit.backends.folder import ModelFolder
from mtkit.backends.interface import Decoding, Translator
from mtkit.text.preprocessor import Preprocessor


def load_translator(folder: ModelFolder, decoding: Decoding) -> Translator:
    """Open a model folder's CTranslate2 export, with the preprocessing that it was trained with."""
    longest = folder.manifest.settings["max_length"]
    search = Search(folder.ctranslate2, decoding, longest_output=longest + 1)  # with the end token
    return TextTranslator(search, _FolderCodec(Preprocessor.load(folder.preprocessing)), longest)


@dataclass(frozen=True)
class _FolderCodec:
    preprocessor: Preprocessor

    def encode(self, lines: Sequence[str]) -> list[list[str]]:
        return self.preprocessor.pieces(lines, 0)

    def decode(self, outputs: Sequence[list[str]]) -> list[str]:
        return self.preprocessor.decode(outputs, 1)
