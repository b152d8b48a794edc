"""Map two languages' word vectors into one space (VecMap: Artetxe, Labaka and Agirre 2018)."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from mtkit.errors import DataError, UsageError
from mtkit.lexicon import rotation
from mtkit.lexicon.matching import MappingQuality, Matcher, WordPairs, identical
from mtkit.lexicon.neighbours import centred, unit_length
from mtkit.lexicon.vectors import Vectors

Start = Literal["auto", "identical", "unsupervised"]
_RANDOM_STARTS = 4  # random initialisations


@dataclass
class Mapping:
    source: Vectors  # of unit length, in the shared space
    target: Vectors
    start: str  # the name of the seed dictionary that gave the best result
    verdict: MappingQuality

    def summary(self) -> dict[str, Any]:
        sizes = {"words": [len(self.source), len(self.target)], "dimensions": self.source.dimensions}
        return {"start": self.start, **sizes, **self.verdict._asdict(), "failed": self.verdict.failed}


def map_vectors(
    source: Vectors,
    target: Vectors,
    start: Start = "auto",
    *,
    dictionary: Iterable[tuple[str, str]] | None = None,
    seed: int = 1,
    on_progress: Callable[[str], None] = lambda status: None,
) -> Mapping:
    """Map both sets of vectors into one space.

    `auto` tries identically spelt words and the unsupervised initialisations as the seed dictionary, and keeps the
    best. `unsupervised` ignores spelling. A `dictionary` replaces both, and its pairs are kept in every iteration.
    """
    if min(len(source), len(target)) < 2:
        raise DataError("a mapping needs vectors for many words, and one side has fewer than two")
    if dictionary is not None and start != "auto":
        raise UsageError("--dictionary and --start both choose the seed dictionary; use only one")
    x, z = (_normalize(side.matrix, min(source.dimensions, target.dimensions)) for side in (source, target))
    on_progress("comparing spellings")
    words = source.words[: rotation.MAX_WORDS], target.words[: rotation.MAX_WORDS]
    matcher = Matcher(*words, seed, spelling=start != "unsupervised")
    known = WordPairs.of([]) if dictionary is None else _dictionary_pairs(source, target, dictionary)

    def starts() -> Iterable[tuple[str, WordPairs]]:
        if dictionary is not None:
            yield "dictionary", known
            return
        same = identical(*words) | matcher.similar_spellings(2000)
        if start == "identical" and not len(same.source):
            raise DataError("the two sides have no word in common; use --start unsupervised, or --dictionary")
        if start != "unsupervised" and len(same.source):
            yield "identical words", same
        if start != "identical":
            yield from rotation.unsupervised_seeds(x, z, matcher, _RANDOM_STARTS)

    name, pairs = rotation.search(x, z, matcher, starts(), known, on_progress)
    if rotation.is_exact(x, z, pairs):
        verdict = MappingQuality(cosine=1.0, lift=1.0, agreement=None)
    else:
        on_progress("refining")
        pairs = rotation.refine(x, z, pairs, matcher, known)
        on_progress("checking")
        verdict = rotation.evaluate(x, z, pairs, matcher)
    to_x, to_z = rotation.final_maps(x, z, pairs)
    return Mapping(
        Vectors(source.words, unit_length(x @ to_x)), Vectors(target.words, unit_length(z @ to_z)), name, verdict
    )


def _normalize(matrix: np.ndarray, dimensions: int) -> np.ndarray:
    matrix = centred(matrix)
    return matrix if matrix.shape[1] == dimensions else rotation.reduced(matrix, dimensions)


def _dictionary_pairs(source: Vectors, target: Vectors, dictionary: Iterable[tuple[str, str]]) -> WordPairs:
    left, right = source.rows(), target.rows()
    pairs = [(left[one], right[other]) for one, other in dictionary if one in left and other in right]
    if not pairs:
        raise DataError("no pair of the dictionary has vectors on both sides; check its direction and its casing")
    return WordPairs.of(pairs)
