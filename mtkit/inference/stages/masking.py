"""What the model sees of a sentence: mask tokens for the spans that are words, and nothing for the others."""

from collections.abc import Callable, Container
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from mtkit.inference.stages.marking import ACCELERATOR, MARKER, WORD, Marked
from mtkit.text.spans import mask_token


@dataclass(frozen=True)
class Sentence:
    marked: Marked
    prefix: str = ""  # a tag for the model, such as "<bt> "
    uppercase: bool = False  # it was in capitals, and so its translation will be
    in_markup: bool = False  # its line has tags or entities, so its translation must be escaped
    hinted: Callable[[str], str] = str  # adds a glossary's terms or a memory's match to the masked text


class Removed(NamedTuple):
    """A span that the model does not see."""

    span: int  # its index in the sentence's spans
    offset: int  # where it was in the masked text


@dataclass(frozen=True)
class Masked:
    sentence: Sentence
    text: str
    mask_tokens: dict[str, int] = field(default_factory=dict)  # each with the index of its span
    removed: list[Removed] = field(default_factory=list)


def mask(sentence: Sentence, style: int = 0, omitted: Container[int] = ()) -> Masked:
    """The `omitted` spans get no mask token, and will be inserted into the translation as tags are."""
    marked = sentence.marked
    if not marked.spans:
        return Masked(sentence, marked.text)
    upper = marked.text.upper()
    names = (name for index in count() if (name := mask_token(index, style)) not in upper)
    text, *following = MARKER.split(marked.text)
    mask_tokens: dict[str, int] = {}
    removed: list[Removed] = []
    after_mask_token = False
    for index, (span, after) in enumerate(zip(marked.spans, following, strict=True)):
        if span.marker == WORD and index not in omitted:
            name = next(names)
            mask_tokens[name] = index
            text += f" {name}" if _is_spaced_letter(text[-1:]) else name
            after_mask_token = True
        elif span.marker != ACCELERATOR:
            removed.append(Removed(index, len(text)))
        if not after:
            continue
        is_formatting = span.marker == ACCELERATOR or (span.kind == "tag" and not span.text.endswith("/>"))
        if _is_spaced_letter(after[0]) and (after_mask_token or _separates(text[-1:], after[0], is_formatting)):
            text += " "
        text += after.lstrip(" ") if text[-1:] in ("", " ") else after
        after_mask_token = False
    return Masked(sentence, _closed_up(text, removed), mask_tokens, removed)


def _is_spaced_letter(character: str) -> bool:
    return character.isalnum() and (character.isdigit() or character.lower() != character.upper())


def _separates(before: str, after: str, is_formatting: bool) -> bool:
    """Whether a removed span stood between two words. Formatting may be within one, as in <b>S</b>ave."""
    if not is_formatting:
        return before.isalnum() or before in tuple(".,;:!?)")
    return (before.islower() and after.isupper()) or (before.isdigit() and after.isdigit())


def _closed_up(text: str, removed: list[Removed]) -> str:
    """Without the space that a removed span leaves before the final punctuation."""
    if removed and removed[-1].offset == len(text) - 1 and text[-2:] in (" .", " !", " ?"):
        removed[:] = [span._replace(offset=min(span.offset, len(text) - 2)) for span in removed]
        return text[:-2] + text[-1]
    return text.rstrip(" ")
