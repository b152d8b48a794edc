"""Find the rotation between two spaces by self-learning: fit it to a dictionary, read off a better one, and repeat.

Many rounds on few words are cheap and settle the rough direction; the larger vocabularies then need only a few.
"""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from mtkit.lexicon.matching import Match, Matcher, Pairs, Verdict, doubt
from mtkit.lexicon.neighbours import centred, nearest

WORDS = 20_000  # rarer words' vectors are too noisy to learn from
_SEARCH_WORDS, _SEARCH_DIMENSIONS = 1000, 50
# Words, the most rounds, and the share of pairs seen.
_SEARCH = ((_SEARCH_WORDS, 60, 0.1), (_SEARCH_WORDS, 30, 0.3), (_SEARCH_WORDS, 10, 1.0))
_REFINE = ((2000, 20, 0.3), (4000, 10, 0.5), (4000, 5, 1.0), (10_000, 3, 1.0), (WORDS, 1, 1.0))
_SAME = 0.999  # a mean cosine that only a copy reaches


def search(
    x: np.ndarray,
    z: np.ndarray,
    matcher: Matcher,
    starts: Iterable[tuple[str, Pairs]],
    known: Pairs,
    on_progress: Callable[[str], None],
) -> tuple[str, Pairs]:
    """The first dictionary that leads furthest, by name, and where it leads."""
    coarse = reduced(x, _SEARCH_DIMENSIONS), reduced(z, _SEARCH_DIMENSIONS)
    results = []
    for name, pairs in starts:
        on_progress(f"starting from {name}")
        if exact(x, z, pairs):
            return name, pairs
        match = _learn(*coarse, pairs, matcher, _SEARCH, known)
        results.append((match.cosine, name, match.pairs))
    return max(results, key=lambda result: result[0])[1:]


def refine(x: np.ndarray, z: np.ndarray, pairs: Pairs, matcher: Matcher, known: Pairs) -> Pairs:
    """`known` pairs stay in every round's dictionary."""
    return _learn(x, z, pairs, matcher, _REFINE, known).pairs | known


def judge(x: np.ndarray, z: np.ndarray, pairs: Pairs, matcher: Matcher) -> Verdict:
    x, z = reduced(x, _SEARCH_DIMENSIONS), reduced(z, _SEARCH_DIMENSIONS)

    def settle(start: Pairs, keep: float) -> Match:
        return _turned_match(x, z, start, matcher, _SEARCH_WORDS, 0, keep)

    return matcher.judge(settle, pairs, [keep for _, rounds, keep in _SEARCH for _ in range(rounds)])


def exact(x: np.ndarray, z: np.ndarray, pairs: Pairs) -> bool:
    """Does one rotation carry every word onto its partner, with too many words for that to be chance?"""
    fit = np.linalg.svd(x[pairs.source].T @ z[pairs.target], compute_uv=False).sum() / len(pairs.source)
    return bool(fit > _SAME) and len(set(pairs.source.tolist())) >= min(len(x), 2 * x.shape[1])


def _learn(
    x: np.ndarray,
    z: np.ndarray,
    pairs: Pairs,
    matcher: Matcher,
    stages: tuple[tuple[int, int, float], ...],
    known: Pairs,
) -> Match:
    match = _turned_match(x, z, pairs, matcher, stages[0][0], 0, 1)
    for size, rounds, keep in stages:
        for _ in range(rounds):
            if match.cosine > _SAME:
                return match
            before = match
            match = _turned_match(x, z, pairs | known, matcher, size, doubt(match.cosine), keep)
            pairs = match.pairs
            if np.array_equal(before.forward, match.forward) and keep == 1:
                break
    return match


def _turned_match(
    x: np.ndarray, z: np.ndarray, pairs: Pairs, matcher: Matcher, size: int, hints: float, keep: float
) -> Match:
    u, _, vt = np.linalg.svd(x[pairs.source].T @ z[pairs.target])
    return matcher.match(x[:size] @ (u @ vt), z[:size], hints, keep)


def blind_starts(x: np.ndarray, z: np.ndarray, matcher: Matcher, tries: int) -> Iterator[tuple[str, Pairs]]:
    """First dictionaries that need no word in common."""
    partners = nearest(_signed_axes(x)[:4000], _signed_axes(z), 1)[0].rows[:, 0]
    yield "principal axes", Pairs(np.arange(len(partners)), partners)
    size = min(len(x), len(z), 4000)
    yield "similarities", matcher.match(_profiles(x[:size]), _profiles(z[:size]), hints=0).pairs
    size = min(size, _SEARCH_WORDS)
    profiles = _profiles(x[:size]), _profiles(z[:size])
    for _ in range(tries):
        yield "similarities and frequency", matcher.match(*profiles, hints=4, keep=0.3).pairs


def reduced(matrix: np.ndarray, dimensions: int) -> np.ndarray:
    return centred(matrix @ _principal_axes(matrix[:4000])[:, :dimensions])


def _principal_axes(matrix: np.ndarray) -> np.ndarray:
    return np.linalg.eigh(matrix.T.astype(np.float64) @ matrix)[1][:, ::-1].astype(np.float32)


def _signed_axes(matrix: np.ndarray) -> np.ndarray:
    """Coordinates that no rotation changes: along the principal axes, each pointing to its longer tail."""
    turned = matrix @ _principal_axes(matrix)
    return turned * np.sign((turned**3).sum(0))


def _profiles(matrix: np.ndarray) -> np.ndarray:
    """Each word's sorted similarities to its own language. They change slowly, so some 250 stand for all."""
    u, s, _ = np.linalg.svd(matrix, full_matrices=False)
    return centred(np.sort((u * s) @ u.T, axis=1)[:, ::-1][:, :: max(1, len(matrix) // 250)])


def final_maps(x: np.ndarray, z: np.ndarray, pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
    """Two linear maps into one space: whiten, rotate, stress the axes that agree, and undo the whitening."""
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
