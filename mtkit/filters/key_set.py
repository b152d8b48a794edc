"""A set of record keys in 12 bytes each."""

from collections.abc import Iterator

import numpy as np

_Run = list[np.ndarray]  # the high and low parts of the keys, sorted by the high part
_SIZE_RATIO = 4  # each run is at least this many times as long as the next, so runs and merges are few


class KeySet:
    """Sorted runs, merged as they grow. A hash table would need twice the memory to grow."""

    def __init__(self) -> None:
        self._runs: list[_Run] = []

    def __len__(self) -> int:
        return sum(len(high) for high, _ in self._runs)

    def contains(self, keys: np.ndarray) -> np.ndarray:
        order, high, low = _sorted(keys)
        found = np.empty(len(keys), bool)
        found[order] = self._contains_sorted(high, low)
        return found

    def add(self, keys: np.ndarray) -> np.ndarray:
        """Add keys, and return a mask of those that were in the set already or occur earlier in `keys`."""
        order, high, low = _sorted(keys)
        seen = self._contains_sorted(high, low)
        seen[1:] |= (high[1:] == high[:-1]) & (low[1:] == low[:-1])
        if not seen.all():
            self._runs.append([high[~seen], low[~seen]])
        while len(self._runs) > 1 and len(self._runs[-2][0]) < _SIZE_RATIO * len(self._runs[-1][0]):
            _merge(self._runs[-2], self._runs.pop())
        repeated = np.empty(len(keys), bool)
        repeated[order] = seen
        return repeated

    def drain(self) -> Iterator[_Run]:
        """Remove and yield all keys, as arrays of their high and low parts."""
        while self._runs:
            yield self._runs.pop()

    def _contains_sorted(self, high: np.ndarray, low: np.ndarray) -> np.ndarray:
        found = np.zeros(len(high), bool)
        for run_high, run_low in self._runs:
            pending, positions = np.arange(len(high)), np.searchsorted(run_high, high)
            while len(pending):  # repeats only if two keys have the same high part
                same = (positions < len(run_high)) & (run_high.take(positions, mode="clip") == high[pending])
                pending, positions = pending[same], positions[same]
                found[pending] |= run_low[positions] == low[pending]
                positions += 1
        return found


def _sorted(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A stable sort order for the keys, and their sorted high and low parts."""
    high, low = keys["high"].copy(), keys["low"]
    order = np.argsort(high)
    high = high[order]
    # Ordering just the ties afterwards is several times quicker than a stable sort.
    ties = np.flatnonzero(high[1:] == high[:-1])
    tied = np.zeros(len(high), bool)
    tied[ties] = tied[ties + 1] = True
    order[tied] = order[tied][np.lexsort((order[tied], low[order[tied]], high[tied]))]
    return order, high, low[order]


def _merge(large: _Run, small: _Run) -> None:
    """Merge into `large`, one array at a time to limit peak memory."""
    positions = np.searchsorted(large[0], small[0])
    positions += np.arange(len(positions))
    old = np.ones(len(large[0]) + len(positions), bool)
    old[positions] = False
    for part in (1, 0):
        merged = np.empty(len(old), large[part].dtype)
        merged[old] = large[part]
        merged[positions] = small.pop()
        large[part] = merged
