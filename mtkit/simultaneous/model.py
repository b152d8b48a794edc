"""Any neural model, opened for simultaneous translation."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from mtkit.errors import UsageError
from mtkit.evaluation.latency import Unit
from mtkit.evaluation.metrics import TOKENIZER_BY_LANGUAGE
from mtkit.evaluation.policies import Policy, WaitK, named_policy
from mtkit.inference.runtimes.ctranslate2 import CTranslate2Runtime
from mtkit.inference.runtimes.numpy.runtime import NumpyRuntime
from mtkit.inference.translator import Translator
from mtkit.models.remote import refuse_remote
from mtkit.models.tokenizer import Tokenizer, prompt_template
from mtkit.simultaneous.drafts import History, Pieces, StreamingEngine, WordBoundaries
from mtkit.simultaneous.segmenter import FILE, Boundaries, Segmenter
from mtkit.streams import Source
from mtkit.text.languages import known_code
from mtkit.text.preprocessor import SEPARATOR

UNSPACED = TOKENIZER_BY_LANGUAGE.keys() - {"ko"}


@dataclass(frozen=True)
class SimultaneousModel:
    name: str
    engine: StreamingEngine
    tokenizer: Tokenizer
    word_boundaries: WordBoundaries
    source_unit: Unit
    languages: list[str | None]
    max_source_length: int  # subwords
    max_output_length: int
    gamma: float | None  # output units for each source unit in the training data
    history: int  # source words of context that it was trained with
    boundaries_file: Path

    def segmenter(self, sample: Source | None = None, longest: int | None = None) -> Segmenter:
        """A segmenter with sentence boundary statistics from column 1 of a sample, or else from the training data."""
        boundaries = None
        if sample:
            boundaries = Boundaries.learn((record[0] for record in sample.records()), self.source_unit)
        elif self.boundaries_file.is_file():
            boundaries = Boundaries.load(self.boundaries_file)
        return Segmenter(boundaries, longest, self.languages[0])

    def policies(self, names: Sequence[str], ks: Sequence[int], gamma: float | None = None) -> list[Policy]:
        """Each named policy at each k; the catch-up rate of wait-k is `gamma`, or else that of the training data."""
        catch_up = (self.gamma or 1) if gamma is None else gamma
        return [named_policy(name, k, catch_up) for name in names for k in ks]

    def notes(self, names: Sequence[str], gamma: float | None) -> list[str]:
        if WaitK.name in names and gamma is None and not self.gamma:
            return [f"{self.name} does not record its data's length ratio, so gamma is 1; --gamma sets it"]
        return []


def load_model(
    translator: Translator, *, units: tuple[Unit, Unit] | None = None, live: bool = False
) -> SimultaneousModel:
    """The translator's model, for greedy search word by word.

    `units` are what is read and what is written at a time; by default they suit the languages.
    """
    refuse_remote(translator.name)
    translator = translator.without_torch()
    decoder, manifest, config = translator.decoder, translator.folder.manifest, translator.folder.manifest.config
    languages = list(map(known_code, translator.languages))
    source_unit, unit = units or map(_unit, languages)
    word_boundaries = WordBoundaries(
        decoder.tokenizer, unit, marks_joins=config.subwords == "bpe", rewritten=config.tokenize or config.truecase
    )
    return SimultaneousModel(
        name=translator.name,
        engine=_open_engine(translator, word_boundaries, live),
        tokenizer=decoder.tokenizer,
        word_boundaries=word_boundaries,
        source_unit=source_unit,
        languages=languages,
        max_source_length=decoder.max_source_length,
        max_output_length=decoder.max_output_length,
        gamma=manifest.length_ratio,
        history=config.history,
        boundaries_file=translator.folder.preprocessing / FILE,
    )


def _open_engine(translator: Translator, word_boundaries: WordBoundaries, live: bool) -> StreamingEngine:
    runtime = translator.runtime
    if isinstance(runtime, CTranslate2Runtime):
        from mtkit.simultaneous.forced import ForcedEngine

        return ForcedEngine(runtime, prompt_template(translator.decoder.tokenizer), word_boundaries, alone=live)
    if isinstance(runtime, NumpyRuntime) and translator.folder.manifest.config.simultaneous:
        from mtkit.inference.runtimes.numpy.transformer import CausalTransformer
        from mtkit.simultaneous.cached import CachedEngine

        return CachedEngine(cast(CausalTransformer, runtime.network), word_boundaries)
    raise UsageError(
        f"{translator.name} is not a Transformer, which simultaneous translation needs; train one with --simultaneous"
    )


def _unit(language: str | None) -> Unit:
    return "char" if language in UNSPACED else "word"


class Context:
    """The latest sentences of a document that fit the model's history. The oldest is dropped from both sides."""

    def __init__(self, model: SimultaneousModel) -> None:
        self._model = model
        self._sentences: deque[tuple[int, History]] = deque()

    def add(self, text: str, source: Pieces, target: Pieces) -> None:
        if words := len(text.split()):
            self._sentences.append((words, History((*source, SEPARATOR), (*target, SEPARATOR))))
        # In training, the history and the sentence shared the length limit, so half is left for the sentence.
        while (
            sum(words for words, _ in self._sentences) > self._model.history
            or max(map(len, self.history)) > self._model.max_source_length // 2
        ):
            self._sentences.popleft()

    @property
    def history(self) -> History:
        return History(*(tuple(piece for _, both in self._sentences for piece in both[side]) for side in range(2)))
