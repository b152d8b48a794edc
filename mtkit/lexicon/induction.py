"""Word vectors in one space for two languages, from text that is not parallel."""

from collections.abc import Callable
from typing import Any

from mtkit.lexicon.contexts import Cooccurrences, shared_space
from mtkit.lexicon.mapping import Mapping, map_vectors
from mtkit.lexicon.vectors import Vectors
from mtkit.lexicon.word2vec import SMALL_CORPUS_TOKENS, Sentences, VectorTrainer

_MAX_COUNTED_TOKENS = 5_000_000  # tokens of one side held in memory


def shared_vectors(
    sentences_a: Sentences,
    sentences_b: Sentences,
    seed: int = 1,
    *,
    dimensions: int = 128,
    min_count: int | None = None,
) -> tuple[Vectors, Vectors, dict[str, Any]]:
    """Unit-length vectors for both languages, and a summary for the report, which includes `failed`."""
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
    """Use co-occurrence counts if either text is small, and otherwise word2vec and a mapping."""
    texts = sentences_a, sentences_b
    if min(sum(map(len, text)) for text in texts) < SMALL_CORPUS_TOKENS:
        on_progress("counting")
        a, b = (Cooccurrences(_head(text), min_count or 2) for text in texts)
        on_progress("matching")
        return shared_space(a, b, dimensions, seed)
    on_progress("learning vectors")
    source, target = map(VectorTrainer(dimensions=dimensions, min_count=min_count, seed=seed).learn, texts)
    return map_vectors(source, target, seed=seed, on_progress=on_progress)


def _head(sentences: Sentences) -> list[list[str]]:
    head: list[list[str]] = []
    tokens = 0
    for sentence in sentences:
        tokens += len(sentence)
        if tokens > _MAX_COUNTED_TOKENS and head:
            break
        head.append(list(sentence))
    return head
