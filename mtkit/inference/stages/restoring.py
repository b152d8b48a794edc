"""Put a sentence's protected spans, its accelerator and its capitals into its translation."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import TYPE_CHECKING

from mtkit.inference.decoder import Decoder, Hypothesis
from mtkit.inference.stages.casing import uppercased
from mtkit.inference.stages.checking import BARE_AMPERSAND, find_mask_tokens
from mtkit.inference.stages.marking import ACCELERATOR, MARKER, MARKERS, WORD, Marked
from mtkit.inference.stages.masking import Masked
from mtkit.inference.stages.retrying import Translation

if TYPE_CHECKING:
    from mtkit.inference.stages.placement import Placed

Edit = tuple[int, int, str, list[int]]  # replace the output from start to end by a text with the markers of these spans

_OPENING = "([«“‘„\"'’¿¡（「"
_CLOSING = re.compile(r"""[.,;:!?)\]»”’"'…。，、！？：；）」]+(?![^\s\ufdd2])|[。，、！？：；）」]""")
_ADDRESS_KINDS = ("url", "address", "path", "identifier")  # a letter or a hyphen beside these would become part of them


def restore(decoder: Decoder, translations: Sequence[Translation], language: str) -> list[list[Hypothesis]]:
    """For each sentence, its finished hypotheses. `language` is the target language."""
    outputs = [(one.masked, output.text) for one in translations if one.masked.removed for output in one.hypotheses]
    placed = iter(_placed(decoder, outputs) if outputs else ())
    restored = []
    for translation in translations:
        masked, hypotheses = translation.masked, translation.hypotheses
        sentence = masked.sentence
        if sentence.marked.spans or sentence.uppercase or sentence.in_markup:
            hypotheses = [
                replace(output, text=_restored(masked, output.text, next(placed) if masked.removed else [], language))
                for output in hypotheses
            ]
        restored.append(hypotheses)
    return restored


def _placed(decoder: Decoder, outputs: list[tuple[Masked, str]]) -> list[list[Edit]]:
    from mtkit.inference.stages.alignment import align, translate_phrases
    from mtkit.inference.stages.placement import element_texts, place

    alignments = align(decoder, [(masked.text, output) for masked, output in outputs])
    phrases = translate_phrases(decoder, [text for masked, _ in outputs for text in element_texts(masked)])
    return [
        _insertions(masked.sentence.marked, output, alignment.target, place(masked, alignment, phrases))
        for (masked, output), alignment in zip(outputs, alignments, strict=True)
    ]


def _insertions(source: Marked, output: str, tokens: list[re.Match[str]], placed: list["Placed"]) -> list[Edit]:
    """Each gap between two tokens, rewritten with its spans. Tags hug their words; the rest keep their spacing."""
    positions, edits = source.positions(), []
    for gap, group in groupby(placed, key=lambda one: one.gap):
        start = tokens[gap - 1].end() if gap else 0
        end = tokens[gap].start() if gap < len(tokens) else len(output)
        text, space, spans = "", output[start:end], []
        for span, _, role in group:
            marker = source.spans[span].marker
            before, after = _neighbours(source.text, positions[span])
            if role == "start":
                text, space = text + space, ""
            elif role == "single" and (before == " " or marker == WORD) and (gap or text):
                text, space = text + (space or " "), ""
            text += marker
            spans.append(span)
            if role == "single" and (after == " " or marker == WORD):
                space = space or (" " if output[end:] and not _CLOSING.match(output, end) else "")
            elif role == "single" and before.isalnum() and after.isalnum():
                space = ""
        edits.append((start, end, text + space, spans))
    return edits


def _restored(masked: Masked, output: str, insertions: list[Edit], language: str) -> str:
    sentence, source = masked.sentence, masked.sentence.marked
    mask_tokens = [
        (*match.span(), WORD, [masked.mask_tokens[match[0].upper()]]) for match in find_mask_tokens(masked, output)
    ]
    parts, spans, position = [], [], 0
    for start, end, new, own in sorted([*insertions, *mask_tokens], key=lambda edit: edit[:2]):
        parts += [output[position:start], new]
        spans += own
        position = max(position, end)
    text = "".join(parts) + output[position:]
    if sentence.uppercase:
        text = uppercased(text, language)
    if sentence.in_markup and "&" not in source.text:
        text = BARE_AMPERSAND.sub("&amp;", text)
    if ACCELERATOR in source.text:
        text = _with_accelerator(source, text)
    return _with_spans(source, text, spans)


def _with_accelerator(source: Marked, text: str) -> str:
    """It goes before the same letter if there is one, and else before the first. Chinese and Japanese add "(&H)"."""
    sign = next(span.text for span in source.spans if span.marker == ACCELERATOR)
    letter = _neighbours(source.text, source.text.index(ACCELERATOR))[1].strip(MARKERS)
    text = text.replace(sign, "") if sign != "&" else re.sub(r"&(?=\w)(?!#?\w+;)", "", text)
    searched = re.sub(r"&#?\w+;", lambda entity: " " * len(entity[0]), text)
    for pattern in (rf"\b{re.escape(letter)}(?=\w\w)", re.escape(letter), "[A-Za-z]", r"[^\W\d_\u2e80-\ud7ff]"):
        if letter and (found := re.search(pattern, searched, re.IGNORECASE)):
            return text[: found.start()] + sign + text[found.start() :]
    return f"{text}({sign}{letter.upper()})"


def _with_spans(source: Marked, text: str, spans: list[int]) -> str:
    """The text with each marker replaced by its span, and with the spaces that keep the span whole."""
    positions = source.positions()
    result, *following = MARKER.split(text)
    for number, (index, after) in enumerate(zip(spans, following, strict=True)):
        span = source.spans[index]
        if span.marker == WORD:
            was_before, was_after = _neighbours(source.text, positions[index])
            is_address = span.kind in _ADDRESS_KINDS
            previous = following[number - 1] if number else result
            if _is_cased(was_before) and not is_address and re.search(r"\w \Z", previous[-2:]):
                result = result[:-1]  # it was joined to a word, as in file%s
            elif previous and previous[-1] not in _OPENING and _needs_space(previous[-1], was_before, is_address):
                result += " "
            if _is_cased(was_after) and re.match(r" [^\W\d]", after):
                after = after[1:]
            elif after and not _CLOSING.match(after) and _needs_space(after[0], was_after, is_address):
                after = " " + after
            elif not after and number + 1 < len(spans) and source.spans[spans[number + 1]].marker == WORD:
                after = " "
        result += span.text + after
    return result


def _needs_space(neighbour: str, source_neighbour: str, is_address: bool) -> bool:
    if neighbour.isspace() or neighbour == source_neighbour:
        return False
    return is_address or not (neighbour in "-/'’:" or (neighbour.isalpha() and not _is_cased(neighbour)))


def _is_cased(character: str) -> bool:
    return character.lower() != character.upper()


def _neighbours(text: str, position: int) -> tuple[str, str]:
    return text[max(0, position - 1) : position], text[position + 1 : position + 2]
