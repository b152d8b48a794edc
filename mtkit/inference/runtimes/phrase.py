"""Raw text to raw text with a phrase model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from mtkit.backends.interface import Decoding, Hypothesis
from mtkit.errors import UsageError
from mtkit.inference.decoder import TextTranslator
from mtkit.inference.runtimes.ctranslate2 import Output, Sources
from mtkit.lexicon.alignment import RaggedIds
from mtkit.models.folder import ModelFolder
from mtkit.smt.decoder import decode
from mtkit.smt.model import PhraseModel
from mtkit.smt.tokenizer import WordTokenizer


class PhraseTranslator:
    """Not a TextTranslator itself: simultaneous translation takes one of those for a neural model."""

    def __init__(self, folder: ModelFolder, decoding: Decoding) -> None:
        unfit = {
            "--sample": decoding.sample,
            "--length-penalty": decoding.length_penalty != Decoding.length_penalty,
            "--device cuda": decoding.device == "cuda",
        }
        for option in filter(unfit.get, unfit):
            raise UsageError(f"{folder.path} is a phrase model, and {option} is for neural ones; drop it")
        words, longest = WordTokenizer.load(folder.preprocessing), folder.manifest.settings["max_length"]
        model = PhraseModel.load(folder.weights, len(words.vocabulary))
        search = _Search(model, words, replace(decoding, length_penalty=0), longest)
        self._text = TextTranslator(search, search, longest)

    def translate(self, lines: Sequence[str], first_line: int = 1) -> list[list[Hypothesis]]:
        return self._text.translate(lines, first_line)


@dataclass
class _Search:
    model: PhraseModel
    words: WordTokenizer
    decoding: Decoding
    longest_output: int

    def encode(self, lines: Sequence[str]) -> list[list[str]]:
        return self.words.pieces(lines, 0)

    def decode(self, outputs: Sequence[list[str]]) -> list[str]:
        return self.words.decode(outputs, 1)

    def __call__(
        self, sources: Sources, place: str, progress: Callable[[float], None] | None = None
    ) -> list[list[Output]]:
        extra: dict[str, int] = {}
        text = RaggedIds.of(self.words.number(sources, extra), len(self.words.vocabulary) + len(extra))
        found = decode(self.model, text, self.decoding.beam, self.decoding.nbest, self.decoding.threads)
        scores = (found.features * self.model.weights).sum(axis=1).tolist()
        outputs: list[list[Output]] = [[] for _ in sources]
        spelt = self.words.spell(found.words.rows(), extra)
        for sentence, words, score in zip(found.sentences.tolist(), spelt, scores, strict=True):
            outputs[sentence].append(Output(words, score, 1, True))
        return outputs
