"""The stages for a language model.

It first sees each sentence as it is written, with its glossary terms and its fuzzy match in the prompt. A sentence
whose translation fails a check then goes through the stages of any other model, which guarantee its spans and terms.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from mtkit.inference.decoder import Decoder, Hypothesis, one_line
from mtkit.inference.options import SearchOptions
from mtkit.inference.runtimes.interface import OnProgress
from mtkit.inference.runtimes.remote.answers import NO_TRANSLATION
from mtkit.inference.runtimes.remote.prompts import Segment
from mtkit.inference.runtimes.remote.runtime import RemoteRuntime
from mtkit.inference.stages.checking import keeps_spans
from mtkit.inference.stages.guided import GuidedPipeline
from mtkit.inference.stages.joining import Line, join
from mtkit.inference.stages.marking import Marked
from mtkit.inference.stages.masking import Sentence
from mtkit.inference.stages.matching import Matcher
from mtkit.inference.stages.normalising import Alphabet
from mtkit.inference.stages.restoring import restore
from mtkit.models.manifest import Manifest
from mtkit.terminology.glossary import Glossary, without_markup
from mtkit.terminology.memory import Match, Memory
from mtkit.text.degenerate import is_cut_short, is_looping
from mtkit.text.spans import SpanFinder

# A server would read these as the structure of the chat, so the model gets mask tokens for them.
_SPECIAL_TOKEN = r"<[|｜][^<>\s]{1,40}[|｜]>|\[/?INST\]|<(?:start|end)_of_turn>"


class _AnyAlphabet(Alphabet):
    """A language model can read every character."""

    def protect_unknown(self, marked: Marked, ignore_case: bool = False) -> Marked:
        return marked


class PromptPipeline(GuidedPipeline):
    def __init__(self, decoder: Decoder, manifest: Manifest, glossary: Glossary | None, memory: Memory | None) -> None:
        super().__init__(decoder, manifest, glossary, memory)
        self._alphabet = _AnyAlphabet([], self._source)

    def translate_window(
        self, texts: Sequence[str], first_line: int, options: SearchOptions, on_progress: OnProgress | None
    ) -> list[list[Hypothesis]]:
        """A sample depends only on its line's number, so it is found in the journal however the input arrives."""
        self._check(options)
        options = replace(options, nbest=1)
        if self._memory is None:
            parts = [(text, None, (number,)) for number, text in enumerate(texts, first_line)]
            return [[_emptied(best)] for best in self._translate_parts(parts, options, on_progress)]
        matcher = Matcher(self._decoder, self._memory, self._glossary, options)
        rows = [matcher.look_up(text) for text in texts]
        waiting = [
            (segment, (number, index))
            for number, (_, segments) in enumerate(rows, first_line)
            for index, segment in enumerate(segments)
            if not segment.hypotheses
        ]
        found = self._translate_parts([(one.text, one.match, place) for one, place in waiting], options, on_progress)
        for (segment, _), best in zip(waiting, found, strict=True):
            segment.hypotheses = [best]
        return [[_emptied(matcher.joined(*row)[0])] for row in rows]

    def _translate_parts(
        self,
        parts: Sequence[tuple[str, Match | None, tuple[int, ...]]],
        options: SearchOptions,
        on_progress: OnProgress | None,
    ) -> list[Hypothesis]:
        """Each part is a text, its fuzzy match, and its position in the input."""
        finder = SpanFinder([*options.patterns, _SPECIAL_TOKEN])
        unsplit = replace(options, split=False)  # a match is for the whole text
        lines: list[Line] = []
        segments: list[Segment] = []
        for text, match, place in parts:
            lines.append(self._prepare(text, finder, unsplit if match else options))
            for index, sentence in enumerate(lines[-1].sentences):
                seed = options.reseeded(*place, index).seed if options.sample else None
                segments.append(self._segment(sentence.marked.restored(), match, seed))
        sentences = [sentence for line in lines for sentence in line.sentences]
        found = iter(self._translate_sentences(sentences, segments, finder, options, on_progress))
        return [join(line, [[next(found)] for _ in line.sentences], 1, 0)[0] for line in lines]

    def _segment(self, text: str, match: Match | None, seed: int | None) -> Segment:
        found = self._glossary.find(without_markup(text)) if self._glossary else []
        terms = tuple(dict.fromkeys((term.source, term.targets[0]) for term in found))
        matches = ((match.source, match.target),) if match else ()
        return Segment(text, self._source, self._target, terms, matches, seed)

    def _translate_sentences(
        self,
        sentences: list[Sentence],
        segments: list[Segment],
        finder: SpanFinder,
        options: SearchOptions,
        on_progress: OnProgress | None,
    ) -> list[Hypothesis]:
        asked = [index for index, one in enumerate(segments) if not (options.protect and _has_special_token(one.text))]
        runtime = cast(RemoteRuntime, self._decoder.runtime)
        outputs = runtime.translate([segments[index] for index in asked], options, on_progress)
        found: dict[int, Hypothesis] = {}
        for index, output in zip(asked, outputs, strict=True):
            text = one_line("".join(output.pieces))
            if not text or not options.protect or self._passes(sentences[index], text, finder):
                found[index] = Hypothesis(text, 0.0, output.notes + (("terms",) if segments[index].terms else ()))
        others = [index for index in range(len(sentences)) if index not in found]
        masked = self._generate([sentences[index] for index in others], replace(options, sample=False), None)
        for index, (best, *_) in zip(others, restore(self._decoder, masked, self._target), strict=True):
            found[index] = replace(best, notes=tuple(dict.fromkeys([*best.notes, "retried"])))
        return [found[index] for index in range(len(sentences))]

    def _passes(self, sentence: Sentence, output: str, finder: SpanFinder) -> bool:
        source = sentence.marked.restored()
        if is_looping(source, output) or is_cut_short(source, output) or not keeps_spans(sentence, output, finder):
            return False
        return not self._glossary or all(used for _, used in self._glossary.check(source, output))

    def _sentence(self, words: Marked, prefix: str, in_markup: bool) -> Sentence:
        return Sentence(words, in_markup=in_markup)

    def _model_tag(self, text: str) -> str:
        return ""


def _has_special_token(text: str) -> bool:
    return bool(re.search(_SPECIAL_TOKEN, text))


def _emptied(line: Hypothesis) -> Hypothesis:
    """A line that lacks one of its sentences would pass for a whole translation."""
    return replace(line, text="") if NO_TRANSLATION in line.notes else line
