"""Look lines up in a translation memory, and have the model translate only what the memory cannot."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from mtkit.inference.decoder import Decoder, Hypothesis
from mtkit.inference.options import SearchOptions
from mtkit.inference.stages import segmenting
from mtkit.inference.stages.joining import Line, join
from mtkit.inference.stages.marking import Marked, mark
from mtkit.inference.stages.markup_transfer import markup_of, with_markup, without_accelerator_of, without_markup
from mtkit.inference.stages.masking import Sentence
from mtkit.terminology.adapting import keeps_format
from mtkit.terminology.glossary import Glossary
from mtkit.terminology.memory import BANDS, NO_MATCH, Match, Memory
from mtkit.terminology.repair import repaired
from mtkit.terminology.words import words
from mtkit.text.spans import SpanFinder, disagreements

# Translates texts, each with the fuzzy match that may guide the model.
Translate = Callable[[Sequence[str], Sequence[Match | None]], list[list[Hypothesis]]]

_LINE_BREAK = re.compile(r"[\t-\r\x1c-\x1e\x85\u2028\u2029]")


@dataclass
class _Segment:
    """A line, or one of its sentences."""

    text: str
    match: Match | None
    hypotheses: Sequence[Hypothesis] = ()


class Matcher:
    """For one call. A match of the whole line is preferred to matches of its sentences."""

    def __init__(self, decoder: Decoder, memory: Memory, glossary: Glossary | None, options: SearchOptions) -> None:
        self._decoder, self._memory, self._glossary, self._options = decoder, memory, glossary, options
        self._source, self._target = memory.languages
        self._finder = SpanFinder(options.patterns)

    def translate(self, texts: Sequence[str], translate: Translate) -> list[list[Hypothesis]]:
        rows = [self.look_up(text) for text in texts]
        segments = [segment for _, own in rows for segment in own]
        waiting = [segment for segment in segments if not segment.hypotheses]
        fuzzy = [(segment, segment.match) for segment in waiting if segment.match]
        old_sources = [without_markup(match.source, self._finder) for _, match in fuzzy]
        found = translate(
            [segment.text for segment in waiting] + old_sources,
            [segment.match for segment in waiting] + [match for _, match in fuzzy],
        )
        for segment, hypotheses in zip(waiting, found, strict=False):
            segment.hypotheses = hypotheses
        self._repair(fuzzy, [best.text for best, *_ in found[len(waiting) :]])
        return [self.joined(copied, own) for copied, own in rows]

    def look_up(self, text: str) -> tuple[list[str], list[_Segment]]:
        """The text around the segments, as in a Line, and the segments. Those that the memory has are translated."""
        copied, segments = self._segments(text)
        for segment in segments:
            if segment.match and not segment.match.is_fuzzy:
                segment.hypotheses = [self._approved(segment.text, segment.match)] * self._options.nbest
        return copied, segments

    def _segments(self, text: str) -> tuple[list[str], list[_Segment]]:
        match = self._find(text)
        if self._options.split and (not match or match.is_fuzzy):
            blocks = segmenting.blocks(mark(text, self._finder.find(text)))
            parts = [part for block in blocks for part in segmenting.sentences(block, self._source)]
            if len(parts) > 1:
                copied, segments = self._sentences(parts)
                if _matched_words(segments) > _matched_words([_Segment(text, match)]):
                    return copied, segments
        if not match:
            return ["", ""], [_Segment(text, None)]
        before, _, after = text.partition(text.strip())
        return [before, after], [_Segment(text.strip(), match)]

    def _sentences(self, parts: list[Marked]) -> tuple[list[str], list[_Segment]]:
        copied, segments = [""], []
        for part in parts:
            before, sentence, after = segmenting.trimmed(part, self._source)
            if sentence.has_letters():
                copied[-1:] = copied[-1] + before.restored(), after.restored()
                segments.append(_Segment(sentence.restored(), self._find(sentence.restored())))
            else:
                copied[-1] += part.restored()
        return copied, segments

    def _find(self, text: str) -> Match | None:
        """A memory has no line breaks, so a text that has them is looked up in parts."""
        if not text.strip() or _LINE_BREAK.search(text.strip()):
            return None
        return self._memory.find(text, tuple(self._options.patterns))

    def _approved(self, text: str, match: Match) -> Hypothesis:
        differs = disagreements(text, match.target, self._finder)
        return Hypothesis(match.target.strip(), 0.0, ("match_differs",) if differs else ())

    def _repair(self, fuzzy: list[tuple[_Segment, Match]], old_outputs: list[str]) -> None:
        """A repaired match takes the first place if it passes the checks that the model's translation passes."""
        finder = self._finder
        candidates = [self._repaired(*pair, old) for pair, old in zip(fuzzy, old_outputs, strict=True)]
        lacking = {
            index: (segment.text, candidate)
            for index, ((segment, _), candidate) in enumerate(zip(fuzzy, candidates, strict=True))
            if candidate and markup_of(segment.text, finder) and not markup_of(candidate, finder)
        }
        marked = with_markup(self._decoder, list(lacking.values()), finder, self._target)
        for index, candidate in zip(lacking, marked, strict=True):
            candidates[index] = candidate
        for (segment, _), candidate in zip(fuzzy, candidates, strict=True):
            best = segment.hypotheses[0]
            if candidate and candidate != best.text and self._passes(segment.text, candidate, best.text):
                first = replace(best, text=candidate, notes=(*best.notes, "match_repaired"))
                segment.hypotheses = [first, *segment.hypotheses[:-1]]

    def _repaired(self, segment: _Segment, match: Match, old_output: str) -> str | None:
        """Without markup."""
        target = without_accelerator_of(match.source, match.target, self._finder)
        texts = match.source, target, old_output, segment.text, segment.hypotheses[0].text
        return repaired(*(without_markup(text, self._finder) for text in texts))

    def _passes(self, source: str, candidate: str, output: str) -> bool:
        if not keeps_format(source, candidate, tuple(self._options.patterns)):
            return False
        if set(disagreements(source, candidate, self._finder)) - set(disagreements(source, output, self._finder)):
            return False
        return not self._glossary or all(used for _, used in self._glossary.check(source, candidate))

    def joined(self, copied: list[str], segments: list[_Segment]) -> list[Hypothesis]:
        """A line is in the band of its worst match."""
        if not segments[0].text.strip():
            return list(segments[0].hypotheses)
        band = max((segment.match.band if segment.match else NO_MATCH for segment in segments), key=BANDS.index)
        line = Line([Sentence(Marked(segment.text)) for segment in segments], copied)
        translations = [list(segment.hypotheses) for segment in segments]
        joined = join(line, translations, self._options.nbest, self._decoder.length_penalty(self._options))
        return [replace(output, notes=(*output.notes, f"match:{band}")) for output in joined]


def _matched_words(segments: Sequence[_Segment]) -> float:
    return sum(segment.match.score * len(words(segment.text)) for segment in segments if segment.match)
