"""Count the n-grams that sentences share with their references, for many sentences at once."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, count
from typing import NamedTuple

import numpy as np

from mtkit.text.points import code_points


class Tokens(NamedTuple):
    """Line-aligned texts as numbers: every line of the first text, then of the second, and so on."""

    ids: np.ndarray  # (tokens,) equal tokens have equal ids
    lengths: np.ndarray  # (texts, lines)


def words(texts: Iterable[Sequence[Sequence[str]]]) -> Tokens:
    """Convert texts, whose lines are lists of words, to ids."""
    texts = list(texts)
    numbers: defaultdict[str, int] = defaultdict(count().__next__)
    ids = np.fromiter(map(numbers.__getitem__, chain.from_iterable(chain.from_iterable(texts))), np.int64)
    return Tokens(ids, _lengths(texts))


def characters(texts: Iterable[Sequence[str]]) -> Tokens:
    """Use each character's code point as its id."""
    texts = list(texts)
    return Tokens(code_points("".join(chain.from_iterable(texts))).astype(np.int64), _lengths(texts))


def totals(lengths: np.ndarray, orders: int) -> np.ndarray:
    """How many n-grams each line has: (texts, lines) -> (texts, lines, orders)."""
    return np.maximum(lengths[..., None] - np.arange(orders), 0)


def matches(tokens: Tokens, references: int, orders: int, pooled: bool) -> np.ndarray:
    """Clipped matches of each later text with each of the first `references` texts.

    The result is (systems, references, lines, orders). With `pooled`, as in BLEU, the references
    count as one, which holds each n-gram as often as the reference that has it most.
    """
    texts, lines = tokens.lengths.shape
    lengths = tokens.lengths.ravel()
    text_of, line_of = np.divmod(np.repeat(np.arange(texts * lines), lengths), lines)
    room = np.repeat(lengths.cumsum(), lengths) - np.arange(len(tokens.ids))  # tokens left in the line
    base = tokens.ids.max(initial=0) + 1
    found = np.zeros((texts - references, 1 if pooled else references, lines, orders), np.int64)

    # Each n-gram of a line gets a number, made from that of its first n-1 tokens and its last token.
    starts, gram = np.arange(len(tokens.ids)), line_of
    for order in range(orders):
        if not len(starts):
            break
        starts, gram = _group(starts, gram * base + tokens.ids[starts + order])
        grams = gram[-1] + 1
        counts = np.bincount(text_of[starts] * grams + gram, minlength=texts * grams).reshape(texts, grams)
        allowed = counts[:references].max(0, keepdims=True) if pooled else counts[:references]
        shared = np.minimum(counts[references:, None], allowed)  # (systems, references, grams)
        line = np.empty(grams, np.int64)
        line[gram] = line_of[starts]
        for pair in np.ndindex(shared.shape[:2]):
            found[pair][:, order] = np.bincount(line, shared[pair], lines)
        # Only an n-gram that matched can grow into a longer match.
        alive = (shared.max((0, 1)) > 0)[gram] & (room[starts] > order + 1)
        starts, gram = starts[alive], gram[alive]
    return found


def _group(starts: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sort by key, and replace each key with its rank among the distinct ones."""
    order = keys.argsort()
    keys = keys[order]
    return starts[order], np.cumsum(np.diff(keys, prepend=keys[0]) > 0)


def _lengths(texts: Sequence[Sequence[Sequence[str]]]) -> np.ndarray:
    return np.array([list(map(len, text)) for text in texts], np.int64)
