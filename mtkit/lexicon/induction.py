"""Word vectors in one space for two languages, from text that is not parallel."""

from collections.abc import Callable
from typing import Any

from mtkit.lexicon.contexts import Company, shared_space
from mtkit.lexicon.mapping import Mapping, map_vectors
from mtkit.lexicon.vectors import Vectors
from mtkit.lexicon.word2vec import SMALL, Sentences, VectorTrainer

_MOST_COUNTED = 5_000_000  # tokens of one side held in memory


def shared_vectors(
    sentences_a: Sentences,
    sentences_b: Sentences,
    seed: int = 1,
    *,
    dimensions: int = 128,
    min_count: int | None = None,
) -> tuple[Vectors, Vectors, dict[str, Any]]:
    """Vectors of unit length for both languages, and facts for a report, among them `failed`."""
    mapping = induce(sentences_a, sentences_b, seed, dimensions=dimensions, min_count=min_count)
    return mapping.source, mapping.target, mapping.summary()


def induce(
    sentences_a: Sentences,
    sentences_b: Sentences,
    seed: int = 1,
    *,
    dimensions: int = 128,
    min_count: int | None = None,
    on_progress: Callable[[str], None] = lambda status: None,
) -> Mapping:
    """By counts if either text is small, and otherwise by word2vec and a mapping."""
    texts = sentences_a, sentences_b
    if min(sum(map(len, text)) for text in texts) < SMALL:
        on_progress("counting")
        a, b = (Company(_head(text), min_count or 2) for text in texts)
        on_progress("matching")
        return shared_space(a, b, dimensions, seed)
    on_progress("learning vectors")
    source, target = map(VectorTrainer(dimensions=dimensions, min_count=min_count, seed=seed).learn, texts)
    return map_vectors(source, target, seed=seed, on_progress=on_progress)


def _head(sentences: Sentences) -> list[list[str]]:
    head, tokens = list[list[str]](), 0
    for sentence in sentences:
        if (tokens := tokens + len(sentence)) > _MOST_COUNTED and head:
            break
        head.append(list(sentence))
    return head
