"""Raw text to raw text with a neural model, whichever backend made it."""

from collections.abc import Sequence
from dataclasses import dataclass

from mtkit.backends.interface import Decoding, Translator
from mtkit.inference.decoder import Searcher, TextTranslator
from mtkit.inference.runtimes.ctranslate2 import Search
from mtkit.models.folder import ModelFolder
from mtkit.text.preprocessor import Preprocessor


def load_translator(folder: ModelFolder, decoding: Decoding) -> Translator:
    """Open a model folder, with the preprocessing that it was trained with."""
    settings = folder.manifest.settings
    preprocessor = Preprocessor.load(folder.preprocessing, folder.manifest.languages)
    longest, weights = settings["max_length"], folder.weights / "model.safetensors"
    search: Searcher
    if settings.get("simultaneous"):
        from mtkit.inference.runtimes.numpy.offline import CausalSearch

        search = CausalSearch(weights, settings, preprocessor.vocabulary, decoding, longest + 1)
    elif settings.get("architecture", "transformer") != "transformer":
        from mtkit.inference.runtimes.numpy.recurrent import RecurrentSearch

        search = RecurrentSearch(weights, settings, preprocessor.vocabulary, decoding, longest + 1)
    else:
        search = Search(folder.export, decoding, longest_output=longest + 1)  # with the end token
    return TextTranslator(search, FolderCodec(preprocessor), longest)


@dataclass(frozen=True)
class FolderCodec:
    preprocessor: Preprocessor

    def encode(self, lines: Sequence[str]) -> list[list[str]]:
        return self.preprocessor.pieces(lines, 0)

    def decode(self, outputs: Sequence[list[str]]) -> list[str]:
        return self.preprocessor.decode(outputs, 1)
