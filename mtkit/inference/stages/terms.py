"""Make translations use a glossary's terms. A sentence that lacks one is decoded again, each time more firmly."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import partial
from xml.sax.saxutils import escape

from mtkit.inference.decoder import Decoder, Hypothesis
from mtkit.inference.options import SearchOptions
from mtkit.inference.runtimes.interface import OnProgress
from mtkit.inference.stages import retrying
from mtkit.inference.stages.casing import uppercased
from mtkit.inference.stages.marking import ACCELERATOR, INLINE, MARKER, WORD, Marked, Protected
from mtkit.inference.stages.masking import Sentence
from mtkit.inference.stages.normalising import Alphabet
from mtkit.inference.stages.retrying import RETRY_NBEST, Translation
from mtkit.models.tokenizer import SOURCE
from mtkit.terminology.glossary import Glossary, Term
from mtkit.terminology.hints import term_hint
from mtkit.terminology.inflection import with_article

MAX_HINTED_SHARE = 0.9  # of the model's source length; the decoder would split a longer source, and its hints


class Step(IntEnum):
    UNAIDED = 0
    REPLACE = 1  # the target term takes the place of the source term
    HINT = 2  # for a model that was trained for it: the target term follows the source term, in brackets
    MASK_TOKEN = 3  # the term is protected as a placeholder is, so it is certain, but not inflected
    ALL_MASK_TOKENS = 4  # in case the last step lost another term


@dataclass
class _Task:
    sentence: Sentence
    terms: list[Term]  # with their offsets in the marked text
    result: Translation | None = None
    missing: set[Term] = field(default_factory=set)  # from the result
    guided: set[str] = field(default_factory=set)  # the source terms that any step has missed
    protected: set[Term] = field(default_factory=set)


@dataclass(frozen=True)
class TermEnforcer:
    decoder: Decoder
    glossary: Glossary
    follows_hints: bool

    def translate(
        self, sentences: Sequence[Sentence], options: SearchOptions, on_progress: OnProgress | None = None
    ) -> list[Translation]:
        tasks = [_Task(sentence, _find(self.glossary, sentence.marked.text)) for sentence in sentences]
        pending = [task for task in tasks if task.terms]
        others = [task for task in tasks if not task.terms]
        found = retrying.translate(self.decoder, [task.sentence for task in others], options, on_progress)
        for task, translation in zip(others, found, strict=True):
            task.result = translation
        for step in Step:
            if not pending or (step == Step.HINT and not self.follows_hints):
                continue
            # The other hypotheses of the beam cost nothing, and one of them may have the terms.
            wider = replace(options, nbest=options.width if step == Step.UNAIDED else max(options.nbest, RETRY_NBEST))
            wider = options if options.sample else wider
            inputs = [self._input(task, step) for task in pending]
            found = retrying.translate(self.decoder, inputs, wider)
            for task, translation in zip(pending, found, strict=True):
                self._consider(task, step, translation, options.nbest)
            pending = [task for task in pending if task.missing]
        return [task.result for task in tasks if task.result]

    def _input(self, task: _Task, step: Step) -> Sentence:
        sentence = task.sentence
        if step == Step.UNAIDED:
            return sentence
        if step >= Step.MASK_TOKEN:
            task.protected |= task.missing if step == Step.MASK_TOKEN else set(task.terms)
            sentence = replace(sentence, marked=self._protected(sentence, sorted(task.protected)))
        return replace(sentence, hinted=partial(self._hinted, set(task.guided), step, sentence.hinted))

    def _hinted(self, guided: set[str], step: Step, add_match: Callable[[str], str], text: str) -> str:
        hinted = text
        for term in reversed(self.glossary.find(text)):
            if term.source in guided:
                written = text[term.start : term.end]
                if step == Step.HINT:
                    new = term_hint(written, term.targets[0])
                else:
                    new = self.glossary.inflected(term, written)
                    new = _capitalized(new) if term.start == 0 and written[0].isupper() else new
                hinted = hinted[: term.start] + new + hinted[term.end :]
        return add_match(hinted) if step != Step.HINT or fits(self.decoder, hinted) else text

    def _protected(self, sentence: Sentence, terms: list[Term]) -> Marked:
        """Each of these terms becomes a span that holds its translation. Tags within it move to its end."""
        text, spans = sentence.marked.text, list(sentence.marked.spans)
        for term in reversed(terms):
            written = text[term.start : term.end]
            target = self.glossary.inflected(term, MARKER.sub("", written))
            if sentence.uppercase:
                target = uppercased(target, self.glossary.languages[1])
            span = Protected(WORD, "term", escape(target) if sentence.in_markup else target)
            spans.insert(len(MARKER.findall(text, 0, term.start)), span)
            text = text[: term.start] + WORD + "".join(MARKER.findall(written)) + text[term.end :]
        return Marked(text, spans)

    def _consider(self, task: _Task, step: Step, translation: Translation, nbest: int) -> None:
        """Keep the translation, with the hypotheses that lack the fewest terms, unless it is degenerate."""
        missing = [self._missing(task, output) for output in translation.hypotheses]
        fewest = min(missing, key=len)
        task.guided |= {term.source for term in fewest}
        if task.result and step < Step.MASK_TOKEN and any(translation.faults) and not any(task.result.faults):
            return
        note = "term_inserted" if task.protected else "term_guided"
        notes = ("terms", note) if step != Step.UNAIDED else ("terms",)
        outputs = [output for output, own in zip(translation.hypotheses, missing, strict=True) if own == fewest]
        outputs += outputs[-1:] * (len(translation.hypotheses) - len(outputs))
        outputs = [replace(output, notes=(*output.notes, *notes)) for output in outputs[:nbest]]
        task.result, task.missing = self._fitted(replace(translation, hypotheses=outputs)), fewest

    def _missing(self, task: _Task, output: Hypothesis) -> set[Term]:
        return {term for term in set(task.terms) - task.protected if not self.glossary.is_used(term, output.text)}

    def _fitted(self, translation: Translation) -> Translation:
        """The model saw only a mask token, so it chose neither the term's capital nor the form of its article."""
        masked, outputs = translation.masked, translation.hypotheses
        spans = list(masked.sentence.marked.spans)
        for name, index in masked.mask_tokens.items():
            if spans[index].kind != "term":
                continue
            term, language = spans[index].text, self.glossary.languages[1]
            outputs = [replace(output, text=with_article(output.text, name, term, language)) for output in outputs]
            if re.match(rf"\W*{name}\b", outputs[0].text, re.IGNORECASE) and not masked.text[:1].islower():
                spans[index] = spans[index]._replace(text=_capitalized(term))
        sentence = replace(masked.sentence, marked=Marked(masked.sentence.marked.text, spans))
        return replace(translation, masked=replace(masked, sentence=sentence), hypotheses=outputs)


class AlphabetWithTerms(Alphabet):
    """Other words with a letter that the model lacks are copied, but a term must stay in the text to be translated."""

    def __init__(self, vocabulary: Sequence[str], language: str, pretrained: bool, glossary: Glossary) -> None:
        super().__init__(vocabulary, language, pretrained)
        self._glossary = glossary

    def protect_unknown(self, marked: Marked, ignore_case: bool = False) -> Marked:
        protect = partial(super().protect_unknown, ignore_case=ignore_case)
        if protect(marked) == marked:
            return marked
        parts = marked.cut(offset for term in _find(self._glossary, marked.text) for offset in (term.start, term.end))
        parts[::2] = map(protect, parts[::2])
        return Marked("".join(part.text for part in parts), [span for part in parts for span in part.spans])


def _find(glossary: Glossary, text: str) -> list[Term]:
    """A tag or an accelerator may be within a term."""
    if INLINE not in text and ACCELERATOR not in text:
        return glossary.find(text)
    visible = [index for index, character in enumerate(text) if character not in INLINE + ACCELERATOR]
    terms = glossary.find("".join(text[index] for index in visible))
    return [term._replace(start=visible[term.start], end=visible[term.end - 1] + 1) for term in terms]


def fits(decoder: Decoder, hinted: str) -> bool:
    return len(decoder.tokenizer.pieces([hinted], SOURCE)[0]) <= MAX_HINTED_SHARE * decoder.max_source_length


def _capitalized(term: str) -> str:
    """But not a name such as iPhone."""
    return term[0].upper() + term[1:] if term.split()[0].islower() else term
