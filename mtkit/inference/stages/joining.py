"""Put a line together from the translations of its sentences and the text that was copied."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from mtkit.inference.decoder import Hypothesis
from mtkit.inference.stages.masking import Sentence

_CLOSING_QUOTES = {"«": "»", "„": "“", "“": "”", "「": "」", '"': '"'}


@dataclass
class Line:
    """`copied` holds the text before each sentence, and that after the last."""

    sentences: list[Sentence] = field(default_factory=list)
    copied: list[str] = field(default_factory=lambda: [""])
    notes: tuple[str, ...] = ()


def join(line: Line, translations: Sequence[list[Hypothesis]], nbest: int, length_penalty: float) -> list[Hypothesis]:
    """The line's hypotheses. Each joins those of one rank of all the sentences, and is scored as one output."""
    if not translations:
        return [Hypothesis(line.copied[0], 0.0, line.notes or ("copied",))] * nbest
    if line.copied == ["", ""] and not line.notes:
        return translations[0]
    joined = []
    for outputs in zip(*translations, strict=False):
        parts = [line.copied[0]]
        quotation_start = 0  # the first part that can have an open quotation mark
        for index, (sentence, output) in enumerate(zip(line.sentences, outputs, strict=True), 1):
            source, text = sentence.marked.text, output.text
            if index > 1 and source.endswith(tuple(_CLOSING_QUOTES.values())):
                text += _missing_quote("".join([*parts[quotation_start:], text]))
                quotation_start = index + 1
            parts.append(_followed(source, text, line.copied[index], index < len(outputs)))
        joined.append(Hypothesis.joined("".join(parts), outputs, length_penalty, line.notes))
    return sorted(joined, key=lambda hypothesis: -hypothesis.score)


def _missing_quote(text: str) -> str:
    """A model that sees only the last sentence of a quotation often drops the mark that closes it."""
    if text.endswith(tuple(_CLOSING_QUOTES.values())):
        return ""
    for opening, closing in _CLOSING_QUOTES.items():
        is_open = text.count(opening) % 2 if opening == closing else text.count(opening) > text.count(closing)
        if is_open and not (opening == "“" and "„" in text):
            after = text.rpartition(opening)[2][:1]
            return after + closing if after.isspace() else closing
    return ""


def _followed(source: str, translation: str, copied: str, has_next: bool) -> str:
    """A translation with the text after it. Chinese and Japanese have no space between sentences; others need one."""
    if copied.startswith(("?", "!")) and not source.endswith("."):  # a mark that the model lacks
        translation = translation.removesuffix(".")
    if not has_next or (source[-1].isascii() and translation[-1:].isascii() and copied):
        return translation + copied
    from mtkit.text.wrapping import ends_unspaced

    if ends_unspaced(translation):
        return translation + ("" if copied == " " else copied)
    needs_space = not copied or (ends_unspaced(source) and not any(map(str.isspace, copied)))
    return translation + copied + (" " if needs_space else "")
