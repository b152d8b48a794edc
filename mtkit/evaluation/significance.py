"""Confidence intervals and paired tests that draw the same samples as sacreBLEU at the same seed.

`rows` is always one metric's counts, (systems, lines, counts), and the first system is the baseline.
"""

from collections.abc import Iterator

import numpy as np

from mtkit.evaluation.metrics import Metric

SEED = 12345  # sacreBLEU's
SAMPLES = {"bs": 1000, "ar": 10000}
LEVEL = 0.05
MAX_DRAWS = 1 << 20  # random numbers held at a time


def bootstrap(metric: Metric, rows: np.ndarray, samples: int, seed: int) -> np.ndarray:
    """Each system's score on the same resamples of the test set: (systems, samples)."""
    random, lines, counts = np.random.default_rng(seed), rows.shape[1], rows.astype(float)
    sums = []
    for size in _batch_sizes(samples, lines):
        times_drawn = [np.bincount(drawn, minlength=lines) for drawn in random.choice(lines, (size, lines))]
        sums.append(np.array(times_drawn, float) @ counts)
    # sacreBLEU scores resamples in single precision, and a p-value can depend on the last digit.
    systems = np.concatenate(sums, axis=1).astype(np.float32)
    return np.array([[metric.score(sample).score for sample in system] for system in systems])


def interval(scores: np.ndarray) -> tuple[float, float]:
    """The mean of one system's resampled scores, and half the width of their central 95%."""
    ordered, tail = np.sort(scores), len(scores) // 40
    return float(ordered.mean()), float(0.5 * (ordered[-tail - 1] - ordered[tail]))


def paired_bootstrap(metric: Metric, rows: np.ndarray, resampled: np.ndarray) -> list[float]:
    """The p-value of each later system against the first, from the result of `bootstrap`."""
    gaps = abs(resampled[1:] - resampled[0])
    return [_p_value(metric, rows[0], system, gap - gap.mean()) for system, gap in zip(rows[1:], gaps, strict=True)]


def approximate_randomisation(metric: Metric, rows: np.ndarray, samples: int, seed: int) -> list[float]:
    """The p-value of each later system against the first, from swapping their lines at random."""
    random, lines, counts = np.random.default_rng(seed), rows.shape[1], rows.astype(float)
    gaps: list[list[float]] = [[] for _ in rows[1:]]
    for size in _batch_sizes(samples, lines):
        heads = random.integers(2, size=(size, lines), dtype=bool).astype(float)
        kept, swapped = heads @ counts, (1 - heads) @ counts  # (systems, size, counts)
        for system, found in enumerate(gaps, 1):
            pairs = zip((kept[0] + swapped[system]).tolist(), (swapped[0] + kept[system]).tolist(), strict=True)
            found += [abs(metric.score(one).score - metric.score(other).score) for one, other in pairs]
    return [_p_value(metric, rows[0], system, np.array(gap)) for system, gap in zip(rows[1:], gaps, strict=True)]


def _p_value(metric: Metric, baseline: np.ndarray, system: np.ndarray, sampled_gaps: np.ndarray) -> float:
    gap = abs(metric.corpus_score(baseline).score - metric.corpus_score(system).score)
    if not gap:
        return 1.0
    estimate = (int((sampled_gaps > gap).sum()) + 1) / (len(sampled_gaps) + 1)
    # That estimate, sacreBLEU's, leaves out ties, and so finds two copies of one file significantly
    # different. Of the 2^k ways to swap k differing lines, two always tie with the real gap.
    differing = int((baseline != system).any(1).sum())
    minimum = min(1.0, 2.0 ** (1 - differing))
    return max(estimate, minimum) if minimum > LEVEL else estimate


def _batch_sizes(samples: int, lines: int) -> Iterator[int]:
    # NumPy makes booleans 32 at a time, so multiples of 32 give the numbers that one large draw would.
    size = 32 * max(1, MAX_DRAWS // lines // 32)
    for done in range(0, samples, size):
        yield min(size, samples - done)
