"""Find the rotation between two spaces by self-learning: solve Procrustes, induce a new dictionary, and repeat.

Many cheap iterations on a small vocabulary find the approximate rotation. Larger vocabularies then need only a few.
"""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from mtkit.lexicon.matching import MappingQuality, Match, Matcher, WordPairs, prior_weight_for
from mtkit.lexicon.neighbours import centred, nearest

MAX_WORDS = 20_000  # rarer words' vectors are too noisy to learn from
_SEARCH_WORDS, _SEARCH_DIMENSIONS = 1000, 50
# The vocabulary size, the maximum number of iterations, and the keep probability of each stage.
_SEARCH = ((_SEARCH_WORDS, 60, 0.1), (_SEARCH_WORDS, 30, 0.3), (_SEARCH_WORDS, 10, 1.0))
_REFINE = ((2000, 20, 0.3), (4000, 10, 0.5), (4000, 5, 1.0), (10_000, 3, 1.0), (MAX_WORDS, 1, 1.0))
_EXACT_COSINE = 0.999  # only a rotated copy of the space reaches this mean cosine


def search(
    x: np.ndarray,
    z: np.ndarray,
    matcher: Matcher,
    starts: Iterable[tuple[str, WordPairs]],
    known: WordPairs,
    on_progress: Callable[[str], None],
) -> tuple[str, WordPairs]:
    """Run self-learning from each seed dictionary. Returns the name of the best seed and its final dictionary."""
    coarse = reduced(x, _SEARCH_DIMENSIONS), reduced(z, _SEARCH_DIMENSIONS)
    results = []
    for name, pairs in starts:
        on_progress(f"starting from {name}")
        if is_exact(x, z, pairs):
            return name, pairs
        match = _self_learn(*coarse, pairs, matcher, _SEARCH, known)
        results.append((match.cosine, name, match.pairs))
    return max(results, key=lambda result: result[0])[1:]


def refine(x: np.ndarray, z: np.ndarray, pairs: WordPairs, matcher: Matcher, known: WordPairs) -> WordPairs:
    """`known` pairs stay in every iteration's dictionary."""
    return _self_learn(x, z, pairs, matcher, _REFINE, known).pairs | known


def evaluate(x: np.ndarray, z: np.ndarray, pairs: WordPairs, matcher: Matcher) -> MappingQuality:
    x, z = reduced(x, _SEARCH_DIMENSIONS), reduced(z, _SEARCH_DIMENSIONS)

    def iterate(start: WordPairs, keep_prob: float) -> Match:
        return _procrustes_match(x, z, start, matcher, size=_SEARCH_WORDS, prior_weight=0, keep_prob=keep_prob)

    return matcher.evaluate(
        iterate, pairs, [keep_prob for _, iterations, keep_prob in _SEARCH for _ in range(iterations)]
    )


def is_exact(x: np.ndarray, z: np.ndarray, pairs: WordPairs) -> bool:
    """Does one rotation map every word exactly onto its partner, for enough words to rule out an accident?"""
    fit = np.linalg.svd(x[pairs.source].T @ z[pairs.target], compute_uv=False).sum() / len(pairs.source)
    return bool(fit > _EXACT_COSINE) and len(set(pairs.source.tolist())) >= min(len(x), 2 * x.shape[1])


def _self_learn(
    x: np.ndarray,
    z: np.ndarray,
    pairs: WordPairs,
    matcher: Matcher,
    stages: tuple[tuple[int, int, float], ...],
    known: WordPairs,
) -> Match:
    match = _procrustes_match(x, z, pairs, matcher, size=stages[0][0], prior_weight=0, keep_prob=1)
    for size, iterations, keep_prob in stages:
        for _ in range(iterations):
            if match.cosine > _EXACT_COSINE:
                return match
            before = match
            match = _procrustes_match(
                x,
                z,
                pairs | known,
                matcher,
                size=size,
                prior_weight=prior_weight_for(match.cosine),
                keep_prob=keep_prob,
            )
            pairs = match.pairs
            if np.array_equal(before.forward, match.forward) and keep_prob == 1:
                break
    return match


def _procrustes_match(
    x: np.ndarray, z: np.ndarray, pairs: WordPairs, matcher: Matcher, size: int, prior_weight: float, keep_prob: float
) -> Match:
    u, _, vt = np.linalg.svd(x[pairs.source].T @ z[pairs.target])
    return matcher.match(x[:size] @ (u @ vt), z[:size], prior_weight, keep_prob)


def unsupervised_seeds(x: np.ndarray, z: np.ndarray, matcher: Matcher, tries: int) -> Iterator[tuple[str, WordPairs]]:
    """Seed dictionaries that need no shared words."""
    partners = nearest(_signed_axes(x)[:4000], _signed_axes(z), 1)[0].rows[:, 0]
    yield "principal axes", WordPairs(np.arange(len(partners)), partners)
    size = min(len(x), len(z), 4000)
    yield (
        "similarities",
        matcher.match(_similarity_profiles(x[:size]), _similarity_profiles(z[:size]), prior_weight=0).pairs,
    )
    size = min(size, _SEARCH_WORDS)
    profiles = _similarity_profiles(x[:size]), _similarity_profiles(z[:size])
    for _ in range(tries):
        yield "similarities and frequency", matcher.match(*profiles, prior_weight=4, keep_prob=0.3).pairs


def reduced(matrix: np.ndarray, dimensions: int) -> np.ndarray:
    return centred(matrix @ _principal_axes(matrix[:4000])[:, :dimensions])


def _principal_axes(matrix: np.ndarray) -> np.ndarray:
    return np.linalg.eigh(matrix.T.astype(np.float64) @ matrix)[1][:, ::-1].astype(np.float32)


def _signed_axes(matrix: np.ndarray) -> np.ndarray:
    """Rotation-invariant coordinates: along the principal axes, each oriented so that its skew is positive."""
    rotated = matrix @ _principal_axes(matrix)
    return rotated * np.sign((rotated**3).sum(0))


def _similarity_profiles(matrix: np.ndarray) -> np.ndarray:
    """Each word's sorted similarities within its language. They vary slowly, so about 250 of them are kept."""
    u, s, _ = np.linalg.svd(matrix, full_matrices=False)
    return centred(np.sort((u * s) @ u.T, axis=1)[:, ::-1][:, :: max(1, len(matrix) // 250)])


def final_maps(x: np.ndarray, z: np.ndarray, pairs: WordPairs) -> tuple[np.ndarray, np.ndarray]:
    """Two linear maps into one space: whitening, rotation, re-weighting and de-whitening."""
    sides = x[pairs.source].astype(np.float64), z[pairs.target].astype(np.float64)
    (white_x, back_x), (white_z, back_z) = map(_whitening, sides)
    u, s, vt = np.linalg.svd(white_x @ sides[0].T @ sides[1] @ white_z)
    s = np.where(s > 1e-6, s, 1e-6) ** 0.5
    maps = (white_x @ u * s) @ u.T @ back_x @ u, (white_z @ vt.T * s) @ vt @ back_z @ vt.T
    return maps[0].astype(np.float32), maps[1].astype(np.float32)


def _whitening(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, axes = np.linalg.eigh(matrix.T @ matrix)
    scale = np.sqrt(np.maximum(values, 1e-4 * values[-1] + 1e-12))  # a short dictionary leaves some axes empty
    return (axes / scale) @ axes.T, (axes * scale) @ axes.T
