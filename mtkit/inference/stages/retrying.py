"""Translate sentences, and try again in other ways until each output passes its checks."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum

from mtkit.inference.decoder import Decoder, Hypothesis
from mtkit.inference.options import SearchOptions
from mtkit.inference.runtimes.interface import OnProgress
from mtkit.inference.stages.checking import Faults, check, unnumbered_spans, without_invented
from mtkit.inference.stages.marking import WORD
from mtkit.inference.stages.masking import Masked, Sentence, mask
from mtkit.text.spans.numbers import Number, find_numbers

RETRY_NBEST = 4
NO_REPEAT_NGRAM = 3  # in subwords, after an output has looped
MAX_LENGTH_RATIO = 4  # of an output to its source, in subwords

# A number with the letters and the other numbers that are joined to it, and its currency: 4x4, 3rd, 12:45, US$7.50.
_NUMBER_WORD = re.compile(
    r"(?<![A-Za-z\d])[A-Za-z]*+(?:[$€£]\s?)?\d[A-Za-z\d]*+(?:[:/.,-]\d++[A-Za-z]*+|[ \xa0\u202f]\d{3}(?!\d))*+"
    r"(?:\s?[$€£](?!\s?\d))?|\d++"
)


class Attempt(IntEnum):
    FIRST = 0
    NBEST = 1  # with mask tokens for lost numbers too, and with repetition blocked after a loop
    IN_PARTS = 2  # a sentence whose output is cut short is halved
    OTHER_MASK_TOKENS = 3
    OMIT_LOST = 4  # the last resort: lost spans are left out, and then inserted by alignment
    OMIT_ALL = 5  # leaves nothing that the model could lose


@dataclass
class Translation:
    """The outputs for a sentence, all with their mask tokens and numbers intact."""

    masked: Masked
    hypotheses: list[Hypothesis]
    faults: Faults  # of the first


@dataclass
class _Task:
    sentence: Sentence
    result: Translation | None = None
    faults: Faults | None = None  # of the latest attempt's best output
    attempts: int = 0
    looped: bool = False
    lost: set[int] = field(default_factory=set)

    def prepare(self, attempt: Attempt, options: SearchOptions) -> Masked | None:
        """The input for this attempt, or None if the attempt cannot help."""
        if self.faults is None:
            return mask(self.sentence)
        if attempt == Attempt.IN_PARTS:
            is_short = self.result and self.result.faults.cut_short and " " in self.result.masked.text
            return self.result.masked if self.result and is_short and options.split else None
        if self.result:
            return self.result.masked if attempt == Attempt.NBEST else None
        if attempt == Attempt.OMIT_ALL:
            self._protect_numbers(find_numbers(self.sentence.marked.text))
            return mask(self.sentence, omitted=range(len(self.sentence.marked.spans)))
        if attempt == Attempt.OMIT_LOST:
            ordered = unnumbered_spans(self.sentence.marked)  # their order is safe only if all or none are inserted
            omitted = self.lost | ordered if self.lost & ordered else self.lost
            return mask(self.sentence, omitted=omitted) if omitted else None
        self._protect_numbers(self.faults.lost_numbers)
        return mask(self.sentence, style=0 if attempt == Attempt.NBEST else 1)

    def consider(self, attempt: Attempt, masked: Masked, outputs: list[Hypothesis], nbest: int) -> None:
        checked = [(check(masked, output), output) for output in outputs]
        self.faults = checked[0][0]
        self.looped |= self.faults.looping or self.faults.unfinished
        self.attempts += 1
        if attempt == Attempt.NBEST:
            self.lost = set(self.faults.lost_spans)
        if attempt == Attempt.FIRST and not any(self.faults) and len(outputs) == 1:
            self.result = Translation(masked, outputs, self.faults)
            return
        usable: list[tuple[Faults, Hypothesis]] = []
        for faults, output in checked:
            if faults.invented:
                output = replace(output, text=without_invented(masked.text, output.text))
                faults = check(masked, output)._replace(invented=True)
            if not faults.breaks_guarantee and (output.text or not usable):
                usable.append((faults, output))
        if not usable:
            return
        best = min(range(len(usable)), key=lambda rank: _severity(usable[rank][0]))
        faults = usable[best][0]
        if not self.result or _severity(faults) < _severity(self.result.faults):
            notes = _notes(attempt, faults)
            kept = [replace(output, notes=(*output.notes, *notes)) for _, output in usable[best : best + nbest]]
            kept += kept[-1:] * (min(nbest, len(outputs)) - len(kept))
            self.result = Translation(masked, kept, faults)

    def finish(self) -> Translation:
        assert self.result  # the last attempt cannot fail
        if self.attempts == 1:
            return self.result
        source = self.result.masked.text  # if the model writes nothing, the sentence stays untranslated
        hypotheses = [
            replace(output, text=output.text or source, notes=(*output.notes, "retried"))
            for output in self.result.hypotheses
        ]
        return replace(self.result, hypotheses=hypotheses)

    def _protect_numbers(self, numbers: Sequence[Number]) -> None:
        marked = self.sentence.marked
        digits = {position for number in numbers for position in range(number.start, number.end)}
        words = [word.span() for word in _NUMBER_WORD.finditer(marked.text)] if digits else []
        ranges = [(start, end, WORD, "number") for start, end in words if not digits.isdisjoint(range(start, end))]
        if ranges:
            self.sentence = replace(self.sentence, marked=marked.protect(ranges))
            self.lost = set()  # the spans have new indices


def translate(
    decoder: Decoder, sentences: Sequence[Sentence], options: SearchOptions, on_progress: OnProgress | None = None
) -> list[Translation]:
    pending = tasks = [_Task(sentence) for sentence in sentences]
    for attempt in Attempt:
        inputs = [(task, masked) for task in pending if (masked := task.prepare(attempt, options))]
        groups = {looped: [pair for pair in inputs if pair[0].looped == looped] for looped in (False, True)}
        for looped, group in groups.items():
            if not group:
                continue
            found = decoder.decode(
                [_model_input(masked, attempt) for _, masked in group],
                _options_for(attempt, options, looped),
                on_progress if attempt == Attempt.FIRST else None,
                in_parts=attempt == Attempt.IN_PARTS,
            )
            for (task, masked), outputs in zip(group, found, strict=True):
                task.consider(attempt, masked, outputs, options.nbest)
        pending = [task for task in pending if not task.result or any(task.result.faults)]
    return [task.finish() for task in tasks]


def _model_input(masked: Masked, attempt: Attempt) -> str:
    if not masked.text:
        return ""
    sentence = masked.sentence
    return sentence.prefix + (masked.text if attempt == Attempt.IN_PARTS else sentence.hinted(masked.text))


def _options_for(attempt: Attempt, options: SearchOptions, looped: bool) -> SearchOptions:
    options = replace(options, max_length_ratio=MAX_LENGTH_RATIO)
    if attempt == Attempt.FIRST:
        return options
    return replace(
        options.reseeded(attempt.value),
        nbest=max(options.nbest, RETRY_NBEST),
        sample=options.sample and options.top_k != 1,
        no_repeat_ngram=NO_REPEAT_NGRAM if looped else 0,
    )


def _severity(faults: Faults) -> tuple[bool, ...]:
    return faults.looping, faults.unfinished, faults.cut_short, faults.invented, faults.extra_numbers


def _notes(attempt: Attempt, faults: Faults) -> list[str]:
    notes = []
    if attempt >= Attempt.OMIT_LOST or faults.invented:
        notes.append("last_resort")
    if faults.looping:
        notes.append("loop")
    if faults.cut_short:
        notes.append("cut_short")
    if faults.extra_numbers:
        notes.append("extra_number")
    return notes
