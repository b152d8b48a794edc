"""Put a source's tags and accelerator into a translation that lacks them, such as one from a memory."""

import re
from collections.abc import Sequence

from mtkit.inference.decoder import Decoder, Hypothesis
from mtkit.inference.stages.checking import check
from mtkit.inference.stages.marking import mark
from mtkit.inference.stages.masking import Sentence, mask
from mtkit.inference.stages.restoring import restore
from mtkit.inference.stages.retrying import Translation
from mtkit.text.spans import SpanFinder
from mtkit.text.spans.finder import without_spans

_MARKUP = ("tag", "accelerator")


def markup_of(text: str, finder: SpanFinder) -> list[str]:
    return [span.text for span in finder.find(text) if span.kind in _MARKUP]


def without_markup(text: str, finder: SpanFinder) -> str:
    bare = without_spans(text, (span for span in finder.find(text) if span.kind in _MARKUP), "")
    return " ".join(filter(None, bare.split(" ")))


def without_accelerator_of(source: str, target: str, finder: SpanFinder) -> str:
    """A translator may put it where it cannot be recognised without the source, as in courri_el."""
    for span in finder.find(source):
        if span.kind == "accelerator" and source.count(span.text) == target.count(span.text) == 1:
            return re.sub(rf"\({span.text}\w\)|{span.text}(?=\w)", "", target)
    return target


def with_markup(
    decoder: Decoder, pairs: Sequence[tuple[str, str]], finder: SpanFinder, language: str
) -> list[str | None]:
    """For each source and bare translation, the translation with the markup; None if it lacks another span."""
    translations = [_masked(source, target, finder) for source, target in pairs]
    restored = iter(restore(decoder, list(filter(None, translations)), language))
    return [next(restored)[0].text if translation else None for translation in translations]


def _masked(source: str, target: str, finder: SpanFinder) -> Translation | None:
    spans = finder.find(source)
    in_markup = any(span.kind in ("tag", "entity") for span in spans)
    masked = mask(Sentence(mark(source, spans), in_markup=in_markup))
    for name, index in masked.mask_tokens.items():
        target = target.replace(without_markup(masked.sentence.marked.spans[index].text, finder), name, 1)
    output = Hypothesis(target, 0.0)
    faults = check(masked, output)
    return None if faults.breaks_guarantee or faults.invented else Translation(masked, [output], faults)
