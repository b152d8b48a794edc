"""Soft word alignment between a sentence and its translation."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
from rapidfuzz import fuzz, process

from mtkit.inference.decoder import Decoder
from mtkit.inference.options import SearchOptions
from mtkit.inference.runtimes.interface import AttentionRuntime, Feature
from mtkit.models.tokenizer import SOURCE, TARGET, prompt_template

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_COMBINING = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0980-\u0eff\u1000-\u103f\u1780-\u17d3\u200c\u200d"
# A mask token, a number, a word, or any other character. No span is ever placed within one.
TOKEN = re.compile(rf"[Xx]\d+|\d+(?:[.,]\d+|[ \xa0\u202f]\d{{3}}(?!\d))*|(?:[^\W\d_{_UNSPACED}]|[{_COMBINING}])+|\S")
_PIECE_SYNTAX = re.compile(r"▁|@@$|</w>$|^<.+>$")
_MIN_SIMILARITY = 0.6  # of the spellings of two words, for them to count as cognates
_FULL_WEIGHT_LETTERS = 4  # shorter words are mostly articles and prepositions, whose alignment says less
_DIAGONAL_WIDTH = 0.15  # the standard deviation of a word's move, as a share of the sentence
_PHRASE_SEARCH = SearchOptions(beam=1, max_length_ratio=2)


@dataclass(frozen=True)
class Alignment:
    source: list[re.Match[str]]  # the tokens
    target: list[re.Match[str]]
    weights: np.ndarray  # (target tokens, source tokens)


def align(decoder: Decoder, pairs: Sequence[tuple[str, str]]) -> list[Alignment]:
    """By the model's attention if the runtime has it, and otherwise by its translation of each word alone."""
    tokens = [(list(TOKEN.finditer(source)), list(TOKEN.finditer(target))) for source, target in pairs]
    has_attention = Feature.ATTENTION in decoder.runtime.features
    attention = _attention(decoder, pairs) if has_attention else {}
    others = [token[0] for index, (source, _) in enumerate(tokens) if index not in attention for token in source]
    if Feature.REMOTE in decoder.runtime.features:  # a request for each word would cost too much
        others = []
    translations = translate_phrases(decoder, [word for word in others if word.isalpha()])
    alignments = []
    for index, (source, target) in enumerate(tokens):
        words, outputs = [token[0] for token in source], [token[0] for token in target]
        similarity = _similarity(outputs, words)
        if index in attention:
            weights = attention[index] * (1 + similarity)
        else:
            translated = _translation_similarity(outputs, [translations.get(word, word) for word in words])
            weights = (np.maximum(similarity, translated) + 0.02) * _diagonal(len(target), len(source))
        lengths = [_FULL_WEIGHT_LETTERS if word[-1].isdigit() else len(word.encode()) for word in outputs]
        weights *= np.minimum(np.array(lengths) / _FULL_WEIGHT_LETTERS, 1)[:, None]
        alignments.append(Alignment(source, target, weights + 1e-9))
    return alignments


def translate_phrases(decoder: Decoder, phrases: Sequence[str]) -> dict[str, str]:
    """Each phrase's own translation, in lower case. Models translate a fragment better if it starts with a capital."""
    distinct = list(dict.fromkeys(phrases))
    found = decoder.decode([phrase[:1].upper() + phrase[1:] for phrase in distinct], _PHRASE_SEARCH)
    return {phrase: best.text.lower().rstrip(".") for phrase, (best,) in zip(distinct, found, strict=True)}


def _attention(decoder: Decoder, pairs: Sequence[tuple[str, str]]) -> dict[int, np.ndarray]:
    """The attention of each target token to the source tokens, for the pairs that fit the model."""
    template = prompt_template(decoder.tokenizer)
    sources, targets = (decoder.tokenizer.pieces([pair[side] for pair in pairs], side) for side in (SOURCE, TARGET))
    fitting = [
        index
        for index, (source, target) in enumerate(zip(sources, targets, strict=True))
        if 0 < len(source) <= decoder.max_source_length and 0 < len(target) < decoder.max_output_length
    ]
    matrices = cast(AttentionRuntime, decoder.runtime).attention(
        [template.prompt(sources[index]) for index in fitting], [targets[index] for index in fitting]
    )
    found = {}
    for index, matrix in zip(fitting, matrices, strict=True):
        source, target = _overlap(pairs[index][0], sources[index]), _overlap(pairs[index][1], targets[index])
        own = np.array(matrix)[:, len(template.source_prefix) :][:, : len(source)]
        weights = target.T @ own @ (source / np.maximum(source.sum(1, keepdims=True), 1))
        found[index] = weights / (weights.sum(1, keepdims=True) + 1e-9)
    return found


def _overlap(text: str, pieces: Sequence[str]) -> np.ndarray:
    """(pieces, tokens): 1 where a piece is part of a token."""
    lower, position, ranges = text.replace("İ", "i").lower(), 0, []
    for piece in pieces:
        spelling = _PIECE_SYNTAX.sub("", piece).lower()
        start = lower.find(spelling, position, position + len(spelling) + 6) if spelling else -1
        if start >= 0:
            position = start + len(spelling)
            ranges.append((start, position))
        else:  # a lone space, a byte, or a character that the tokenizer has normalised
            start = position + 1 if lower[position : position + 1].isspace() else position
            ranges.append((start, start + 1))
    piece_starts, piece_ends = np.array(ranges).T[:, :, None]
    starts, ends = np.array([token.span() for token in TOKEN.finditer(text)]).reshape(-1, 2).T
    return ((piece_starts < ends) & (starts < piece_ends)).astype(np.float32)


def _similarity(rows: Sequence[str], columns: Sequence[str]) -> np.ndarray:
    scores = process.cdist(rows, columns, scorer=fuzz.ratio, processor=str.lower, score_cutoff=100 * _MIN_SIMILARITY)
    return (scores / 100) ** 2


def _translation_similarity(outputs: Sequence[str], translations: Sequence[str]) -> np.ndarray:
    """(outputs, translations): how like each output token is to the nearest token of each translation."""
    tokens = [TOKEN.findall(translation) or [""] for translation in translations]
    if not tokens:
        return np.zeros((len(outputs), 0))
    scores = _similarity(outputs, [token for own in tokens for token in own])
    return np.maximum.reduceat(scores, np.cumsum([0, *map(len, tokens[:-1])]), axis=1)


def _diagonal(rows: int, columns: int) -> np.ndarray:
    distance = (np.arange(rows)[:, None] + 0.5) / rows - (np.arange(columns) + 0.5) / columns
    return np.exp(-0.5 * (distance / _DIAGONAL_WIDTH) ** 2) + 0.05
