"""Word vectors in one space for two languages, from text that is not parallel."""

from collections.abc import Sequence
from typing import Any

from mtkit.lexicon.mapping import map_vectors
from mtkit.lexicon.vectors import Vectors
from mtkit.lexicon.word2vec import VectorTrainer


def shared_vectors(
    sentences_a: Sequence[Sequence[str]], sentences_b: Sequence[Sequence[str]], seed: int = 1
) -> tuple[Vectors, Vectors, dict[str, Any]]:
    """Vectors of unit length for both languages, and facts for a report, among them `failed`."""
    trainer = VectorTrainer(seed=seed).suited(min(sum(map(len, text)) for text in (sentences_a, sentences_b)))
    mapping = map_vectors(trainer.learn(sentences_a), trainer.learn(sentences_b), seed=seed)
    return mapping.source, mapping.target, mapping.summary()
