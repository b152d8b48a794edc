"""Word vectors in one space for two languages, from text that is not parallel."""

from collections.abc import Sequence
from typing import Any

from mtkit.lexicon.contexts import Company, shared_space
from mtkit.lexicon.vectors import Vectors


def shared_vectors(
    sentences_a: Sequence[Sequence[str]],
    sentences_b: Sequence[Sequence[str]],
    seed: int = 1,
    *,
    dimensions: int = 128,
    min_count: int = 2,
) -> tuple[Vectors, Vectors, dict[str, Any]]:
    """Vectors of unit length for both languages, and facts for a report, among them `failed`."""
    a, b = shared_space(Company(sentences_a, min_count), Company(sentences_b, min_count), dimensions, seed)
    return a, b, {"method": "counts", "failed": False}
