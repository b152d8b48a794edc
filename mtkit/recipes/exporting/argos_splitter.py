"""A sentence splitter for an Argos package. Without one, Argos downloads a splitter when it first translates.

Argos runs a MiniSBD model: an ONNX graph that takes the ids of characters, and labels the last one of each sentence.
This graph is not trained. It matches a list of patterns against a window around each character.
"""

import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import onnx.parser
from onnx import helper, numpy_helper

from mtkit.recipes.exporting import text_rules

# Each class of characters is a list of symbols. A character that no pattern names has the symbol of its kind.
PAD, CASELESS, UPPER, LOWER, DIGIT = "<PAD>", "<UNK>", "<UPPER>", "<LOWER>", "<DIGIT>"
STOPS = ".!?…؟۔।॥።։။។"
UNSPACED_STOPS = "。！？"
CLOSING = "\"'”’»)]」』）"
OPENING = "\"'“‘„«([¿¡"
_NEVER_FIRST = ",;:"
_VETO = -10  # outweighs every pattern that ends a sentence
_MAX_CASED = 0x2000  # the letters of all common scripts with capitals come before this code point

# The label of a character is 0, or 2 at the end of a sentence. `features` is an input that MiniSBD always passes.
_GRAPH = """
<ir_version: 8, opset_import: ["" : 13]>
splitter (int64[batch, length] units, float[batch, length, size] features) => (float[batch, length, 3] scores) {
    padded = Pad(units, padding)
    shape = Shape(units)
    length = Gather(shape, one)
    positions = Range(zero, length, one)
    column = Unsqueeze(positions, last_axis)
    window_positions = Add(column, window)
    windows = Gather<axis = 1>(padded, window_positions)
    rows = Add(windows, first_rows)
    allowed = Gather(table, rows)
    matches = ReduceMin<axes = [2], keepdims = 0>(allowed)
    votes = MatMul(matches, weights)
    scores = Add(votes, bias)
}
"""


class Pattern(NamedTuple):
    """`before` ends with the character that is labelled. Each item lists the symbols that may stand there."""

    before: Sequence[Sequence[str]]
    after: Sequence[Sequence[str]]
    weight: int = 1


def sentence_splitter(language: str) -> bytes:
    """The content of the ONNX file."""
    words = text_rules.abbreviations(language)
    named = sorted(set("".join([*words, STOPS, UNSPACED_STOPS, CLOSING, OPENING, _NEVER_FIRST, " -"])))
    symbols = [PAD, CASELESS, UPPER, LOWER, DIGIT, *named]
    patterns = list(_patterns(words, symbols, text_rules.has_ordinal_stops(language)))
    model = onnx.parser.parse_model(_GRAPH)
    for name, array in _constants(patterns, symbols).items():
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    config, vocabulary = {"feat_funcs": ["space_before"]}, {"lang": language, "_unit2id": _character_ids(symbols)}
    metadata = {"lang_code": language, "config": json.dumps(config), "vocab": json.dumps(vocabulary)}
    helper.set_model_props(model, metadata)
    return model.SerializeToString()


def _patterns(abbreviations: Sequence[str], symbols: Sequence[str], ordinal_stops: bool) -> Iterator[Pattern]:
    letters = [symbol for symbol in symbols if len(symbol) == 1 and symbol.isalpha()]
    capitals = [UPPER, *filter(str.isupper, letters)]
    first = [CASELESS, *capitals, *(letter for letter in letters if letter.upper() == letter.lower())]
    boundary = [PAD, " ", *OPENING]
    for end in ([STOPS], [STOPS, CLOSING], [STOPS, " ", "»"]):
        for start in ([first], [OPENING, first], ["«", " ", first]):
            yield Pattern(end, [" ", *start])
    not_closing = [symbol for symbol in symbols if symbol not in CLOSING + UNSPACED_STOPS]
    for end in ([UNSPACED_STOPS], [UNSPACED_STOPS, CLOSING]):
        yield Pattern(end, [not_closing])
    yield Pattern([[*boundary, ".", "-"], capitals, "."], [], _VETO)  # an initial
    for word in abbreviations:
        yield Pattern([boundary, *word, "."], [], _VETO)
    for count in (1, 2):  # the number of a list item, or an ordinal number
        yield Pattern([boundary if ordinal_stops else [PAD], *[[DIGIT]] * count, "."], [], _VETO)


def _constants(patterns: Sequence[Pattern], symbols: Sequence[str]) -> dict[str, np.ndarray]:
    before = max(len(pattern.before) for pattern in patterns)
    after = max(len(pattern.after) for pattern in patterns)
    ids = {symbol: index for index, symbol in enumerate(symbols)}
    table = np.ones((before + after, len(symbols), len(patterns)), np.float32)  # 1 where a pattern allows a symbol
    weights = np.zeros((len(patterns), 3), np.float32)
    for index, pattern in enumerate(patterns):
        weights[index, 2] = pattern.weight
        for position, allowed in enumerate([*pattern.before, *pattern.after], before - len(pattern.before)):
            table[position, :, index] = 0
            table[position, [ids[symbol] for symbol in allowed], index] = 1
    window = np.arange(before + after)
    return {
        "zero": np.array(0),
        "one": np.array(1),
        "last_axis": np.array([1]),
        "padding": np.array([0, before - 1, 0, after]),
        "window": window,
        "first_rows": window * len(symbols),
        "table": table.reshape(-1, len(patterns)),
        "weights": weights,
        "bias": np.array([0.5, 0, 0], np.float32),
    }


def _character_ids(symbols: Sequence[str]) -> dict[str, int]:
    ids = {}
    for character in map(chr, range(_MAX_CASED)):
        if character.isdigit():
            ids[character] = symbols.index(DIGIT)
        elif character.isupper() or character.islower():
            ids[character] = symbols.index(UPPER if character.isupper() else LOWER)
    return ids | {symbol: index for index, symbol in enumerate(symbols)}
