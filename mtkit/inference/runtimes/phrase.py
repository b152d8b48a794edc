"""The runtime for phrase-based models."""

from collections.abc import Sequence

from mtkit.errors import DataError
from mtkit.inference.options import SearchOptions
from mtkit.inference.runtimes.interface import Feature, OnProgress, Output, RuntimeSpec
from mtkit.lexicon.alignment import RaggedIds
from mtkit.models.tokens import Prompt
from mtkit.smt.decoder import decode
from mtkit.smt.model import PhraseModel
from mtkit.smt.quote_tokens import has_quotations, with_matching_marks
from mtkit.smt.tokenizer import WordTokenizer

QUOTATION_NBEST = 100  # translations that are searched for one whose quotation marks are in pairs


class PhraseRuntime:
    features: frozenset[Feature] = frozenset()
    device, precision = "cpu", "float32"

    def __init__(self, spec: RuntimeSpec) -> None:
        if not isinstance(spec.tokenizer, WordTokenizer):
            raise DataError(f"cannot load {spec.path}: model.json names the wrong tokenizer; copy the model again")
        self._tokenizer, self._threads = spec.tokenizer, spec.options.threads
        self._model = PhraseModel.load(spec.path, len(spec.tokenizer.vocabulary))
        self.lm = self._model.lm

    def generate(
        self, prompts: Sequence[Prompt], options: SearchOptions, on_progress: OnProgress | None = None
    ) -> list[list[Output]]:
        """The decoder translates each quotation mark alone, so translations with an unpaired one are dropped here."""
        outputs = self._decode(prompts, options.beam, options.nbest)
        quoting = [row for row, prompt in enumerate(prompts) if has_quotations(prompt.source)]
        if unpaired := [row for row in quoting if not _with_paired_marks(outputs[row])]:
            longer_lists = self._decode([prompts[row] for row in unpaired], options.beam, QUOTATION_NBEST)
            for row, longer in zip(unpaired, longer_lists, strict=True):
                outputs[row] = _with_paired_marks(longer)[: options.nbest] or outputs[row]
        for row in quoting:
            outputs[row] = _with_paired_marks(outputs[row]) or outputs[row]
        return outputs

    def _decode(self, prompts: Sequence[Prompt], beam: int, nbest: int) -> list[list[Output]]:
        unknown_words: dict[str, int] = {}
        ids = self._tokenizer.to_ids([prompt.source for prompt in prompts], unknown_words)
        sources = RaggedIds.of(ids, len(self._tokenizer.vocabulary) + len(unknown_words))
        found = decode(self._model, sources, beam, nbest, self._threads)
        scores = (found.features * self._model.weights).sum(axis=1).tolist()
        translations = self._tokenizer.to_words(found.words.rows(), unknown_words)
        outputs: list[list[Output]] = [[] for _ in prompts]
        for sentence, words, score in zip(found.sentences.tolist(), translations, scores, strict=True):
            outputs[sentence].append(Output(words, score))
        return outputs


def _with_paired_marks(outputs: list[Output]) -> list[Output]:
    distinct: dict[tuple[str, ...], Output] = {}
    for output in outputs:
        if (words := with_matching_marks(output.pieces)) is not None:
            distinct.setdefault(tuple(words), output._replace(pieces=words))
    return list(distinct.values())
