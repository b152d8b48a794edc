"""The runtime for phrase-based models."""

from collections.abc import Sequence

from mtkit.errors import DataError
from mtkit.inference.options import SearchOptions
from mtkit.inference.runtimes.interface import Feature, OnProgress, Output, RuntimeSpec
from mtkit.lexicon.alignment import RaggedIds
from mtkit.models.tokens import Prompt
from mtkit.smt.decoder import decode
from mtkit.smt.model import PhraseModel
from mtkit.smt.tokenizer import WordTokenizer


class PhraseRuntime:
    features: frozenset[Feature] = frozenset()
    device, precision = "cpu", "float32"

    def __init__(self, spec: RuntimeSpec) -> None:
        if not isinstance(spec.tokenizer, WordTokenizer):
            raise DataError(f"cannot load {spec.path}: model.json names the wrong tokenizer; copy the model again")
        self._tokenizer, self._threads = spec.tokenizer, spec.options.threads
        self._model = PhraseModel.load(spec.path, len(spec.tokenizer.vocabulary))

    def generate(
        self, prompts: Sequence[Prompt], options: SearchOptions, on_progress: OnProgress | None = None
    ) -> list[list[Output]]:
        unknown_words: dict[str, int] = {}
        ids = self._tokenizer.to_ids([prompt.source for prompt in prompts], unknown_words)
        sources = RaggedIds.of(ids, len(self._tokenizer.vocabulary) + len(unknown_words))
        found = decode(self._model, sources, options.beam, options.nbest, self._threads)
        scores = (found.features * self._model.weights).sum(axis=1).tolist()
        translations = self._tokenizer.to_words(found.words.rows(), unknown_words)
        outputs: list[list[Output]] = [[] for _ in prompts]
        for sentence, words, score in zip(found.sentences.tolist(), translations, scores, strict=True):
            outputs[sentence].append(Output(words, score))
        return outputs
