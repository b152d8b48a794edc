"""The stages with a glossary, a translation memory or both."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from mtkit.errors import UsageError
from mtkit.inference.decoder import Decoder, Hypothesis
from mtkit.inference.options import SearchOptions
from mtkit.inference.runtimes.interface import OnProgress
from mtkit.inference.stages.masking import Sentence
from mtkit.inference.stages.matching import Matcher
from mtkit.inference.stages.pipeline import Pipeline
from mtkit.inference.stages.retrying import Translation
from mtkit.inference.stages.terms import AlphabetWithTerms, TermEnforcer, fits
from mtkit.models.manifest import Manifest
from mtkit.terminology.glossary import Glossary
from mtkit.terminology.hints import FUZZY_MATCHES, TERMS, match_hint
from mtkit.terminology.memory import Match, Memory
from mtkit.text.spans import SpanFinder


class GuidedPipeline(Pipeline):
    def __init__(self, decoder: Decoder, manifest: Manifest, glossary: Glossary | None, memory: Memory | None) -> None:
        super().__init__(decoder, manifest.languages, manifest.pretrained)
        self._glossary, self._memory = glossary, memory
        self._hints = manifest.result.hints if manifest.result else []
        if glossary:
            self._alphabet = AlphabetWithTerms(decoder.tokenizer.vocabulary, self._source, self._pretrained, glossary)

    def translate(
        self, texts: Sequence[str], options: SearchOptions, on_progress: OnProgress | None = None
    ) -> list[list[Hypothesis]]:
        self._check(options)
        if self._memory is None:
            return super().translate(texts, options, on_progress)
        matcher = Matcher(self._decoder, self._memory, self._glossary, options)
        return matcher.translate(texts, partial(self._with_matches, options, on_progress))

    def _check(self, options: SearchOptions) -> None:
        if not options.protect and (self._glossary or self._memory):
            raise UsageError("--no-protect gives the model each line as it is, with no --glossary or --tm; drop one")

    def _with_matches(
        self,
        options: SearchOptions,
        on_progress: OnProgress | None,
        texts: Sequence[str],
        matches: Sequence[Match | None],
    ) -> list[list[Hypothesis]]:
        finder = SpanFinder(options.patterns)
        lines = [self._prepare(text, finder, options) for text in texts]
        for line, match in zip(lines, matches, strict=True):
            if match and FUZZY_MATCHES in self._hints and len(line.sentences) == 1:
                hinted = partial(self._with_hint, match_hint(match.source, match.target))
                line.sentences[0] = replace(line.sentences[0], hinted=hinted)
        return self._translate_lines(lines, options, on_progress)

    def _with_hint(self, hint: str, text: str) -> str:
        return text + hint if fits(self._decoder, text + hint) else text

    def _generate(
        self, sentences: Sequence[Sentence], options: SearchOptions, on_progress: OnProgress | None
    ) -> list[Translation]:
        if self._glossary is None:
            return super()._generate(sentences, options, on_progress)
        enforcer = TermEnforcer(self._decoder, self._glossary, follows_hints=TERMS in self._hints)
        return enforcer.translate(sentences, options, on_progress)
